//! What the planner knows, and quick ways to ask it.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use rehop_broker::management::as_listed;

use rehop_model::{
    Parent, Role, Topology,
    flow::{DeadLetterRoute, DeadLetters},
    lookup::bindings_from,
    names,
    objects::{Arguments, Binding, Destination, Exchange, ObjectName, Objects},
    owner,
};

use super::{ApplyOptions, rename::Renames};
use crate::{observe::Observed, plan::Reach};

pub(super) struct PlanInput<'a> {
    pub(super) topology: &'a Topology,
    pub(super) wanted: &'a Objects,
    pub(super) observed: &'a Observed,
    pub(super) live: &'a Objects,
    /// The broker's bindings, with those of a holding queue or a renamed queue counted as their
    /// next queue's.
    pub(super) bindings: Cow<'a, BTreeSet<Binding>>,
    pub(super) renames: Renames<'a>,
    owners: BTreeSet<&'a str>,
    by_destination: OnceCell<BTreeMap<Destination, Vec<Binding>>>,
    dead_letters: OnceCell<DeadLetters>,
    dead_letters_before_renames: OnceCell<DeadLetters>,
    /// Only the policies, unmarked: as they are, and with the topology's set.
    pub(super) policies_now: Objects,
    pub(super) policies_set: Objects,

    pub(super) options: ApplyOptions<'a>,
}

impl<'a> PlanInput<'a> {
    pub(super) fn new(
        topology: &'a Topology,
        observed: &'a Observed,
        options: ApplyOptions<'a>,
    ) -> Self {
        let (wanted, live) = (topology.objects(), &observed.objects);
        let mut policies_now = Objects::default();
        policies_now.policies = live.policies.clone();
        policies_now.operator_policies = live.operator_policies.clone();
        owner::unmark(&mut policies_now);
        let mut policies_set = policies_now.clone();
        policies_set.policies.extend(wanted.policies.clone());
        let renames = Renames::find(topology, live);
        let bindings = renames.as_if_done(as_if_not_migrating(wanted, live));
        Self {
            renames,
            owners: topology.owners().collect(),
            topology,
            wanted,
            observed,
            live,
            bindings: with_void_values(wanted, bindings),
            by_destination: OnceCell::new(),
            dead_letters: OnceCell::new(),
            dead_letters_before_renames: OnceCell::new(),
            policies_now,
            policies_set,

            options,
        }
    }

    pub(super) fn sees_bindings(&self) -> bool {
        self.observed.probed.is_none()
    }

    pub(super) fn role(&self, object: &ObjectName) -> Role {
        let origin = self.topology.origin(object);
        origin.map_or(Role::Declared, |origin| origin.role)
    }

