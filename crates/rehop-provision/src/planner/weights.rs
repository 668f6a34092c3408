//! A consistent-hash exchange keeps one weight for each destination: that of its first binding.
//! A second binding changes nothing, and removing either takes the destination off the ring.

use std::collections::BTreeSet;

use rehop_model::objects::{Binding, ObjectName};

use super::{PlanBuilder, PlanInput};
use crate::{
    NoteKind, StepKind,
    plan::{Overlap, PlanAction, Stage, shown},
};

pub(super) fn plan(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let is_hashed = |binding: &&Binding| {
        let exchange = input.live.exchanges.get(&binding.source);
        exchange.is_some_and(|exchange| exchange.kind.name() == "x-consistent-hash")
    };
    let mut seen = BTreeSet::new();
    for new in input.wanted.bindings.iter().filter(is_hashed) {
        let old = other_weights(input, new);
        if old.is_empty() || !seen.insert((&new.source, &new.destination)) {
            continue;
        }
        let (group, shown) = (input.group_of_binding(new), shown::binding(new));
        if input.bindings.contains(new) {
            let message = format!(
                "{shown} has a twin of another weight, and only the older counts; remove both, \
                 and apply again"
            );
            builder.note(NoteKind::Warning, Some(&group), message);
            continue;
        }
        builder.settled_bindings.insert(new.clone());
        builder.settled_bindings.extend(old.iter().cloned());
        let stays = |live: &Binding| {
            let mut wanted = input.wanted.bindings.iter();
            !wanted.any(|wanted| other_weights(input, wanted).contains(live))
                && live.destination != new.destination
        };
        if input.bindings_from(&new.source).any(stays) {
            let action = PlanAction::Rebind {
                old,
                new: vec![new.clone()],
                overlap: Overlap::Neither,
            };
            let step = builder.step(StepKind::Change, Stage::Switches, &group, action);
            (step.cautions).push("keys move between all queues of this exchange".to_owned());
        } else {
            let message = format!(
                "{shown} changes a weight, and no other binding would take the exchange's \
                 messages meanwhile"
            );
            let help = "change the weights in two applies, and leave one as it is in each";
            let exchange = ObjectName::Exchange(new.source.clone());
            builder.conflict(input, exchange, message, help);
        }
    }
}

/// The broker's bindings between the same two ends that the topology lacks.
fn other_weights(input: &PlanInput<'_>, wanted: &Binding) -> Vec<Binding> {
    let same_ends = input.bindings_to(&wanted.destination).iter();
    same_ends
        .filter(|live| live.source == wanted.source && live.key != wanted.key)
        .filter(|live| !input.wanted.bindings.contains(live))
        .cloned()
        .collect()
}
