//! The rungs and wait queues of earlier versions of a topology. The apply that unbinds them
//! leaves them to drain, and a later one deletes them.

use std::collections::BTreeMap;

use rehop_model::{
    WorkQueue,
    names::TimerNames,
    objects::{Arguments, Binding, Destination, ObjectName},
};

use super::{
    NO_STATISTICS, PlanBuilder, PlanInput,
    input::{starting_with, text},
};
use crate::{
    NoteKind, QueueLoad, StepKind,
    plan::{PlanAction, Stage, shown},
};

/// The broker's rungs of this queue that the topology lacks, each with its number.
pub(super) fn old_rungs(input: &PlanInput<'_>, queue: &WorkQueue) -> BTreeMap<String, u32> {
    let names = queue.names();
    starting_with(&input.live.queues, &names.retry_exchange())
        .filter(|(name, rung)| {
            !input.wanted.queues.contains_key(*name)
                && text(&rung.arguments, "x-dead-letter-exchange") == Some(&names.return_exchange())
        })
        .filter_map(|(name, _)| Some((name.clone(), names.parse_rung_queue(name)?.number())))
        .collect()
}

/// `old_keys` are the bindings that exist only for the old rungs of that number.
pub(super) fn rungs(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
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
        match unit.emptiness(input, builder, group, is_changing) {
            Some(loads) => empty.push((unit, loads, number)),
            None => drop(old_keys.remove(number)),
        }
    }
    for (unit, loads, number) in empty {
        let key = old_keys
            .remove(number)
            .filter(|key| input.bindings.contains(key));
        unit.delete(input, builder, group, &loads, key);
    }
}

pub(super) fn waits(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    timer: &str,
    is_changing: bool,
) {
    let prefix = format!("{timer}.wait.");
    let is_old = |at: Destination| {
        let (Destination::Queue(name) | Destination::Exchange(name)) = &at;
        TimerNames(timer).is_wait(name) && !input.is_wanted(&at)
    };
    let queues = starting_with(&input.live.queues, &prefix)
        .filter(|(_, queue)| {
            let onward = text(&queue.arguments, "x-dead-letter-exchange");
            onward.is_some_and(|exchange| exchange.starts_with(timer))
        })
        .map(|(name, _)| name)
        .filter(|&name| is_old(Destination::Queue(name.clone())));
    let exchanges: Vec<_> = starting_with(&input.live.exchanges, &prefix)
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
        if let Some(loads) = unit.emptiness(input, builder, timer, is_changing) {
            unit.delete(input, builder, timer, &loads, None);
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
        input: &PlanInput<'_>,
        builder: &mut PlanBuilder,
        group: &str,
        is_changing: bool,
    ) -> Option<Vec<QueueLoad>> {
        for &name in &self.exchanges {
            builder
                .superseded
                .insert(ObjectName::Exchange(name.clone()));
            builder
                .settled_bindings
                .extend(input.bindings_from(name).cloned());
        }
        let queues = self
            .queues
            .iter()
            .map(|&name| ObjectName::Queue(name.clone()));
        builder.superseded.extend(queues);
        let loads: Vec<_> = self
            .queues
            .iter()
            .map(|name| builder.load(input, name))
            .collect();

        let owner = self
            .arguments(input)
            .find_map(|arguments| input.other_owner(arguments));
        let reason = if let Some(owner) = owner {
            format!("it belongs to {owner}")
        } else if is_changing || loads.iter().any(QueueLoad::is_busy) {
            let total = loads.iter().copied().reduce(QueueLoad::plus);
            let total = total.map(|total| format!("{total}; ")).unwrap_or_default();
            format!("{total}it drains by itself, and a later apply removes it")
        } else if input.observed.lacks_statistics {
            NO_STATISTICS.to_owned()
        } else if let Some(binding) = self.inflow(input) {
            format!("{} still leads into it", shown::binding(binding))
        } else {
            return Some(loads);
        };
        let names = if self.queues.is_empty() {
            &self.exchanges
        } else {
            &self.queues
        };
        builder.note(
            NoteKind::Kept,
            Some(group),
            format!("old {}: {reason}", shown::some_of(names)),
        );
        None
    }

    fn arguments<'b>(&self, input: &PlanInput<'b>) -> impl Iterator<Item = &'b Arguments> {
        let queues = self
            .queues
            .iter()
            .filter_map(|&name| input.live.queues.get(name));
        queues.map(|queue| &queue.arguments)
    }

    fn inflow<'b>(&self, input: &'b PlanInput<'_>) -> Option<&'b Binding> {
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
            .flat_map(|end| input.bindings_to(&end));
        inflow.find(|binding| !self.exchanges.contains(&&binding.source))
    }

    fn delete(
        &self,
        input: &PlanInput<'_>,
        builder: &mut PlanBuilder,
        group: &str,
        loads: &[QueueLoad],
        mut old_key: Option<Binding>,
    ) {
        let Some(&unit) = self.queues.iter().chain(&self.exchanges).next() else {
            return;
        };
        for (&name, load) in self.queues.iter().zip(loads) {
            let inflow = input.bindings_to(&Destination::Queue(name.clone()));
            let unbind = inflow.iter().cloned().chain(old_key.take()).collect();
            let action = PlanAction::DeleteQueue {
                name: name.clone(),
                kind: input.live.queues[name].kind,
                unbind,
                unit: unit.clone(),
            };
            builder
                .step(StepKind::Retire, Stage::QueueRemoval, group, action)
                .at_stake = Some(*load);
        }
        for &name in &self.exchanges {
            let action = PlanAction::DeleteExchange {
                name: name.clone(),
                unbind: Vec::new(),
                unit: unit.clone(),
            };
            builder.step(StepKind::Retire, Stage::ExchangeRemoval, group, action);
        }
    }
}
