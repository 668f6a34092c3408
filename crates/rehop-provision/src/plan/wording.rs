//! Objects and numbers as a plan's sentences give them.

use std::fmt::Display;

use rehop_core::duration;
use rehop_model::{
    objects::{Arguments, Binding, Exchange, OWNER_ARGUMENT, Policy, Queue, Value},
    owner,
};

/// `1 queue`, `2 queues`.
pub(crate) fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub(super) fn queue(queue: &Queue) -> String {
    let flags = [
        (!queue.durable, "transient"),
        (queue.auto_delete, "auto-delete"),
    ];
    described(queue.kind.name(), &flags, &queue.arguments)
}

pub(super) fn exchange(exchange: &Exchange) -> String {
    let flags = [
        (!exchange.durable, "transient"),
        (exchange.auto_delete, "auto-delete"),
        (exchange.internal, "internal"),
    ];
    described(exchange.kind.name(), &flags, &exchange.arguments)
}

pub(super) fn policy(policy: &Policy) -> String {
    let pattern = owner::unmarked_policy(policy).pattern;
    let head = format!(
        "{} matching {pattern}, priority {}",
        apply_to(policy),
        policy.priority
    );
    described(&head, &[], &policy.definition)
}

pub(super) fn apply_to(policy: &Policy) -> String {
    let name = serde_json::to_value(policy.apply_to).unwrap_or_default();
    name.as_str().unwrap_or_default().to_owned()
}

pub(super) fn bindings(bindings: &[Binding]) -> String {
    let each: Vec<_> = bindings.iter().map(shown::binding).collect();
    shown::some_of(&each)
}

fn described(kind: &str, flags: &[(bool, &str)], arguments: &Arguments) -> String {
    let set = flags.iter().filter(|(is_set, _)| *is_set);
    let mut parts = vec![kind.to_owned()];
    parts.extend(set.map(|&(_, word)| word.to_owned()));
    parts.extend(settings(arguments));
    parts.join(", ")
}

fn settings(arguments: &Arguments) -> impl Iterator<Item = String> {
    let unmarked = arguments.iter().filter(|(name, _)| *name != OWNER_ARGUMENT);
    unmarked.map(|(name, value)| match value {
        Value::Integer(millis @ 0..) if name.ends_with("message-ttl") => {
            let time = std::time::Duration::from_millis(millis.unsigned_abs());
            format!("{name}={}", duration::format(time))
        }
        Value::Text(text) if !text.is_empty() => format!("{name}={text}"),
        value => format!("{name}={value}"),
    })
}

/// How objects are named in a plan's sentences.
pub(crate) mod shown {
    use rehop_model::objects::{Arguments, Binding, Destination, ObjectName};

    pub(crate) fn object(object: &ObjectName) -> String {
        format!("{} {}", object.kind(), object.name())
    }

    pub(crate) fn destination(destination: &Destination) -> String {
        object(&destination.object())
    }

    pub(crate) fn binding(binding: &Binding) -> String {
        let key = (!binding.key.is_empty()).then(|| format!("key {}", binding.key));
        let details: Vec<_> = key
            .into_iter()
            .chain(super::settings(&binding.arguments))
            .collect();
        let ends = format!(
            "binding {} -> {}",
            binding.source,
            destination(&binding.destination)
        );
        match details.is_empty() {
            true => ends,
            false => format!("{ends} ({})", details.join(", ")),
        }
    }

    pub(crate) fn arguments(arguments: &Arguments) -> String {
        super::settings(arguments).collect::<Vec<_>>().join(", ")
    }

    /// The first few, and how many more there are.
    pub(crate) fn some_of(names: &[impl AsRef<str>]) -> String {
        const SHOWN: usize = 12;
        let first: Vec<&str> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
        match names.len().saturating_sub(SHOWN) {
            0 => first.join(", "),
            more => format!("{} and {more} more", first.join(", ")),
        }
    }
}
