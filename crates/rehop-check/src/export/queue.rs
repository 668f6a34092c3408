//! One queue's entry.

use std::time::Duration;

use rehop_model::{
    WorkQueue,
    arguments::queue_fault,
    objects::{Arguments, Destination, Queue, QueueKind, Value},
    parts::Ladder,
};

use super::{document::Writer, yaml::Map};

const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";

impl Writer<'_> {
    pub(super) fn queue(&self, name: &str, queue: &Queue, ladder: Option<&Ladder<'_>>) -> Map {
        let mut entry = Map::default();
        entry.set_if(queue.kind != QueueKind::Quorum, "type", queue.kind.name());
        entry.set_if(!queue.durable, "durable", false);
        entry.set_if(queue.auto_delete, "auto_delete", true);
        let (bindings, suspect_binding) = self.bindings(&Destination::Queue(name.to_owned()));
        entry.set_filled("bindings", bindings);

        let mut arguments = queue.arguments.clone();
        let faulty =
            |(name, value): (&String, &Value)| queue_fault(queue.kind, name, value).is_some();
        let suspect = arguments.iter().any(faulty);
        match ladder {
            Some(ladder) => self.ladder(ladder, queue.kind, &mut arguments, &mut entry),
            None if !suspect && self.dead_letter(queue.kind, &mut arguments, &mut entry) => {}
            None => entry.set_if(queue.kind != QueueKind::Stream, "parking", false),
        }
        if !suspect {
            typed_keys(&mut arguments, &mut entry);
        }
        entry.set_filled("arguments", &arguments);
        Self::allow_suspect(suspect || suspect_binding, &mut entry);
        entry
    }

    fn ladder(
        &self,
        ladder: &Ladder<'_>,
        kind: QueueKind,
        arguments: &mut Arguments,
        entry: &mut Map,
    ) {
        let names = ladder.names();
        entry.set_if(
            ladder.prefix != ladder.queue,
            "ladder_prefix",
            ladder.prefix,
        );
        let (delays, repeats) = ladder.delays(self.objects);
        if !delays.is_empty() {
            let (mut retry, fewest) = (Map::default(), delays.len() as i64 + 2);
            retry.set("delays", delays);
            retry.set_if(repeats, "attempts", fewest);
            entry.set("retry", retry);
        }
        let lot = self.objects.queues.get(&names.parked_queue());
        if let Some(retention) = lot.and_then(|lot| millis(lot.arguments.get("x-message-ttl")?)) {
            let mut parking = Map::default();
            parking.set("retention", retention);
            entry.set("parking", parking);
        }
        if arguments.remove(DEAD_LETTER_EXCHANGE).is_some() {
            drop_safeguards(kind, "x-", arguments);
            return;
        }
        entry.set("attach", "policy");
        let Some(policy) = self.objects.policies.get(&names.ladder_policy()) else {
            return;
        };
        let mut definition = policy.definition.clone();
        definition.remove("dead-letter-exchange");
        // With a length limit, the overflow that a file leaves out is another.
        let mut keys = arguments.keys().chain(definition.keys());
        if !keys.any(|key| key.contains("max-length")) {
            drop_safeguards(kind, "", &mut definition);
        }
        let mut settings = Map::default();
        settings.set_if(
            policy.priority != WorkQueue::DEFAULT_POLICY_PRIORITY,
            "priority",
            policy.priority,
        );
        settings.set_filled("definition", &definition);
        if let Some(queue) = self.objects.queues.get(ladder.queue) {
            let hidden = self.policies.queue(ladder.queue, queue).policy.shadowed;
            settings.set_filled("displaces", hidden);
        }
        entry.set_filled("policy", settings);
    }

    /// Writes `dead_letter` where that key means just these arguments. On a quorum queue it adds
    /// safeguards, and its exchange must be declared.
    fn dead_letter(&self, kind: QueueKind, arguments: &mut Arguments, entry: &mut Map) -> bool {
        let Some(Value::Text(exchange)) = arguments.get(DEAD_LETTER_EXCHANGE).cloned() else {
            return false;
        };
        let guarded = ["x-delivery-limit", "x-overflow", "x-dead-letter-strategy"]
            .iter()
            .all(|name| arguments.contains_key(*name));
        if !self.can_name(&exchange) || (kind == QueueKind::Quorum && !guarded) {
            return false;
        }
        let mut route = Map::default();
        route.set("exchange", exchange.as_str());
        arguments.remove(DEAD_LETTER_EXCHANGE);
        if let Some(key) = arguments.remove("x-dead-letter-routing-key") {
            route.set("key", &key);
        }
        entry.set("dead_letter", route);
        drop_safeguards(kind, "x-", arguments);
        true
    }
}

/// Removes what a file adds by itself to a quorum queue that dead-letters.
fn drop_safeguards(kind: QueueKind, prefix: &str, settings: &mut Arguments) {
    let limit = Value::Integer(WorkQueue::DEFAULT_DELIVERY_LIMIT.into());
    let at_least_once = [
        ("overflow", "reject-publish".into()),
        ("dead-letter-strategy", "at-least-once".into()),
    ];
    for group in [&[("delivery-limit", limit)][..], &at_least_once] {
        let name = |key| format!("{prefix}{key}");
        if kind == QueueKind::Quorum
            && group
                .iter()
                .all(|(key, value)| settings.get(&name(key)) == Some(value))
        {
            settings.retain(|set, _| !group.iter().any(|(key, _)| *set == name(key)));
        }
    }
}

/// Moves the arguments that have a key of their own, where the key takes the value.
fn typed_keys(arguments: &mut Arguments, entry: &mut Map) {
    if let Some(ttl) = arguments.get("x-message-ttl").and_then(millis) {
        arguments.remove("x-message-ttl");
        entry.set("message_ttl", ttl);
    }
    for key in [
        "max_length",
        "max_length_bytes",
        "overflow",
        "delivery_limit",
        "single_active_consumer",
        "max_priority",
    ] {
        let argument = format!("x-{}", key.replace('_', "-"));
        let takes = |value: &&Value| match (key, value) {
            ("delivery_limit", Value::Integer(limit)) => (0..=i32::MAX.into()).contains(limit),
            ("max_priority", Value::Integer(0)) | (_, Value::Bool(false)) => false,
            _ => true,
        };
        if let Some(value) = arguments.get(&argument).filter(takes) {
            entry.set(key, value);
            arguments.remove(&argument);
        }
    }
}

fn millis(value: &Value) -> Option<Duration> {
    value
        .as_integer()?
        .try_into()
        .ok()
        .map(Duration::from_millis)
}
