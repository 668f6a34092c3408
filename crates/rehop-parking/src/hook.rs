//! Tells a user's program of an event.

use std::{io, process::Stdio, time::Duration};

use serde_json::Value;
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

/// How long a program or a webhook may take.
pub const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Runs the program with the event as one line on its standard input. An error holds none of
/// its arguments, which may be secret.
pub async fn run(command: &mut Command, event: &Value) -> io::Result<()> {
    let mut child = command.stdin(Stdio::piped()).kill_on_drop(true).spawn()?;
    let running = async {
        if let Some(mut input) = child.stdin.take() {
            // A program need not read its input; its exit status decides.
            let _ = input.write_all(format!("{event}\n").as_bytes()).await;
        }
        child.wait().await
    };
    let late = |_| io::Error::other(format!("it did not end within {TIME_LIMIT:?}"));
    match timeout(TIME_LIMIT, running).await.map_err(late)?? {
        status if status.success() => Ok(()),
        status => Err(io::Error::other(format!("it ended with {status}"))),
    }
}
