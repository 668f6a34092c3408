//! Takes out of a vhost's objects what does not belong in a topology file.

use std::collections::BTreeSet;

use rehop_core::{BrokerVersion, Names};
use rehop_model::{
    arguments::queue_fault,
    names::is_built_in,
    objects::{Destination, OWNER_ARGUMENT, Objects, QueueKind, Value},
    owner,
    policy::keys,
};

use crate::listing::{list, note};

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
    let text = "bindings are left out that name what does not exist:";
    notes.extend(note(text, missing.iter().map(String::as_str)));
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
        let series = version.series();
        let why = format!("RabbitMQ {series} no longer has {}", list(&removed));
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
    let text = "operator policies are left out, since they are the operator's:";
    notes.extend(note(text, operators.keys().map(String::as_str)));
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
    let text = "numbers in quotes or with a decimal point, which the broker refuses, are written as whole numbers in";
    notes.extend(note(text, mended));
    let text =
        "arguments that look wrong are kept, and `rehop check` on the definitions says why, in";
    notes.extend(note(text, suspect));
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
        // The audit log has no mark, nor has a queue that was there before its ladder's policy.
        let needs_none =
            name == Names::AUDIT || policies.contains_key(&Names::of(name).ladder_policy());
        (mark.is_some() || !needs_none).then_some(mark)
    });
    let exchanges = objects
        .exchanges
        .values_mut()
        .map(|exchange| exchange.arguments.remove(OWNER_ARGUMENT));
    let marks: BTreeSet<_> = queues.chain(exchanges).collect();
    owner::unmark(objects);

    let owners: Vec<_> = marks.iter().flatten().filter_map(Value::as_text).collect();
    match owners[..] {
        [] => None,
        [only] if marks.len() == 1 => Some(only.to_owned()),
        _ => {
            let text = "the file has no `owner`, since only a part of the vhost belongs to";
            notes.extend(note(text, owners));
            None
        }
    }
}
