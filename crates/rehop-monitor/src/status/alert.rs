//! An alert, as a status reports it.

use std::fmt;

use jiff::Timestamp;
use rehop_core::text::escape;
use serde::Serialize;

/// Something that needs a person.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Alert {
    /// Which alert it is.
    pub kind: AlertKind,
    /// Whether it fires yet.
    pub state: AlertState,
    /// How grave it is.
    pub severity: Severity,
    /// The vhost.
    pub vhost: String,
    /// The work queue or error queue; `None` where it is about the whole vhost.
    pub queue: Option<String>,
    /// Since when its condition is known to hold.
    pub since: Timestamp,
    /// What is wrong, with the figures.
    pub summary: String,
    /// What to do next.
    pub help: &'static str,
}

/// The alerts, named after their keys under `alerts` in the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AlertKind {
    /// The broker cannot be read. The file has no key for it.
    Unreachable,
    /// Dead letters are stuck.
    StuckFor,
    /// A consumer has halted.
    Halted,
    /// The oldest parked message is near the end of its retention.
    RetentionLeft,
    /// Many messages were parked in the last minute.
    ParkedPerMinute,
    /// The oldest parked message is too old.
    OldestParked,
    /// Too much of the throughput is parked.
    ParkedShare,
    /// Too many replayed messages failed again.
    ReplaySuccess,
    /// The queue has no consumer.
    NoConsumerFor,
    /// The parking lot is not empty.
    ParkedFor,
    /// The broker differs from the file.
    Drift,
}

/// Whether an alert fires.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AlertState {
    /// Its condition has held for long enough.
    Firing,
    /// Its condition holds, but is not yet known to have lasted.
    Pending,
}

/// How grave an alert is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Work has stopped or is failing fast, or messages are about to be deleted.
    Critical,
    /// It can wait for working hours.
    Warning,
}

impl Severity {
    /// Its name in JSON and in labels.
    pub fn name(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Warning => "warning",
        }
    }
}

impl Alert {
    /// The same for as long as the alert lasts.
    pub(crate) fn key(&self) -> (&str, Option<&str>, AlertKind) {
        (&self.vhost, self.queue.as_deref(), self.kind)
    }
}

/// One line that is safe for a terminal.
impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.queue {
            Some(queue) => write!(f, "{}", escape(queue))?,
            None => write!(f, "vhost {}", escape(&self.vhost))?,
        }
        write!(f, ": {}", escape(&self.summary))
    }
}
