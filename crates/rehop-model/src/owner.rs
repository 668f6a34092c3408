//! Owner marks, which let pruning work without a state file.
//!
//! Queues, exchanges and bindings carry theirs as an argument. A policy has no room for one, so
//! its mark is a comment at the end of its pattern. The arguments of a queue or an exchange that
//! exists cannot be changed, so an adoption is recorded as a binding, which goes with its object.

use crate::{
    names,
    objects::{Arguments, Binding, Destination, OWNER_ARGUMENT, ObjectName, Objects, Policy},
};

const POLICY_MARK: &str = "(?#rehop-owner:";

pub fn of(arguments: &Arguments) -> Option<&str> {
    arguments.get(OWNER_ARGUMENT)?.as_text()
}

pub fn of_policy(policy: &Policy) -> Option<String> {
    let mark = split_pattern(&policy.pattern).1?;
    Some(
        mark.replace("%29", ")")
            .replace("%5C", "\\")
            .replace("%25", "%"),
    )
}

pub fn of_object(objects: &Objects, object: &ObjectName) -> Option<String> {
    match object {
        ObjectName::Policy(name) => of_policy(objects.policies.get(name)?),
        _ => of(objects.arguments(object)?).map(str::to_owned),
    }
}

pub fn marked_binding(binding: &Binding, owner: &str) -> Binding {
    let mut binding = binding.clone();
    binding
        .arguments
        .insert(OWNER_ARGUMENT.to_owned(), owner.into());
    binding
}

pub fn unmarked_binding(binding: &Binding) -> Binding {
    let mut binding = binding.clone();
    binding.arguments.remove(OWNER_ARGUMENT);
    binding
}

pub fn marked_policy(policy: &Policy, owner: &str) -> Policy {
    let mut policy = unmarked_policy(policy);
    // After an open `\Q` the comment would be text to match.
    if !policy.pattern.contains("\\Q") {
        let owner = owner
            .replace('%', "%25")
            .replace('\\', "%5C")
            .replace(')', "%29");
        policy.pattern = format!("{}{POLICY_MARK}{owner})", policy.pattern);
    }
    policy
}

pub fn unmarked_policy(policy: &Policy) -> Policy {
    Policy {
        pattern: split_pattern(&policy.pattern).0.to_owned(),
        ..policy.clone()
    }
}

/// The record that this owner has adopted a queue or an exchange.
pub fn adoption(object: Destination, owner: &str) -> Binding {
    Binding::new(names::OWNERS, object, owner)
}

/// Gives a queue or an exchange this owner's mark, in memory.
pub fn set(objects: &mut Objects, object: &Destination, owner: &str) {
    let arguments = match object {
        Destination::Queue(name) => objects.queues.get_mut(name).map(|it| &mut it.arguments),
        Destination::Exchange(name) => objects.exchanges.get_mut(name).map(|it| &mut it.arguments),
    };
    if let Some(arguments) = arguments {
        arguments.insert(OWNER_ARGUMENT.to_owned(), owner.into());
    }
}

/// Turns the records of adoptions into marks, so that nothing else need know of them.
pub fn read_adoptions(objects: &mut Objects) {
    for record in take_adoptions(objects) {
        // A holding queue only carries the record, and must never be pruned for it.
        if !names::is_of_apply(record.destination.name()) {
            set(objects, &record.destination, &record.key);
        }
    }
}

fn take_adoptions(objects: &mut Objects) -> Vec<Binding> {
    if objects.exchanges.remove(names::OWNERS).is_none() {
        return Vec::new();
    }
    let is_record = |binding: &Binding| binding.source == names::OWNERS;
    objects.bindings.extract_if(.., is_record).collect()
}

/// Takes off the marks that a topology's own objects do not have: those of bindings and policies,
/// and the records of adoptions.
pub fn unmark(objects: &mut Objects) {
    take_adoptions(objects);
    let marked: Vec<_> = objects
        .bindings
        .extract_if(.., |binding| of(&binding.arguments).is_some())
        .collect();
    objects.bindings.extend(marked.iter().map(unmarked_binding));
    for policy in objects.policies.values_mut() {
        *policy = unmarked_policy(policy);
    }
}

fn split_pattern(pattern: &str) -> (&str, Option<&str>) {
    let parts = pattern
        .strip_suffix(')')
        .and_then(|rest| rest.rsplit_once(POLICY_MARK));
    match parts {
        Some((bare, mark)) if !mark.contains(')') => (bare, Some(mark)),
        _ => (pattern, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::ApplyTo;

    #[test]
    fn any_owner_survives_in_a_pattern_and_changes_no_match() {
        let policy = Policy {
            pattern: r"^(a|b)\.".to_owned(),
            apply_to: ApplyTo::All,
            priority: 0,
            definition: Arguments::new(),
        };
        assert_eq!(of_policy(&policy), None);
        for owner in ["checkout", r"a) %29 ö\"] {
            let marked = marked_policy(&policy, owner);
            assert_eq!(of_policy(&marked).as_deref(), Some(owner));
            assert_eq!(unmarked_policy(&marked), policy);
            let pattern = fancy_regex::Regex::new(&marked.pattern).unwrap();
            assert!(pattern.is_match("a.x").unwrap() && !pattern.is_match("c.x").unwrap());
        }
    }
}
