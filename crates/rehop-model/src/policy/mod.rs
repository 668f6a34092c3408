//! Which policies apply to an object, and what they make of it.

pub mod keys;
mod pattern;
mod settings;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use rehop_core::BrokerVersion;

use self::pattern::{Pattern, PatternError};
pub use self::settings::{
    DeadLetterStrategy, DeadLetterTarget, Overflow, QueueSettings, SetBy, Setting,
};
use crate::objects::{ApplyTo, Exchange, Objects, Policy, Queue, QueueKind};

/// The policies of a vhost, ready to be resolved for any queue or exchange.
#[derive(Debug)]
pub struct Policies<'a> {
    user: PolicySet<'a>,
    operator: PolicySet<'a>,
    /// The releases that the broker may be. Never empty.
    versions: Vec<BrokerVersion>,
}

/// Of the policies whose pattern matches an object, the one that applies, and why the rest do not.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyChoice<'a> {
    /// The policy that applies. In a tie it is the first by name, but the broker may take any.
    pub applied: Option<&'a str>,
    /// Others of the same priority.
    pub tied: Vec<&'a str>,
    /// Those of lower priority, highest first. None of their keys applies.
    pub shadowed: Vec<&'a str>,
    /// Those that would apply or tie, but are skipped whole; each with a key that the queue's
    /// type lacks.
    pub skipped: Vec<(&'a str, &'a str)>,
    /// Those that would apply or tie if their pattern matches, which rehop cannot tell.
    pub undecided: Vec<&'a str>,
}

impl<'a> Policies<'a> {
    /// Reads the user and operator policies of these objects as this version of the broker does.
    pub fn new(objects: &'a Objects, version: BrokerVersion) -> Self {
        Self::live(objects, Some(version))
    }

    /// For a live broker. If it reports no version, a queue has the outcomes of every release.
    #[doc(hidden)]
    pub fn live(objects: &'a Objects, reported: Option<BrokerVersion>) -> Self {
        Self {
            user: PolicySet::new(&objects.policies),
            operator: PolicySet::new(&objects.operator_policies),
            versions: BrokerVersion::possible(reported),
        }
    }

    /// How a queue of this name behaves. It need not be among the objects.
    pub fn queue(&self, name: &str, queue: &'a Queue) -> QueueSettings<'a> {
        self.queue_outcomes(name, queue).swap_remove(0)
    }

    /// Every way in which the queue may behave: one for each way that ties and undecided
    /// patterns can fall. The first is that of [`queue`](Self::queue). Judge safety by the worst.
    pub fn queue_outcomes(&self, name: &str, queue: &'a Queue) -> Vec<QueueSettings<'a>> {
        let mut outcomes = Vec::new();
        for &version in &self.versions {
            let choose = |set: &PolicySet<'a>| set.choose(name, Some(queue.kind), version);
            let (users, operators) = (choose(&self.user), choose(&self.operator));
            for user in users.alternatives() {
                for operator in operators.alternatives() {
                    let user = self.user.with_policy(user.clone());
                    let operator = self.operator.with_policy(operator);
                    outcomes.push(QueueSettings::resolve(queue, user, operator, version));
                }
            }
        }
        outcomes
    }

    /// The user policy of an exchange of this name.
    #[doc(hidden)]
    pub fn exchange_policy(&self, name: &str) -> PolicyChoice<'a> {
        self.user.choose(name, None, self.versions[0])
    }

    /// Where an exchange sends what matches none of its bindings.
    pub fn alternate_exchange(
        &self,
        name: &str,
        exchange: &'a Exchange,
    ) -> Option<Setting<'a, &'a str>> {
        match exchange.arguments.get("alternate-exchange") {
            Some(own) => Some(Setting::new(own.as_text()?, SetBy::Argument)),
            None => self.alternate_by_policy(name),
        }
    }

    /// Whether the broker's host seems to add this key to each policy, as Amazon MQ does on 3.x.
    #[doc(hidden)]
    pub fn host_adds(vhost: &Objects, key: &str, value: &crate::objects::Value) -> bool {
        let mirrorable = |policy: &&Policy| covers(policy.apply_to, Some(QueueKind::Classic));
        let mut policies = vhost.policies.values().filter(mirrorable);
        matches!(
            (key, value.as_text()),
            ("ha-mode", Some("all")) | ("ha-sync-mode", Some("automatic"))
        ) && policies.all(|policy| policy.definition.contains_key("ha-mode"))
    }

    /// Why the pattern of the user or operator policy of this name has been given up, if it has.
    #[doc(hidden)]
    pub fn pattern_error(&self, policy: &str) -> Option<&PatternError> {
        self.user
            .pattern_error(policy)
            .or_else(|| self.operator.pattern_error(policy))
    }

    pub(crate) fn alternate_by_policy(&self, exchange: &str) -> Option<Setting<'a, &'a str>> {
        let name = self.exchange_policy(exchange).applied?;
        let definition = &self.user.by_name.get(name)?.definition;
        let alternate = definition.get("alternate-exchange")?.as_text()?;
        Some(Setting::new(alternate, SetBy::Policy(name)))
    }
}

impl<'a> PolicyChoice<'a> {
    /// Every policy that may apply, however ties and undecided patterns fall.
    #[doc(hidden)]
    pub fn candidates(&self) -> impl Iterator<Item = &'a str> {
        let rivals = self.tied.iter().chain(&self.undecided);
        self.applied.iter().chain(rivals).copied()
    }

