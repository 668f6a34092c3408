//! The ways into a queue, and whether each can be carried over to the holding queue and back.

use std::collections::BTreeMap;

use rehop_core::Safety;
use rehop_model::{
    Policies, PolicyChoice, names,
    objects::{Binding, Destination, ExchangeKind, Policy, Queue},
    policy::DeadLetterTarget,
};

use super::{Check, PlanBuilder, PlanInput, RENAME, SPARE_MESSAGES, objection};
use crate::plan::{Limits, count, shown};

/// One consumer can hold 65,535 messages, and more come while it does.
const MOST_HELD: u64 = 50_000;

/// A queue that can dead-letter to the migrating one through the default exchange, which cannot be
/// pointed at the holding queue.
pub(super) struct Feeder<'a> {
    pub(super) name: &'a str,
    queue: &'a Queue,
    /// It keeps a dead letter until a queue has confirmed it, so a gap loses none.
    is_at_least_once: bool,
}

/// An exchange that keeps state for its bindings does not route as before once one was away.
pub(super) fn bindings_can_move(input: &PlanInput<'_>, name: &str) -> Check {
    let checks = bindings_to(input, name).map(|binding| {
        let Some(exchange) = input.exchange(&binding.source) else {
            return Safety::Verified;
        };
        let kind = exchange.routing_type();
        let refusal = |effect: &str| {
            objection(
                format!("moving {} {effect}", shown::binding(binding)),
                format!("remove that binding for the time of the migration, or {RENAME}"),
            )
        };
        match kind {
            "direct" | "fanout" | "topic" | "headers" | "x-random" => Safety::Verified,
            "x-consistent-hash" | "x-modulus-hash" => {
                Safety::Unsafe(refusal("would send keys to other queues"))
            }
            "x-recent-history" => Safety::Unsafe(refusal("would deliver its history again")),
            _ => Safety::Unknown(refusal(&format!("may disturb an exchange of type {kind}"))),
        }
    });
    checks.collect()
}

/// A federation link publishes through the default exchange, and any consumer starts it.
pub(super) fn is_not_federated(
    input: &PlanInput<'_>,
    policies: &Policies<'_>,
    name: &str,
    old: &Queue,
) -> Check {
    match federating(input, &policies.queue(name, old).policy) {
        Some(policy) if !old.arguments.contains_key(&names::unfederated().0) => {
            Safety::Unsafe(objection(
                format!("policy `{policy}` federates it, and the link cannot follow its messages"),
                "keep that policy off the queue for the time of the migration",
            ))
        }
        _ => Safety::Verified,
    }
}

/// A policy that may apply, and names an upstream.
pub(super) fn federating<'a>(input: &PlanInput<'_>, choice: &PolicyChoice<'a>) -> Option<&'a str> {
    let policies = &input.policies_set.policies;
    (choice.candidates()).find(|name| policies.get(*name).is_some_and(Policy::federates))
}

/// Counts a queue as it is and as the file has it, since it may be migrated first.
pub(super) fn feeders<'a>(
    input: &PlanInput<'a>,
    policies: &Policies<'a>,
    name: &str,
) -> Vec<Feeder<'a>> {
    let mut feeders = BTreeMap::new();
    let own = [name.to_owned(), names::holding(name)];
    let others = input.live.queues.iter().chain(&input.wanted.queues);
    for (feeder, queue) in others.filter(|(other, _)| !own.contains(other)) {
        for settings in policies.queue_outcomes(feeder, queue) {
            let feeds = match settings.dead_letter_target() {
                Some(DeadLetterTarget::Queue(target)) => target == name,
                Some(DeadLetterTarget::QueueOfOwnKey) => may_hold_key(input, feeder, name),
                Some(DeadLetterTarget::Exchange(_)) | None => false,
            };
            if feeds {
                let found = feeders.entry(feeder).or_insert(Feeder {
                    name: feeder,
                    queue,
                    is_at_least_once: true,
                });
                found.is_at_least_once &= settings.dead_letters_at_least_once();
            }
        }
    }
    feeders.into_values().collect()
}

/// Whether a message with this routing key can get into the queue.
fn may_hold_key(input: &PlanInput<'_>, queue: &str, key: &str) -> bool {
    let lets_through = |binding: &Binding| match input.exchange(&binding.source).map(|it| &it.kind)
    {
        Some(ExchangeKind::Direct) => binding.key == key,
        Some(ExchangeKind::Topic) => binding.key == key || binding.key.contains(['*', '#']),
        _ => true,
    };
    bindings_to(input, queue).any(lets_through)
}

/// Those that the queue has, and those that the file gives it.
fn bindings_to<'a>(input: &'a PlanInput<'_>, queue: &str) -> impl Iterator<Item = &'a Binding> {
    let end = Destination::Queue(queue.to_owned());
    let present = input.bindings_to(&end).iter();
    present.chain((input.wanted.bindings.iter()).filter(move |it| it.destination == end))
}

/// A message that a consumer holds does not expire, so holding all of a feeder's stops its flow.
fn can_be_held(input: &PlanInput<'_>, builder: &mut PlanBuilder, feeder: &Feeder<'_>) -> Check {
    let name = feeder.name;
    let load = input
        .live
        .queues
        .get(name)
        .map(|_| builder.load(input, name));
    let load = load.unwrap_or_default();
    let (why, help) = if load.has_consumers() {
        (
            "has consumers, which can reject a message in the gap".to_owned(),
            format!("stop the consumers of {name} for the time of the migration"),
        )
    } else if feeder.queue.auto_delete {
        (
            "is auto-delete, so holding its messages back would delete it".to_owned(),
            RENAME.to_owned(),
        )
    } else if load.messages() > MOST_HELD {
        (
            format!(
                "has {}, too many to hold back",
                count(load.messages(), "message")
            ),
            format!("let {name} drain to {MOST_HELD} first"),
        )
    } else {
        return Safety::Verified;
    };
    let reason = format!("queue {name} dead-letters to it through the default exchange, and {why}");
    Safety::Unsafe(objection(reason, help))
}

pub(super) fn feeders_can_be_held(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    feeders: &[Feeder<'_>],
    limits: Limits,
) -> Check {
    let losing = feeders.iter().filter(|feeder| !feeder.is_at_least_once);
    let checks = losing.map(|feeder| match limits.messages {
        Some(limit) if limit < SPARE_MESSAGES => Safety::Unsafe(objection(
            format!(
                "queue {} dead-letters to it through the default exchange, and what is held back \
                 there could overflow its limit of {limit}",
                feeder.name
            ),
            "migrate it without the length limit, and then set that with a policy",
        )),
        _ => can_be_held(input, builder, feeder),
    });
    checks.collect()
}

pub(super) fn holdable(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    feeders: &[Feeder<'_>],
) -> Vec<String> {
    let held = feeders.iter();
    held.filter(|feeder| can_be_held(input, builder, feeder).is_verified())
        .map(|feeder| feeder.name.to_owned())
        .collect()
}
