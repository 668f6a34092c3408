//! What has the owner's mark and is no longer in the topology, and which of it can go.

use std::collections::{BTreeMap, BTreeSet};

use rehop_core::Names;
use rehop_model::{
    Policies, Role, SetBy,
    flow::{DeadLetterRoute, exchanges_passed, named_targets},
    objects::{Binding, Destination, ObjectName, QueueKind},
    owner,
};

use super::{NO_STATISTICS, PlanBuilder, PlanInput};
use crate::{
    NoteKind, StepKind,
    plan::{PlanAction, Stage, shown},
};

pub(super) fn plan(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let leftovers = leftovers(input, builder);
    if leftovers.is_empty() {
        return;
    }
    let mut carriers = carriers(input, &leftovers);
    let policies = Policies::live(&input.policies_now, input.observed.version);
    let units = units(input, &policies, &leftovers, &carriers);
    let mut keeper = Keeper {
        input,
        policies,
        leftovers: &leftovers,
        kept: BTreeMap::new(),
        next: Vec::new(),
        of_unknown_keys: BTreeSet::new(),
    };
    keeper.keep_what_is_in_use(builder);
    keeper.keep_others_dead_letter_routes(builder);
    carriers.append(&mut keeper.of_unknown_keys);
    let kept = keeper.spread();

    for object in &leftovers {
        let (group, shown) = (&units[object], shown::object(object));
        let touching = bindings_of(input, object);
        if let Some(reason) = kept.get(object) {
            // What becomes of a queue's bindings is decided with the queue.
            // A carrier keeps its own, or the messages that pass through it would go nowhere.
            let needed = touching.filter(|binding| {
                carriers.contains(object) || binding.destination.object() == *object
            });
            builder.settled_bindings.extend(needed.cloned());
            let message = format!("{shown} is no longer in the file, but {reason}");
            match object {
                ObjectName::Queue(name) => retire(input, builder, &carriers, name, group, message),
                _ => drop(builder.note(NoteKind::Kept, Some(group), message)),
            }
            continue;
        }
        builder.settled_bindings.extend(touching.cloned());
        if input.options.prune {
            delete(input, builder, object, group, |other| {
                leftovers.contains(other) && !kept.contains_key(other)
            });
        } else {
            let message = format!("{shown} is no longer in the file; --prune removes it");
            builder.note(NoteKind::Extra, Some(group), message);
        }
    }
}

/// A queue that cannot go yet is drift, and is cut off so that it does not go on filling.
fn retire(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    carriers: &BTreeSet<ObjectName>,
    queue: &str,
    group: &str,
    mut message: String,
) {
    let is_unread = builder.load(input, queue).consumers == Some(0);
    let inflow = input
        .bindings_to(&Destination::Queue(queue.to_owned()))
        .iter();
    let inflow: Vec<_> = inflow
        .filter(|binding| is_unread && input.is_ours(&binding.arguments))
        .filter(|binding| !carriers.contains(&ObjectName::Exchange(binding.source.clone())))
        .filter(|binding| !brings_dead_letters(input, binding))
        .collect();
    if input.options.prune {
        for action in inflow.into_iter().cloned().map(PlanAction::Unbind) {
            builder.step(StepKind::Prune, Stage::Unbinding, group, action);
        }
    } else if !inflow.is_empty() {
        message += "; --prune unbinds it";
    }
    builder.note(NoteKind::Extra, Some(group), message);
}

/// Whether dead letters come this way that no queue of the file is sure to get. A timer of the
/// file only passes on what is published.
fn brings_dead_letters(input: &PlanInput<'_>, binding: &Binding) -> bool {
    input.routes_through(binding).any(|route| {
        !route
            .sure
            .iter()
            .any(|queue| input.wanted.queues.contains_key(queue))
            && input.role(&ObjectName::Queue(route.from.clone())) != Role::WaitQueue
    })
}

