//! Counting the messages of each failure group.

use std::collections::HashMap;

use jiff::Timestamp;
use rehop_core::group::GroupId;
use serde::Serialize;

use crate::ParkedMessage;

/// Bounds the memory where every error is unlike the others.
const MAX_GROUPS: usize = 5_000;

/// Messages that failed in the same way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// Its id, for [`Filter::group`](crate::Filter::group).
    pub id: GroupId,
    /// The class of the error.
    pub class: String,
    /// The text of the error, with `#` for each id and number.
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
    groups: HashMap<GroupId, Group>,
    matched: u64,
    ungrouped: u64,
}

impl Grouper {
    pub(crate) fn add(&mut self, message: &ParkedMessage) -> GroupId {
        let failure = message.failure();
        let (id, pattern) = message.group_and_pattern();
        self.matched += 1;
        if self.groups.len() == MAX_GROUPS && !self.groups.contains_key(&id) {
            self.ungrouped += 1;
            return id;
        }
        let group = self.groups.entry(id).or_insert_with(|| Group {
            id,
            class: failure.class.clone(),
            pattern,
            count: 0,
            oldest: None,
            newest: None,
            example_id: message.id().into_owned(),
            example_error: failure.text.clone(),
        });
        let parked_at = message.parked_at();
        group.count += 1;
        group.oldest = group.oldest.into_iter().chain(parked_at).min();
        group.newest = group.newest.max(parked_at);
        id
    }

    pub(crate) fn finish(self, depth: u64) -> Groups {
        let mut groups: Vec<_> = self.groups.into_values().collect();
        groups.sort_by_key(|group| (std::cmp::Reverse(group.count), group.id));
        Groups {
            depth,
            matched: self.matched,
            groups,
            ungrouped: self.ungrouped,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::fixture::parked;

    #[test]
    fn groups_count_and_span_their_messages() {
        let mut grouper = Grouper::default();
        grouper.add(&parked("a", "Invalid", "order 1 is slow", 5));
        let id = grouper.add(&parked("b", "Timeout", "order 1 is slow", 30));
        grouper.add(&parked("c", "Timeout", "order 22 is slow", 10));
        let groups = grouper.finish(3).groups;
        let second = |time: Option<Timestamp>| time.unwrap().as_second();
        assert_eq!((groups.len(), groups[0].id, groups[0].count), (2, id, 2));
        assert_eq!(
            (second(groups[0].oldest), second(groups[0].newest)),
            (10, 30)
        );
        assert_eq!(groups[0].example_id, "b");
        assert_eq!(id.to_string().parse(), Ok(id));
    }
}
