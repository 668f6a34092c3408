//! A queue, a ladder or a timer that has another owner's mark is changed by that owner alone.

use std::collections::BTreeSet;

use rehop_model::{Role, objects::ObjectName};

use super::{PlanBuilder, PlanInput};
use crate::{
    PlanStep, StepKind,
    plan::{PlanAction, shown},
};

pub(super) fn refuse_changes(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let steps = builder
        .plan
        .steps
        .iter()
        .filter(|step| changes_its_group(input, step));
    let mut changed: BTreeSet<String> = steps.map(|step| step.group.clone()).collect();
    // Queues come first, so that a ladder is named by its work queue.
    let queues = (input.wanted.queues.keys().cloned()).map(ObjectName::Queue);
    let exchanges = (input.wanted.exchanges.keys().cloned()).map(ObjectName::Exchange);
    // Anyone may bind to a written exchange, and nothing else about it can be changed.
    let generated = exchanges.filter(|exchange| input.role(exchange) != Role::Declared);
    for object in queues.chain(generated) {
        if changed.is_empty() {
            return;
        }
        let Some(rival) = input
            .rival(&object)
            .filter(|it| !input.adopts_from(Some(it)))
        else {
            continue;
        };
        let group = input.group(&object);
        if changed.remove(&group) {
            let is_refused =
                |step: &PlanStep| step.group == group && changes_its_group(input, step);
            builder.plan.steps.retain(|step| !is_refused(step));
            let shown = shown::object(&object);
            let message = format!("{shown} belongs to {rival}, and this file would change it");
            builder.conflict(input, object, message, way_out(&rival));
        }
    }
}

pub(super) fn way_out(rival: &str) -> String {
    format!(
        "change it in the files of {rival}, or choose another name; to take it over, remove it from \
         those files, and pass them too, with --adopt"
    )
}

/// Pruning removes only the plan's own marks, and a written policy just shares its group's name.
fn changes_its_group(input: &PlanInput<'_>, step: &PlanStep) -> bool {
    match &step.action {
        PlanAction::SetPolicy(name, _) => {
            input.role(&ObjectName::Policy(name.clone())) != Role::Declared
        }
        _ => step.kind != StepKind::Prune,
    }
}
