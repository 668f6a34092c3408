//! `renamed_from`, and a changed `ladder_prefix`: queues move to their new names, and the old
//! ladder goes. What is left on the broker under the old names is the only record of how far it is.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use rehop_core::Names;
use rehop_model::{
    Topology, WorkQueue,
    flow::named_targets,
    lookup::{bindings_from, text},
    names,
    objects::{Binding, Destination, ObjectName, Objects},
    owner, parts,
};

use super::{PlanBuilder, PlanInput, migration};
use crate::{
    StepKind,
    plan::{FormerNames, PlanAction, Stage, shown},
};

/// The renames that are not done yet, by the name of their new queue.
#[derive(Default)]
pub(super) struct Renames<'a> {
    all: BTreeMap<&'a str, Rename<'a>>,
    /// The queues that others move into.
    targets: BTreeSet<String>,
}

#[derive(Default)]
struct Rename<'a> {
    /// The queue's old name, unless only its ladder has a new one.
    former: Option<&'a str>,
    /// The prefixes of the old ladders that are still there.
    prefixes: Vec<&'a str>,
    /// The old queues that are still there, each with the queue that it moves to, if one fits.
    moves: BTreeMap<&'a str, Option<String>>,
}

impl<'a> Renames<'a> {
    pub(super) fn find(topology: &'a Topology, live: &'a Objects) -> Self {
        let mut all = BTreeMap::<_, Rename<'_>>::new();
        for (queue, former) in topology.renames() {
            let rename = all.entry(queue).or_default();
            rename.former = Some(former);
            if live.queues.contains_key(former) {
                rename.moves.insert(former, Some(queue.to_owned()));
            }
        }
        for (queue, prefix) in old_ladders(topology, live) {
            let (rename, new) = (all.entry(queue).or_default(), topology.work_queue(queue));
            let old = Names::of(prefix);
            rename.prefixes.push(prefix);
            if let Some((lot, _)) = live.queues.get_key_value(&old.parked_queue()) {
                rename
                    .moves
                    .insert(lot, new.map(|it| it.names().parked_queue()));
            }
            for (name, rung) in parts::rungs(live, old) {
                rename
                    .moves
                    .insert(name, new.and_then(|it| rung_for(it, rung.number())));
            }
        }
        all.retain(|_, rename| !rename.moves.is_empty() || !rename.prefixes.is_empty());
        let moves = all.values().flat_map(|rename| rename.moves.values());
        let mut targets: BTreeSet<_> = moves.flatten().cloned().collect();
        // Retries come back to a renamed queue's holding queue until its old rungs are gone.
        let renamed = all.iter().filter(|(_, rename)| rename.former.is_some());
        let is_held = |queue: &&str| live.queues.contains_key(&names::holding(queue));
        targets.extend(
            renamed
                .map(|(queue, _)| *queue)
                .filter(is_held)
                .map(str::to_owned),
        );
        Self { all, targets }
    }

    pub(super) fn moves_into(&self, queue: &str) -> bool {
        self.targets.contains(queue)
    }

    pub(super) fn has_old_ladder(&self, queue: &str) -> bool {
        self.all
            .get(queue)
            .is_some_and(|it| !it.prefixes.is_empty())
    }

    /// The bindings as the moves will leave them, so that none is made twice meanwhile.
    pub(super) fn as_if_done(
        &self,
        mut bindings: Cow<'a, BTreeSet<Binding>>,
    ) -> Cow<'a, BTreeSet<Binding>> {
        let moves = self.all.values().flat_map(|rename| &rename.moves);
        let moves: BTreeMap<_, _> = moves
            .filter_map(|(old, new)| Some((*old, new.as_ref()?)))
            .collect();
        if !moves.is_empty() {
            let moved = bindings.iter().cloned().map(|mut binding| {
                if let Destination::Queue(name) = &mut binding.destination
                    && let Some(new) = moves.get(name.as_str())
                {
                    name.clone_from(new);
                }
                binding
            });
            bindings = Cow::Owned(moved.collect());
        }
        bindings
    }
}

/// The names that the messages of this queue, or of its ladder, may still carry.
pub(super) fn former_names(input: &PlanInput<'_>, queue: &str) -> Option<FormerNames> {
    let former = input.topology.renames().find(|(new, _)| *new == queue);
    let former = former.map(|(_, former)| former);
    let found = input
        .renames
        .all
        .get(queue)
        .into_iter()
        .flat_map(|it| &it.prefixes);
    let prefixes: Vec<_> = found.copied().chain(former).map(str::to_owned).collect();
    let names = (input.topology.work_queue(queue)).map_or(Names::of(queue), WorkQueue::names);
    (!prefixes.is_empty()).then(|| FormerNames {
        queue: former.unwrap_or(queue).to_owned(),
        prefixes,
        new_queue: queue.to_owned(),
        new_prefix: names.prefix().to_owned(),
    })
}

