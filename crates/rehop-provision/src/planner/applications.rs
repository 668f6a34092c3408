//! Warns of what a plan means for the applications that already use a queue.

use rehop_model::{Role, objects::ObjectName, parts};

use super::{PlanBuilder, PlanInput};
use crate::{
    Difference, NoteKind,
    plan::{Course, PlanAction, shown},
};

pub(super) fn warn(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    of_new_routing_keys(input, builder);
    of_refused_declarations(input, builder);
}

fn of_new_routing_keys(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let mut consumed = Vec::new();
    for queue in input.topology.work_queues() {
        let name = queue.name();
        if queue.retry().rungs().next().is_some()
            && input.live.queues.contains_key(name)
            && parts::rungs(input.live, queue.names()).next().is_none()
            && !input.renames.has_old_ladder(name)
            && !builder.postponed.contains(name)
            && builder.load(input, name).has_consumers()
        {
            consumed.push(name);
        }
    }
    if let Some(first) = consumed.first() {
        let message = format!(
            "the consumers of {} will get each retry with another routing key, such as \
             {first}.after.1: rehop's middleware restores the first one, and any other consumer \
             finds it in the header x-death",
            shown::some_of(&consumed)
        );
        builder.note(NoteKind::Warning, None, message);
    }
}

fn of_refused_declarations(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    // A declaration is compared with the queue's flags, and the arguments that the broker knows.
    let is_compared = |it: &Difference| {
        matches!(&*it.property, "type" | "durable" | "auto_delete") || it.property.starts_with("x-")
    };
    let replaced = builder
        .plan
        .steps
        .iter()
        .filter_map(|step| match &step.action {
            PlanAction::Migrate(migration)
                if migration.course == Course::Replace
                    && step.differences.iter().any(is_compared) =>
            {
                Some(migration.queue.as_str())
            }
            _ => None,
        });
    let is_written = |queue: &&str| {
        matches!(
            input.role(&ObjectName::Queue((*queue).to_owned())),
            Role::WorkQueue | Role::Declared
        )
    };
    let queues: Vec<_> = replaced.filter(is_written).collect();
    if !queues.is_empty() {
        let message = format!(
            "an application that declares {} with the old arguments will be refused \
             (PRECONDITION_FAILED): have it declare passively first",
            shown::some_of(&queues)
        );
        builder.note(NoteKind::Warning, None, message);
    }
}