    pub(super) fn parent(&self, object: &ObjectName) -> Option<&'a Parent> {
        self.topology.origin(object)?.parent.as_ref()
    }

    /// The work queue or timer that an object is a part of, or its own name.
    pub(super) fn group(&self, object: &ObjectName) -> String {
        self.parent(object)
            .map_or(object.name(), Parent::name)
            .to_owned()
    }

    /// A generated binding goes with its ladder or timer, a written one with its destination.
    pub(super) fn group_of_binding(&self, binding: &Binding) -> String {
        match self.parent(&ObjectName::Exchange(binding.source.clone())) {
            Some(parent) => parent.name().to_owned(),
            None => self.group(&binding.destination.object()),
        }
    }

    pub(super) fn bindings_from(&self, source: &str) -> impl Iterator<Item = &Binding> {
        bindings_from(&self.bindings, source)
    }

    pub(super) fn bindings_to(&self, destination: &Destination) -> &[Binding] {
        let index = self.by_destination.get_or_init(|| {
            let mut index = BTreeMap::<_, Vec<_>>::new();
            for binding in self.bindings.iter() {
                index
                    .entry(binding.destination.clone())
                    .or_default()
                    .push(binding.clone());
            }
            index
        });
        index.get(destination).map_or(&[], Vec::as_slice)
    }

    /// As the broker has it, or else as the topology would declare it.
    pub(super) fn exchange(&self, name: &str) -> Option<&'a Exchange> {
        (self.live.exchanges.get(name)).or(self.wanted.exchanges.get(name))
    }

    /// Where dead letters go on the broker, along [`Self::bindings`].
    pub(super) fn dead_letters(&self) -> &DeadLetters {
        (self.dead_letters).get_or_init(|| self.dead_letters_along(&self.bindings))
    }

    /// The same while a renamed queue empties, when its old lot is still bound.
    pub(super) fn dead_letters_before_renames(&self) -> &DeadLetters {
        self.dead_letters_before_renames.get_or_init(|| {
            let bindings = as_if_not_migrating(self.wanted, self.live);
            self.dead_letters_along(&with_void_values(self.wanted, bindings))
        })
    }

    fn dead_letters_along(&self, bindings: &BTreeSet<Binding>) -> DeadLetters {
        let mut objects = self.live.clone();
        objects.bindings.clone_from(bindings);
        owner::unmark(&mut objects);
        let mut all = DeadLetters::of(objects, self.observed.version);
        all.routes.sort_by(|a, b| a.from.cmp(&b.from));
        all
    }

    /// The ways of one queue's dead letters.
    pub(super) fn routes_from(
        &self,
        object: &ObjectName,
    ) -> impl Iterator<Item = &DeadLetterRoute> {
        let routes = &self.dead_letters().routes;
        let first = routes.partition_point(|it| *it.from < *object.name());
        let is_from = move |it: &&DeadLetterRoute| matches!(object, ObjectName::Queue(name) if *name == it.from);
        routes[first..].iter().take_while(is_from)
    }

    pub(super) fn reach(&self, queue: &str) -> Reach {
        let count = |follows: fn(&DeadLetterRoute) -> bool| {
            let first = ObjectName::Queue(queue.to_owned());
            let (mut next, mut seen) = (vec![&first], BTreeSet::new());
            while let Some(object) = next.pop() {
                if matches!(object, ObjectName::Queue(_)) && seen.insert(object) {
                    let routes = self.routes_from(object).filter(|it| follows(it));
                    next.extend(routes.flat_map(|it| &it.possible));
                }
            }
            seen.len()
        };
        Reach {
            by_any_cause: count(|_| true),
            by_expiry: count(DeadLetterRoute::is_of_expiry),
        }
    }

    /// The ways of dead letters that may pass both ends of a binding.
    pub(super) fn routes_through(
        &self,
        binding: &Binding,
    ) -> impl Iterator<Item = &DeadLetterRoute> {
        let ends = [
            ObjectName::Exchange(binding.source.clone()),
            binding.destination.object(),
        ];
        let routes = self.dead_letters().routes.iter();
        routes.filter(move |route| ends.iter().all(|end| route.possible.contains(end)))
    }

    /// Whether this is one of the owners that the plan is for.
    pub(super) fn is_for(&self, owner: &str) -> bool {
        self.owners.contains(owner)
    }

    pub(super) fn is_ours(&self, arguments: &Arguments) -> bool {
        owner::of(arguments).is_some_and(|mark| self.is_for(mark))
    }

    /// The owner that the broker has for one of the topology's objects, if the files name another.
    pub(super) fn rival(&self, object: &ObjectName) -> Option<String> {
        let is_shared = object.name() == rehop_core::Names::AUDIT;
        // A queue that was there before its ladder has no mark, but the ladder's policy has.
        let of_ladder = || match object {
            ObjectName::Queue(name) if self.live.contains(object) => {
                let policy = rehop_core::Names::of(name).ladder_policy();
                owner::of_object(self.live, &ObjectName::Policy(policy))
            }
            _ => None,
        };
        let mark = owner::of_object(self.live, object)
            .or_else(of_ladder)
            .filter(|_| !is_shared)?;
        (Some(mark.as_str()) != self.topology.owner_of(object)).then_some(mark)
    }

    /// Whether `--adopt` takes what has this mark. Another owner's files must be at hand, to show
    /// that they no longer declare it.
    pub(super) fn adopts_from(&self, mark: Option<&str>) -> bool {
        self.options.adopt && mark.is_none_or(|mark| self.topology.share(mark).is_some())
    }

    /// Whether `--only` lets this group be migrated.
    pub(super) fn is_chosen(&self, group: &str) -> bool {
        self.options.only.is_empty() || self.options.only.iter().any(|only| only == group)
    }

    /// The mark, if it is of an owner that the plan is not for.
    pub(super) fn other_owner<'b>(&self, arguments: &'b Arguments) -> Option<&'b str> {
        owner::of(arguments).filter(|mark| !self.is_for(mark))
    }
}

fn as_if_not_migrating<'a>(wanted: &Objects, live: &'a Objects) -> Cow<'a, BTreeSet<Binding>> {
    let held: BTreeMap<String, &String> = (wanted.queues.keys())
        .map(|queue| (names::holding(queue), queue))
        .filter(|(holding, _)| {
            live.queues.contains_key(holding) || live.exchanges.contains_key(holding)
        })
        .collect();
    if held.is_empty() {
        return Cow::Borrowed(&live.bindings);
    }
    let lasting = live
        .bindings
        .iter()
        .filter(|binding| !held.contains_key(&binding.source));
    let folded = lasting.cloned().map(|mut binding| {
        if let Destination::Queue(name) = &mut binding.destination
            && let Some(&queue) = held.get(name)
        {
            name.clone_from(queue);
        }
        binding
    });
    Cow::Owned(folded.collect())
}

/// The management API writes a void value as the text `undefined`. Read as that, a binding of the
/// topology's would be missing and extra at once, and pruning would remove it.
fn with_void_values<'a>(
    wanted: &Objects,
    mut live: Cow<'a, BTreeSet<Binding>>,
) -> Cow<'a, BTreeSet<Binding>> {
    let listed_as: BTreeMap<_, _> = (wanted.bindings.iter())
        .map(|binding| (as_listed(binding), binding))
        .filter(|(listed, binding)| listed != *binding)
        .collect();
    if listed_as.is_empty() {
        return live;
    }
    let restore = |binding: &Binding| {
        let mut restored = binding.clone();
        if let Some(wanted) = listed_as.get(&owner::unmarked_binding(binding)) {
            restored.arguments.extend(wanted.arguments.clone());
        }
        restored
    };
    *live.to_mut() = live.iter().map(restore).collect();
    live
}
