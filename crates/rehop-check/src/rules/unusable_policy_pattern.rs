use super::{Context, Draft, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    name: "unusable-policy-pattern",
    severity: Severity::Warning,
    summary: "rehop cannot tell which names a policy's pattern matches.",
    explanation: "The pattern is no valid regular expression, uses a rare part of PCRE, is longer \
        than 8,192 bytes, or backtracks more than 50,000 times on one name. The other \
        rules then judge each queue both with and without this policy.",
    help: "correct or simplify the pattern",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let found = super::all_policies(context).filter_map(|(name, _)| {
        let error = context.network.policies.pattern_error(name)?;
        Some(
            Draft::policy(
                name,
                format!("the pattern of policy `{name}` is of no use: {error}"),
            )
            .for_others(),
        )
    });
    found.collect()
}