fn delete(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    object: &ObjectName,
    group: &str,
    goes: impl Fn(&ObjectName) -> bool,
) {
    let unit = group.to_owned();
    let mut load = None;
    let (stage, action) = match object.clone() {
        ObjectName::Queue(name) => {
            load = Some(builder.load(input, &name));
            let action = PlanAction::DeleteQueue {
                kind: input.live.queues[&name].kind,
                unbind: bindings_of(input, object).cloned().collect(),
                reach: input.reach(&name),
                name,
                unit,
            };
            (Stage::QueueRemoval, action)
        }
        ObjectName::Exchange(name) => {
            // Those to a queue that goes are left to it: if it stays after all, so does this.
            let goes_with_queue = |binding: &&Binding| {
                matches!(binding.destination, Destination::Queue(_))
                    && goes(&binding.destination.object())
            };
            let unbind = input
                .bindings_from(&name)
                .filter(|binding| !goes_with_queue(binding));
            let unbind = unbind.cloned().collect();
            let action = PlanAction::DeleteExchange { name, unbind, unit };
            (Stage::ExchangeRemoval, action)
        }
        ObjectName::Policy(name) => (Stage::PolicyRemoval, PlanAction::DeletePolicy(name)),
        // Nothing says when another kind is safe to delete, so it stays.
        _ => return,
    };
    builder.step(StepKind::Prune, stage, group, action).at_stake = load;
}

fn leftovers(input: &PlanInput<'_>, builder: &PlanBuilder) -> BTreeSet<ObjectName> {
    let (live, wanted) = (input.live, input.wanted);
    if input.topology.owners().next().is_none() {
        return BTreeSet::new();
    }
    let external = input.topology.external_exchanges();
    let external = BTreeSet::from_iter(external.map(|(name, _)| ObjectName::Exchange(name.into())));
    (live.names())
        .filter(|it| {
            !wanted.contains(it) && !external.contains(it) && !builder.superseded.contains(it)
        })
        .filter(|it| owner::of_object(live, it).is_some_and(|mark| input.is_for(&mark)))
        .filter(|it| {
            !input
                .topology
                .other_shares()
                .any(|share| is_claimed(share, it))
        })
        .collect()
}

/// Whether another owner's files declare the object, or rename it.
fn is_claimed(share: &rehop_model::Topology, object: &ObjectName) -> bool {
    share.objects().contains(object) || share.renames().any(|(_, former)| former == object.name())
}

fn bindings_of<'a>(
    input: &'a PlanInput<'_>,
    object: &'a ObjectName,
) -> impl Iterator<Item = &'a Binding> {
    let (to, from) = match object {
        ObjectName::Queue(name) => (input.bindings_to(&Destination::Queue(name.clone())), None),
        ObjectName::Exchange(name) => (
            input.bindings_to(&Destination::Exchange(name.clone())),
            Some(input.bindings_from(name)),
        ),
        _ => (&[][..], None),
    };
    to.iter().chain(from.into_iter().flatten())
}

/// Where an object sends messages as the file has it, or else as the broker has it.
fn onward(input: &PlanInput<'_>, object: &ObjectName) -> Vec<ObjectName> {
    match input.wanted.contains(object) {
        true => named_targets(input.wanted, object),
        false => named_targets(input.live, object),
    }
}

/// The leftover exchanges that dead letters, delayed or unrouted messages can pass through.
fn carriers(input: &PlanInput<'_>, leftovers: &BTreeSet<ObjectName>) -> BTreeSet<ObjectName> {
    let senders = input.wanted.names().chain(input.live.names());
    let mut targets: Vec<_> = senders.flat_map(|sender| onward(input, &sender)).collect();
    targets.extend(others_routes(input, leftovers).flat_map(|route| route.possible.clone()));
    exchanges_passed(&input.bindings, targets, |it| leftovers.contains(it))
}

/// The dead letters of queues that are neither in the topology nor left over from it.
fn others_routes<'a>(
    input: &'a PlanInput<'_>,
    leftovers: &BTreeSet<ObjectName>,
) -> impl Iterator<Item = &'a DeadLetterRoute> {
    let routes = input.dead_letters().routes.iter();
    routes.filter(|it| stays(leftovers, &it.from) && !input.wanted.queues.contains_key(&it.from))
}

fn stays(leftovers: &BTreeSet<ObjectName>, queue: &str) -> bool {
    !leftovers.contains(&ObjectName::Queue(queue.to_owned()))
}

