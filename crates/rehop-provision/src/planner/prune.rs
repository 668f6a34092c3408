//! What has the owner's mark and is no longer in the topology, and which of it can go.

use std::collections::{BTreeMap, BTreeSet};

use rehop_check::DeadLetterRoute;
use rehop_core::Names;
use rehop_model::{
    Policies, SetBy,
    objects::{Arguments, Binding, Destination, ObjectName, Objects, QueueKind},
    owner,
};

use super::{
    NO_STATISTICS, PlanBuilder, PlanInput,
    input::{object_at, text},
};
use crate::{
    NoteKind, StepKind,
    plan::{PlanAction, Stage, shown},
};

pub(super) fn plan(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let leftovers = leftovers(input, builder);
    if leftovers.is_empty() {
        return;
    }
    let carriers = carriers(input, &leftovers);
    let units = units(input, &leftovers, &carriers);
    let mut keeper = Keeper {
        input,
        leftovers: &leftovers,
        kept: BTreeMap::new(),
        next: Vec::new(),
    };
    keeper.keep_what_is_in_use(builder);
    keeper.keep_others_dead_letter_routes(builder);
    let kept = keeper.spread();

    for object in &leftovers {
        let (group, shown) = (&units[object], shown::object(object));
        let touching = bindings_of(input, object);
        if let Some(reason) = kept.get(object) {
            // A queue that stays keeps its bindings: someone still relies on what they bring.
            // So does a carrier, or the messages that pass through it would go nowhere.
            let needed = touching.filter(|binding| {
                carriers.contains(object) || object_at(&binding.destination) == *object
            });
            builder.settled_bindings.extend(needed.cloned());
            let message = format!("{shown} is no longer in the file, but {reason}");
            builder.note(NoteKind::Kept, Some(group), message);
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

fn delete(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    object: &ObjectName,
    group: &str,
    goes: impl Fn(&ObjectName) -> bool,
) {
    let unit = group.to_owned();
    let (stage, action, load) = match object.clone() {
        ObjectName::Queue(name) => {
            let unbind = bindings_of(input, object).cloned().collect();
            let (load, kind) = (builder.load(input, &name), input.live.queues[&name].kind);
            (
                Stage::QueueRemoval,
                PlanAction::DeleteQueue {
                    name,
                    kind,
                    unbind,
                    unit,
                },
                Some(load),
            )
        }
        ObjectName::Exchange(name) => {
            // Those to a queue that goes are left to it: if it stays after all, so does this.
            let goes_with_queue = |binding: &&Binding| {
                matches!(binding.destination, Destination::Queue(_))
                    && goes(&object_at(&binding.destination))
            };
            let unbind = input
                .bindings_from(&name)
                .filter(|binding| !goes_with_queue(binding));
            let unbind = unbind.cloned().collect();
            (
                Stage::ExchangeRemoval,
                PlanAction::DeleteExchange { name, unbind, unit },
                None,
            )
        }
        ObjectName::Policy(name) => (Stage::PolicyRemoval, PlanAction::DeletePolicy(name), None),
        // Nothing says when another kind is safe to delete, so it stays.
        _ => return,
    };
    builder.step(StepKind::Prune, stage, group, action).at_stake = load;
}

fn leftovers(input: &PlanInput<'_>, builder: &PlanBuilder) -> BTreeSet<ObjectName> {
    let (live, wanted) = (input.live, input.wanted);
    let Some(owner) = input.topology.owner() else {
        return BTreeSet::new();
    };
    let external: BTreeSet<_> = input
        .topology
        .external_exchanges()
        .map(|(name, _)| name)
        .collect();
    let queues = (live.queues.iter())
        .filter(|(name, queue)| {
            input.is_ours(&queue.arguments) && !wanted.queues.contains_key(*name)
        })
        .map(|(name, _)| ObjectName::Queue(name.clone()));
    let exchanges = (live.exchanges.iter())
        .filter(|(name, exchange)| {
            input.is_ours(&exchange.arguments) && !wanted.exchanges.contains_key(*name)
        })
        .filter(|(name, _)| !external.contains(name.as_str()))
        .map(|(name, _)| ObjectName::Exchange(name.clone()));
    let policies = (live.policies.iter())
        .filter(|(name, policy)| {
            owner::of_policy(policy).as_deref() == Some(owner)
                && !wanted.policies.contains_key(*name)
        })
        .map(|(name, _)| ObjectName::Policy(name.clone()));
    let all = queues.chain(exchanges).chain(policies);
    all.filter(|object| !builder.superseded.contains(object))
        .collect()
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

/// Where an object sends dead letters, or messages that it cannot route.
fn onward(objects: [&Objects; 2], object: &ObjectName) -> Vec<ObjectName> {
    let (arguments, prefix): (Option<&Arguments>, _) = match object {
        ObjectName::Queue(name) => (
            objects
                .iter()
                .find_map(|all| Some(&all.queues.get(name)?.arguments)),
            "x-",
        ),
        ObjectName::Exchange(name) => (
            objects
                .iter()
                .find_map(|all| Some(&all.exchanges.get(name)?.arguments)),
            "",
        ),
        ObjectName::Policy(name) => (
            objects
                .iter()
                .find_map(|all| Some(&all.policies.get(name)?.definition)),
            "",
        ),
        _ => (None, ""),
    };
    let get = |key: &str| text(arguments?, &format!("{prefix}{key}"));
    let dead_letters = match get("dead-letter-exchange") {
        Some("") => get("dead-letter-routing-key").map(|queue| ObjectName::Queue(queue.to_owned())),
        exchange => exchange.map(|name| ObjectName::Exchange(name.to_owned())),
    };
    let alternate = get("alternate-exchange").map(|name| ObjectName::Exchange(name.to_owned()));
    dead_letters.into_iter().chain(alternate).collect()
}

/// The leftover exchanges that dead letters, delayed or unrouted messages can pass through.
fn carriers(input: &PlanInput<'_>, leftovers: &BTreeSet<ObjectName>) -> BTreeSet<ObjectName> {
    let both = [input.wanted, input.live];
    let senders = both.into_iter().flat_map(names_in);
    let mut next: Vec<_> = senders.flat_map(|sender| onward(both, &sender)).collect();
    next.extend(others_routes(input, leftovers).flat_map(|route| route.possible.clone()));
    let mut carriers = BTreeSet::new();
    while let Some(object) = next.pop() {
        if let ObjectName::Exchange(name) = &object
            && leftovers.contains(&object)
            && carriers.insert(object.clone())
        {
            let further = input.bindings_from(name);
            next.extend(further.map(|binding| object_at(&binding.destination)));
        }
    }
    carriers
}

/// The dead letters of queues that are neither in the topology nor left over from it.
fn others_routes<'a>(
    input: &'a PlanInput<'_>,
    leftovers: &BTreeSet<ObjectName>,
) -> impl Iterator<Item = &'a DeadLetterRoute> {
    let routes = input.dead_letter_routes().iter();
    routes.filter(|it| stays(leftovers, &it.from) && !input.wanted.queues.contains_key(&it.from))
}

fn stays(leftovers: &BTreeSet<ObjectName>, queue: &str) -> bool {
    !leftovers.contains(&ObjectName::Queue(queue.to_owned()))
}

fn names_in(objects: &Objects) -> impl Iterator<Item = ObjectName> {
    let queues = objects.queues.keys().cloned().map(ObjectName::Queue);
    let exchanges = objects.exchanges.keys().cloned().map(ObjectName::Exchange);
    let policies = objects.policies.keys().cloned().map(ObjectName::Policy);
    queues.chain(exchanges).chain(policies)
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
    leftovers: &BTreeSet<ObjectName>,
    carriers: &BTreeSet<ObjectName>,
) -> BTreeMap<ObjectName, String> {
    let policies = Policies::new(&input.policies_now, input.version);
    let mut neighbours = BTreeMap::<ObjectName, Vec<ObjectName>>::new();
    for object in leftovers {
        let mut linked = onward([input.wanted, input.live], object);
        if let Some(policy) = policy_of(input, &policies, object) {
            linked.extend(onward([input.wanted, input.live], &policy));
        }
        let inner = bindings_of(input, object)
            .filter(|binding| carriers.contains(object) || owner::of(&binding.arguments).is_none());
        linked.extend(inner.map(|binding| object_at(&binding.destination)));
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
    leftovers: &'a BTreeSet<ObjectName>,
    kept: BTreeMap<ObjectName, String>,
    next: Vec<(ObjectName, Need)>,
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
            }
        }
        for objects in [input.live, input.wanted] {
            for user in names_in(objects) {
                if !self.leftovers.contains(&user) {
                    self.keep_onward(&user);
                }
            }
        }
    }

    /// Someone else's dead letters may come by any exchanges and policies. The exchanges that they
    /// pass stay, and so do the queues that they reach, unless one that stays takes them too.
    fn keep_others_dead_letter_routes(&mut self, builder: &mut PlanBuilder) {
        let (input, leftovers) = (self.input, self.leftovers);
        let policies = Policies::new(&input.policies_now, input.version);
        for route in others_routes(input, leftovers) {
            let from = &route.from;
            let reason = || format!("queue {from} dead-letters to it");
            let has_other_queue = route.sure.iter().any(|queue| stays(leftovers, queue));
            for object in &route.possible {
                if !has_other_queue || matches!(object, ObjectName::Exchange(_)) {
                    self.keep(object.clone(), Need::Exists, reason);
                }
            }
            let settings = (input.live.queues.get(from)).map(|queue| policies.queue(from, queue));
            let set_by = settings.and_then(|it| Some(it.dead_letter_exchange?.set_by));
            if let Some(SetBy::Policy(name)) = set_by
                && let policy = ObjectName::Policy(name.to_owned())
                && leftovers.contains(&policy)
                && let load = builder.load(input, from)
                && load.messages() > 0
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
            let destination = object_at(&binding.destination);
            let is_ours = input.is_ours(&binding.arguments)
                || input.is_wanted(&binding.destination)
                || self.leftovers.contains(&destination);
            input.other_owner(&binding.arguments).is_some() || !is_ours
        };
        let binding = bindings_of(input, object).find(is_anothers)?;
        Some(format!("someone else has {}", shown::binding(binding)))
    }

    fn keep_onward(&mut self, user: &ObjectName) {
        for target in onward([self.input.wanted, self.input.live], user) {
            self.keep(target, Need::Delivers, || {
                format!("{} sends to it", shown::object(user))
            });
        }
    }

    fn spread(mut self) -> BTreeMap<ObjectName, String> {
        let input = self.input;
        let policies = Policies::new(&input.policies_now, input.version);
        let mut seen = BTreeSet::new();
        while let Some((object, need)) = self.next.pop() {
            if !seen.insert((object.clone(), need)) {
                continue;
            }
            let serves = || format!("{} needs it", shown::object(&object));
            self.keep_onward(&object);
            for binding in bindings_of(input, &object) {
                let destination = object_at(&binding.destination);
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
            if let Some(policy) = policy_of(input, &policies, &object) {
                self.keep(policy, Need::Exists, serves);
            }
            if let ObjectName::Queue(name) = &object {
                // Parked messages need their work queue to be replayed to.
                if let Some(queue) = name.strip_suffix(&Names::of("").parked_queue()) {
                    self.keep(ObjectName::Queue(queue.to_owned()), Need::Exists, serves);
                }
            }
        }
        self.kept
    }
}
