//! Generated exchanges that must lead one way only: those that pick a rung or a wait queue, and
//! a timer's way out. An old binding left beside a new one would copy every message.

use std::collections::{BTreeMap, BTreeSet};

use rehop_model::{
    Delay, Scheduler, WorkQueue,
    lookup::bindings_from,
    names::TimerNames,
    objects::{Binding, Destination, ObjectName},
    owner,
};

use super::{PlanBuilder, PlanInput, bindings, retire};
use crate::{
    StepKind,
    plan::{Overlap, PlanAction, Stage},
};

pub(super) fn plan(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let topology = input.topology;
    if !input.sees_bindings() {
        for queue in topology.work_queues() {
            guard_ladder(input, builder, queue);
        }
        for delay in topology.delays() {
            guard_delay(input, builder, delay);
        }
        return;
    }
    for queue in topology.work_queues() {
        ladder(input, builder, queue);
    }
    for name in topology
        .delays()
        .map(Delay::name)
        .chain(topology.schedulers().map(Scheduler::name))
    {
        timer(input, builder, name);
    }
}

fn ladder(input: &PlanInput<'_>, builder: &mut PlanBuilder, queue: &WorkQueue) {
    let names = queue.names();
    let (retry, first) = (names.retry_exchange(), names.first_retry_exchange());
    let old_rungs = retire::old_rungs(input, queue);
    let is_in_ladder = |binding: &&Binding| match &binding.destination {
        Destination::Queue(name) => {
            names.parse_rung_queue(name).is_some() || *name == names.parked_queue()
        }
        Destination::Exchange(name) => *name == names.parking_exchange(),
    };

    // What comes back from an old rung past the ladder's end goes where the last rung's key leads.
    let mut wanted: Vec<Binding> = bindings_from(&input.wanted.bindings, &retry)
        .cloned()
        .collect();
    let last = queue
        .retry()
        .rungs()
        .next_back()
        .map_or(0, |rung| rung.number());
    let end = wanted
        .iter()
        .find(|binding| binding.key == names.after_key(last))
        .cloned();
    let old_key = |&number: &u32| {
        let mut old = end.clone().filter(|_| number > last)?;
        old.key = names.after_key(number);
        Some((number, old))
    };
    let old_keys: BTreeMap<_, _> = old_rungs.values().filter_map(old_key).collect();
    wanted.extend(old_keys.values().cloned());

    let mut by_key = BTreeMap::<&str, (Vec<&Binding>, Vec<&Binding>)>::new();
    for binding in &wanted {
        by_key.entry(&binding.key).or_default().0.push(binding);
    }
    for binding in input.bindings_from(&retry).filter(is_in_ladder) {
        if names.parse_after_key(&binding.key).is_some() {
            by_key.entry(&binding.key).or_default().1.push(binding);
        }
    }
    let mut is_changing = false;
    for (wanted, live) in by_key.into_values() {
        is_changing |= switch(input, builder, queue.name(), wanted, live, Overlap::Neither);
    }
    // Here a gap would send first failures straight to the parking lot.
    let wanted = bindings_from(&input.wanted.bindings, &first).collect();
    let live = input.bindings_from(&first).filter(is_in_ladder).collect();
    is_changing |= switch(input, builder, queue.name(), wanted, live, Overlap::Both);

    retire::rungs(
        input,
        builder,
        queue.name(),
        &old_rungs,
        old_keys,
        is_changing,
    );
}

fn timer(input: &PlanInput<'_>, builder: &mut PlanBuilder, name: &str) {
    let names = TimerNames(name);
    let leads_into_timer = |binding: &&Binding| {
        let to = binding.destination.name();
        names.is_wait(to) || to == names.due_exchange()
    };
    let mut is_changing = false;
    for source in [
        name.to_owned(),
        names.due_exchange(),
        names.routes_exchange(),
    ] {
        if !input.wanted.exchanges.contains_key(&source) {
            continue;
        }
        let wanted = bindings_from(&input.wanted.bindings, &source).collect();
        let live = input.bindings_from(&source);
        let live = live
            .filter(|binding| source != name || leads_into_timer(binding))
            .collect();
        let changes = switch(input, builder, name, wanted, live, Overlap::Both);
        is_changing |= changes && source == name;
    }
    retire::waits(input, builder, name, is_changing);
}