fn policy_of(
    input: &PlanInput<'_>,
    policies: &Policies<'_>,
    object: &ObjectName,
) -> Option<ObjectName> {
    let ObjectName::Queue(name) = object else {
        return None;
    };
    let settings = policies.queue(name, input.live.queues.get(name)?);
    Some(ObjectName::Policy(settings.policy.applied?.to_owned()))
}

/// Joins the leftovers that pass dead letters to each other, as a ladder's parts do, and names
/// each such unit after its shortest name.
fn units(
    input: &PlanInput<'_>,
    policies: &Policies<'_>,
    leftovers: &BTreeSet<ObjectName>,
    carriers: &BTreeSet<ObjectName>,
) -> BTreeMap<ObjectName, String> {
    let mut neighbours = BTreeMap::<ObjectName, Vec<ObjectName>>::new();
    for object in leftovers {
        let mut linked = onward(input, object);
        if let Some(policy) = policy_of(input, policies, object) {
            linked.extend(onward(input, &policy));
        }
        linked.extend(
            input
                .routes_from(object)
                .flat_map(|route| route.possible.clone()),
        );
        let inner = bindings_of(input, object)
            .filter(|binding| carriers.contains(object) || owner::of(&binding.arguments).is_none());
        linked.extend(inner.map(|binding| binding.destination.object()));
        for other in linked.into_iter().filter(|other| leftovers.contains(other)) {
            neighbours
                .entry(other.clone())
                .or_default()
                .push(object.clone());
            neighbours.entry(object.clone()).or_default().push(other);
        }
    }
    let mut by_length: Vec<_> = leftovers
        .iter()
        .map(|object| (input.group(object), object))
        .collect();
    by_length.sort_by_key(|(name, _)| name.len());
    let mut units = BTreeMap::new();
    for (name, first) in by_length {
        let mut next = vec![first];
        while let Some(object) = next.pop() {
            if !units.contains_key(object) {
                units.insert(object.clone(), name.clone());
                next.extend(neighbours.get(object).into_iter().flatten());
            }
        }
    }
    units
}

/// Finds the leftovers that must stay, each with its reason.
struct Keeper<'a> {
    input: &'a PlanInput<'a>,
    policies: Policies<'a>,
    leftovers: &'a BTreeSet<ObjectName>,
    kept: BTreeMap<ObjectName, String>,
    next: Vec<(ObjectName, Need)>,
    /// The exchanges that dead letters pass whose keys are not known.
    of_unknown_keys: BTreeSet<ObjectName>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// Something that stays is bound to it.
    Exists,
    /// Something that stays sends messages through it, so all that it leads to stays too.
    Delivers,
}

