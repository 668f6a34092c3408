//! Holds what a written document loads as against the objects that it was written from.

use std::collections::{BTreeMap, BTreeSet};

use rehop_model::{
    Role,
    objects::Objects,
    parts::{Part, Parts},
};

#[derive(Default)]
pub(super) struct Differences<'a> {
    /// The work queues, delays and schedulers whose objects came out otherwise.
    pub(super) misfolded: BTreeSet<&'a str>,
    /// Old rungs and wait queues, which stay on the broker only until they have drained.
    pub(super) draining: Vec<&'a str>,
    /// Other objects that came out otherwise.
    pub(super) others: BTreeSet<String>,
}

pub(super) fn compare<'a>(
    wanted: &'a Objects,
    loaded: &Objects,
    parts: &Parts<'a>,
) -> Differences<'a> {
    let mut found = Differences::default();
    let is_retired = |part: Option<Part<'_>>| {
        part.is_some_and(|part| part.role.waits() || part.role == Role::LevelExchange)
    };
    for name in unequal(&wanted.queues, &loaded.queues) {
        match wanted.queues.get_key_value(name) {
            Some((name, _))
                if is_retired(parts.queue(name)) && !loaded.queues.contains_key(name) =>
            {
                found.draining.push(name)
            }
            _ => found.blame(name, parts.queue(name).or_else(|| by_prefix(name, parts))),
        }
    }
    for name in unequal(&wanted.exchanges, &loaded.exchanges) {
        if !is_retired(parts.exchange(name)) || loaded.exchanges.contains_key(name) {
            found.blame(
                name,
                parts.exchange(name).or_else(|| by_prefix(name, parts)),
            );
        }
    }
    for name in unequal(&wanted.policies, &loaded.policies) {
        found.blame(name, by_prefix(name, parts));
    }
    for binding in wanted.bindings.symmetric_difference(&loaded.bindings) {
        let (source, end) = (
            parts.exchange(&binding.source),
            parts.get(&binding.destination.object()),
        );
        // The key of an old rung stays bound for the messages that still come back with it.
        let left_over = wanted.bindings.contains(binding)
            && source.zip(end).is_some_and(|(source, end)| {
                let old_level = source.role == Role::LevelExchange
                    && !loaded.exchanges.contains_key(&binding.source);
                let old_key = source.role == Role::RetryExchange
                    && rehop_core::Names::of(source.parent)
                        .parse_after_key(&binding.key)
                        .is_some();
                source.parent == end.parent && (old_level || old_key)
            });
        if !left_over {
            let generated_end = end.filter(|part| part.role != Role::WorkQueue);
            found.blame(binding.destination.name(), generated_end.or(source));
        }
    }
    found
}

impl<'a> Differences<'a> {
    fn blame(&mut self, name: &str, part: Option<Part<'a>>) {
        match part {
            Some(part) => self.misfolded.insert(part.parent),
            None => self.others.insert(name.to_owned()),
        };
    }
}

/// The work queue, delay or scheduler that a generated name starts with.
fn by_prefix<'a>(name: &str, parts: &Parts<'a>) -> Option<Part<'a>> {
    let mut prefixes = name.rmatch_indices('.').map(|(at, _)| &name[..at]);
    prefixes.find_map(|prefix| parts.queue(prefix).or(parts.exchange(prefix)))
}

fn unequal<'m, T: PartialEq>(
    one: &'m BTreeMap<String, T>,
    other: &'m BTreeMap<String, T>,
) -> impl Iterator<Item = &'m String> {
    let added = other.keys().filter(|name| !one.contains_key(*name));
    one.keys()
        .filter(|name| one.get(*name) != other.get(*name))
        .chain(added)
}