/// The ladders that the topology lacks and that lead back to one of its queues alone, under its
/// name or its former name: that queue, and the ladder's prefix.
fn old_ladders<'a>(topology: &'a Topology, live: &'a Objects) -> Vec<(&'a str, &'a str)> {
    let wanted = topology.objects();
    let new_names: BTreeMap<_, _> = topology.renames().map(|(new, old)| (old, new)).collect();
    let of_queue = |name: &'a str| {
        let name = name.strip_prefix(names::HOLDING_PREFIX).unwrap_or(name);
        let own = topology.work_queue(name).map(WorkQueue::name);
        new_names.get(name).copied().or(own)
    };
    let ladders = live.exchanges.iter().filter_map(|(name, exchange)| {
        let prefix = Names::work_queue_of(name, Names::dead_letter_exchange)?;
        if wanted.exchanges.contains_key(name) || !parts::is_ladder_entrance(exchange, prefix) {
            return None;
        }
        let back = Names::of(prefix).return_exchange();
        let ends = bindings_from(&live.bindings, &back);
        let ends: BTreeSet<_> = ends.map(|it| of_queue(it.destination.name())).collect();
        match Vec::from_iter(ends)[..] {
            [] => Some((*new_names.get(prefix)?, prefix)),
            [only] => Some((only?, prefix)),
            _ => None,
        }
    });
    ladders.collect()
}

/// The rung of this number, or else the last.
fn rung_for(queue: &WorkQueue, number: u32) -> Option<String> {
    let rung = queue
        .retry()
        .rungs()
        .rfind(|rung| rung.number() <= number)?;
    Some(queue.names().rung_queue(rung))
}

pub(super) fn plan(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    for (&queue, rename) in &input.renames.all {
        let old_queues = rename
            .moves
            .keys()
            .map(|&it| ObjectName::Queue(it.to_owned()));
        builder.superseded.extend(old_queues);
        for prefix in &rename.prefixes {
            let old = Names::of(rename.former.unwrap_or(queue)).with_prefix(prefix);
            match outside_sender(input, queue, rename, old) {
                Some((sender, exchange)) => {
                    let message = format!(
                        "the old ladder of queue {queue} is to go, and {} sends to its exchange {exchange}",
                        shown::object(&sender)
                    );
                    let help = "have that send through another exchange first";
                    builder.conflict(input, ObjectName::Queue(queue.to_owned()), message, help);
                }
                None => remove_ladder(input, builder, queue, old),
            }
        }
        let is_target = |name: &&String| input.group(&ObjectName::Queue((*name).clone())) == queue;
        let targets: Vec<_> = input.renames.targets.iter().filter(is_target).collect();
        if targets.is_empty() && rename.moves.is_empty() {
            continue;
        }
        if !input.is_chosen(queue) {
            builder.postponed.insert(queue.to_owned());
        } else if let Some((message, help)) = obstacle(input, queue, rename) {
            builder.conflict(input, ObjectName::Queue(queue.to_owned()), message, help);
        } else {
            let has_begun = migration::holding::in_use(input, &names::holding(queue)).is_some();
            for (&from, to) in &rename.moves {
                let stage = match Some(from) == rename.former {
                    true => Stage::Departures,
                    false => Stage::LadderDepartures,
                };
                if let Some(to) = to {
                    migration::plan_departure(input, builder, from, to, stage, has_begun);
                }
            }
            for name in targets {
                migration::plan(input, builder, name, &input.wanted.queues[name], Vec::new());
            }
        }
    }
}

