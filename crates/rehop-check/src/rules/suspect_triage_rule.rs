use rehop_model::TriageFaultKind;

use super::{Context, Draft, Rule, Severity, broken_triage_rule::faults};

pub(super) const RULE: Rule = Rule {
    name: TriageFaultKind::Suspect.rule(),
    severity: Severity::Warning,
    summary: "A triage rule probably does not match what its author meant.",
    explanation: "Triage knows no regular expressions and no wildcards: `error` and `body` are \
        looked for as they are written, and `class`, `key` and a header's value must be \
        equal. This finds text that reads as a pattern, stray spaces, an empty `header`, a \
        rule that waits for longer than the lot's `retention`, and one that an earlier \
        rule leaves no message.",
    help: "correct the rule, or allow this one if it is meant",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    faults(context, TriageFaultKind::Suspect)
}
