//! The rungs and wait queues of earlier versions of a topology. The apply that unbinds them
//! leaves them to drain, and a later one deletes them.

use std::collections::BTreeMap;

use rehop_model::{
    WorkQueue,
    names::TimerNames,
    objects::{Arguments, Binding, Destination, ObjectName},
};

use super::{
    Facts, NO_STATISTICS, Sheet,
    facts::{starting_with, text},
};
use crate::{
    NoteKind, QueueLoad, StepKind,
    plan::{Action, Stage, shown},
};

/// The broker's rungs of this queue that the topology lacks, each with its number.
pub(super) fn old_rungs(facts: &Facts<'_>, queue: &WorkQueue) -> BTreeMap<String, u32> {
    let names = queue.names();
    starting_with(&facts.live.queues, &names.retry_exchange())
        .filter(|(name, rung)| {
            !facts.wanted.queues.contains_key(*name)
                && text(&rung.arguments, "x-dead-letter-exchange") == Some(&names.return_exchange())
        })
        .filter_map(|(name, _)| Some((name.clone(), names.parse_rung_queue(name)?.number())))
        .collect()
}

/// `old_keys` are the bindings that exist only for the old rungs of that number.
pub(super) fn rungs(
    facts: &Facts<'_>,
    sheet: &mut Sheet,
    group: &str,
    old_rungs: &BTreeMap<String, u32>,
    mut old_keys: BTreeMap<u32, Binding>,
    is_changing: bool,
) {
    let mut empty = Vec::new();
    for (name, number) in old_rungs {
        let unit = Unit {
            queues: vec![name],
            exchanges: Vec::new(),
        };
        match unit.emptiness(facts, sheet, group, is_changing) {
            Some(loads) => empty.push((unit, loads, number)),
            None => drop(old_keys.remove(number)),
        }
    }
    for (unit, loads, number) in empty {
        let key = old_keys
            .remove(number)
            .filter(|key| facts.bindings.contains(key));
        unit.delete(facts, sheet, group, &loads, key);
    }
}

pub(super) fn waits(facts: &Facts<'_>, sheet: &mut Sheet, timer: &str, is_changing: bool) {
    let prefix = format!("{timer}.wait.");
    let is_old = |at: Destination| {
        let (Destination::Queue(name) | Destination::Exchange(name)) = &at;
        TimerNames(timer).is_wait(name) && !facts.is_wanted(&at)
    };
    let queues = starting_with(&facts.live.queues, &prefix)
        .filter(|(_, queue)| {
            let onward = text(&queue.arguments, "x-dead-letter-exchange");
            onward.is_some_and(|exchange| exchange.starts_with(timer))
        })
        .map(|(name, _)| name)
        .filter(|&name| is_old(Destination::Queue(name.clone())));
    let exchanges: Vec<_> = starting_with(&facts.live.exchanges, &prefix)
        .map(|(name, _)| name)
        .filter(|&name| is_old(Destination::Exchange(name.clone())))
        .collect();
    // A scheduler's levels feed each other; a delay's queues do not.
    let units = match exchanges.is_empty() {
        true => queues
            .map(|name| Unit {
                queues: vec![name],
                exchanges: Vec::new(),
            })
            .collect(),
        false => vec![Unit {
            queues: queues.collect(),
            exchanges,
        }],
    };
    for unit in units {
        if let Some(loads) = unit.emptiness(facts, sheet, timer, is_changing) {
            unit.delete(facts, sheet, timer, &loads, None);
        }
    }
}

/// Objects that go together or not at all.
struct Unit<'a> {
    queues: Vec<&'a String>,
    exchanges: Vec<&'a String>,
}

impl Unit<'_> {
    /// The loads of its queues if it may go. Otherwise notes why it stays.
    fn emptiness(
        &self,
        facts: &Facts<'_>,
        sheet: &mut Sheet,
        group: &str,
        is_changing: bool,
    ) -> Option<Vec<QueueLoad>> {
        for &name in &self.exchanges {
            sheet.superseded.insert(ObjectName::Exchange(name.clone()));
            sheet
                .settled_bindings
                .extend(facts.bindings_from(name).cloned());
        }
        let queues = self
            .queues
            .iter()
            .map(|&name| ObjectName::Queue(name.clone()));
        sheet.superseded.extend(queues);
        let loads: Vec<_> = self
            .queues
            .iter()
            .map(|name| sheet.load(facts, name))
            .collect();

        let owner = self
            .arguments(facts)
            .find_map(|arguments| facts.other_owner(arguments));
        let reason = if let Some(owner) = owner {
            format!("it belongs to {owner}")
        } else if is_changing || loads.iter().any(QueueLoad::is_busy) {
            let total = loads.iter().copied().reduce(QueueLoad::plus);
            let total = total.map(|total| format!("{total}; ")).unwrap_or_default();
            format!("{total}it drains by itself, and a later apply removes it")
        } else if facts.observed.lacks_statistics {
            NO_STATISTICS.to_owned()
        } else if let Some(binding) = self.inflow(facts) {
            format!("{} still leads into it", shown::binding(binding))
        } else {
            return Some(loads);
        };
        let names = if self.queues.is_empty() {
            &self.exchanges
        } else {
            &self.queues
        };
        sheet.note(
            NoteKind::Kept,
            Some(group),
            format!("old {}: {reason}", shown::some_of(names)),
        );
        None
    }

    fn arguments<'b>(&self, facts: &Facts<'b>) -> impl Iterator<Item = &'b Arguments> {
        let queues = self
            .queues
            .iter()
            .filter_map(|&name| facts.live.queues.get(name));
        queues.map(|queue| &queue.arguments)
    }

    fn inflow<'b>(&self, facts: &'b Facts<'_>) -> Option<&'b Binding> {
        let queues = self
            .queues
            .iter()
            .map(|&name| Destination::Queue(name.clone()));
        let exchanges = self
            .exchanges
            .iter()
            .map(|&name| Destination::Exchange(name.clone()));
        let mut inflow = queues
            .chain(exchanges)
            .flat_map(|end| facts.bindings_to(&end));
        inflow.find(|binding| !self.exchanges.contains(&&binding.source))
    }

    fn delete(
        &self,
        facts: &Facts<'_>,
        sheet: &mut Sheet,
        group: &str,
        loads: &[QueueLoad],
        mut old_key: Option<Binding>,
    ) {
        let Some(&unit) = self.queues.iter().chain(&self.exchanges).next() else {
            return;
        };
        for (&name, load) in self.queues.iter().zip(loads) {
            let inflow = facts.bindings_to(&Destination::Queue(name.clone()));
            let unbind = inflow.iter().cloned().chain(old_key.take()).collect();
            let action = Action::DeleteQueue {
                name: name.clone(),
                kind: facts.live.queues[name].kind,
                unbind,
                unit: unit.clone(),
            };
            sheet
                .step(StepKind::Retire, Stage::QueueRemoval, group, action)
                .at_stake = Some(*load);
        }
        for &name in &self.exchanges {
            let action = Action::DeleteExchange {
                name: name.clone(),
                unbind: Vec::new(),
                unit: unit.clone(),
            };
            sheet.step(StepKind::Retire, Stage::ExchangeRemoval, group, action);
        }
    }
}
