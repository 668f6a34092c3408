//! The names that rehop generates, beside those of a ladder, which [`Names`] gives.
//!
//! What an apply declares for its own use starts with `rehop.`, so that one permission covers it
//! and a policy for a team's prefix does not.

use std::time::Duration;

use rehop_core::{Names, duration};

use crate::objects::{ExchangeKind, Value};

/// The exchanges that the broker or its bundled plugins declare in every vhost.
pub(crate) static BUILT_IN: [(&str, ExchangeKind); 8] = [
    ("amq.direct", ExchangeKind::Direct),
    ("amq.fanout", ExchangeKind::Fanout),
    ("amq.topic", ExchangeKind::Topic),
    ("amq.headers", ExchangeKind::Headers),
    ("amq.match", ExchangeKind::Headers),
    ("amq.rabbitmq.trace", ExchangeKind::Topic),
    ("amq.rabbitmq.log", ExchangeKind::Topic),
    ("amq.rabbitmq.event", ExchangeKind::Topic),
];

/// The word that follows a work queue's or timer's name in all that rehop adds for it.
pub const ADDED_WORDS: [&str; 11] = [
    "dlx",
    "retry",
    "return",
    "parking",
    "parked",
    "receipts",
    "halted",
    "wait",
    "due",
    "routes",
    "unroutable",
];

/// The exclusive queue that an apply holds.
pub const LOCK: &str = "rehop.lock";

/// The exchange whose bindings say who has adopted a queue or an exchange. Nothing is sent to it.
pub const OWNERS: &str = "rehop.owners";

/// What the name of every holding queue starts with.
pub const HOLDING_PREFIX: &str = Names::HOLDING_PREFIX;

pub fn is_built_in(exchange: &str) -> bool {
    BUILT_IN.iter().any(|(name, _)| *name == exchange)
}

/// Whether an apply declares an object of this name for the time of its run.
pub fn is_of_apply(name: &str) -> bool {
    name == LOCK || name.starts_with(HOLDING_PREFIX)
}

/// The queue that holds a migrating queue's messages, and the exchange that they move through.
pub fn holding(queue: &str) -> String {
    Names::of(queue).holding_queue()
}

/// The argument that keeps a queue from being federated, which would leave a copy of it upstream.
pub fn unfederated() -> (String, Value) {
    ("x-internal-purpose".to_owned(), "rehop".into())
}

/// The queue and the exchange that show, before the old queue is touched, that the broker accepts
/// its new definition and its bindings.
pub fn trial(queue: &str) -> String {
    Names::of(queue).prefixed("rehop.trial.")
}

/// The names of everything that rehop puts behind one delay or scheduler.
#[derive(Debug, Clone, Copy)]
pub struct TimerNames<'a>(pub &'a str);

impl TimerNames<'_> {
    /// The queue of a fixed delay. Another time is another queue, so the old one can drain.
    pub fn wait_queue(self, after: Duration) -> String {
        format!("{}.wait.{}", self.0, duration::format(after))
    }

    /// The exchange and the queue of a scheduler's level, counted from 0.
    pub fn level(self, resolution: Duration, level: u32) -> String {
        format!("{}.{level}", self.wait_queue(resolution))
    }

    /// Whether this names a wait queue or level of this timer, for any time or resolution.
    pub fn is_wait(self, name: &str) -> bool {
        self.parse_wait(name).is_some()
    }

    /// The time and the level in such a name. A delay's queue is level 0.
    pub(crate) fn parse_wait(self, name: &str) -> Option<(Duration, u32)> {
        let rest = name.strip_prefix(self.0)?.strip_prefix(".wait.")?;
        let (time, level) = rest.split_once('.').unwrap_or((rest, "0"));
        let (time, level) = (duration::parse(time).ok()?, level.parse().ok()?);
        (self.wait_queue(time) == name || self.level(time, level) == name).then_some((time, level))
    }

    pub fn due_exchange(self) -> String {
        format!("{}.due", self.0)
    }

    pub fn routes_exchange(self) -> String {
        format!("{}.routes", self.0)
    }

    /// The queue for what has nowhere to go, and the exchange in front of it.
    pub fn unroutable(self) -> String {
        format!("{}.unroutable", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_apart() {
        let [a, b] = ["a", "b"].map(|end| holding(&format!("{}{end}", "ö".repeat(127))));
        assert!(a.len() <= rehop_core::MAX_NAME_BYTES);
        assert_ne!(a, b);
        assert_eq!(holding("orders"), "rehop.migrate.orders");
    }
}
