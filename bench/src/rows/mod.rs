//! The rows of the benchmark.

mod console;
mod consuming;
mod discovery;
mod http;
mod lateness;
mod order;
mod owners;
mod parking;
mod provisioning;
mod rate;
mod status;

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::ValueEnum;

pub use self::http::tool;
use crate::{
    Bench,
    table::{Table, Target},
    worker,
};

/// Ten times the size may take this many times as long, and still count as linear.
const LINEAR: Target = Target::AtMost(13.0);

/// In the order in which they run: those that leave the broker busy come last.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Row {
    /// Loading and checking a file of 500 and of 5,000 queues
    Check,
    /// How long past its delay a retry comes back, on an idle broker
    RetryLateness,
    /// How long past its time a scheduled message arrives
    SchedulerLateness,
    /// A handler that succeeds
    Success,
    /// Other kinds of handler, the loops of tutorials, and a peer
    Peers,
    /// A service that succeeds, over HTTP
    Http,
    /// A handler that takes 5 ms, over 1,000 keys
    Order,
    /// Every message is retried by a nack
    Retry,
    /// Every message is parked, deferred, or retried by a copy
    Copy,
    /// A consumer's peak memory, at two backlogs
    Memory,
    /// Grouping a parking lot's failures
    Scan,
    /// `rehop replay` with no samples and no rate limit, of all and of every tenth message
    Replay,
    /// A scan and a replay, at two depths
    Depth,
    /// How far a replay is from the rate that it was asked for
    Rate,
    /// The console's answers after one scan of 100,000 messages
    Console,
    /// The same at 1,000,000 messages, beside 100,000
    ConsoleMillion,
    /// The first apply of 100 work queues with 3 rungs each
    Apply,
    /// A plan with nothing to change, at 200 and at 2,000 queues
    Plan,
    /// A plan with nothing to change, for 1,000 work queues of 30 owners and of one
    Owners,
    /// A status of 1,000 work queues, with empty lots and with others
    Status,
    /// A status with no file, on 5,000 classic queues
    Discovery,
}

impl Row {
    /// Rows whose ratios have a close target run until those are steady.
    pub fn runs(self) -> usize {
        match self {
            Self::Success | Self::Copy | Self::Scan => 16,
            Self::Retry | Self::Replay => 8,
            Self::Rate | Self::Status => 3,
            _ => 5,
        }
    }

    pub async fn measure(self, bench: &Bench) -> Result<Table> {
        let help = self.to_possible_value();
        let work = help.and_then(|value| value.get_help().map(ToString::to_string));
        let mut filled = Table::new(self.to_string(), work.unwrap_or_default());
        let table = &mut filled;
        match self {
            Self::Check => provisioning::check(bench, table),
            Self::RetryLateness => lateness::retry(bench, table).await,
            Self::SchedulerLateness => lateness::scheduler(bench, table).await,
            Self::Success => consuming::success(bench, table).await,
            Self::Peers => consuming::peers(bench, table).await,
            Self::Http => http::http(bench, table).await,
            Self::Order => order::order(bench, table).await,
            Self::Retry => consuming::retry(bench, table).await,
            Self::Copy => consuming::copy(bench, table).await,
            Self::Memory => consuming::memory(bench, table).await,
            Self::Scan => parking::scan(bench, table).await,
            Self::Replay => parking::replay(bench, table).await,
            Self::Depth => parking::depth(bench, table).await,
            Self::Rate => rate::rate(bench, table).await,
            Self::Status => status::status(bench, table).await,
            Self::Console => console::console(bench, table).await,
            Self::ConsoleMillion => console::million(bench, table).await,
            Self::Apply => provisioning::apply(bench, table).await,
            Self::Plan => provisioning::plan(bench, table).await,
            Self::Owners => owners::plan(bench, table).await,
            Self::Discovery => discovery::discovery(bench, table).await,
        }?;
        Ok(filled)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&worker::name(self))
    }
}

async fn timed<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<(T, Duration), E> {
    let started = Instant::now();
    Ok((work.await?, started.elapsed()))
}
