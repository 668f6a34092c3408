//! Inferring outcomes from queue depths, for consumers that send no receipts.
//!
//! A message that fails again shows up on a rung or in the lot. Other traffic does too, so this
//! errs towards failure.

use std::time::Duration;

use super::Depths;
use crate::access::{STATISTICS_LAG, Source};

/// One count of no consumers may be a slow leader, or a consumer that is reconnecting.
pub(super) const DESERTED_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Watch {
    start: Depths,
    pub(super) polled_at: Duration,
    /// The most that the rungs and the lot have grown.
    pub(super) failed: u64,
    /// Replayed messages that no consumer has taken yet, at the latest poll.
    pub(super) queued: u64,
    pub(super) sent_since_poll: u64,
    drained_since: Option<Duration>,
    deserted_since: Option<Duration>,
    pub(super) has_seen_consumer: bool,
    source: Source,
}

impl Watch {
    /// `start` are the depths before anything is sent.
    pub(super) fn new(start: Depths, now: Duration) -> Self {
        Self {
            start,
            polled_at: now,
            ..Self::default()
        }
    }

    pub(super) fn sent_one(&mut self) {
        self.sent_since_poll += 1;
        self.drained_since = None;
    }

    /// `removed` messages have left the lot, and `unconfirmed` ones are on their way.
    pub(super) fn add(&mut self, depths: Depths, removed: u64, unconfirmed: u64, now: Duration) {
        let parked_again = (depths.parked.zip(self.start.parked)).map_or(0, |(parked, start)| {
            (parked + removed).saturating_sub(start)
        });
        let growth = depths.waiting.saturating_sub(self.start.waiting) + parked_again;
        let since = |is_so: bool, since: Option<Duration>| is_so.then(|| since.unwrap_or(now));
        self.failed = self.failed.max(growth);
        self.queued = depths.ready.saturating_sub(self.start.ready);
        self.drained_since = since(depths.ready == 0 && unconfirmed == 0, self.drained_since);
        self.deserted_since = since(depths.lacks_consumer, self.deserted_since);
        self.has_seen_consumer |= !depths.lacks_consumer;
        self.sent_since_poll = unconfirmed;
        self.source = depths.source;
        self.polled_at = now;
    }

    /// Whether the work queues have had nothing ready for this long.
    pub(super) fn is_drained_for(&self, time: Duration) -> bool {
        self.has_lasted(self.drained_since, time)
    }

    /// Whether a queue that was sent to has had no consumer for this long.
    pub(super) fn is_deserted_for(&self, time: Duration) -> bool {
        self.has_lasted(self.deserted_since, time)
    }

    /// Statistics must have said so for as long as they lag, too.
    fn has_lasted(&self, since: Option<Duration>, time: Duration) -> bool {
        let time = match self.source {
            _ if time.is_zero() => time,
            Source::Queue => time,
            Source::Statistics => time + STATISTICS_LAG,
            Source::Unknown => return false,
        };
        since.is_some_and(|since| self.polled_at - since >= time)
    }
}
