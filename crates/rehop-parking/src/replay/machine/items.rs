//! The selected messages, and how far each has come.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    ops::{Deref, DerefMut},
};

use crate::{GroupId, message::Identity};

/// One selected message. Its index is its place in parked order, and its sequence in receipts.
pub(crate) struct Item {
    pub(crate) identity: Identity,
    pub(crate) id: Box<str>,
    pub(crate) group: GroupId,
    pub(crate) body_bytes: usize,
    pub(crate) message_id: Option<u64>,
    pub(crate) order_key: Option<u64>,
    /// The broker parked it, and wrote no key on it.
    pub(crate) may_have_any_key: bool,
    pub(crate) is_sample: bool,
    /// Where the current scan holds it.
    pub(crate) position: usize,
    pub(crate) is_audited: bool,
    pub(crate) state: State,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum State {
    #[default]
    Waiting,
    /// Sent, with no confirm yet.
    Sent,
    /// Confirmed and acked, but the ack is not proven until the pass has ended well.
    Confirmed,
    Moved,
    /// It stays in the lot, or someone else has removed it.
    Left,
    /// It stays in the lot, and a queue may have its copy.
    InDoubt,
}

#[derive(Default)]
pub(crate) struct Items {
    all: Vec<Item>,
    pub(crate) was_parked_by_middleware: bool,
    /// The samples that can go first. The others would overtake their key, and go in their turn.
    early_samples: VecDeque<usize>,
    /// No message before this one is waiting.
    cursor: usize,
    /// How many perfect twins of a selected message stay in the lot.
    spare_twins: HashMap<Identity, usize>,
}

impl Item {
    pub(super) fn stays(&self) -> bool {
        matches!(self.state, State::Left | State::InDoubt)
    }
}

impl Items {
    /// Takes the messages in parked order, and finds the samples that would overtake none of their key.
    pub(crate) fn set(&mut self, all: Vec<Item>) {
        let (mut keys_in_line, mut is_any_key_in_line) = (HashSet::new(), false);
        for (index, item) in all.iter().enumerate() {
            let could_overtake = match item.order_key {
                Some(key) => is_any_key_in_line || keys_in_line.contains(&key),
                None => item.may_have_any_key && !keys_in_line.is_empty(),
            };
            if item.is_sample && !could_overtake {
                self.early_samples.push_back(index);
            } else {
                keys_in_line.extend(item.order_key);
                is_any_key_in_line |= item.may_have_any_key;
            }
        }
        self.all = all;
    }

    /// A twin that stays must not be taken for a message whose ack was lost.
    pub(crate) fn add_spare_twin(&mut self, identity: Identity) {
        *self.spare_twins.entry(identity).or_default() += 1;
    }

    pub(super) fn leave(&mut self, index: usize, is_in_doubt: bool) {
        self.all[index].state = match is_in_doubt {
            true => State::InDoubt,
            false => State::Left,
        };
        self.add_spare_twin(self.all[index].identity);
    }

    pub(super) fn next_early_sample(&mut self) -> Option<usize> {
        let has_gone = |index: &mut usize| self.all[*index].state != State::Waiting;
        while self.early_samples.pop_front_if(has_gone).is_some() {}
        self.early_samples.front().copied()
    }

    pub(super) fn next_in_line(&mut self) -> Option<usize> {
        while self.all.get(self.cursor)?.state != State::Waiting {
            self.cursor += 1;
        }
        Some(self.cursor)
    }

    /// Gives each waiting message its position in a new scan. Returns how many of them are no
    /// longer in the lot, and the positions of those whose ack was lost with a channel.
    pub(super) fn find_again(&mut self, found: &[Identity]) -> (u64, Vec<usize>) {
        let mut positions: HashMap<_, VecDeque<_>> = (self.all.iter())
            .filter(|item| matches!(item.state, State::Waiting | State::Confirmed))
            .map(|item| (item.identity, VecDeque::new()))
            .collect();
        for (position, identity) in found.iter().enumerate() {
            if let Some(positions) = positions.get_mut(identity) {
                positions.reserve_exact(1);
                positions.push_back(position);
            }
        }
        let mut take = |identity, spare| {
            let positions = positions.get_mut(&identity).filter(|it| it.len() > spare);
            positions.and_then(VecDeque::pop_front)
        };
        let mut missing = 0;
        for item in self.in_state(State::Waiting) {
            match take(item.identity, 0) {
                Some(position) => item.position = position,
                None => {
                    item.state = State::Left;
                    missing += 1;
                }
            }
        }
        let spare = |identity| self.spare_twins.get(&identity).copied().unwrap_or(0);
        let copied = (self.all.iter())
            .filter(|item| item.state == State::Confirmed)
            .filter_map(|item| take(item.identity, spare(item.identity)));
        (missing, copied.collect())
    }

    pub(super) fn are_acks_proven(&self) -> bool {
        self.all.iter().all(|item| item.state != State::Confirmed)
    }

    pub(super) fn prove_acks(&mut self) {
        (self.in_state(State::Confirmed)).for_each(|item| item.state = State::Moved);
    }

    fn in_state(&mut self, state: State) -> impl Iterator<Item = &mut Item> {
        self.all.iter_mut().filter(move |item| item.state == state)
    }
}

impl Deref for Items {
    type Target = [Item];

    fn deref(&self) -> &[Item] {
        &self.all
    }
}

impl DerefMut for Items {
    fn deref_mut(&mut self) -> &mut [Item] {
        &mut self.all
    }
}
