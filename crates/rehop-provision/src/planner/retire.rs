//! The rungs and wait queues of earlier versions of a topology. The apply that unbinds them
//! leaves them to drain, and a later one deletes them.

use std::collections::BTreeMap;

use rehop_model::{
    WorkQueue,
    lookup::text,
    names::TimerNames,
    objects::{Binding, Destination},
    parts,
};

use super::{NO_STATISTICS, PlanBuilder, PlanInput};
use crate::{
    NoteKind, QueueLoad, StepKind,
    plan::{PlanAction, Stage, shown},
};

/// The broker's rungs of this queue that the topology lacks, each with its number.
pub(super) fn old_rungs<'a>(input: &PlanInput<'a>, queue: &WorkQueue) -> BTreeMap<&'a str, u32> {
    let back = queue.names().return_exchange();
    parts::rungs(input.live, queue.names())
        .filter(|(name, _)| old_queues_exchange(input, name) == Some(&back))
        .map(|(name, rung)| (name, rung.number()))
        .collect()
}

/// The dead-letter exchange of a queue that the topology lacks. It tells rehop's from a namesake.
fn old_queues_exchange<'a>(input: &PlanInput<'a>, name: &str) -> Option<&'a str> {
    let queue = input.live.queues.get(name)?;
    text(&queue.arguments, "x-dead-letter-exchange")
        .filter(|_| !input.wanted.queues.contains_key(name))
}

/// `old_keys` are the bindings that exist only for the old rungs of that number.
pub(super) fn rungs(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    group: &str,
    old_rungs: &BTreeMap<&str, u32>,
    mut old_keys: BTreeMap<u32, Binding>,
    is_changing: bool,
) {
    let mut empty = Vec::new();
    for (name, number) in old_rungs {
        let unit = Unit::queue(name);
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
    let queues = parts::waits(&input.live.queues, TimerNames(timer))
        .filter(|name| old_queues_exchange(input, name).is_some_and(|it| it.starts_with(timer)));
    let exchanges: Vec<_> = parts::waits(&input.live.exchanges, TimerNames(timer))
        .filter(|name| !input.wanted.exchanges.contains_key(*name))
        .collect();
    // A scheduler's levels feed each other; a delay's queues do not.
    let units = match exchanges.is_empty() {
        true => queues.map(Unit::queue).collect(),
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
    queues: Vec<&'a str>,
    exchanges: Vec<&'a str>,
}

impl<'a> Unit<'a> {
    fn queue(name: &'a str) -> Self {
        Self {
            queues: vec![name],
            exchanges: Vec::new(),
        }
    }

    fn members(&self) -> impl Iterator<Item = Destination> {
        let queues = self.queues.iter().map(|&it| Destination::Queue(it.into()));
        queues.chain((self.exchanges.iter()).map(|&it| Destination::Exchange(it.into())))
    }

    /// The loads of its queues if it may go. Otherwise notes why it stays.
    fn emptiness(
        &self,
        input: &PlanInput<'_>,
        builder: &mut PlanBuilder,
        group: &str,
        is_changing: bool,
    ) -> Option<Vec<QueueLoad>> {
        (builder.superseded).extend(self.members().map(|it| it.object()));
        let inner = self.exchanges.iter().flat_map(|it| input.bindings_from(it));
        builder.settled_bindings.extend(inner.cloned());
        let mut queues = self.queues.iter();
        let loads: Vec<_> = queues.clone().map(|it| builder.load(input, it)).collect();
        let owner = queues.find_map(|it| input.other_owner(&input.live.queues[*it].arguments));
        let mut inflow = (self.members().flat_map(|end| input.bindings_to(&end)))
            .filter(|binding| !self.exchanges.contains(&binding.source.as_str()));

        let reason = if let Some(owner) = owner {
            format!("it belongs to {owner}")
        } else if is_changing || loads.iter().any(QueueLoad::is_busy) {
            let total = loads.iter().copied().reduce(QueueLoad::plus);
            let total = total.map(|total| format!("{total}; ")).unwrap_or_default();
            format!("{total}it drains by itself, and a later apply removes it")
        } else if input.observed.lacks_statistics {
            NO_STATISTICS.to_owned()
        } else if let Some(binding) = inflow.next() {
            format!("{} still leads into it", shown::binding(binding))
        } else {
            return Some(loads);
        };
        let names = match self.queues.is_empty() {
            true => shown::some_of(&self.exchanges),
            false => shown::some_of(&self.queues),
        };
        let message = format!("old {names}: {reason}");
        builder.note(NoteKind::Kept, Some(group), message);
        None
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
            let inflow = input.bindings_to(&Destination::Queue(name.to_owned()));
            let unbind = inflow.iter().cloned().chain(old_key.take()).collect();
            let action = PlanAction::DeleteQueue {
                name: name.to_owned(),
                kind: input.live.queues[name].kind,
                unbind,
                unit: unit.to_owned(),
                reach: input.reach(name),
            };
            builder
                .step(StepKind::Retire, Stage::QueueRemoval, group, action)
                .at_stake = Some(*load);
        }
        for &name in &self.exchanges {
            let action = PlanAction::DeleteExchange {
                name: name.to_owned(),
                unbind: Vec::new(),
                unit: unit.to_owned(),
            };
            builder.step(StepKind::Retire, Stage::ExchangeRemoval, group, action);
        }
    }
}
