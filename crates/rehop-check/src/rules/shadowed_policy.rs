use super::{
    Context, Draft, Rule, Severity,
    policy_choices::{Groups, choices},
    wording,
};

pub(super) const RULE: Rule = Rule {
    name: "shadowed-policy",
    severity: Severity::Warning,
    summary: "A policy of higher priority hides the keys of another.",
    explanation: "Only the matching policy of highest priority applies. A key that a lower one sets \
        is not in effect unless the higher one repeats it, so a new policy for a TTL can \
        take away a queue's dead-letter exchange.",
    help: "repeat the keys in the policy that applies",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let mut groups = Groups::new(context, RULE.name);
    for choice in choices(context) {
        let Some(applied) = choice.choice.applied else {
            continue;
        };
        if choice.choice.shadowed.is_empty() || groups.allowed_for_policy(applied) {
            continue;
        }
        let kept: Vec<_> = choice.keys_in_effect(applied).map(|(key, _)| key).collect();
        for &hidden in choice
            .choice
            .shadowed
            .iter()
            .filter(|hidden| !is_displaced(context, choice.object, hidden))
        {
            let keys = choice.keys_in_effect(hidden).map(|(key, _)| key);
            let lost: Vec<_> = keys
                .filter(|key| !kept.contains(key) && !choice.has_argument_for(key))
                .collect();
            if !lost.is_empty() {
                groups.add((hidden, applied, lost), &choice);
            }
        }
    }
    groups.report(|(hidden, applied, lost), objects| {
        let message = format!(
            "policy `{hidden}` does not set {} on {}, where `{applied}` applies instead",
            wording::list(&lost),
            wording::list(objects),
        );
        Draft::policy(hidden, message)
    })
}

/// Whether the file says that the queue's ladder may take it from this policy.
fn is_displaced(context: &Context<'_, '_>, queue: &str, policy: &str) -> bool {
    let attach = context
        .topology()
        .and_then(|topology| topology.work_queue(queue))
        .map(|queue| queue.attach());
    matches!(attach, Some(rehop_model::Attach::Policy { displaces, .. }) if displaces.iter().any(|name| name == policy))
}
