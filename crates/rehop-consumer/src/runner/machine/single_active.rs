//! A queue with a single active consumer, and the order of its keys.
//!
//! Any cancel would give a standby later messages while this session holds earlier ones. So it
//! subscribes once, with its whole prefetch, and hands over only by closing its channel.
//!
//! A crash then counts against all that it holds, and the count alone must tell the cause. Near the
//! delivery limit, messages are handled strictly one after the other, so that a crash leaves its
//! cause at the head of the queue. The next session parks that one.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use rehop_core::{Move, ParkReason};

use super::{Command, Delivery, Machine, Phase, Task};
use crate::{
    lanes::Lanes,
    verdict::{Fate, Verdict},
};

/// This many sessions before a message is parked handle it alone.
const ROUNDS_ALONE: u64 = 2;

/// The deliveries whose turn has not come. Each is with the time at which it arrived.
pub(super) struct Turns<D> {
    /// Those at and behind a suspect.
    arrived: VecDeque<(D, Duration)>,
    lanes: Lanes<(D, Duration)>,
    /// By the end of their wait, and their tag.
    retries: BTreeMap<(Duration, u64), D>,
    /// Their bodies are in memory.
    pub(super) retry_bytes: usize,
    /// Those that have left `arrived`, and are not done with.
    unfinished: usize,
    /// The one unfinished delivery is a suspect.
    pub(super) is_isolating: bool,
    has_begun: bool,
}

/// What a person wants to know of a window.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Window {
    pub(crate) waiting_keys: usize,
    /// No other key's message can come until one of those goes on.
    pub(crate) is_full: bool,
}

impl<D> Turns<D> {
    pub(super) fn is_empty(&self) -> bool {
        self.unfinished == 0 && self.arrived.is_empty()
    }

    pub(super) fn next_retry(&self) -> Option<Duration> {
        Some(self.retries.first_key_value()?.0.0)
    }
}

impl<D> Default for Turns<D> {
    fn default() -> Self {
        Self {
            arrived: VecDeque::new(),
            lanes: Lanes::default(),
            retries: BTreeMap::new(),
            retry_bytes: 0,
            unfinished: 0,
            is_isolating: false,
            has_begun: false,
        }
    }
}

impl<D: Delivery> Machine<D> {
    pub(in crate::runner) fn window(&self) -> Window {
        let Turns {
            retries,
            unfinished,
            arrived,
            ..
        } = &self.turns;
        let is_stalled = !retries.is_empty() && self.is_idle() && self.waiting.is_empty();
        Window {
            waiting_keys: retries.len(),
            is_full: is_stalled && unfinished + arrived.len() >= self.settings.prefetch.into(),
        }
    }

    pub(super) fn await_turn(&mut self, delivery: D) {
        self.turns.arrived.push_back((delivery, self.now));
    }

    /// Lets those go on whose turn has come.
    pub(super) fn admit(&mut self) {
        while let Some(retry) = self
            .turns
            .retries
            .first_entry()
            .filter(|it| it.key().0 <= self.now)
        {
            let retry = retry.remove();
            self.turns.retry_bytes -= retry.bytes();
            self.waiting.push_ahead(retry);
        }
        let limit = self.settings.single_active.and_then(|it| it.parks_at);
        while let Some((next, _)) = self.turns.arrived.front().filter(|_| self.may_admit()) {
            let returns = if next.may_have_crashed() {
                next.returns()
            } else {
                0
            };
            let is_suspect =
                limit.is_some_and(|limit| returns > 0 && returns + ROUNDS_ALONE >= limit);
            // The ack before it must be out, or a crash would leave that message at the head.
            if (is_suspect || self.turns.is_isolating)
                && (self.turns.unfinished > 0 || !self.settler.is_done())
            {
                return;
            }
            let is_head = !std::mem::replace(&mut self.turns.has_begun, true);
            self.turns.is_isolating = is_suspect;
            self.turns.unfinished += 1;
            let Some((next, arrived)) = self
                .turns
                .arrived
                .pop_front()
                .and_then(|it| self.turns.lanes.admit(it.0.key(), it))
            else {
                continue;
            };
            if is_head && is_suspect && Some(returns) >= limit {
                self.occupy(Task::Move, next.bytes());
                let verdict = Verdict::new(Fate::Move(Move::Park(ParkReason::DeliveryLimit)), None);
                self.commands.push_back(Command::Move(next, verdict));
            } else {
                self.waiting.push(next, arrived);
            }
        }
    }

    pub(super) fn retry_after(&mut self, delivery: D, wait: Duration) {
        self.turns.retry_bytes += delivery.bytes();
        self.turns
            .retries
            .insert((self.now.saturating_add(wait), delivery.tag()), delivery);
    }

    /// It is settled, or about to be, so its key goes on.
    pub(super) fn end_turn(&mut self, delivery: &D) {
        if self.settings.single_active.is_none() || self.turns.unfinished == 0 {
            return;
        }
        self.turns.unfinished -= 1;
        if let Some((next, arrived)) = self.turns.lanes.finish(delivery.key()) {
            self.waiting.push(next, arrived);
        }
    }

    /// Ends the session, or probes within it: a new session for each probe would count against
    /// every message.
    pub(super) fn halt(&mut self) {
        match self
            .settings
            .single_active
            .and_then(|it| it.probe_after)
            .filter(|_| self.is_taking())
        {
            Some(pause) => {
                self.phase = Phase::Probing { successes: 0 };
                (self.deadline, self.next_probe) = (None, Some(self.now.saturating_add(pause)));
            }
            None => self.end(Phase::Halting),
        }
    }

    fn may_admit(&self) -> bool {
        self.is_taking() || self.phase == Phase::Draining
    }
}
