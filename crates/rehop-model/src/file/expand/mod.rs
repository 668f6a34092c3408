//! From the model to broker objects.

mod builder;
pub(super) mod ladder;
pub(super) mod timer;

pub(super) use builder::{Budget, Builder};

use super::{Origin, Role};
use crate::objects::{Arguments, Binding, Exchange, ExchangeKind, Queue, QueueKind, Value};

pub(super) const ALTERNATE: &str = "alternate-exchange";
pub(super) const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
pub(super) const DEAD_LETTER_KEY: &str = "x-dead-letter-routing-key";
pub(super) const DELIVERY_LIMIT: &str = "x-delivery-limit";
pub(super) const MESSAGE_TTL: &str = "x-message-ttl";
pub(super) const OVERFLOW: &str = "x-overflow";
pub(super) const STRATEGY: &str = "x-dead-letter-strategy";

pub(super) fn millis(time: std::time::Duration) -> Value {
    Value::Integer(i64::try_from(time.as_millis()).unwrap_or(i64::MAX))
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Arguments {
    entries
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

/// Adds the objects of one ladder, delay or scheduler.
struct PartBuilder<'p, 'a> {
    builder: &'p mut Builder<'a>,
    origin: &'p Origin,
}

impl PartBuilder<'_, '_> {
    fn exchange(&mut self, role: Role, name: &str, kind: ExchangeKind, alternate: Option<&str>) {
        let mut exchange = Exchange::new(kind);
        (exchange.arguments).extend(alternate.map(|name| (ALTERNATE.to_owned(), name.into())));
        (self.builder).exchange(name, exchange, self.origin.with_role(role));
    }

    fn queue(&mut self, role: Role, name: &str, queue: Queue) {
        self.builder.queue(name, queue, self.origin.with_role(role));
    }

    fn bind(&mut self, binding: Binding) {
        self.builder.binding(binding, &self.origin.location);
    }
}

/// A queue that nobody consumes, whose messages move on after `time`.
fn wait_queue(kind: QueueKind, time: std::time::Duration, then: &str, key: Option<&str>) -> Queue {
    let mut arguments = table([
        (MESSAGE_TTL, millis(time)),
        (DEAD_LETTER_EXCHANGE, then.into()),
    ]);
    arguments.extend(key.map(|key| (DEAD_LETTER_KEY.to_owned(), key.into())));
    if kind == QueueKind::Quorum {
        // Without `reject-publish`, the broker silently falls back to at-most-once.
        arguments.extend(table([
            (STRATEGY, "at-least-once".into()),
            (OVERFLOW, "reject-publish".into()),
        ]));
    }
    Queue::new(kind, arguments)
}

/// A queue that keeps messages for people to look at.
fn keeping_queue(kind: QueueKind, retention: Option<std::time::Duration>) -> Queue {
    let mut arguments = Arguments::new();
    arguments.extend(retention.map(|time| (MESSAGE_TTL.to_owned(), millis(time))));
    if kind == QueueKind::Quorum {
        // Each look is a delivery. On 3.x, -1 means "delete at the first", so the limit is huge.
        arguments.insert(DELIVERY_LIMIT.to_owned(), i64::from(i32::MAX).into());
    }
    Queue::new(kind, arguments)
}
