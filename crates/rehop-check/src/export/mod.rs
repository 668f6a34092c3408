//! From objects back to a topology file.

mod audit;
mod clean;
mod compare;
mod document;
mod migration;
mod queue;
mod temporary;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::BTreeSet;

use rehop_core::{BrokerVersion, text::escape};
use rehop_model::{
    Loader, Policies,
    objects::Objects,
    owner,
    parts::{Parts, TimerKind},
};

use self::{
    compare::compare,
    document::{Writer, timer_entry},
};
use crate::listing::note;

/// A topology file's document for one vhost, written from what the vhost holds.
///
/// What a process or a plugin declares for itself is left out, and every other queue stays as it
/// is. rehop's own ladders, delays, schedulers and audit log are folded back into their keys, where
/// loading those keys gives just the objects that are there.
#[derive(Debug, Clone)]
pub struct Export {
    yaml: String,
    notes: Vec<String>,
    faults: Vec<String>,
}

impl Export {
    /// Writes the document. Policy keys that this version of the broker no longer has are left out.
    pub fn new(vhost: Option<&str>, objects: &Objects, version: BrokerVersion) -> Self {
        let (mut objects, mut notes) = Self::topology_of(objects);
        owner::read_adoptions(&mut objects);
        clean::drop_dangling_bindings(&mut objects, &mut notes);
        clean::drop_unusable_policies(&mut objects, version, &mut notes);
        clean::mend_numbers(&mut objects, &mut notes);
        let owner = clean::take_owner(&mut objects, &mut notes);
        let (parts, policies) = (Parts::of(&objects), Policies::new(&objects, version));

        let timers = parts
            .timers
            .iter()
            .filter(|timer| timer_entry(timer, &objects).is_some());
        let mut folded: BTreeSet<_> = (parts.ladders.iter().map(|ladder| ladder.queue))
            .chain(timers.map(|timer| timer.name))
            .collect();
        let (writer, faults) = loop {
            let text = Writer::new(&objects, &policies, &parts, &folded).document(vhost, None);
            let before = folded.len();
            let (draining, faults) =
                match Loader::new().env([("", ""); 0]).text("output", text).load() {
                    Ok(topology) => {
                        let found = compare(&objects, topology.objects(), &parts);
                        folded.retain(|parent| !found.misfolded.contains(parent));
                        let names = found
                            .others
                            .iter()
                            .map(String::as_str)
                            .chain(found.misfolded);
                        let faults = names
                            .map(|name| format!("`{name}` would not be declared as it is now"));
                        (found.draining, faults.collect())
                    }
                    Err(error) => {
                        folded.clear();
                        let faults = error
                            .mistakes()
                            .iter()
                            .map(|mistake| mistake.message().to_owned());
                        (Vec::new(), faults.collect::<Vec<_>>())
                    }
                };
            if folded.len() == before {
                notes.extend(folding_notes(&objects, &parts, &folded, &draining));
                break (Writer::new(&objects, &policies, &parts, &folded), faults);
            }
        };
        let printable =
            |texts: Vec<String>| texts.iter().map(|text| escape(text).into_owned()).collect();
        Self {
            yaml: writer.document(vhost, owner.as_deref()),
            notes: printable(notes),
            faults: printable(faults),
        }
    }

    /// The objects that are topology, and what else there was, in sentences that are not escaped.
    #[doc(hidden)]
    pub fn topology_of(objects: &Objects) -> (Objects, Vec<String>) {
        let (mut objects, mut notes) = (objects.clone(), Vec::new());
        migration::undo(&mut objects, &mut notes);
        temporary::leave_out(&mut objects, &mut notes);
        (objects, notes)
    }

    /// The document. To put several in one file, write a line of `---` between them.
    pub fn yaml(&self) -> &str {
        &self.yaml
    }

    /// What was left out or could not be known, each as a sentence that is safe to print.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Why the document does not load as the objects that it was written from. It is empty unless
    /// those are objects that no broker would hold, such as a quorum queue that is not durable.
    pub fn faults(&self) -> &[String] {
        &self.faults
    }
}

fn folding_notes(
    objects: &Objects,
    parts: &Parts<'_>,
    folded: &BTreeSet<&str>,
    draining: &[&str],
) -> Vec<String> {
    let (ladders, timers) = (parts.ladders.iter(), parts.timers.iter());
    let all = ladders
        .clone()
        .map(|ladder| ladder.queue)
        .chain(timers.clone().map(|timer| timer.name));
    let repeating = ladders
        .filter(|ladder| ladder.delays(objects).1)
        .map(|ladder| ladder.queue);
    let schedulers = timers
        .filter(|timer| timer.kind == TimerKind::Scheduler)
        .map(|timer| timer.name);
    let notes = [
        note(
            "these differ from what rehop would declare, so their objects are written one by one:",
            all.filter(|name| !folded.contains(name)),
        ),
        note(
            "the broker does not know `attempts`, so it is the lowest that repeats the last delay; set it for:",
            repeating.filter(|name| folded.contains(name)),
        ),
        note(
            "the broker does not know `max`, so it is the longest that the levels allow for:",
            schedulers.filter(|name| folded.contains(name)),
        ),
        note(
            "old waiting queues are left out, and `apply` removes them once they are empty:",
            draining.iter().copied(),
        ),
    ];
    notes.into_iter().flatten().collect()
}
