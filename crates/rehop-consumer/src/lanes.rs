//! For each key that has a message under way, the messages that wait behind it.

use std::collections::{HashMap, VecDeque, hash_map::Entry};

use rehop_core::order::OrderKey;

pub(crate) struct Lanes<T>(HashMap<OrderKey, VecDeque<T>>);

impl<T> Lanes<T> {
    /// Gives the message back if it is its key's turn, or it has none.
    pub(crate) fn admit(&mut self, key: Option<OrderKey>, message: T) -> Option<T> {
        match key.map(|key| self.0.entry(key)) {
            Some(Entry::Occupied(mut lane)) => {
                lane.get_mut().push_back(message);
                return None;
            }
            Some(Entry::Vacant(lane)) => drop(lane.insert(VecDeque::new())),
            None => {}
        }
        Some(message)
    }

    /// A message of this key is done with. Gives the one whose turn it is now.
    pub(crate) fn finish(&mut self, key: Option<OrderKey>) -> Option<T> {
        let next = self.0.get_mut(&key?)?.pop_front();
        if next.is_none() {
            self.0.remove(&key?);
        }
        next
    }
}

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}
