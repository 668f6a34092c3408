//! `--only`: the queues that it leaves out stay as they are, ladders included.

use super::{PlanBuilder, PlanInput};
use crate::{NoteKind, PlanStep, plan::PlanAction};

pub(super) fn leave_out_the_rest(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let postponed = std::mem::take(&mut builder.postponed);
    let needs_postponed = |step: &PlanStep| match &step.action {
        PlanAction::Bind(binding) => {
            let end = binding.destination.object();
            !input.live.contains(&end) && postponed.contains(&input.group(&end))
        }
        _ => false,
    };
    let plan = &mut builder.plan;
    (plan.steps).retain(|step| !postponed.contains(&step.group) && !needs_postponed(step));
    (plan.conflicts).retain(|conflict| !postponed.contains(&conflict.group));
    (plan.policies).retain(|effect| !postponed.contains(&effect.queue));
    (plan.settled_groups).retain(|group| !postponed.contains(group));
    for group in &postponed {
        let message = format!("queue {group} needs a migration, which --only leaves for later");
        builder.note(NoteKind::Extra, Some(group), message);
    }
}
