//! What a monitor reports. `None` is unknown, and never means zero.

mod alert;
mod discovered;

use jiff::Timestamp;
use rehop_check::Finding;
use serde::Serialize;

pub use self::{
    alert::{Alert, AlertKind, AlertState, Severity},
    discovered::{Discovered, FoundBy},
};
use crate::server::Role;

/// All work queues and alerts at one moment.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// When the broker was asked. Its counts are about 5 seconds older.
    pub at: Timestamp,
    /// The broker's address, without credentials.
    pub broker: String,
    /// The vhosts of the topologies, and then those that were discovered.
    pub vhosts: Vec<VhostStatus>,
    /// The work queues and error queues, by vhost and name.
    pub queues: Vec<QueueStatus>,
    /// Firing alerts before pending ones, and the gravest first.
    pub alerts: Vec<Alert>,
}

/// One vhost.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct VhostStatus {
    /// Its name.
    pub name: String,
    /// Why its queues cannot be read now.
    pub error: Option<String>,
    /// When it last could not be read.
    pub last_outage: Option<Timestamp>,
    /// In how many ways it differs from the file.
    pub drift: Option<u64>,
    /// The first 20 of those.
    pub differences: Vec<String>,
    /// Why it could not be compared with the file.
    pub drift_error: Option<String>,
    /// How many errors the rules of `check` find in it. They run only with discovery.
    pub check_errors: Option<u64>,
    /// How many warnings they find.
    pub check_warnings: Option<u64>,
    /// The first 100 of both, errors first.
    pub findings: Vec<Finding>,
}

/// One work queue with its ladder and parking lot, or an [error queue](Self::is_error_queue).
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct QueueStatus {
    /// The queue that holds its parked messages.
    #[doc(hidden)]
    #[serde(skip)]
    pub lot: String,
    /// Its vhost.
    pub vhost: String,
    /// Its name.
    pub name: String,
    /// How often a message is tried before it is parked; 0 where discovery cannot tell.
    pub attempts: u32,
    /// Those of its queues that the broker lacks.
    pub missing: Vec<String>,
    /// Messages that wait for a consumer, also in the broker's delayed retry or in a migration.
    pub ready: Option<u64>,
    /// Messages that consumers hold.
    pub unacked: Option<u64>,
    /// Its consumers.
    pub consumers: Option<u64>,
    /// Consumers that have halted because too many messages fail.
    pub halted: Option<u64>,
    /// The rungs of its ladder, and then any that an earlier retry policy has left.
    pub rungs: Vec<RungStatus>,
    /// Dead letters of the queue and its rungs that no target has accepted.
    pub stuck: Option<u64>,
    /// Messages in the parking lot, in any state, and those that a migration holds for it.
    pub parked: Option<u64>,
    /// The age of the oldest of them; 0 for an empty lot.
    pub oldest_parked_seconds: Option<u64>,
    /// How long the lot keeps a message; `None` until someone acts.
    pub retention_seconds: Option<u64>,
    /// When the lot was last scanned for ages.
    pub scanned_at: Option<Timestamp>,
    /// Why the last scan failed.
    pub scan_error: Option<String>,
    /// Messages parked in the last minute.
    pub parked_last_minute: Option<u64>,
    /// The parked share of the messages finished in the last 5 minutes, from 0 to 1.
    pub parked_share: Option<f64>,
    /// The share of the last hour's replayed messages that did not fail again, from 0 to 1.
    pub replay_success: Option<f64>,
    /// How it was found, if no topology names it.
    pub discovered: Option<Discovered>,
    /// What the caller of the JSON API may do with it, where roles apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) role: Option<Role>,
    #[serde(skip)]
    pub(crate) parked_total: u64,
    #[serde(skip)]
    pub(crate) acked_total: u64,
}

/// One rung of a ladder.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RungStatus {
    /// Its number, from 1.
    pub number: u32,
    /// Its delay, such as `30s`.
    pub delay: String,
    /// Whether the file no longer has it.
    pub retired: bool,
    /// Messages that wait on it.
    pub waiting: Option<u64>,
}

impl Status {
    /// The alerts that fire, without the pending ones.
    pub fn firing(&self) -> impl Iterator<Item = &Alert> {
        self.alerts
            .iter()
            .filter(|alert| alert.state == AlertState::Firing)
    }

    /// Whether every vhost could be read.
    pub fn is_complete(&self) -> bool {
        self.vhosts.iter().all(|vhost| vhost.error.is_none())
    }
}

impl QueueStatus {
    /// Whether it keeps failed messages, and is not rehop's. Its messages count as `parked`, and
    /// the counts of a work queue are `None`.
    pub fn is_error_queue(&self) -> bool {
        (self.discovered.as_ref()).is_some_and(|it| it.found_by != FoundBy::Ladder)
    }

    pub(crate) fn not_scanned(&self) -> Option<&str> {
        self.discovered.as_ref()?.not_scanned.as_deref()
    }

    /// Messages on all rungs together.
    pub fn waiting(&self) -> Option<u64> {
        self.ready
            .and(self.rungs.iter().map(|rung| rung.waiting).sum())
    }
}
