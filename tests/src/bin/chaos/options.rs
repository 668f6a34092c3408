//! The command line.

use std::time::Duration;

use clap::{Parser, Subcommand};
use rehop_core::duration;
use xtask::broker::Series;

use crate::faults::Fault;
use crate::{consumer, service};

/// Publish, consume, replay, migrate and rename under faults, then account for every confirmed message
///
/// Starts three nodes through docker-compose.yml. The seed fixes each message's fate and the
/// order, targets and lengths of the faults. Exits 1 if anything is lost or stuck.
#[derive(Parser)]
#[command(bin_name = "cargo xtask chaos", args_conflicts_with_subcommands = true)]
pub(crate) struct Options {
    /// The seed
    #[arg(long, default_value_t = 1)]
    pub(crate) seed: u64,
    /// Publish at least this many confirmed messages; traffic goes on until the last fault
    #[arg(long, default_value_t = 10_000)]
    pub(crate) messages: u64,
    /// Messages a second, at most
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) rate: u32,
    /// How many faults to cause. Every kind comes once before any comes twice
    #[arg(long, default_value_t = 8)]
    pub(crate) faults: usize,
    /// Cause only these kinds of fault
    #[arg(long, value_delimiter = ',', value_name = "KIND,...")]
    pub(crate) only: Vec<Fault>,
    /// Cause the faults of nodes and those of clients side by side, so that some come at once
    #[arg(long)]
    pub(crate) overlap: bool,
    /// The longest that a fault lasts
    #[arg(long, default_value = "25s", value_parser = duration::parse)]
    pub(crate) hold: Duration,
    /// How many messages crash their consumer [default: 0, or 3 with --naive]
    #[arg(long)]
    pub(crate) crashers: Option<u64>,
    /// Use the usual nack, wait, return loop in place of rehop, to see the checker fail
    #[arg(long)]
    pub(crate) naive: bool,
    /// Handle the messages in batches
    #[arg(long, conflicts_with_all = ["naive", "http"])]
    pub(crate) batch: bool,
    /// Consume with `rehop consume --http`, and also kill and freeze its service
    #[arg(long, conflicts_with_all = ["naive", "crashers"])]
    pub(crate) http: bool,
    /// Spread the messages over this many keys, let a tenth fail for a while, and check each key's order
    #[arg(long, conflicts_with_all = ["naive", "crashers"], value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) keys: Option<u64>,
    /// Leave `order` out of the topology, to see that check fail
    #[arg(long, requires = "keys")]
    pub(crate) unordered: bool,
    /// Only break connections, for this long, and require the consumers' memory to stay flat
    #[arg(long, value_parser = duration::parse, conflicts_with_all = ["faults", "only", "overlap", "crashers", "naive"])]
    pub(crate) soak: Option<Duration>,
    /// Use the broker that REHOP_TEST_URL names, and leave out the faults that would disturb it
    #[arg(long, conflicts_with = "rabbitmq")]
    pub(crate) shared_broker: bool,
    /// The RabbitMQ series, such as 3.13
    #[arg(long, value_name = "SERIES")]
    pub(crate) rabbitmq: Option<Series>,
    /// How long to wait without progress. The broker tries a refused dead letter again after 3m
    #[arg(long, default_value = "5m", value_parser = duration::parse)]
    pub(crate) patience: Duration,
    /// Print the report as JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) role: Option<Role>,
}

#[derive(Subcommand)]
pub(crate) enum Role {
    /// One of a run's consumers
    #[command(hide = true)]
    Consumer(consumer::Arguments),
    /// The service of one of them
    #[command(hide = true)]
    Service(service::Arguments),
}

impl Options {
    /// Replays and migrations keep no order.
    pub(crate) fn has_operator(&self) -> bool {
        !self.naive && self.soak.is_none() && self.keys.is_none()
    }

    pub(crate) fn crashers(&self) -> u64 {
        self.crashers.unwrap_or(if self.naive { 3 } else { 0 })
    }
}
