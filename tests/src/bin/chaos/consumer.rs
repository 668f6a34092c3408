//! A consumer's process.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use nix::sys::signal::{Signal, raise};
use rehop_consumer::{Broker, Consumer, HandlerError, Message, Queue, json_handler};

use crate::fate::{Order, Outcome};
use crate::ledger::{Call, Journal};
use crate::{QUEUE, naive};

#[derive(Args)]
pub(crate) struct Arguments {
    #[arg(long, env = "REHOP_URL")]
    url: Broker,
    /// Where to record each call of the handler
    #[arg(long)]
    journal: PathBuf,
    /// Without a topology file, it runs the naive loop
    #[arg(long)]
    topology: Option<PathBuf>,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    end_with_the_run();
    let journal = Journal::open(&arguments.journal)?;
    let Some(topology) = arguments.topology else {
        return naive::consume(arguments.url, &journal).await;
    };
    // The middleware warns of every failed attempt.
    let log = tracing_subscriber::fmt().with_env_filter("warn,rehop_consumer::attempt=error");
    log.with_writer(std::io::stderr).init();
    let mut queue = Queue::from_file(topology, QUEUE)?.concurrency(16);
    if !queue.has_order() {
        queue = queue.prefetch(100);
    }
    let handler = json_handler(move |order, message: Message| {
        let outcome = handle(&journal, order, message.attempt(), message.replays());
        std::future::ready(outcome.map_err(HandlerError::from).and_then(verdict))
    });
    Ok(Consumer::new(arguments.url)
        .queue(queue, handler)
        .run()
        .await?)
}

/// The run holds the other end of standard input, so this process never outlives it.
pub(crate) fn end_with_the_run() {
    std::thread::spawn(|| {
        let _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(1);
    });
}

fn verdict(outcome: Outcome) -> Result<(), HandlerError> {
    match outcome {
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
