//! The holding queue, and what other people's policies make of it.

use std::time::Duration;

use rehop_core::{Safety, duration};
use rehop_model::{
    Overflow, Policies, QueueSettings, SetBy, Setting, names,
    objects::{Arguments, Queue, QueueKind},
};

use super::{Check, PlanBuilder, PlanInput, SPARE_MESSAGES, inflow, objection};
use crate::{
    QueueLoad,
    plan::{Limits, PlanAction},
};

/// The holding queue is on as many nodes as the old queue and the new.
const GROUP_SIZE: &str = "x-quorum-initial-group-size";
const DEFAULT_GROUP_SIZE: i64 = 3;

const SPARE_BYTES: u64 = 64 << 20;
/// Leaves the time to notice a killed migration, and to run it again.
const LEAST_EXPIRY: Duration = Duration::from_secs(24 * 3600);

/// It has no limits, and refuses messages at one that a policy gives it. A message whose own
/// `expiration` runs out there goes where the new queue would send it.
pub(super) fn definition(
    old: Option<&Queue>,
    target: &Queue,
    settings: &QueueSettings<'_>,
) -> Queue {
    let is_replicated = old
        .into_iter()
        .chain([target])
        .any(|queue| queue.kind == QueueKind::Quorum);
    let mut arguments = Arguments::from([names::unfederated()]);
    let mut set = |name: &str, value| arguments.insert(name.to_owned(), value);
    set("x-overflow", "reject-publish".into());
    if let Some(exchange) = settings.dead_letter_exchange {
        set("x-dead-letter-exchange", exchange.value.into());
        if let Some(key) = settings.dead_letter_key {
            set("x-dead-letter-routing-key", key.value.into());
        }
        if settings.dead_letters_at_least_once() {
            set("x-dead-letter-strategy", "at-least-once".into());
        }
    }
    if is_replicated {
        set("x-delivery-limit", i64::from(i32::MAX).into());
        let queues = old.into_iter().chain([target]);
        let sizes = queues.filter_map(|queue| queue.arguments.get(GROUP_SIZE)?.as_integer());
        if let Some(size) = sizes.max().filter(|size| *size > DEFAULT_GROUP_SIZE) {
            set(GROUP_SIZE, size.into());
        }
    }
    let kind = if is_replicated {
        QueueKind::Quorum
    } else {
        QueueKind::Classic
    };
    Queue::new(kind, arguments)
}

/// The holding queue of a migration that has begun. A killed apply can also leave the placeholder
/// that ends old replicas under this name. That one turns messages down, so it must not be used.
pub(in crate::planner) fn in_use<'a>(input: &PlanInput<'a>, name: &str) -> Option<&'a Queue> {
    let is_placeholder = |queue: &Queue| {
        let limit = queue.arguments.get("x-max-length");
        limit.is_some_and(|it| it.as_integer() == Some(0))
            && !(input.live.bindings.iter()).any(|it| it.destination.name() == name)
    };
    input.live.queues.get(name).filter(|it| !is_placeholder(it))
}

/// As an earlier step of this plan declares it, for another queue that leaves for the same one.
pub(super) fn planned(builder: &PlanBuilder, name: &str) -> Option<Queue> {
    (builder.plan.steps.iter()).find_map(|step| match &step.action {
        PlanAction::Migrate(it) if it.holding_name == name => Some(it.holding.clone()),
        _ => None,
    })
}

pub(super) fn keeps_messages(
    input: &PlanInput<'_>,
    policies: &Policies<'_>,
    name: &str,
    holding: &Queue,
    load: QueueLoad,
) -> Check {
    let outcomes = policies.queue_outcomes(name, holding);
    if let Some(set_by) = outcomes.iter().find_map(|it| harmful_limit(it, load)) {
        return Safety::Unsafe(objection(
            format!(
                "{set_by} would put a limit on its holding queue {name}, which could drop \
                 messages or leave them no room"
            ),
            way_around(input, set_by),
        ));
    }
    // The exchange that messages move through has the same name.
    match inflow::federating(input, &policies.exchange_policy(name)) {
        Some(policy) => Safety::Unsafe(objection(
            format!(
                "policy `{policy}` would federate the exchange {name}, which its messages move through"
            ),
            way_around(input, SetBy::Policy(policy)),
        )),
        None => Safety::Verified,
    }
}

pub(super) fn caution(policies: &Policies<'_>, name: &str, holding: &Queue) -> Option<String> {
    let expires = policies.queue(name, holding).expires?;
    Some(format!(
        "{} deletes the holding queue after {} unused, so finish an interrupted migration before then",
        expires.set_by,
        duration::format(expires.value)
    ))
}

/// A generous limit that refuses and never drops, as hosted brokers have, does no harm.
fn harmful_limit<'a>(settings: &QueueSettings<'a>, load: QueueLoad) -> Option<SetBy<'a>> {
    let refuses = settings.overflow.value == Overflow::RejectPublish;
    let below = |limit: Option<Setting<'a, u64>>, least: u64| {
        Some(limit.filter(|limit| limit.value < least)?.set_by)
    };
    let room = |needed: u64| if refuses { needed } else { u64::MAX };
    let expires = settings.expires.filter(|time| time.value < LEAST_EXPIRY);
    let times = settings.message_ttl.or(expires).map(|time| time.set_by);
    times
        .or(below(settings.delivery_limit, Limits::ENOUGH_DELIVERIES))
        .or(below(
            settings.max_length,
            room(load.messages() + SPARE_MESSAGES),
        ))
        .or(below(
            settings.max_length_bytes,
            room(load.bytes.unwrap_or(0) + SPARE_BYTES),
        ))
}

fn way_around(input: &PlanInput<'_>, set_by: SetBy<'_>) -> String {
    let policy = match set_by {
        SetBy::Policy(name) => input.policies_set.policies.get(name),
        SetBy::OperatorPolicy(name) => input.policies_set.operator_policies.get(name),
        _ => None,
    };
    // With `[.]` for a dot, it is the same in a shell, in JSON and in YAML.
    let pattern = match policy.map_or("", |policy| &policy.pattern) {
        "" | "^" | ".*" | "^.*" | "^.*$" => "^(?!rehop[.])".to_owned(),
        own => format!("^(?!rehop[.]).*(?:{own})"),
    };
    let pattern =
        format!("give it this pattern, which leaves out only rehop's own names: `{pattern}`");
    match set_by {
        SetBy::OperatorPolicy(_) => format!(
            "no user policy outranks an operator policy: ask whoever runs the broker to {pattern}, \
             or {}",
            super::RENAME
        ),
        _ => pattern,
    }
}
