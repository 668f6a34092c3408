use std::fmt;

use rehop_broker::management::QueueInfo;
use serde::Serialize;

use super::count;

/// What a queue holds, and who reads it. `None` is not known, and never means zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct QueueLoad {
    /// Messages that wait for a consumer.
    pub ready: Option<u64>,
    /// Messages that a consumer holds.
    pub unacked: Option<u64>,
    /// Dead letters that no target has confirmed yet.
    pub pending: Option<u64>,
    /// Messages in no other state: those in the broker's own delayed retry, from RabbitMQ 4.3 on.
    pub delayed: Option<u64>,
    /// Consumers.
    pub consumers: Option<u64>,
    /// The size of all bodies.
    #[serde(skip)]
    pub(crate) bytes: Option<u64>,
}

impl QueueLoad {
    pub(crate) fn of(queue: &QueueInfo) -> Self {
        let keeps_dead_letters = queue.kind.as_deref() == Some("quorum");
        let pending = match keeps_dead_letters {
            true => queue.pending_dead_letters,
            false => Some(0),
        };
        // Taken from the total, so that a state which a later broker adds is counted too.
        let named: u64 = [queue.ready, queue.unacked, pending].iter().flatten().sum();
        let rest = queue.total.map(|total| total.saturating_sub(named));
        Self {
            ready: queue.ready,
            unacked: queue.unacked,
            pending,
            delayed: rest.map(|rest| rest.max(queue.delayed.unwrap_or(0))),
            consumers: queue.consumers,
            bytes: queue.bytes,
        }
    }

    /// The messages that are known of.
    pub(crate) fn messages(&self) -> u64 {
        self.counts().into_iter().flatten().sum()
    }

    /// Whether it has messages, or consumers of which it is not known what they hold.
    pub(crate) fn may_have_messages(&self) -> bool {
        self.messages() > 0 || self.has_consumers() && self.unacked.is_none()
    }

    /// How much of a byte limit its messages take, with an allowance if that counts properties.
    pub(crate) fn bytes_toward_limit(&self, counts_properties: bool) -> Option<u64> {
        const PROPERTY_BYTES: u64 = 1024;
        let properties = self.messages() * PROPERTY_BYTES * u64::from(counts_properties);
        Some(self.bytes? + properties)
    }

    /// Whether it is known to have messages or consumers.
    pub(crate) fn is_busy(&self) -> bool {
        self.messages() > 0 || self.has_consumers()
    }

    pub(crate) fn has_consumers(&self) -> bool {
        self.consumers > Some(0)
    }

    /// Whether every count of messages is known, and is zero.
    pub(crate) fn is_empty(&self) -> bool {
        self.counts() == [Some(0); 4]
    }

    /// Both together. What is not known of one is not known of both.
    pub(crate) fn plus(self, other: Self) -> Self {
        let add = |a: Option<u64>, b: Option<u64>| Some(a? + b?);
        Self {
            ready: add(self.ready, other.ready),
            unacked: add(self.unacked, other.unacked),
            pending: add(self.pending, other.pending),
            delayed: add(self.delayed, other.delayed),
            consumers: add(self.consumers, other.consumers),
            bytes: add(self.bytes, other.bytes),
        }
    }

    fn counts(&self) -> [Option<u64>; 4] {
        [self.ready, self.unacked, self.pending, self.delayed]
    }
}

impl fmt::Display for QueueLoad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = vec![match self.ready {
            Some(ready) => format!("{} ready", count(ready, "message")),
            None => "an unknown number of messages ready".to_owned(),
        }];
        let above_zero = |number: Option<u64>| number.filter(|number| *number > 0);
        parts.extend(above_zero(self.unacked).map(|unacked| format!("{unacked} unacked")));
        parts.extend(above_zero(self.pending).map(|pending| count(pending, "pending dead letter")));
        parts.extend(above_zero(self.delayed).map(|delayed| format!("{delayed} in delayed retry")));
        if self.counts()[1..].contains(&None) {
            parts.push("other counts not known yet".to_owned());
        }
        parts.extend(above_zero(self.consumers).map(|consumers| count(consumers, "consumer")));
        f.write_str(&parts.join(", "))
    }
}
