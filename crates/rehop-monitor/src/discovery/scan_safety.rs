//! Why the monitor must not scan a queue unasked, and the policy that would make a scan safe.
//!
//! A look makes its own checks again, on the broker's state at that moment.

use rehop_core::{Names, text::escape_json};
use rehop_model::{
    Policies, QueueSettings, SetBy,
    objects::{ApplyTo, Objects, Policy, Queue, QueueKind},
};

use super::Input;
use crate::shell_word;

/// No look reaches it. -1 would be none on 4.x, but on 3.x deletes at the first look.
const DELIVERY_LIMIT: i64 = i32::MAX as i64;

pub(super) struct Obstacle {
    pub(super) why: String,
    pub(super) policy_command: Option<String>,
}

/// A setting with which a look would delete or hide messages.
struct Danger<'a> {
    why: String,
    set_by: SetBy<'a>,
}

pub(super) fn obstacle(
    input: &Input<'_>,
    name: &str,
    outcomes: &[QueueSettings<'_>],
) -> Option<Obstacle> {
    let queue = &input.objects.queues[name];
    let plain = |why: &str| Obstacle {
        why: why.to_owned(),
        policy_command: None,
    };
    if queue.kind == QueueKind::Stream {
        return Some(plain("it is a stream, which rehop does not read"));
    }
    if queue.arguments.get("x-single-active-consumer") == Some(&true.into()) {
        return Some(plain(
            "it allows a single active consumer, so rehop cannot read it",
        ));
    }
    if let Some(danger) = danger(outcomes) {
        return Some(with_remedy(input, name, queue, outcomes, &danger));
    }
    if outcomes.iter().any(|settings| settings.expires.is_some()) {
        return Some(plain(
            "it expires when it is unused, and each scan would count as use",
        ));
    }
    let is_federated = user_policies(input.objects, outcomes)
        .flat_map(|policy| policy.definition.keys())
        .any(|key| key.starts_with("federation-upstream"));
    is_federated.then(|| plain("it is federated, so a scan could draw messages from its upstream"))
}

fn danger<'a>(outcomes: &[QueueSettings<'a>]) -> Option<Danger<'a>> {
    let limit = (outcomes.iter())
        .filter_map(QueueSettings::reachable_delivery_limit)
        .min_by_key(|limit| limit.value);
    let limited = limit.map(|limit| Danger {
        why: format!(
            "a look can count as a delivery, and its delivery limit is {} ({})",
            limit.value, limit.set_by
        ),
        set_by: limit.set_by,
    });
    limited.or_else(|| {
        Some(Danger {
            why: "its delayed retry would hide what a look hands back".to_owned(),
            set_by: outcomes.iter().find_map(hiding_retry)?,
        })
    })
}

/// With the other types, a look can hand messages back in the way that is not delayed.
fn hiding_retry<'a>(settings: &QueueSettings<'a>) -> Option<SetBy<'a>> {
    let kind = settings.delayed_retry_type?;
    (kind.value == "all").then_some(kind.set_by)
}

/// The policy is offered only if the queue, resolved again under it, is safe.
fn with_remedy(
    input: &Input<'_>,
    name: &str,
    queue: &Queue,
    outcomes: &[QueueSettings<'_>],
    found: &Danger<'_>,
) -> Obstacle {
    let policy_name = Names::of(name).prefixed("rehop-look.");
    let policy = safe_policy(input.objects, name, outcomes);
    let mut then = Objects::default();
    then.policies.insert(policy_name.clone(), policy.clone());
    let operators = outcomes
        .iter()
        .flat_map(|it| it.operator_policy.candidates());
    then.operator_policies = operators
        .map(|name| {
            (
                name.to_owned(),
                input.objects.operator_policies[name].clone(),
            )
        })
        .collect();
    let left = danger(&Policies::live(&then, input.version).queue_outcomes(name, queue));
    let Some(Danger { why, set_by }) = left else {
        return Obstacle {
            why: found.why.clone(),
            policy_command: Some(command(input.vhost, &policy_name, &policy)),
        };
    };
    let way_out = match set_by {
        SetBy::OperatorPolicy(_) => {
            "no policy of yours outranks an operator's, so ask whoever runs the broker".to_owned()
        }
        _ => format!(
            "no policy raises an argument, so declare the queue anew with \
             `x-delivery-limit` {DELIVERY_LIMIT}"
        ),
    };
    Obstacle {
        why: format!("{why}; {way_out}"),
        policy_command: None,
    }
}

/// Only one policy applies to a queue, so this one repeats the keys of the one that it outranks.
fn safe_policy(objects: &Objects, name: &str, outcomes: &[QueueSettings<'_>]) -> Policy {
    let applied = outcomes[0].policy.applied;
    let mut definition = applied.map_or_else(Default::default, |applied| {
        objects.policies[applied].definition.clone()
    });
    definition.insert("delivery-limit".to_owned(), DELIVERY_LIMIT.into());
    if outcomes.iter().any(|it| hiding_retry(it).is_some()) {
        definition.insert("delayed-retry-type".to_owned(), "disabled".into());
    }
    let highest = user_policies(objects, outcomes).map(|it| it.priority).max();
    let priority = highest.unwrap_or(0).max(0).saturating_add(1);
    Policy::new(exact_pattern(name), ApplyTo::Queues, priority, definition)
}

/// Every user policy that may be the one that applies.
fn user_policies<'a>(
    objects: &'a Objects,
    outcomes: &[QueueSettings<'_>],
) -> impl Iterator<Item = &'a Policy> {
    let names = outcomes.iter().flat_map(|it| it.policy.candidates());
    names.filter_map(|name| objects.policies.get(name))
}

fn exact_pattern(name: &str) -> String {
    let mut pattern = String::from("^");
    for c in name.chars() {
        if r"\.+*?()|[]{}^$".contains(c) {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern + "$"
}

fn command(vhost: &str, name: &str, policy: &Policy) -> String {
    let definition = escape_json(serde_json::json!(policy.definition).to_string());
    format!(
        "rabbitmqctl set_policy --vhost={} --apply-to queues --priority {} {} {} {}",
        shell_word(vhost),
        policy.priority,
        shell_word(name),
        shell_word(&policy.pattern),
        shell_word(&definition),
    )
}
