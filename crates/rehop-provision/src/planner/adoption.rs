//! `--adopt`: what exists and is in the file becomes its owner's, and stays as it is.

use rehop_core::Names;
use rehop_model::{
    objects::{Binding, Destination},
    owner,
};

use super::{PlanBuilder, PlanInput, bindings, owners};
use crate::{
    StepKind,
    execute::matches_whatever_its_type,
    plan::{Overlap, PlanAction, Stage, shown},
};

/// Policies are adopted where they are set.
pub(super) fn plan(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    if !input.options.adopt {
        return;
    }
    let queues = (input.wanted.queues.keys().cloned()).map(Destination::Queue);
    let exchanges = (input.wanted.exchanges.keys().cloned()).map(Destination::Exchange);
    for object in queues.chain(exchanges) {
        adopt(input, builder, object);
    }
    for binding in &input.wanted.bindings {
        adopt_binding(input, builder, binding);
    }
}

fn adopt(input: &PlanInput<'_>, builder: &mut PlanBuilder, object: Destination) {
    let name = object.object();
    let (Some(live), Some(owner)) = (input.live.arguments(&name), input.topology.owner_of(&name))
    else {
        return;
    };
    let former = owner::of(live);
    // The audit log is everyone's, and nobody's to prune.
    if former == Some(owner) || object.name() == Names::AUDIT {
        return;
    }
    if let Some(rival) = input.rival(&name).filter(|it| !input.adopts_from(Some(it))) {
        let message = format!(
            "{} belongs to {rival}, so it cannot be adopted",
            shown::object(&name)
        );
        builder.conflict(input, name, message, owners::way_out(&rival));
        return;
    }
    let action = PlanAction::Adopt {
        object,
        owner: owner.to_owned(),
        former: former.map(str::to_owned),
    };
    builder.step(
        StepKind::Change,
        Stage::Adoptions,
        &input.group(&name),
        action,
    );
}

/// Its marked twin is made first. An exchange gives a queue one copy, however many bindings match.
fn adopt_binding(input: &PlanInput<'_>, builder: &mut PlanBuilder, binding: &Binding) {
    let marked = bindings::marked(input, binding);
    if marked == *binding
        || builder.settled_bindings.contains(binding)
        || input.renames.moves_into(binding.destination.name())
        // The management API hides the type of any other value, so a twin might match otherwise.
        || !binding.arguments.values().all(matches_whatever_its_type)
    {
        return;
    }
    let is_given_up = |live: &&Binding| {
        let mark = owner::of(&live.arguments);
        let share = mark.and_then(|mark| input.topology.share(mark));
        owner::unmarked_binding(live) == *binding
            && input.adopts_from(mark)
            && share.is_none_or(|share| !share.objects().bindings.contains(binding))
    };
    let old = input
        .bindings_to(&binding.destination)
        .iter()
        .filter(is_given_up);
    let old: Vec<_> = old.cloned().collect();
    if !old.is_empty() {
        builder
            .settled_bindings
            .extend(old.iter().chain([binding]).cloned());
        let (new, overlap) = (vec![marked], Overlap::Both);
        let action = PlanAction::Rebind { old, new, overlap };
        builder.step(
            StepKind::Change,
            Stage::Adoptions,
            &input.group_of_binding(binding),
            action,
        );
    }
}
