//! What a status says of a queue that no file names.

use serde::Serialize;

/// How a queue was discovered, and what keeps the monitor from scanning it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Discovered {
    /// What gave it away.
    pub found_by: FoundBy,
    /// The first 20 queues whose failures it gets, as far as routes and names tell.
    pub sources: Vec<String>,
    /// How many such queues there are.
    pub source_count: u64,
    /// Why the monitor does not scan it.
    pub not_scanned: Option<String>,
    /// The `rabbitmqctl` command that sets the one policy with which a look would be safe.
    pub policy_command: Option<String>,
}

/// The evidence for a discovered queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FoundBy {
    /// It is a work queue with one of rehop's ladders.
    Ladder,
    /// It is an error queue to which a dead-letter route leads.
    DeadLetters,
    /// It has one of the usual names of error queues.
    Name,
}
