//! A model of one queue, and of the channel that consumes it.

use std::collections::{BTreeMap, VecDeque};

use rehop_core::{Receipt, order::OrderKey};

use crate::{
    Message,
    runner::machine::{Delivery, Frame},
    verdict::{Settlement, Verdict},
};

pub(super) const DELIVERY_LIMIT: u64 = 16;

/// A message in the queue, or with a tag, a delivery of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    pub(super) message: usize,
    pub(super) key: Option<u64>,
    pub(super) tag: u64,
    pub(super) bytes: usize,
    pub(super) returns: u64,
    /// It was among the returned messages at the head of the queue when the channel opened.
    pub(super) is_suspect: bool,
}

/// What the client has yet to read.
#[derive(Debug, Clone, Copy)]
pub(super) enum Inbound {
    Delivery(Entry),
    Cancel,
    Close,
}

#[derive(Default)]
pub(super) struct Broker {
    pub(super) ready: VecDeque<Entry>,
    /// The queue has taken back or lost those that are missing here, whatever the client holds.
    pub(super) unacked: BTreeMap<u64, Entry>,
    pub(super) inbound: VecDeque<Inbound>,
    pub(super) is_open: bool,
    pub(super) consumer: Option<Consumer>,
    /// The messages that passed the delivery limit.
    pub(super) dead: Vec<usize>,
    last_tag: u64,
}

pub(super) struct Consumer {
    prefetch: usize,
    /// Deliveries up to this tag count against an earlier consumer's prefetch.
    after_tag: u64,
    pub(super) is_served: bool,
}

impl Broker {
    pub(super) fn open(&mut self) {
        (self.is_open, self.last_tag) = (true, 0);
        self.inbound.clear();
        self.subscribe(1);
        let head = self.ready.iter_mut().take_while(|it| it.returns > 0);
        head.for_each(|it| it.is_suspect = true);
    }

    pub(super) fn subscribe(&mut self, prefetch: u16) {
        self.consumer = Some(Consumer {
            prefetch: prefetch.into(),
            after_tag: self.last_tag,
            is_served: true,
        });
    }

    pub(super) fn publish(&mut self, entry: Entry) {
        self.ready.push_back(Entry {
            returns: 0,
            is_suspect: false,
            ..entry
        });
    }

    pub(super) fn can_deliver(&self) -> bool {
        let has_room = |it: &Consumer| {
            it.is_served && self.unacked.range(it.after_tag + 1..).count() < it.prefetch
        };
        !self.ready.is_empty() && self.consumer.as_ref().is_some_and(has_room)
    }

    pub(super) fn deliver(&mut self) {
        self.last_tag += 1;
        let entry = Entry {
            tag: self.last_tag,
            ..self.ready.pop_front().unwrap()
        };
        self.unacked.insert(entry.tag, entry);
        self.inbound.push_back(Inbound::Delivery(entry));
    }

    pub(super) fn settle(&mut self, frame: Frame) {
        let lowest = if frame.multiple { 0 } else { frame.tag };
        let covered: Vec<_> = self
            .unacked
            .extract_if(lowest..=frame.tag, |_, _| true)
            .collect();
        for (_, entry) in covered {
            match frame.settlement {
                Settlement::Ack => {}
                Settlement::Nack => self.publish(entry),
                Settlement::Requeue => self.take_back(entry),
            }
        }
    }

    pub(super) fn cancel(&mut self) {
        if self.consumer.take().is_some() {
            self.inbound.push_back(Inbound::Cancel);
        }
    }

    /// A client whose consumer has ended is not told.
    pub(super) fn close(&mut self) {
        self.is_open = false;
        if self.consumer.take().is_some() {
            self.inbound.push_back(Inbound::Close);
        }
        self.take_all_back();
    }

    pub(super) fn take_all_back(&mut self) {
        while let Some((_, entry)) = self.unacked.pop_last() {
            self.take_back(entry);
        }
    }

    fn take_back(&mut self, entry: Entry) {
        match entry.returns + 1 {
            returns if returns > DELIVERY_LIMIT => self.dead.push(entry.message),
            returns => self.ready.push_front(Entry {
                returns,
                is_suspect: false,
                ..entry
            }),
        }
    }
}

impl Delivery for Entry {
    fn tag(&self) -> u64 {
        self.tag
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn is_on_disk(&self) -> bool {
        self.bytes > 50
    }

    fn may_have_crashed(&self) -> bool {
        self.returns > 0
    }

    fn returns(&self) -> u64 {
        self.returns
    }

    fn fingerprint(&self) -> u64 {
        self.message as u64 + 1
    }

    fn key(&self) -> Option<OrderKey> {
        self.key.map(OrderKey)
    }

    fn for_next_attempt(self, _: Option<Message>) -> Self {
        self
    }

    fn receipt(&self, _: &Verdict) -> Option<Receipt> {
        None
    }
}
