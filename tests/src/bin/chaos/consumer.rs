//! A consumer's process.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use nix::sys::signal::{Signal, raise};
use rehop::Rehop;
use rehop_consumer::{Broker, HandlerError, Message};

use crate::fate::{Order, Outcome};
use crate::ledger::{Call, Journal};
use crate::naive;

const HANDLERS: u16 = 16;
const BATCH: u16 = 25;
const PREFETCH: u16 = 100;

#[derive(Args)]
pub(crate) struct Arguments {
    #[arg(long, env = "REHOP_URL")]
    url: String,
    /// Where to record each call of the handler
    #[arg(long)]
    journal: PathBuf,
    /// Without a topology file, it runs the naive loop
    #[arg(long)]
    topology: Option<PathBuf>,
    #[arg(long)]
    queue: String,
    #[arg(long)]
    batch: bool,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    end_with_the_run();
    let journal = Journal::open(&arguments.journal)?;
    let Some(topology) = arguments.topology else {
        return naive::consume(Broker::new(&arguments.url)?, &journal).await;
    };
    // The middleware warns of every failed attempt.
    let log = tracing_subscriber::fmt().with_env_filter("warn,rehop_consumer::attempt=error");
    log.with_writer(std::io::stderr).init();
    let rehop = Rehop::new(&arguments.url, &std::fs::read_to_string(topology)?)?;
    let mut queue = rehop.queue(&arguments.queue)?;
    if !queue.has_order() {
        queue = queue.prefetch(PREFETCH);
    }
    let consumer = rehop.consumer().with_state(Arc::new(journal));
    let consumer = match arguments.batch {
        true => consumer.batch(
            queue.concurrency(2),
            BATCH,
            Duration::from_millis(5),
            several,
        ),
        false => consumer.queue(queue.concurrency(HANDLERS), one),
    };
    Ok(consumer.run().await?)
}

async fn one(journal: Arc<Journal>, message: Message) -> Result<(), HandlerError> {
    judge(&journal, &message)
}

async fn several(journal: Arc<Journal>, batch: Vec<Message>) -> Vec<Result<(), HandlerError>> {
    batch.iter().map(|it| judge(&journal, it)).collect()
}

/// The run holds the other end of standard input, so this process never outlives it.
pub(crate) fn end_with_the_run() {
    std::thread::spawn(|| {
        let _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(1);
    });
}

fn judge(journal: &Journal, message: &Message) -> Result<(), HandlerError> {
    match handle(
        journal,
        message.json()?,
        message.attempt(),
        message.replays(),
    )? {
        Outcome::Handled => Ok(()),
        Outcome::Failed | Outcome::Crashed => Err("failed".into()),
        Outcome::Deferred => Err(HandlerError::not_before(Duration::from_millis(700), "busy")),
        Outcome::Refused => Err(HandlerError::permanent("poison")),
    }
}

/// Records the call before its outcome can reach the broker.
pub(crate) fn handle(
    journal: &Journal,
    order: Order,
    attempt: u32,
    replays: u32,
) -> Result<Outcome> {
    let outcome = order.outcome(attempt, replays);
    journal.record(Call {
        id: order.id,
        replays,
        attempt,
        outcome,
    })?;
    if outcome == Outcome::Crashed {
        raise(Signal::SIGKILL)?;
    }
    Ok(outcome)
}
