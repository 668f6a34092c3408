//! What a replay tells while it runs, and at its end.

use std::{fmt, path::PathBuf};

use serde::Serialize;

use crate::{GroupId, Place, Preview};

/// Something that happened in a replay.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum ReplayEvent<'a> {
    /// It has read the lot, and will take these.
    Selected(&'a Preview),
    /// A sample's outcome is known, or was given up.
    Sampled(&'a Sample),
    /// The counts so far, about ten times a second.
    Progress(Progress),
    /// Something that the user should know. It is in the report too.
    Notice(&'a str),
}

/// How far a replay has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub phase: Phase,
    /// The messages that it will take.
    pub selected: u64,
    /// Those that the broker has confirmed.
    pub replayed: u64,
    /// Those that the handler has reported as done.
    pub succeeded: u64,
    /// Those that failed again.
    pub failed_again: u64,
}

/// What a replay is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// Reading the lot.
    #[default]
    Scanning,
    /// Sending samples, and waiting for their outcomes.
    Sampling,
    /// Sending the rest.
    Replaying,
    /// Waiting for the last outcomes.
    Settling,
}

/// The one message that was tried first for a failure group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Sample {
    /// The message.
    pub id: String,
    /// Its group.
    pub group: GroupId,
    /// How it went.
    pub outcome: SampleOutcome,
    /// How that is known.
    pub evidence: Evidence,
    /// The handler's error, if it reported one.
    pub error: Option<String>,
}

/// How a sample went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SampleOutcome {
    /// The handler took it, or dropped it on purpose.
    Succeeded,
    /// It failed again. Where that is inferred, at least one of the samples sent with it did.
    Failed,
    /// It is in its queue, and nothing more is known.
    Unknown,
}

/// How outcomes are known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evidence {
    /// The middleware reported them.
    Receipts,
    /// From the depths of the queues, which other traffic changes too.
    Inferred,
    /// They are not.
    None,
}

/// Why a replay ended before its last message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "reason", content = "detail", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// A sample failed.
    SampleFailed,
    /// Nothing consumes the queue.
    NoConsumer,
    /// The handler's outcomes did not come in time.
    NoOutcome,
    /// Too many replayed messages failed again.
    TooManyFailures,
    /// A replayed message halted a consumer.
    ConsumerHalted,
    /// It was told to stop.
    Interrupted,
    /// The broker or a file failed, as the text says.
    Error(String),
}

/// What a replay did, and whether that is good.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ReplayReport {
    /// The run's id, in the audit log and in each copy's `rehop-replay-id` header.
    pub id: String,
    /// Where it ran.
    #[serde(rename = "where")]
    pub place: Place,
    /// The messages in the lot before.
    pub depth_before: u64,
    /// And after, unless it could not be counted.
    pub depth_after: Option<u64>,
    /// The messages that it was to take.
    pub selected: u64,
    /// Those whose copy the broker confirmed.
    pub replayed: u64,
    /// The copies whose body a transform had changed.
    pub edited: u64,
    /// Where the originals are, with a transform.
    pub archive: Option<PathBuf>,
    /// Those that may be both in the lot and in their queue.
    pub in_doubt: u64,
    /// Replayed messages that the handler took.
    pub succeeded: u64,
    /// Those that it dropped on purpose.
    pub discarded: u64,
    /// Those whose latest attempt failed.
    pub failed_again: u64,
    /// Those whose outcome is not known.
    pub unknown: u64,
    /// How the outcomes are known.
    pub evidence: Evidence,
    /// The handler's 95th percentile time, in milliseconds.
    pub handler_p95_ms: Option<f64>,
    /// Successes beyond the first for one id.
    pub duplicates: u64,
    /// Messages a second, from the first after the samples to the last.
    pub rate: Option<f64>,
    /// How often it took the lot.
    pub passes: u32,
    /// The samples; at most 100 of those that succeeded.
    pub samples: Vec<Sample>,
    /// Why it ended early, if it did.
    pub stopped: Option<Stop>,
    /// What the user should know.
    pub notices: Vec<String>,
    /// The verdicts.
    pub checks: Vec<Check>,
}

/// One verdict on a replay.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was checked.
    pub name: CheckName,
    /// How it came out.
    pub verdict: Verdict,
    /// The figures, or why it was not run.
    pub detail: String,
}

/// What a [`Check`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckName {
    /// Every sample succeeded.
    Samples,
    /// Every selected message was replayed.
    Complete,
    /// The lot shrank by the replayed messages.
    Depth,
    /// No replayed message failed again.
    Outcomes,
    /// The handler's 95th percentile time is within the limit.
    HandlerTime,
    /// No id succeeded twice.
    Duplicates,
    /// Messages with one key succeeded in parked order.
    Order,
}

/// How a [`Check`] came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It holds.
    Pass,
    /// It does not.
    Fail,
    /// It could not be checked, or was not asked for.
    NotRun,
}

impl ReplayReport {
    /// Whether no check failed.
    pub fn passed(&self) -> bool {
        self.checks.iter().all(|it| it.verdict != Verdict::Fail)
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SampleFailed => "a sample failed again",
            Self::NoConsumer => "the queue has no consumer",
            Self::NoOutcome => "no outcome came in time",
            Self::TooManyFailures => "too many replayed messages failed again",
            Self::ConsumerHalted => "a replayed message halted a consumer",
            Self::Interrupted => "it was interrupted",
            Self::Error(text) => text,
        })
    }
}

impl fmt::Display for CheckName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Samples => "samples",
            Self::Complete => "complete",
            Self::Depth => "depth",
            Self::Outcomes => "outcomes",
            Self::HandlerTime => "handler time",
            Self::Duplicates => "duplicates",
            Self::Order => "order",
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "PASS",
            Self::Fail => "FAIL",
            Self::NotRun => "NOT RUN",
        })
    }
}