/// Makes `live` into `wanted`, and says whether that takes a binding away. Where none is in the
/// way, a missing binding of the topology is left to be added like any other.
fn switch(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    group: &str,
    wanted: Vec<&Binding>,
    live: Vec<&Binding>,
    overlap: Overlap,
) -> bool {
    if wanted == live {
        let own = live
            .into_iter()
            .filter(|binding| !input.wanted.bindings.contains(binding));
        builder.settled_bindings.extend(own.cloned());
        return false;
    }
    let wanted: BTreeSet<&Binding> = wanted.into_iter().collect();
    let is_wanted = |live: &Binding| wanted.contains(&owner::unmarked_binding(live));
    let (right, old): (Vec<Binding>, Vec<_>) = live.into_iter().cloned().partition(is_wanted);
    let right: BTreeSet<Binding> = right.iter().map(owner::unmarked_binding).collect();
    let missing = wanted.iter().filter(|binding| !right.contains(binding));
    let new: Vec<Binding> = missing
        .filter(|binding| !old.is_empty() || !input.wanted.bindings.contains(binding))
        .map(|&binding| binding.clone())
        .collect();
    let not_the_topologys = right
        .into_iter()
        .filter(|binding| !input.wanted.bindings.contains(binding));
    builder
        .settled_bindings
        .extend(old.iter().chain(&new).cloned().chain(not_the_topologys));
    let mark = |binding: &Binding| bindings::marked(input, binding);
    let new: Vec<Binding> = new.iter().map(mark).collect();

    let takes_away = !old.is_empty();
    if old.is_empty() {
        for action in new.into_iter().map(PlanAction::Bind) {
            builder.step(StepKind::Create, Stage::DeadLetterRoutes, group, action);
        }
    } else if new.is_empty() {
        for action in old.into_iter().map(PlanAction::Unbind) {
            builder.step(StepKind::Retire, Stage::Switches, group, action);
        }
    } else {
        let action = PlanAction::Rebind { old, new, overlap };
        let step = builder.step(StepKind::Change, Stage::Switches, group, action);
        if overlap == Overlap::Both {
            step.cautions
                .push("a message that comes while both are bound may be copied".to_owned());
        }
    }
    takes_away
}

/// Over AMQP alone the old bindings of a ladder cannot be seen, so none is added beside them.
fn guard_ladder(input: &PlanInput<'_>, builder: &mut PlanBuilder, queue: &WorkQueue) {
    let names = queue.names();
    let switches = [names.retry_exchange(), names.first_retry_exchange()];
    let standing = switches
        .iter()
        .filter(|name| input.live.exchanges.contains_key(*name));
    let standing: Vec<_> = standing.collect();
    if standing.is_empty() || !input.live.queues.contains_key(queue.name()) {
        return;
    }
    for source in standing {
        builder
            .settled_bindings
            .extend(bindings_from(&input.wanted.bindings, source).cloned());
    }
    let mut rungs = queue.retry().rungs().map(|rung| names.rung_queue(rung));
    if let Some(rung) = rungs.find(|rung| !input.live.queues.contains_key(rung)) {
        let message = format!(
            "queue {} has no rung {rung}, so its retry policy has changed",
            queue.name()
        );
        builder.conflict(input, ObjectName::Queue(rung), message, NAME_THE_API);
    }
}

fn guard_delay(input: &PlanInput<'_>, builder: &mut PlanBuilder, delay: &Delay) {
    let name = delay.name();
    let wait = TimerNames(name).wait_queue(delay.after());
    if input.live.exchanges.contains_key(name) && !input.live.queues.contains_key(&wait) {
        let message = format!("delay {name} has no queue {wait}, so its time has changed");
        builder.conflict(input, ObjectName::Queue(wait), message, NAME_THE_API);
    }
}

const NAME_THE_API: &str = "name the management API with --management-url: without it the old \
                            bindings cannot be found, and they would copy every message";
