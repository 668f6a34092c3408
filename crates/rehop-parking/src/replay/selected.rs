//! The first scan of a replay, which finds its messages and sets them aside.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::Path,
};

use rehop_core::{DeathReason, Names, order::OrderKey};

use super::{
    machine::{Item, Items},
    options::{Options, OrderBy},
};
use crate::{
    ParkedBy, ParkedMessage, Preview, Selection,
    access::{Load, LotSession, Tag, UnackedScan},
    archive::ArchiveFile,
    error::Result,
    group::Variants,
    message::{MessageReader, hash},
    selection::PreviewBuilder,
    spool::{Slot, Spool},
};

const MAX_WAIT_QUEUES: usize = 32;
/// Above what a replay adds to the headers of a message.
const REPLAY_HEADER_BYTES: u64 = 512;

pub(super) struct SelectedMessages {
    reader: MessageReader,
    spool: Spool,
    /// By the index of each message.
    slots: Vec<Slot>,
    /// By position in the current scan.
    pub(super) tags: Vec<Tag>,
    /// The queues where these messages failed, with what goes to each.
    pub(super) queues: BTreeMap<String, (Load, Vec<usize>)>,
    pub(super) without_queue: Vec<usize>,
    /// The queues where these messages have waited for a retry.
    pub(super) wait_queues: BTreeSet<String>,
}

impl SelectedMessages {
    pub(super) async fn choose(
        scan: &mut UnackedScan,
        session: &LotSession,
        selection: &Selection,
        options: &Options,
        archive: Option<&Path>,
    ) -> Result<(Self, Items, Preview)> {
        let mut selected = Self {
            reader: scan.reader(),
            spool: Spool::default(),
            slots: Vec::new(),
            tags: Vec::new(),
            queues: BTreeMap::new(),
            without_queue: Vec::new(),
            wait_queues: BTreeSet::new(),
        };
        let mut items = Items::default();
        let mut archive = archive.map(ArchiveFile::create).transpose()?;
        let (mut picker, mut preview) = (selection.picker(), PreviewBuilder::default());
        let (mut found, mut variants) = (Vec::new(), Variants::default());
        while let Some((tag, mut message, _)) = scan.next(session).await? {
            variants.add(&mut message);
            let (identity, index) = (message.raw.identity(), found.len());
            if !picker.takes(&message, identity) {
                if preview.has(identity) {
                    items.add_spare_twin(identity);
                }
                continue;
            }
            preview.add(&message, identity);
            let slot = selected.spool.put(&message.raw)?;
            if let Some(archive) = &mut archive {
                archive.add(&message)?;
            }
            selected.slots.push(slot);
            selected.tags.push(tag);
            selected.note_wait_queues(&message, session.lot.lot.names());
            if let Some(queue) = message.target().filter(|queue| preview.has_target(queue)) {
                let (load, indices) = selected.queues.entry(queue.to_owned()).or_default();
                load.add(slot.bytes() + REPLAY_HEADER_BYTES);
                indices.push(index);
            } else {
                selected.without_queue.push(index);
            }
            items.was_parked_by_middleware |= message.parked_by() == ParkedBy::Middleware;
            found.push(Item {
                identity,
                id: message.shown().id().into(),
                group: message.shown().group(),
                body_bytes: message.body().len(),
                message_id: (message.message_id())
                    .map(|id| hash(&[message.journey.queue(), id]) as u64),
                order_key: order_key(options.order_by.as_ref(), &message),
                may_have_any_key: options.order_by.is_none()
                    && message.parked_by() != ParkedBy::Middleware,
                is_sample: false,
                position: index,
                is_audited: false,
                state: Default::default(),
            });
        }
        found
            .iter_mut()
            .for_each(|item| item.group = variants.current(item.group));
        for (_, indices) in selected.queues.values().filter(|_| options.sample) {
            let mut sampled = HashSet::new();
            for &index in indices {
                found[index].is_sample = sampled.insert(found[index].group);
            }
        }
        if let Some(archive) = archive.filter(|_| !found.is_empty()) {
            archive.finish_in_background().await?;
        }
        items.set(found);
        selected.reader = scan.reader();
        selected.reader.mask = None;
        let preview = preview.finish(&selection.filter, scan.taken(), &variants);
        Ok((selected, items, preview))
    }

    pub(super) fn get(&mut self, index: usize) -> Result<ParkedMessage> {
        Ok(self.reader.read(self.spool.get(self.slots[index])?))
    }

    fn note_wait_queues(&mut self, message: &ParkedMessage, names: Option<Names<'_>>) {
        for death in message.journey.history() {
            if death.reason == DeathReason::Expired
                && self.wait_queues.len() < MAX_WAIT_QUEUES
                && !self.wait_queues.contains(&death.queue)
                && message.queue() != Some(&death.queue)
                && names.is_none_or(|it| it.parse_rung_queue(&death.queue).is_some())
            {
                self.wait_queues.insert(death.queue.clone());
            }
        }
    }
}

/// Without `by`, the key that a queue with an `order` has written on it.
fn order_key(by: Option<&OrderBy>, message: &ParkedMessage) -> Option<u64> {
    let key = match by {
        None => return Some(OrderKey::read(message.raw.properties.headers().as_ref()?)?.0),
        Some(OrderBy::RoutingKey) => message.origin().routing_key.as_str().into(),
        Some(OrderBy::Header(name)) => message.header_text(name)?,
    };
    Some(hash(&[message.queue()?, &key]) as u64)
}
