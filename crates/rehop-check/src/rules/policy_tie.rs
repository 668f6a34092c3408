use super::{
    Context, Draft, Rule, Severity,
    policy_choices::{Groups, choices},
    policy_tie_decides_route::{decides_alternate, decides_dead_letters},
    wording,
};

pub(super) const RULE: Rule = Rule {
    name: "policy-tie",
    severity: Severity::Warning,
    summary: "Policies of equal priority and different content match the same object.",
    explanation: "Only one of them applies, and the broker may take any. Their keys are never \
        merged.",
    help: "give the policy that is meant a higher priority",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let mut groups = Groups::new(context, RULE.name);
    for choice in choices(context) {
        let Some(applied) = choice
            .choice
            .applied
            .filter(|_| !choice.choice.tied.is_empty())
        else {
            continue;
        };
        let told_elsewhere = match choice.queue {
            Some(node) => decides_dead_letters(node),
            None => decides_alternate(context, choice.object),
        };
        for &other in &choice.choice.tied {
            let differ = choice
                .keys_in_effect(applied)
                .ne(choice.keys_in_effect(other));
            if differ && !told_elsewhere && !groups.allowed_for_policy(other) {
                groups.add((applied, other), &choice);
            }
        }
    }
    groups.report(|(first, second), objects| {
        let message = format!("policies `{first}` and `{second}` have the same priority and both match {}, so either may apply", wording::list(objects));
        Draft::policy(first, message)
    })
}
