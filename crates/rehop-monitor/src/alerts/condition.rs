//! What each alert measures, and what it says.

use std::time::Duration;

use rehop_core::duration;
use rehop_model::Topology;
use serde::{Serialize, Serializer};

use super::{AlertKind, Severity};
use crate::{
    QueueStatus, VhostStatus,
    metrics::{self, Metric},
    watched::WatchedQueue,
};

/// Outlasts a broker restart, and the lag between two of the broker's statistics.
pub(super) const SETTLE: Duration = Duration::from_mins(1);

pub(super) struct Condition<T: 'static> {
    pub(super) kind: AlertKind,
    pub(super) metric: &'static Metric<T>,
    pub(super) limit: Limit,
    /// How long the limit must be passed before the alert fires.
    pub(super) hold: Duration,
}

#[derive(Clone, Copy)]
pub(super) enum Limit {
    Above(f64),
    Below(f64),
}

pub(super) struct Facts {
    pub(super) name: &'static str,
    pub(super) rule: &'static str,
    pub(super) severity: Severity,
    /// With `{value}` and `{limit}`.
    pub(super) summary: &'static str,
    pub(super) unit: Unit,
    pub(super) help: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Count,
    Seconds,
    Share,
}

pub(super) fn of_queue(
    queue: &WatchedQueue,
) -> impl Iterator<Item = Condition<QueueStatus>> + use<> {
    use {AlertKind::*, Limit::*, metrics::*};
    let (set, at_once) = (&queue.alerts, Duration::ZERO);
    let when = |kind, metric, limit, hold| Condition {
        kind,
        metric,
        limit,
        hold,
    };
    [
        (set.stuck_for).map(|hold| when(StuckFor, &STUCK, Above(0.0), hold)),
        (set.halted).then(|| when(Halted, &HALTED, Above(0.0), at_once)),
        (queue.retention.and(set.retention_left))
            .map(|share| when(RetentionLeft, &RETENTION_LEFT, Below(share), at_once)),
        (set.parked_per_minute).map(|count| {
            when(
                ParkedPerMinute,
                &PARKED_LATELY,
                Above(count.into()),
                at_once,
            )
        }),
        (set.oldest_parked)
            .map(|age| when(OldestParked, &OLDEST, Above(age.as_secs_f64()), at_once)),
        (set.parked_share).map(|share| when(ParkedShare, &PARKED_SHARE, Above(share), SETTLE)),
        (set.replay_success)
            .map(|share| when(ReplaySuccess, &REPLAY_SUCCESS, Below(share), at_once)),
        (set.no_consumer_for).map(|hold| when(NoConsumerFor, &CONSUMERS, Below(1.0), hold)),
        (set.parked_for).map(|hold| when(ParkedFor, &PARKED, Above(0.0), hold)),
    ]
    .into_iter()
    .flatten()
}

pub(super) fn of_vhost(
    topology: Option<&Topology>,
) -> impl Iterator<Item = Condition<VhostStatus>> {
    let unreachable = Condition {
        kind: AlertKind::Unreachable,
        metric: &metrics::UP,
        limit: Limit::Below(1.0),
        hold: SETTLE,
    };
    let drift = Condition {
        kind: AlertKind::Drift,
        metric: &metrics::DRIFT,
        limit: Limit::Above(0.0),
        hold: Duration::ZERO,
    };
    let minds_drift = topology.is_some_and(|file| {
        file.work_queues().len() == 0 || file.work_queues().any(|queue| queue.alerts().drift)
    });
    [unreachable]
        .into_iter()
        .chain(minds_drift.then_some(drift))
}

impl Limit {
    pub(super) fn is_passed_by(self, value: f64) -> bool {
        match self {
            Self::Above(limit) => value > limit,
            Self::Below(limit) => value < limit,
        }
    }
}

impl<T> Condition<T> {
    pub(super) fn summary(&self, facts: &Facts, value: &str) -> String {
        let (Limit::Above(limit) | Limit::Below(limit)) = self.limit;
        (facts.summary)
            .replace("{limit}", &facts.unit.show(limit))
            .replace("{value}", value)
    }
}

impl Unit {
    pub(super) fn show(self, value: f64) -> String {
        match self {
            Self::Count => value.to_string(),
            Self::Seconds => {
                let step = [3600.0, 60.0].into_iter().find(|step| value >= step * 10.0);
                let rounded = step.map_or(value, |step| (value / step).floor() * step);
                duration::format(Duration::from_secs_f64(rounded))
            }
            Self::Share => format!("{}%", (value * 10_000.0).round() / 100.0),
        }
    }
}

