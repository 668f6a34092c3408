//! Owner marks, which let pruning work without a state file.
//!
//! Queues, exchanges and bindings carry theirs as an argument. A policy has no room for one, so
//! its mark is a comment at the end of its pattern.

use crate::objects::{Arguments, Binding, OWNER_ARGUMENT, ObjectName, Objects, Policy};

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

/// Takes off the marks that a topology's own objects do not have: those of bindings and policies.
pub fn unmark(objects: &mut Objects) {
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
