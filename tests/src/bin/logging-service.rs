//! An application that logs all that reaches it. Its argument is the text of its topology.

use std::time::Duration;

use rehop::prelude::*;

async fn handle(message: Message) -> anyhow::Result<()> {
    anyhow::ensure!(
        message.id() == Some("flaky") && message.attempt() > 1,
        "out of stock"
    );
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_ansi(false).init();
    let topology = std::env::args().nth(1).unwrap_or_default();
    let rehop = Rehop::new(&std::env::var("REHOP_URL")?, &topology)?;
    rehop.apply_missing(Duration::ZERO).await?;
    rehop
        .consumer()
        .queue(rehop.queue("orders")?, handle)
        .run()
        .await?;
    // lapin logs from threads of its own, which end a moment later.
    tokio::time::sleep(Duration::from_millis(200)).await;
    Ok(())
}
