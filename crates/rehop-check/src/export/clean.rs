//! Takes out of a vhost's objects what does not belong in a topology file.

use std::collections::BTreeSet;

use rehop_core::BrokerVersion;
use rehop_model::{
    arguments::queue_fault,
    objects::{Destination, OWNER_ARGUMENT, Objects, QueueKind, Value},
    policy::keys,
    routing::is_built_in,
};

use crate::listing::list;

pub(super) fn drop_dangling_bindings(objects: &mut Objects, notes: &mut Vec<String>) {
    let has_exchange = |name: &str| objects.exchanges.contains_key(name) || is_built_in(name);
    let mut missing = BTreeSet::new();
    objects.bindings.retain(|binding| {
        let absent = match &binding.destination {
            _ if !has_exchange(&binding.source) => &binding.source,
            Destination::Queue(name) if !objects.queues.contains_key(name) => name,
            Destination::Exchange(name) if !has_exchange(name) => name,
            _ => return true,
        };
        missing.insert(absent.clone());
        false
    });
    if !missing.is_empty() {
        let names: Vec<_> = missing.iter().map(String::as_str).collect();
        notes.push(format!(
            "bindings are left out that name what does not exist: {}",
            list(&names)
        ));
    }
}

pub(super) fn drop_unusable_policies(
    objects: &mut Objects,
    version: BrokerVersion,
    notes: &mut Vec<String>,
) {
    objects.policies.retain(|name, policy| {
        let keys = policy.definition.keys().map(String::as_str);
        let removed: Vec<_> = keys.filter(|key| keys::is_removed(key, version)).collect();
        let whole = removed.len() == policy.definition.len();
        let why = format!(
            "RabbitMQ {}.{} no longer has {}",
            version.major,
            version.minor,
            list(&removed)
        );
        match (removed.is_empty(), whole) {
            (true, false) => {}
            (true, true) => notes.push(format!("policy `{name}` is left out: it sets nothing")),
            (false, true) => notes.push(format!("policy `{name}` is left out: {why}")),
            (false, false) => notes.push(format!("a part of policy `{name}` is left out: {why}")),
        }
        policy
            .definition
            .retain(|key, _| !keys::is_removed(key, version));
        !whole
    });
    let operators = std::mem::take(&mut objects.operator_policies);
    if !operators.is_empty() {
        let names: Vec<_> = operators.keys().map(String::as_str).collect();
        notes.push(format!(
            "operator policies are left out, since they are the operator's: {}",
            list(&names)
        ));
    }
}

/// Makes `30000.0` and `"30000"` the whole number that the broker wants, and tells of the
/// arguments that still look wrong.
pub(super) fn mend_numbers(objects: &mut Objects, notes: &mut Vec<String>) {
    let (mut mended, mut suspect) = (Vec::new(), Vec::new());
    for (name, queue) in &mut objects.queues {
        for (argument, value) in &mut queue.arguments {
            if mend_number(queue.kind, argument, value) {
                mended.push(name.as_str());
            } else if queue_fault(queue.kind, argument, value).is_some() {
                suspect.push(name.as_str());
            }
        }
    }
    for (name, policy) in &mut objects.policies {
        for (key, value) in &mut policy.definition {
            if mend_number(QueueKind::Quorum, &format!("x-{key}"), value) {
                mended.push(name.as_str());
            }
        }
    }
    for (note, mut names) in [
        (
            "numbers in quotes or with a decimal point, which the broker refuses, are written as whole numbers in",
            mended,
        ),
        (
            "arguments that look wrong are kept, and `rehop check` on the definitions says why, in",
            suspect,
        ),
    ] {
        names.dedup();
        if !names.is_empty() {
            notes.push(format!("{note} {}", list(&names)));
        }
    }
}

fn mend_number(kind: QueueKind, argument: &str, value: &mut Value) -> bool {
    let whole = match value {
        Value::Text(text) => text.trim().parse().ok(),
        Value::Float(number) => number.0.to_string().parse().ok(),
        _ => None,
    };
    let fits = |value: &Value| queue_fault(kind, argument, value).is_none();
    let mended = whole
        .map(Value::Integer)
        .filter(|whole| fits(whole) && !fits(value));
    mended.map(|whole| *value = whole).is_some()
}

/// Removes the owner marks. Gives the owner, if everything that can be marked has the same.
pub(super) fn take_owner(objects: &mut Objects, notes: &mut Vec<String>) -> Option<String> {
    let policies = &objects.policies;
    let queues = objects.queues.iter_mut().filter_map(|(name, queue)| {
        let mark = queue.arguments.remove(OWNER_ARGUMENT);
        // A queue that has its ladder by policy was there before, and has no mark.
        (mark.is_some() || !policies.contains_key(&format!("{name}.ladder"))).then_some(mark)
    });
    let exchanges = objects
        .exchanges
        .values_mut()
        .map(|exchange| exchange.arguments.remove(OWNER_ARGUMENT));
    let marks: BTreeSet<_> = queues.chain(exchanges).collect();
    objects.bindings = std::mem::take(&mut objects.bindings)
        .into_iter()
        .map(|mut binding| {
            binding.arguments.remove(OWNER_ARGUMENT);
            binding
        })
        .collect();
    for policy in objects.policies.values_mut() {
        if let Some(mark) = policy.pattern.rfind("(?#rehop-owner:") {
            policy.pattern.truncate(mark);
        }
    }

    let owners: Vec<_> = marks.iter().flatten().filter_map(Value::as_text).collect();
    match owners[..] {
        [] => None,
        [only] if marks.len() == 1 => Some(only.to_owned()),
        _ => {
            notes.push(format!(
                "the file has no `owner`, since only a part of the vhost belongs to {}",
                list(&owners)
            ));
            None
        }
    }
}
