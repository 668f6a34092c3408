//! Bindings that are missing, and those that the topology does not have.

use std::collections::{BTreeMap, BTreeSet};

use rehop_model::{
    Role,
    flow::{DeadLetters, exchanges_passed, named_targets},
    objects::{Binding, Destination, ExchangeKind, ObjectName},
    owner,
};

use super::{PlanBuilder, PlanInput, declarations::stage_of_queue, review};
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
        let source = ObjectName::Exchange(binding.source.clone());
        let is_new = |end: &ObjectName| input.wanted.contains(end) && !input.live.contains(end);
        let has_new_end = is_new(&source) || is_new(&binding.destination.object());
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
    let is_extra = |it: &&Binding| !is_wanted(input, it) && !builder.settled_bindings.contains(it);
    let extra = Vec::from_iter(input.bindings.iter().filter(is_extra));
    let needed = needed_for_dead_letters(input, builder, &extra);
    for binding in extra {
        let (group, shown) = (input.group_of_binding(binding), shown::binding(binding));
        if let Some(queue) = needed.get(binding) {
            let message =
                format!("{shown} is no longer in the file, but queue {queue} dead-letters by it");
            builder.note(NoteKind::Kept, Some(&group), message);
            continue;
        }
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
            _ if input.wanted.contains(&binding.destination.object())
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

/// Those of the owner's extra bindings without which a queue that stays, and is not in the file,
/// might drop its dead letters; each with that queue.
fn needed_for_dead_letters<'a>(
    input: &'a PlanInput<'_>,
    builder: &PlanBuilder,
    extra: &[&'a Binding],
) -> BTreeMap<&'a Binding, &'a str> {
    let ours = Vec::from_iter(
        extra
            .iter()
            .copied()
            .filter(|it| input.is_ours(&it.arguments)),
    );
    let mut passed = Vec::new();
    for &binding in &ours {
        let routes = input
            .routes_through(binding)
            .filter(|route| !input.wanted.queues.contains_key(&route.from));
        passed.extend(routes.map(|route| (binding, route.from.as_str())));
    }
    if passed.is_empty() {
        return BTreeMap::new();
    }
    let mut after = review::outcome(input, &builder.plan.steps);
    after.bindings.retain(|binding| !ours.contains(&binding));
    owner::unmark(&mut after);
    let routes = DeadLetters::of(after, input.observed.version).routes;
    let drops = |queue: &str| {
        routes
            .iter()
            .any(|it| it.from == queue && it.sure.is_empty())
    };
    passed
        .into_iter()
        .filter(|(_, queue)| drops(queue))
        .collect()
}

fn is_wanted(input: &PlanInput<'_>, live: &Binding) -> bool {
    // One that has moved to another owner's file may be all that feeds its queue so far.
    let others = input.topology.other_shares().map(|share| share.objects());
    let mut all = std::iter::once(input.wanted).chain(others);
    input.wanted.bindings.contains(live)
        || (owner::of(&live.arguments).is_some() && {
            let unmarked = owner::unmarked_binding(live);
            all.any(|wanted| wanted.bindings.contains(&unmarked))
        })
}

/// The binding as it is declared: with the owner's mark, where that cannot change its meaning.
/// Those within one ladder or timer need none, since they go when their exchanges go.
pub(super) fn marked(input: &PlanInput<'_>, binding: &Binding) -> Binding {
    let Some(owner) = input.topology.owner_of_binding(binding) else {
        return binding.clone();
    };
    let parent = input.parent(&ObjectName::Exchange(binding.source.clone()));
    let is_inner = parent.is_some() && parent == input.parent(&binding.destination.object());
    let source = [input.wanted, input.live].map(|objects| objects.exchanges.get(&binding.source));
    let is_plugins =
        (source.iter().flatten()).any(|source| matches!(source.kind, ExchangeKind::Plugin(_)));
    let would_match_mark = binding.matches_x_headers();
    if is_inner || is_plugins || would_match_mark || owner::of(&binding.arguments).is_some() {
        return binding.clone();
    }
    owner::marked_binding(binding, owner)
}

/// The broker's marked bindings that do for the topology's, without their marks. Another owner's
/// does not, since that owner may prune it.
fn present(input: &PlanInput<'_>) -> BTreeSet<Binding> {
    let has_no_owner = input.topology.owners().next().is_none();
    let unmarked = |live: &Binding| {
        let (mark, binding) = (owner::of(&live.arguments)?, owner::unmarked_binding(live));
        let share = input.topology.share(mark).filter(|_| input.is_for(mark));
        let is_writers = share.is_some_and(|it| it.objects().bindings.contains(&binding));
        (has_no_owner || is_writers).then_some(binding)
    };
    input.bindings.iter().filter_map(unmarked).collect()
}

/// The written exchanges that dead letters or unrouted messages can pass through.
fn dead_letter_carriers(input: &PlanInput<'_>) -> BTreeSet<ObjectName> {
    let wanted = input.wanted;
    let targets = wanted.names().flat_map(|it| named_targets(wanted, &it));
    let is_written = |exchange: &ObjectName| input.role(exchange) == Role::Declared;
    exchanges_passed(&wanted.bindings, targets.collect(), is_written)
}

fn stage(input: &PlanInput<'_>, carriers: &BTreeSet<ObjectName>, binding: &Binding) -> Stage {
    let source = ObjectName::Exchange(binding.source.clone());
    let is_way_out = match input.role(&source) {
        Role::TimerEntrance => return Stage::Inflow,
        Role::Declared => carriers.contains(&source),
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
