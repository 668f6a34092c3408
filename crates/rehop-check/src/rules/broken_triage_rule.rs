use std::collections::HashSet;

use rehop_model::{TriageFaultKind, objects::ObjectName};

use super::{Context, Draft, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    name: TriageFaultKind::Broken.rule(),
    severity: Severity::Error,
    summary: "A triage rule cannot get the messages that it was written for.",
    explanation: "The first rule that matches takes a message, so what a mistyped rule misses goes \
        on to the later ones, which may discard it. This finds a group id or a reason that \
        does not exist, a class, id or header name that is empty, text longer than any \
        message has, times that leave no message to act on, and a rule behind a `discard` \
        that takes all its messages. `rehop triage` moves nothing while there is such a rule. \
        `plan` and `apply` only warn, since the broker is not affected.",
    help: "correct or remove the rule",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    faults(context, TriageFaultKind::Broken)
}

/// What the loader noted, where it had the place of each value.
pub(super) fn faults(context: &Context<'_, '_>, kind: TriageFaultKind) -> Vec<Draft> {
    // All queues may share the rules in `defaults`.
    let mut reported = HashSet::new();
    let mut found = Vec::new();
    for queue in context
        .topology()
        .into_iter()
        .flat_map(|it| it.work_queues())
    {
        let object = ObjectName::Queue(queue.name().to_owned());
        if !context.concerns(kind.rule(), &object) {
            continue;
        }
        for rule in queue.triage() {
            for fault in rule.faults.iter().filter(|fault| fault.kind == kind) {
                if reported.insert((fault.at.file(), fault.at.span(), &fault.message)) {
                    let message = format!(
                        "triage rule `{}` of queue `{}` {}",
                        rule.name,
                        queue.name(),
                        fault.message
                    );
                    let draft = Draft::new(object.clone(), message);
                    found.push(draft.at(&fault.at).help(fault.help.clone()));
                }
            }
        }
    }
    found
}