    /// This choice, and the same with each rival in the place of the applied policy.
    fn alternatives(&self) -> impl Iterator<Item = Self> + '_ {
        let rivals = self.tied.iter().chain(&self.undecided).map(|&rival| {
            let mut choice = self.clone();
            choice.applied = Some(rival);
            if let Some(place) = choice.tied.iter_mut().find(|name| **name == rival) {
                *place = self.applied.unwrap_or(rival);
            }
            choice
        });
        std::iter::once(self.clone()).chain(rivals)
    }
}

#[derive(Debug)]
struct PolicySet<'a> {
    by_name: &'a BTreeMap<String, Policy>,
    /// In the order of their names.
    entries: Vec<(&'a str, &'a Policy, Pattern)>,
    /// Keeps a vhost with a policy for each queue linear.
    by_prefix: HashMap<String, Vec<usize>>,
    prefix_lengths: BTreeSet<usize>,
}

impl<'a> PolicySet<'a> {
    fn new(by_name: &'a BTreeMap<String, Policy>) -> Self {
        let entries: Vec<_> = by_name
            .iter()
            .map(|(name, policy)| (name.as_str(), policy, Pattern::new(&policy.pattern)))
            .collect();
        let mut by_prefix = HashMap::<_, Vec<_>>::new();
        for (index, (_, _, pattern)) in entries.iter().enumerate() {
            let prefix = pattern.prefix().to_owned();
            by_prefix.entry(prefix).or_default().push(index);
        }
        Self {
            by_name,
            entries,
            prefix_lengths: by_prefix.keys().map(String::len).collect(),
            by_prefix,
        }
    }

    fn with_policy(&self, choice: PolicyChoice<'a>) -> (PolicyChoice<'a>, Option<&'a Policy>) {
        let policy = choice.applied.and_then(|name| self.by_name.get(name));
        (choice, policy)
    }

    fn pattern_error(&self, policy: &str) -> Option<&PatternError> {
        let index = self.entries.binary_search_by_key(&policy, |entry| entry.0);
        self.entries[index.ok()?].2.error()
    }

    /// `kind` is `None` for an exchange.
    fn choose(
        &self,
        object: &str,
        kind: Option<QueueKind>,
        version: BrokerVersion,
    ) -> PolicyChoice<'a> {
        let mut candidates: Vec<_> = self
            .prefix_lengths
            .range(..=object.len())
            .filter_map(|&length| self.by_prefix.get(object.get(..length)?))
            .flatten()
            .map(|&index| &self.entries[index])
            .filter(|(_, policy, _)| covers(policy.apply_to, kind))
            .map(|(name, policy, pattern)| (*name, *policy, pattern.matches(object)))
            .filter(|(_, _, matches)| *matches != Some(false))
            .collect();
        candidates.sort_by_key(|(name, policy, _)| (Reverse(policy.priority), *name));

        let mut choice = PolicyChoice::default();
        let mut top = None;
        for (name, policy, matches) in candidates {
            let outranked = top.is_some_and(|top| policy.priority < top);
            let lacking =
                kind.and_then(|kind| keys::unsupported_key(&policy.definition, kind, version));
            match (matches.is_some(), lacking, outranked) {
                (true, None, true) => choice.shadowed.push(name),
                (true, None, false) if top.is_some() => choice.tied.push(name),
                (true, None, false) => (choice.applied, top) = (Some(name), Some(policy.priority)),
                (true, Some(key), false) => choice.skipped.push((name, key)),
                (false, None, false) => choice.undecided.push(name),
                _ => {}
            }
        }
        choice
    }
}

fn covers(apply_to: ApplyTo, kind: Option<QueueKind>) -> bool {
    match apply_to {
        ApplyTo::All => true,
        ApplyTo::Exchanges => kind.is_none(),
        ApplyTo::Queues => kind.is_some(),
        ApplyTo::ClassicQueues => kind == Some(QueueKind::Classic),
        ApplyTo::QuorumQueues => kind == Some(QueueKind::Quorum),
        ApplyTo::Streams => kind == Some(QueueKind::Stream),
    }
}
