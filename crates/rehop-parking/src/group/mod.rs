//! Counting the messages of each failure group.

mod signature;
#[cfg(test)]
mod tests;
mod variants;

use std::collections::{HashMap, hash_map::Entry};

use jiff::Timestamp;
use rehop_core::group::GroupId;
use serde::Serialize;

pub(crate) use self::{
    signature::{Signature, Wording},
    variants::Variants,
};
use crate::ParkedMessage;

/// Bounds the memory where every error is unlike the others.
pub(crate) const MAX_GROUPS: usize = 5_000;

/// Messages that failed in the same way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// Its id, for [`Filter::group`](crate::Filter::group).
    pub id: GroupId,
    /// Its exception, or else its class and pattern.
    pub title: String,
    /// The class of the error, or of the exception which that one wraps.
    pub class: String,
    /// The text of the error, or of its exception, with `#` for each id and number, and `*`
    /// for a word that varies.
    pub pattern: String,
    /// How many messages.
    pub count: u64,
    /// When the oldest was parked.
    pub oldest: Option<Timestamp>,
    /// When the newest was parked.
    pub newest: Option<Timestamp>,
    /// The id of its first message.
    pub example_id: String,
    /// That message's error.
    pub example_error: String,
}

/// The failure groups of a lot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Groups {
    /// The messages in the lot.
    pub depth: u64,
    /// Those that match the filter.
    pub matched: u64,
    /// Their groups, largest first; at most 5,000.
    pub groups: Vec<Group>,
    /// Matching messages in groups past that limit.
    pub ungrouped: u64,
}

#[derive(Default)]
pub(crate) struct Grouper {
    /// In the order of their first messages.
    groups: Vec<Group>,
    places: HashMap<GroupId, usize>,
    matched: u64,
    ungrouped: u64,
}

impl Grouper {
    pub(crate) fn add(&mut self, message: &ParkedMessage) {
        if let Entry::Vacant(place) = self.places.entry(message.group())
            && self.groups.len() < MAX_GROUPS
        {
            place.insert(self.groups.len());
            self.groups.push(Group::starting_with(message));
        }
        self.add_to(message.group(), message.parked_at());
    }

    /// Counts a message that is not the first of its group.
    pub(crate) fn add_to(&mut self, group: GroupId, parked_at: Option<Timestamp>) {
        self.matched += 1;
        match self.places.get(&group) {
            Some(place) => self.groups[*place].grow(1, parked_at, parked_at),
            None => self.ungrouped += 1,
        }
    }

    pub(crate) fn finish(self, depth: u64, variants: &Variants) -> Groups {
        let mut merged = HashMap::<GroupId, Group>::new();
        for mut group in self.groups {
            group.id = variants.current(group.id);
            match merged.entry(group.id) {
                Entry::Occupied(first) => {
                    first
                        .into_mut()
                        .grow(group.count, group.oldest, group.newest)
                }
                Entry::Vacant(place) => {
                    if let Some(described) = variants.describe(group.id) {
                        (group.pattern, group.title) = described;
                    }
                    place.insert(group);
                }
            }
        }
        let mut groups: Vec<_> = merged.into_values().collect();
        groups.sort_by_key(|group| (std::cmp::Reverse(group.count), group.id));
        Groups {
            depth,
            matched: self.matched,
            groups,
            ungrouped: self.ungrouped,
        }
    }
}

impl Group {
    fn starting_with(message: &ParkedMessage) -> Self {
        let signature = message.signature();
        Self {
            id: message.group(),
            title: signature.title(&signature.pattern),
            class: signature.class.clone(),
            pattern: signature.pattern.clone(),
            count: 0,
            oldest: None,
            newest: None,
            example_id: message.id().into_owned(),
            example_error: message.failure().text.clone(),
        }
    }

    fn grow(&mut self, count: u64, oldest: Option<Timestamp>, newest: Option<Timestamp>) {
        self.count += count;
        self.oldest = self.oldest.into_iter().chain(oldest).min();
        self.newest = self.newest.max(newest);
    }
}