impl Keeper<'_> {
    fn keep(&mut self, object: ObjectName, need: Need, reason: impl FnOnce() -> String) {
        if self.leftovers.contains(&object) {
            self.kept.entry(object.clone()).or_insert_with(reason);
            self.next.push((object, need));
        }
    }

    fn keep_what_is_in_use(&mut self, builder: &mut PlanBuilder) {
        let input = self.input;
        for object in self.leftovers {
            if let Some(reason) = self.own_reason(builder, object) {
                self.keep(object.clone(), Need::Exists, || reason);
                self.keep_ways_of_unknown_keys(object);
            }
        }
        for user in input.live.names().chain(input.wanted.names()) {
            if !self.leftovers.contains(&user) {
                self.keep_onward(&user);
            }
        }
    }

    /// The exchanges that these dead letters pass stay, and so do the queues that they reach,
    /// unless one that stays takes them too.
    fn keep_route(&mut self, route: &DeadLetterRoute) {
        let reason = || format!("queue {} dead-letters to it", route.from);
        let has_other_queue = route.sure.iter().any(|queue| stays(self.leftovers, queue));
        for object in &route.possible {
            if !has_other_queue || matches!(object, ObjectName::Exchange(_)) {
                self.keep(object.clone(), Need::Exists, reason);
            }
        }
    }

    /// A queue that has been unbound no longer shows which keys its messages have. If it dead-letters
    /// by those, all stays that any key could reach.
    fn keep_ways_of_unknown_keys(&mut self, object: &ObjectName) {
        let (input, ObjectName::Queue(name)) = (self.input, object) else {
            return;
        };
        let settings = self.policies.queue(name, &input.live.queues[name]);
        let is_unbound = bindings_of(input, object).next().is_none();
        let exchange = (settings.dead_letter_exchange)
            .filter(|_| is_unbound && settings.dead_letter_key.is_none());
        let first = Vec::from_iter(exchange.map(|it| ObjectName::Exchange(it.value.to_owned())));
        for exchange in exchanges_passed(&input.bindings, first, |_| true) {
            for binding in input.bindings_from(exchange.name()) {
                let reason = || format!("queue {name} may dead-letter to it");
                self.keep(binding.destination.object(), Need::Exists, reason);
            }
            self.of_unknown_keys.insert(exchange);
        }
    }

    /// Someone else's dead letters may come by any exchanges and policies.
    fn keep_others_dead_letter_routes(&mut self, builder: &mut PlanBuilder) {
        let (input, leftovers) = (self.input, self.leftovers);
        for route in others_routes(input, leftovers) {
            let from = &route.from;
            self.keep_route(route);
            let settings =
                (input.live.queues.get(from)).map(|queue| self.policies.queue(from, queue));
            let set_by = settings.and_then(|it| Some(it.dead_letter_exchange?.set_by));
            if let Some(SetBy::Policy(name)) = set_by
                && let policy = ObjectName::Policy(name.to_owned())
                && leftovers.contains(&policy)
                && let load = builder.load(input, from)
                && load.may_have_messages()
            {
                let reason = || format!("queue {from} dead-letters by it, and has {load}");
                self.keep(policy, Need::Exists, reason);
            }
        }
    }

    fn own_reason(&self, builder: &mut PlanBuilder, object: &ObjectName) -> Option<String> {
        let input = self.input;
        if let ObjectName::Queue(name) = object {
            let (queue, load) = (input.live.queues.get(name)?, builder.load(input, name));
            if queue.kind == QueueKind::Stream {
                return Some("a stream cannot be shown to be empty; delete it by hand".to_owned());
            } else if load.is_busy() {
                return Some(format!("it has {load}"));
            } else if input.observed.lacks_statistics {
                return Some(NO_STATISTICS.to_owned());
            } else if queue.auto_delete {
                return Some("it is auto-delete, and goes with its last consumer".to_owned());
            }
        }
        let is_anothers = |binding: &&Binding| {
            let destination = binding.destination.object();
            let is_ours = input.is_ours(&binding.arguments)
                || input.wanted.contains(&destination)
                || self.leftovers.contains(&destination);
            input.other_owner(&binding.arguments).is_some() || !is_ours
        };
        let binding = bindings_of(input, object).find(is_anothers)?;
        Some(format!("someone else has {}", shown::binding(binding)))
    }

    fn keep_onward(&mut self, user: &ObjectName) {
        for target in onward(self.input, user) {
            self.keep(target, Need::Delivers, || {
                format!("{} sends to it", shown::object(user))
            });
        }
    }

    fn spread(mut self) -> BTreeMap<ObjectName, String> {
        let input = self.input;
        let mut seen = BTreeSet::new();
        while let Some((object, need)) = self.next.pop() {
            if !seen.insert((object.clone(), need)) {
                continue;
            }
            let serves = || format!("{} needs it", shown::object(&object));
            self.keep_onward(&object);
            for binding in bindings_of(input, &object) {
                let destination = binding.destination.object();
                if destination == object {
                    self.keep(
                        ObjectName::Exchange(binding.source.clone()),
                        Need::Exists,
                        serves,
                    );
                } else if need == Need::Delivers {
                    self.keep(destination, Need::Delivers, serves);
                }
            }
            if let Some(policy) = policy_of(input, &self.policies, &object) {
                self.keep(policy, Need::Exists, serves);
            }
            // Parked messages need their work queue, and the way there, to be replayed.
            if let ObjectName::Queue(name) = &object
                && let Some(prefix) = Names::work_queue_of(name, Names::parked_queue)
            {
                let way_back = ObjectName::Exchange(Names::of(prefix).return_exchange());
                self.keep(way_back, Need::Delivers, serves);
            }
            // Its dead letters may also pass exchanges that are still in the file.
            for route in input.routes_from(&object) {
                self.keep_route(route);
            }
        }
        self.kept
    }
}