/// Why the rename cannot be done as a whole, and the way out.
fn obstacle(input: &PlanInput<'_>, queue: &str, rename: &Rename<'_>) -> Option<(String, String)> {
    let what = match rename.former {
        Some(former) => format!("queue {former} is to become queue {queue}"),
        None => format!("the ladder of queue {queue} is to get other names"),
    };
    let owner = input
        .topology
        .owner_of(&ObjectName::Queue(queue.to_owned()));
    let marks = (rename.moves.keys()).filter_map(|it| owner::of(&input.live.queues[*it].arguments));
    let homeless = rename.moves.iter().find(|(_, to)| to.is_none());
    let keeps_ladder = |former: &&str| {
        let back = (input.topology.work_queue(queue)).map(|it| it.names().return_exchange());
        back.is_some_and(|back| {
            input
                .live
                .bindings
                .contains(&Binding::to_queue(&back, former, ""))
        })
    };
    let (why, help) = if let Some(rival) = { marks }.find(|mark| Some(*mark) != owner) {
        (
            format!("it belongs to {rival}"),
            "rename it in that owner's file, or adopt it first",
        )
    } else if let Some((old, _)) = homeless {
        (
            format!("the file has no queue to take the messages of {old}"),
            "keep `retry` and the parking lot for the rename, and remove them afterwards",
        )
    } else if rename.former.as_ref().is_some_and(keeps_ladder) {
        (
            "both would have the same ladder, whose messages carry the old name".to_owned(),
            "give the new queue another `ladder_prefix`, or none",
        )
    } else if !input.options.migrate {
        (
            "that takes a migration".to_owned(),
            "`apply --migrate` moves its bindings and all its messages, or finishes doing so",
        )
    } else {
        return None;
    };
    Some((format!("{what}, and {why}"), help.to_owned()))
}

fn exchanges_of(ladder: Names<'_>) -> [String; 5] {
    [
        ladder.retry_exchange(),
        ladder.first_retry_exchange(),
        ladder.parking_exchange(),
        ladder.return_exchange(),
        ladder.dead_letter_exchange(),
    ]
}

/// What is no part of the old ladder, and dead-letters or routes to one of its exchanges.
fn outside_sender(
    input: &PlanInput<'_>,
    queue: &str,
    rename: &Rename<'_>,
    old: Names<'_>,
) -> Option<(ObjectName, String)> {
    let exchanges = exchanges_of(old);
    let is_outside = |sender: &ObjectName| match sender {
        _ if names::is_of_apply(sender.name()) => false,
        ObjectName::Queue(name) => name != queue && !rename.moves.contains_key(name.as_str()),
        ObjectName::Exchange(name) => !exchanges.contains(name),
        _ => sender.name() != old.ladder_policy(),
    };
    let going = exchanges
        .iter()
        .filter(|it| !input.wanted.exchanges.contains_key(*it));
    { going }.find_map(|exchange| {
        let end = Destination::Exchange(exchange.clone());
        let bound = input
            .bindings_to(&end)
            .iter()
            .map(|it| ObjectName::Exchange(it.source.clone()));
        let naming =
            (input.live.names()).filter(|it| named_targets(input.live, it).contains(&end.object()));
        Some((bound.chain(naming).find(is_outside)?, exchange.clone()))
    })
}

/// By then its queues are gone, so nothing passes through its exchanges any more.
fn remove_ladder(input: &PlanInput<'_>, builder: &mut PlanBuilder, queue: &str, old: Names<'_>) {
    let entrance = old.dead_letter_exchange();
    let policy = old.ladder_policy();
    let attaches = (input.live.policies.get(&policy))
        .is_some_and(|it| text(&it.definition, "dead-letter-exchange") == Some(&entrance));
    if attaches && !input.wanted.policies.contains_key(&policy) {
        builder
            .superseded
            .insert(ObjectName::Policy(policy.clone()));
        let action = PlanAction::DeletePolicy(policy);
        builder.step(StepKind::Retire, Stage::PolicyRemoval, queue, action);
    }
    let exchanges = exchanges_of(old);
    // Someone else's binding stays, and so does its exchange.
    let is_inner = |binding: &&Binding| match &binding.destination {
        Destination::Exchange(name) => exchanges.contains(name),
        end => input.group(&end.object()) == queue,
    };
    for name in &exchanges {
        let object = ObjectName::Exchange(name.clone());
        if !input.live.contains(&object) || input.wanted.contains(&object) {
            continue;
        }
        builder.superseded.insert(object);
        let unbind: Vec<_> = input
            .bindings_from(name)
            .filter(is_inner)
            .cloned()
            .collect();
        builder.settled_bindings.extend(unbind.iter().cloned());
        let stage = match *name == entrance {
            true => Stage::EntranceRemoval,
            false => Stage::ExchangeRemoval,
        };
        let (name, unit) = (name.clone(), old.prefix().to_owned());
        let action = PlanAction::DeleteExchange { name, unbind, unit };
        builder.step(StepKind::Retire, stage, queue, action);
    }
}
