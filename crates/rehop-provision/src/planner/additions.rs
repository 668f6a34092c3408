//! An apply at an application's start-up, which only adds. While a new version is rolled out, an old
//! one may start with an old file, and must neither undo a change nor fail over it.

use std::collections::BTreeSet;

use rehop_model::{
    Parent, Role, names,
    objects::{Binding, ObjectName},
};

use super::{PlanBuilder, PlanInput};
use crate::{
    Conflict, NoteKind, PlanStep, StepKind,
    plan::{PlanAction, Stage},
};

pub(super) fn keep_only(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let differences = builder
        .plan
        .conflicts
        .extract_if(.., |it| is_difference(input, it));
    let differences = Vec::from_iter(differences);
    let steps = std::mem::take(&mut builder.plan.steps);
    // A delay is part of the name of a queue, so another version's delays look like missing queues.
    // A work queue or a timer's entrance is declared after its own, so none is missing by a crash.
    let stands = |group: &String| match input.topology.work_queue(group) {
        Some(_) => input.live.queues.contains_key(group),
        None => input.live.exchanges.contains_key(group),
    };
    let shows_other_delays = |step: &&PlanStep| match &step.action {
        PlanAction::CreateQueue(name, _) => {
            input.role(&ObjectName::Queue(name.clone())).waits() && stands(&step.group)
        }
        _ => step.stage == Stage::Switches,
    };
    let other_delays = BTreeSet::from_iter(
        steps
            .iter()
            .filter(shows_other_delays)
            .map(|step| step.group.clone()),
    );
    let is_of_other_delays = |object: &ObjectName| {
        let picks_delay = match (input.parent(object), input.role(object)) {
            (Some(Parent::WorkQueue(_)), role) => {
                matches!(
                    role,
                    Role::Rung(_) | Role::RetryExchange | Role::FirstRetryExchange
                )
            }
            (timer, _) => timer.is_some(),
        };
        picks_delay && other_delays.contains(&input.group(object))
    };
    let binds_other_delays = |binding: &Binding| {
        let source = ObjectName::Exchange(binding.source.clone());
        // A timer that leads elsewhere by now would send each message both ways.
        let may_lead_elsewhere = !input.sees_bindings()
            && matches!(
                input.role(&source),
                Role::DueExchange | Role::RoutesExchange
            )
            && input.live.contains(&source);
        may_lead_elsewhere || is_of_other_delays(&source)
    };
    let is_addition = |step: &PlanStep| {
        step.kind == StepKind::Create
            && match &step.action {
                PlanAction::CreateQueue(name, _) => {
                    !is_of_other_delays(&ObjectName::Queue(name.clone()))
                }
                PlanAction::CreateExchange(name, _) => {
                    !is_of_other_delays(&ObjectName::Exchange(name.clone()))
                }
                PlanAction::Bind(binding) => !binds_other_delays(binding),
                // Its limits would drop messages that are there already.
                PlanAction::SetPolicy(..) => step.cautions.is_empty(),
                _ => true,
            }
    };
    let (additions, others): (Vec<_>, Vec<_>) = steps.into_iter().partition(is_addition);
    builder.plan.steps = additions;
    builder
        .plan
        .unseen
        .retain(|(_, binding)| !binds_other_delays(binding));
    for conflict in differences {
        let message = format!("{conflict}; it is left as it is");
        builder
            .note(NoteKind::Kept, Some(&conflict.group), message)
            .rule = conflict.rule;
    }
    for group in BTreeSet::from_iter(others.iter().map(|step| &step.group)) {
        let message = format!("{group} differs from the file; `rehop apply` changes it");
        builder.note(NoteKind::Kept, Some(group), message);
    }
}

/// Whether the conflict is over what the broker has, and not over what would be added.
fn is_difference(input: &PlanInput<'_>, conflict: &Conflict) -> bool {
    let holding = names::holding(conflict.object.name());
    let is_migrating =
        input.live.queues.contains_key(&holding) || input.live.exchanges.contains_key(&holding);
    let has_other_delay = input.role(&conflict.object).waits() && conflict.rule.is_none();
    !is_migrating && (input.live.contains(&conflict.object) || has_other_delay)
}
