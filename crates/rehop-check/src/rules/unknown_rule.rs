use std::collections::HashSet;

use super::{Context, Draft, Rule, Severity, guess};

pub(super) const RULE: Rule = Rule {
    name: "unknown-rule",
    severity: Severity::Error,
    summary: "An `allow` list names a rule that does not exist.",
    explanation: "Such an entry allows nothing, and is most likely a slip for a rule that was meant.",
    help: "`rehop check --explain` lists the rules",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let Some(topology) = context.topology() else {
        return Vec::new();
    };
    let mut guesses = guess::Guesses::default();
    // Generated objects share their parent's list, and all queues may share that of `defaults`.
    let mut reported = HashSet::new();
    let mut found = Vec::new();
    for (object, origin) in topology.origins() {
        for allowance in origin.allowances.iter() {
            let (rule, at) = (&allowance.rule, &allowance.location);
            if Rule::from_name(rule).is_none() && reported.insert((at.file(), at.span())) {
                let help = guesses.help(rule, Rule::all().iter().map(Rule::name));
                let message = format!("there is no rule `{rule}`");
                found.push(Draft::new(object.clone(), message).at(at).help(help));
            }
        }
    }
    found
}
