//! The messages of one replay: chosen in the first pass, and found again in each later one.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use rehop_core::{DeathReason, Names};

use super::{Options, OrderBy};
use crate::{
    GroupId, ParkedBy, ParkedMessage, Preview, Selection,
    access::{Load, LotSession, Tag, UnackedScan},
    error::Result,
    message::{Identity, hash},
    selection::PreviewBuilder,
    spool::{Slot, Spool},
};

const MAX_WAIT_QUEUES: usize = 32;
/// Above what a replay adds to the headers of a message.
const REPLAY_HEADER_BYTES: u64 = 512;

/// One selected message. Its index is its place in parked order, and its sequence in receipts.
pub(super) struct Item {
    pub(super) identity: Identity,
    pub(super) id: Box<str>,
    pub(super) slot: Slot,
    /// Valid in the current pass.
    pub(super) tag: Tag,
    pub(super) group: GroupId,
    pub(super) state: State,
    pub(super) is_sample: bool,
    pub(super) is_announced: bool,
    /// Whether a queue has, or may have, its copy.
    pub(super) may_be_copied: bool,
    pub(super) message_id: Option<u64>,
    pub(super) order_key: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Waiting,
    /// Sent, with no confirm yet.
    Sent,
    /// Confirmed and acked, but the ack is not proven until the pass has ended well.
    Confirmed,
    Moved,
    /// It stays in the lot, or someone else has removed it.
    Left,
}

pub(super) struct SelectedMessages {
    pub(super) items: Vec<Item>,
    pub(super) spool: Spool,
    /// The samples that can go first. The others would overtake their key, and go in their turn.
    pub(super) early_samples: VecDeque<usize>,
    /// The queues where these messages failed, and what goes to each.
    pub(super) queues: BTreeMap<String, Load>,
    /// The queues where these messages have waited for a retry.
    pub(super) wait_queues: BTreeSet<String>,
    pub(super) was_parked_by_middleware: bool,
    /// How many perfect twins of a selected message are not selected.
    spare_twins: HashMap<Identity, usize>,
}

impl SelectedMessages {
    pub(super) async fn choose(
        scan: &mut UnackedScan,
        session: &LotSession,
        selection: &Selection,
        options: &Options,
    ) -> Result<(Self, Preview)> {
        let mut selected_messages = Self {
            items: Vec::new(),
            spool: Spool::new(),
            early_samples: VecDeque::new(),
            queues: BTreeMap::new(),
            wait_queues: BTreeSet::new(),
            was_parked_by_middleware: false,
            spare_twins: HashMap::new(),
        };
        let (mut picker, mut preview) = (selection.picker(), PreviewBuilder::default());
        let (mut sampled, mut keys_in_line) = (HashSet::new(), HashSet::new());
        while let Some((tag, message, _)) = scan.next(session).await? {
            let identity = message.raw.identity();
            if !picker.takes(&message, identity) {
                if preview.has(identity) {
                    *selected_messages.spare_twins.entry(identity).or_default() += 1;
                }
                continue;
            }
            let group = preview.add(&message, identity);
            let order_key = options
                .order_by
                .as_ref()
                .and_then(|by| order_key(by, &message));
            let is_sample = options.sample
                && (message.queue()).is_some_and(|queue| sampled.insert((group, queue.to_owned())));
            if is_sample && order_key.is_none_or(|key| !keys_in_line.contains(&key)) {
                selected_messages
                    .early_samples
                    .push_back(selected_messages.items.len());
            } else {
                keys_in_line.extend(order_key);
            }
            selected_messages.note_past(&message, session.lot.lot.work_queue());
            let slot = selected_messages.spool.put(&message.raw)?;
            if let Some(queue) = message.queue().filter(|queue| preview.has_target(queue)) {
                let load = selected_messages
                    .queues
                    .entry(queue.to_owned())
                    .or_default();
                load.add(slot.bytes() + REPLAY_HEADER_BYTES);
            }
            selected_messages.items.push(Item {
                identity,
                id: message.id().into(),
                slot,
                tag,
                group,
                state: State::Waiting,
                is_sample,
                is_announced: false,
                may_be_copied: false,
                message_id: message
                    .message_id()
                    .map(|id| hash(&[message.journey.queue(), id]) as u64),
                order_key,
            });
        }
        let preview = preview.finish(&selection.filter, scan.taken());
        Ok((selected_messages, preview))
    }

    /// Gives each waiting message its new tag, and acks again those whose ack was lost with a
    /// channel. Returns how many waiting messages are no longer in the lot.
    pub(super) async fn find_again(
        &mut self,
        scan: &mut UnackedScan,
        session: &LotSession,
    ) -> Result<u64> {
        let is_open = |item: &&Item| matches!(item.state, State::Waiting | State::Confirmed);
        let mut found: HashMap<_, VecDeque<_>> = (self.items.iter().filter(is_open))
            .map(|item| (item.identity, VecDeque::new()))
            .collect();
        while let Some((tag, message, was_delivered)) = scan.next(session).await? {
            // What this replay has held was delivered before; a twin that is not is a newcomer.
            if let Some(tags) = found
                .get_mut(&message.raw.identity())
                .filter(|_| was_delivered)
            {
                tags.reserve_exact(1);
                tags.push_back(tag);
            }
        }
        let mut take = |identity, spare| {
            let tags = found.get_mut(&identity).filter(|tags| tags.len() > spare);
            tags.and_then(VecDeque::pop_front)
        };
        let mut missing = 0;
        for item in self
            .items
            .iter_mut()
            .filter(|it| it.state == State::Waiting)
        {
            match take(item.identity, 0) {
                Some(tag) => item.tag = tag,
                None => {
                    item.state = State::Left;
                    missing += 1;
                }
            }
        }
        let spare = |identity| self.spare_twins.get(&identity).copied().unwrap_or(0);
        let copied: Vec<_> = (self.items.iter())
            .filter(|item| item.state == State::Confirmed)
            .filter_map(|item| take(item.identity, spare(item.identity)))
            .collect();
        scan.ack(&copied).await?;
        Ok(missing)
    }

    /// A selected message that stays must not be taken for one whose ack was lost.
    pub(super) fn leave(&mut self, index: usize) {
        let item = &mut self.items[index];
        item.state = State::Left;
        *self.spare_twins.entry(item.identity).or_default() += 1;
    }

    pub(super) fn prove_acks(&mut self) {
        for item in self
            .items
            .iter_mut()
            .filter(|it| it.state == State::Confirmed)
        {
            item.state = State::Moved;
        }
    }

    pub(super) fn count(&self, state: State) -> u64 {
        self.items.iter().filter(|item| item.state == state).count() as u64
    }

    fn note_past(&mut self, message: &ParkedMessage, work_queue: Option<&str>) {
        self.was_parked_by_middleware |= message.parked_by() == ParkedBy::Middleware;
        for death in message.journey.history() {
            if death.reason == DeathReason::Expired
                && self.wait_queues.len() < MAX_WAIT_QUEUES
                && !self.wait_queues.contains(&death.queue)
                && message.queue() != Some(&death.queue)
                && work_queue
                    .is_none_or(|it| Names::of(it).parse_rung_queue(&death.queue).is_some())
            {
                self.wait_queues.insert(death.queue.clone());
            }
        }
    }
}

fn order_key(by: &OrderBy, message: &ParkedMessage) -> Option<u64> {
    let key = match by {
        OrderBy::RoutingKey => message.origin().routing_key.as_str().into(),
        OrderBy::Header(name) => message.header_text(name)?,
    };
    Some(hash(&[message.queue()?, &key]) as u64)
}
