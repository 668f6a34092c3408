//! Bindings that are missing, and those that the topology does not have.

use std::collections::BTreeSet;

use rehop_model::{
    Role,
    objects::{Binding, Destination, ExchangeKind, ObjectName},
    owner,
};

use super::{
    PlanBuilder, PlanInput,
    declarations::stage_of_queue,
    input::{bindings_from, object_at, text},
};
use crate::{
    NoteKind, StepKind,
    plan::{PlanAction, Stage, shown},
};

pub(super) fn add_missing(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let present = present(input);
    let carriers = dead_letter_carriers(input);
    for binding in &input.wanted.bindings {
        if builder.settled_bindings.contains(binding) {
            continue;
        }
        if input.bindings.contains(binding) || present.contains(binding) {
            builder.plan.unchanged_bindings += 1;
            continue;
        }
        let (stage, marked) = (stage(input, &carriers, binding), marked(input, binding));
        let ends = [
            &Destination::Exchange(binding.source.clone()),
            &binding.destination,
        ];
        let has_new_end = ends
            .iter()
            .any(|end| input.is_wanted(end) && !input.exists(end));
        if input.sees_bindings() || has_new_end {
            let group = input.group_of_binding(binding);
            builder.step(StepKind::Create, stage, &group, PlanAction::Bind(marked));
        } else {
            builder.plan.unseen.push((stage, marked));
        }
    }
}

/// Reports bindings to the topology's queues and exchanges that it lacks, and prunes its own.
pub(super) fn find_extra(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    for binding in input.bindings.iter() {
        if is_wanted(input, binding) || builder.settled_bindings.contains(binding) {
            continue;
        }
        let (group, shown) = (input.group_of_binding(binding), shown::binding(binding));
        match (input.is_ours(&binding.arguments), input.options.prune) {
            (true, true) => {
                builder.step(
                    StepKind::Prune,
                    Stage::Unbinding,
                    &group,
                    PlanAction::Unbind(binding.clone()),
                );
            }
            (true, false) => {
                let message = format!("{shown} is no longer in the file; --prune removes it");
                builder.note(NoteKind::Extra, Some(&group), message);
            }
            _ if input.is_wanted(&binding.destination)
                && owner::of(&binding.arguments).is_none() =>
            {
                let message =
                    format!("{shown} is not in the file; it has no owner's mark, so it stays");
                builder.note(NoteKind::Extra, Some(&group), message);
            }
            _ => {}
        }
    }
}

pub(super) fn is_wanted(input: &PlanInput<'_>, live: &Binding) -> bool {
    let wanted = &input.wanted.bindings;
    wanted.contains(live)
        || (owner::of(&live.arguments).is_some() && wanted.contains(&owner::unmarked_binding(live)))
}

/// Whether a marked binding does for the topology's. Another owner's does not, since that owner
/// may prune it.
pub(super) fn counts(input: &PlanInput<'_>, live: &Binding) -> bool {
    input.topology.owner().is_none() || input.other_owner(&live.arguments).is_none()
}

/// The binding as it is declared: with the owner's mark, where that cannot change its meaning.
/// Those within one ladder or timer need none, since they go when their exchanges go.
pub(super) fn marked(input: &PlanInput<'_>, binding: &Binding) -> Binding {
    let Some(owner) = input.topology.owner() else {
        return binding.clone();
    };
    let parent = input.parent(&ObjectName::Exchange(binding.source.clone()));
    let is_inner = parent.is_some() && parent == input.parent(&object_at(&binding.destination));
    let source = [input.wanted, input.live].map(|objects| objects.exchanges.get(&binding.source));
    let is_plugins =
        (source.iter().flatten()).any(|source| matches!(source.kind, ExchangeKind::Plugin(_)));
    let would_match_mark =
        text(&binding.arguments, "x-match").is_some_and(|mode| mode.ends_with("-with-x"));
    if is_inner || is_plugins || would_match_mark || owner::of(&binding.arguments).is_some() {
        return binding.clone();
    }
    owner::marked_binding(binding, owner)
}

/// The broker's marked bindings that do for the topology's, without their marks.
fn present(input: &PlanInput<'_>) -> BTreeSet<Binding> {
    let marked = input
        .bindings
        .iter()
        .filter(|live| owner::of(&live.arguments).is_some());
    marked
        .filter(|live| counts(input, live))
        .map(owner::unmarked_binding)
        .collect()
}

/// The written exchanges that dead letters or unrouted messages can pass through.
fn dead_letter_carriers<'a>(input: &PlanInput<'a>) -> BTreeSet<&'a str> {
    let wanted = input.wanted;
    let of_queues = wanted
        .queues
        .values()
        .map(|queue| text(&queue.arguments, "x-dead-letter-exchange"));
    let of_exchanges = wanted
        .exchanges
        .values()
        .map(|exchange| text(&exchange.arguments, "alternate-exchange"));
    let of_policies = wanted.policies.values().flat_map(|policy| {
        ["dead-letter-exchange", "alternate-exchange"].map(|key| text(&policy.definition, key))
    });
    let mut next: Vec<&str> = of_queues
        .chain(of_exchanges)
        .chain(of_policies)
        .flatten()
        .collect();
    let mut carriers = BTreeSet::new();
    while let Some(exchange) = next.pop() {
        if input.role_of_exchange(exchange) == Role::Declared && carriers.insert(exchange) {
            for binding in bindings_from(&wanted.bindings, exchange) {
                if let Destination::Exchange(further) = &binding.destination {
                    next.push(further);
                }
            }
        }
    }
    carriers
}

fn stage(input: &PlanInput<'_>, carriers: &BTreeSet<&str>, binding: &Binding) -> Stage {
    let is_way_out = match input.role_of_exchange(&binding.source) {
        Role::TimerEntrance => return Stage::Inflow,
        Role::Declared => carriers.contains(binding.source.as_str()),
        _ => true,
    };
    match (&binding.destination, is_way_out) {
        (Destination::Queue(queue), true) if stage_of_queue(input, queue) == Stage::Sources => {
            Stage::Returns
        }
        (_, true) => Stage::DeadLetterRoutes,
        (Destination::Queue(_), false) => Stage::Inflow,
        (Destination::Exchange(_), false) => Stage::ExchangeInflow,
    }
}
