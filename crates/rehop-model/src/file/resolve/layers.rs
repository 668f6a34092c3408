//! A queue's own keys over those of `defaults`.

use crate::{
    file::{
        Location,
        syntax::{self, Attachment, Field, OrFalse},
    },
    objects::QueueKind,
};

pub(super) const TYPE: &str = "x-queue-type";

/// What a queue says itself, and what it inherits.
pub(super) struct Layers<'a> {
    pub(super) own: &'a syntax::Queue,
    pub(super) defaults: &'a syntax::Queue,
    pub(super) kind: QueueKind,
    /// Whether the queue has a parking lot.
    pub(super) parks: bool,
}

impl<'a> Layers<'a> {
    pub(super) fn new(own: &'a syntax::Queue, defaults: &'a syntax::Queue) -> Self {
        let kind = kind_of(own)
            .or(kind_of(defaults))
            .unwrap_or(QueueKind::Quorum);
        let plain = is_false(own.parking.or(&defaults.parking))
            || own
                .dead_letter
                .or(&defaults.dead_letter)
                .enabled()
                .is_some();
        let refuses = is_false(&own.parking) || own.dead_letter.enabled().is_some();
        let parks = kind != QueueKind::Stream
            && if asks_for_ladder(own) {
                !refuses
            } else {
                !plain
            };
        Self {
            own,
            defaults,
            kind,
            parks,
        }
    }

    pub(super) fn get<T>(&self, key: fn(&syntax::Queue) -> &Field<T>) -> &'a Field<T> {
        key(self.own).or(key(self.defaults))
    }

    /// A default that the queue's type lacks passes by a queue that chose its own type.
    pub(super) fn has_own_kind(&self) -> bool {
        kind_of(self.own).is_some()
    }

    /// Whether a mistake hides what sort of queue this is, so that no key can be judged by that.
    pub(super) fn is_uncertain(&self) -> bool {
        matches!(self.get(|queue| &queue.r#type), Field::Unreadable)
            || matches!(self.get(|queue| &queue.parking), Field::Unreadable)
            || matches!(self.get(|queue| &queue.dead_letter), Field::Unreadable)
    }
}

/// The keys of a queue that mean nothing without a parking lot.
pub(super) fn ladder_keys(
    queue: &syntax::Queue,
) -> impl Iterator<Item = (&'static str, &Location)> {
    let by_policy = attachment(&queue.attach) == Attachment::Policy;
    let keys = [
        ("retry", queue.retry.enabled_key()),
        ("parking", queue.parking.enabled_key()),
        ("attach", queue.attach.key().filter(|_| by_policy)),
        ("policy", queue.policy.key()),
        ("ladder_prefix", queue.ladder_prefix.key()),
        ("halt", queue.halt.enabled_key()),
        ("order", queue.order.enabled_key()),
        ("alerts", queue.alerts.enabled_key()),
        (
            "triage",
            queue.triage.items().first().and(queue.triage.key()),
        ),
    ];
    keys.into_iter().filter_map(|(key, at)| Some((key, at?)))
}

pub(super) fn asks_for_ladder(queue: &syntax::Queue) -> bool {
    ladder_keys(queue).any(|(key, _)| matches!(key, "retry" | "parking" | "attach" | "order"))
}

pub(super) fn attachment(field: &Field<syntax::AttachBy>) -> Attachment {
    field.value().map_or(Attachment::Arguments, |by| by.0)
}

fn is_false<T>(field: &Field<OrFalse<T>>) -> bool {
    matches!(field.value(), Some(OrFalse(None)))
}

fn kind_of(queue: &syntax::Queue) -> Option<QueueKind> {
    let raw = queue.arguments.entries().find(|(name, ..)| *name == TYPE);
    let raw = raw.and_then(|(_, value, _)| QueueKind::from_name(value.as_text()?));
    queue.r#type.value().map(|kind| kind.0).or(raw)
}
