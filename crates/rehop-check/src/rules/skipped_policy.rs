use rehop_model::policy::keys;

use super::{
    Context, Draft, Rule, Severity,
    policy_choices::{Groups, choices},
    wording,
};

pub(super) const RULE: Rule = Rule {
    name: "skipped-policy",
    severity: Severity::Warning,
    summary: "A policy has a key that a queue's type lacks, so the broker skips all of it.",
    explanation: "A policy with `ha-mode` or `queue-mode` does nothing at all for a quorum queue, \
        and one with `delivery-limit` nothing for a classic queue: its other keys, such as \
        the dead-letter exchange, are not applied either. A policy is reported only where \
        it has such other keys.",
    help: "split the policy by type of queue, with `apply_to`",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let mut groups = Groups::new(context, RULE.name);
    for choice in choices(context) {
        let Some(kind) = choice.queue.map(|node| node.queue.kind) else {
            continue;
        };
        for &(policy, lacking) in &choice.choice.skipped {
            let keys = choice.keys_in_effect(policy).map(|(key, _)| key);
            let lost: Vec<_> = keys
                .filter(|key| !keys::lacks(kind, key, context.version()) && !key.starts_with("ha-"))
                .collect();
            if !lost.is_empty() {
                groups.add((policy, lacking, kind.name(), lost), &choice);
            }
        }
    }
    groups.report(|(policy, lacking, kind, lost), objects| {
        let message = format!(
            "policy `{policy}` does not set {} on {}: a {kind} queue has no `{lacking}`, so the whole policy is skipped",
            wording::list(&lost),
            wording::list(objects),
        );
        Draft::policy(policy, message)
    })
}