impl Serialize for AlertKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl AlertKind {
    /// Its name in the file, in JSON and in labels.
    pub fn name(self) -> &'static str {
        self.facts().name
    }

    /// The commands reach an error queue with `--from`.
    pub(super) fn facts_for_error_queue(self) -> Facts {
        let facts = self.facts();
        let (summary, help) = match self {
            Self::ParkedFor => (
                "the error queue holds {value}",
                "`rehop parked groups --from QUEUE` shows the errors. Fix the cause, then `rehop replay --from QUEUE`.",
            ),
            Self::ParkedPerMinute => (
                "{value} arrived in the last minute, above {limit}",
                "Something has just broken. `rehop parked groups --from QUEUE` shows the errors.",
            ),
            Self::OldestParked => (
                "the oldest message failed {value} ago, above {limit}",
                "Decide on it: `rehop replay --from QUEUE`, or `rehop parked discard --from QUEUE`.",
            ),
            Self::RetentionLeft => (
                "the oldest message has {value} of the queue's TTL left",
                "The broker will remove it. Replay it, or keep it with `rehop parked export --from QUEUE`.",
            ),
            _ => return facts,
        };
        Facts {
            summary,
            help,
            ..facts
        }
    }

    pub(super) fn facts(self) -> Facts {
        use {Severity::*, Unit::*};
        match self {
            Self::Unreachable => Facts {
                name: "unreachable",
                rule: "RehopBrokerUnreachable",
                severity: Critical,
                unit: Count,
                summary: "the broker cannot be read",
                help: "Check the broker and its management API. Nothing is watched meanwhile.",
            },
            Self::StuckFor => Facts {
                name: "stuck_for",
                rule: "RehopDeadLettersStuck",
                severity: Critical,
                unit: Count,
                summary: "dead letters that no target has accepted: {value}",
                help: "A target is missing or full, or the route is a cycle. Run `rehop plan` and `rehop check`.",
            },
            Self::Halted => Facts {
                name: "halted",
                rule: "RehopConsumerHalted",
                severity: Critical,
                unit: Count,
                summary: "consumers that have halted: {value}",
                help: "Too many messages failed. The consumer's log has the error; fix its cause.",
            },
            Self::RetentionLeft => Facts {
                name: "retention_left",
                rule: "RehopRetentionEnding",
                severity: Critical,
                unit: Share,
                summary: "the oldest parked message has {value} of its retention left",
                help: "The broker will delete it. Replay it, or keep it with `rehop parked export`.",
            },
            Self::ParkedPerMinute => Facts {
                name: "parked_per_minute",
                rule: "RehopParkingFast",
                severity: Critical,
                unit: Count,
                summary: "{value} parked in the last minute, above {limit}",
                help: "Something has just broken. `rehop parked groups` shows the errors.",
            },
            Self::OldestParked => Facts {
                name: "oldest_parked",
                rule: "RehopParkedTooLong",
                severity: Warning,
                unit: Seconds,
                summary: "the oldest parked message is {value} old, above {limit}",
                help: "Decide on it: `rehop replay`, or `rehop parked discard`.",
            },
            Self::ParkedShare => Facts {
                name: "parked_share",
                rule: "RehopParkedShareHigh",
                severity: Warning,
                unit: Share,
                summary: "{value} of the throughput is parked, above {limit}",
                help: "`rehop parked groups` shows the errors.",
            },
            Self::ReplaySuccess => Facts {
                name: "replay_success",
                rule: "RehopReplayFailing",
                severity: Warning,
                unit: Share,
                summary: "{value} of replayed messages succeeded, below {limit}",
                help: "The cause is not fixed. Replay no more until it is.",
            },
            Self::NoConsumerFor => Facts {
                name: "no_consumer_for",
                rule: "RehopNoConsumer",
                severity: Warning,
                unit: Count,
                summary: "the queue has no consumer",
                help: "Start its consumers, or find out why they have stopped.",
            },
            Self::ParkedFor => Facts {
                name: "parked_for",
                rule: "RehopMessagesParked",
                severity: Warning,
                unit: Count,
                summary: "the parking lot holds {value}",
                help: "`rehop parked groups` shows the errors. Fix the cause, then `rehop replay`.",
            },
            Self::Drift => Facts {
                name: "drift",
                rule: "RehopDrift",
                severity: Warning,
                unit: Count,
                summary: "differences between the broker and the file: {value}",
                help: "`rehop plan` shows them, and `rehop apply` mends them.",
            },
        }
    }
}
