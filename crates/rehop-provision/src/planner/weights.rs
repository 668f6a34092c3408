//! A consistent-hash exchange keeps one weight for each destination: that of its first binding.
//! A second binding changes nothing, and removing either takes the destination off the ring.

use std::collections::BTreeSet;

use rehop_model::objects::{Binding, ObjectName};

use super::{Facts, Sheet};
use crate::{
    NoteKind, StepKind,
    plan::{Action, Overlap, Stage, shown},
};

pub(super) fn plan(facts: &Facts<'_>, sheet: &mut Sheet) {
    let is_hashed = |binding: &&Binding| {
        let exchange = facts.live.exchanges.get(&binding.source);
        exchange.is_some_and(|exchange| exchange.kind.name() == "x-consistent-hash")
    };
    let mut seen = BTreeSet::new();
    for new in facts.wanted.bindings.iter().filter(is_hashed) {
        let old = other_weights(facts, new);
        if old.is_empty() || !seen.insert((&new.source, &new.destination)) {
            continue;
        }
        let (group, shown) = (facts.group_of_binding(new), shown::binding(new));
        if facts.bindings.contains(new) {
            let message = format!(
                "{shown} has a twin of another weight, and only the older counts; remove both, \
                 and apply again"
            );
            sheet.note(NoteKind::Warning, Some(&group), message);
            continue;
        }
        sheet.settled_bindings.insert(new.clone());
        sheet.settled_bindings.extend(old.iter().cloned());
        let stays = |live: &Binding| {
            let mut wanted = facts.wanted.bindings.iter();
            !wanted.any(|wanted| other_weights(facts, wanted).contains(live))
                && live.destination != new.destination
        };
        if facts.bindings_from(&new.source).any(stays) {
            let action = Action::Rebind {
                old,
                new: vec![new.clone()],
                overlap: Overlap::Neither,
            };
            let step = sheet.step(StepKind::Change, Stage::Switches, &group, action);
            (step.cautions).push("keys move between all queues of this exchange".to_owned());
        } else {
            let message = format!(
                "{shown} changes a weight, and no other binding would take the exchange's \
                 messages meanwhile"
            );
            let help = "change the weights in two applies, and leave one as it is in each";
            let exchange = ObjectName::Exchange(new.source.clone());
            sheet.conflict(facts, exchange, message, help);
        }
    }
}

/// The broker's bindings between the same two ends that the topology lacks.
fn other_weights(facts: &Facts<'_>, wanted: &Binding) -> Vec<Binding> {
    let same_ends = facts.bindings_to(&wanted.destination).iter();
    same_ends
        .filter(|live| live.source == wanted.source && live.key != wanted.key)
        .filter(|live| !facts.wanted.bindings.contains(live))
        .cloned()
        .collect()
}
