//! The ways in which a session ends, spending as few deliveries as it can.

use std::time::Duration;

use rehop_core::BrokerVersion;

use super::{Command, Delivery, Machine, Phase, Subscription, Task};
use crate::preflight::Presence;

/// The time that a quorum queue gets to apply the last settlements before the channel closes.
const LINGER: Duration = Duration::from_millis(100);
/// How long bodies on disk are sent to the back. It leaves time to settle them before the cut.
const READING_TIME: Duration = Duration::from_millis(1250);

/// The steps after the last verdict, in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Closing {
    /// Tasks that missed the deadline are being aborted.
    Aborting,
    /// The worn messages that are in memory go to the back, all at once.
    SendingBack,
    /// Those on disk follow one at a time, for the memory.
    ReadingBack {
        until: Duration,
    },
    Settling,
    Lingering,
    Closed,
}

impl<D: Delivery> Machine<D> {
    /// Takes no more, and lets running handlers take as long as they need.
    pub(super) fn end(&mut self, phase: Phase) {
        if self.is_taking() {
            self.deadline = None;
        }
        if self.is_taking() || self.phase == Phase::Draining {
            self.phase = phase;
        }
        // A cancel sends the deliveries that are on their way back first, ahead of those held here.
        // A close returns them all in order.
        let cancels =
            self.phase == Phase::Draining || self.phase == Phase::Halting && self.is_narrow;
        if cancels && self.subscription == Subscription::Open {
            self.subscription = Subscription::Cancelling;
            self.commands.push_back(Command::Cancel);
        }
    }

    pub(super) fn stop(&mut self) {
        self.end_in_time(match self.phase {
            Phase::Probing { .. } => Phase::Halting,
            // Draining takes a cancel.
            _ if self.settings.single_active.is_some_and(|it| !it.drains) => Phase::Halting,
            _ => Phase::Draining,
        });
    }

    pub(super) fn follow_cancel(&mut self) {
        let was_open = self.subscription == Subscription::Open;
        self.subscription = Subscription::Ended;
        if was_open && !matches!(self.phase, Phase::Lost | Phase::Closing(_)) {
            self.commands.push_back(Command::LookForQueue);
        }
    }

    /// A cancel gives no reason. If the queue was deleted, what is held here is the only copy, and
    /// is handled. Otherwise the queue has it too, and gives it out again.
    pub(super) fn follow_look(&mut self, presence: Option<Presence>) {
        let was_deleted = match presence {
            Some(Presence::Missing) => true,
            Some(Presence::Unavailable) => false,
            // Before 4.3 a timeout closes the channel, so a queue of this name is a new one.
            _ => !BrokerVersion::V4_3.may_be_reached_by(self.settings.version),
        };
        self.end_in_time(Phase::Draining);
        if was_deleted {
            return;
        }
        if !matches!(self.phase, Phase::Closing(_)) {
            self.phase = Phase::Revoked;
        }
        self.waiting.drain();
        self.turns = Default::default();
        self.spared.clear();
        if self.is_holding {
            self.commands.push_back(Command::Abort(Task::Move));
        }
    }

    pub(super) fn lose(&mut self) {
        self.end_in_time(Phase::Lost);
        self.phase = Phase::Lost;
        self.waiting.drain();
        self.turns = Default::default();
        self.settler.stop();
        // The broker has the originals back, so a copy would be a duplicate.
        self.commands.push_back(Command::Abort(Task::Move));
    }

    /// At the deadline.
    pub(super) fn stop_waiting(&mut self) {
        self.phase = match self.phase {
            Phase::Closing(Closing::Lingering) => return self.close(),
            Phase::Lost => Phase::Lost,
            _ => Phase::Closing(Closing::Aborting),
        };
        self.commands
            .extend([Task::Handler, Task::Move].map(Command::Abort));
    }

    /// Takes each step toward the end that nothing holds up.
    pub(super) fn next_to_end(&mut self) -> Option<Command<D>> {
        let has_ended = self.subscription == Subscription::Ended;
        while self.is_idle() {
            let next = match self.phase {
                Phase::Consuming | Phase::Probing { .. } => return None,
                Phase::Lost => return Some(Command::GiveUp),
                Phase::Draining
                    if !has_ended || !self.waiting.is_empty() || !self.turns.is_empty() =>
                {
                    return None;
                }
                Phase::Halting if !has_ended && self.is_narrow => return None,
                Phase::Draining
                | Phase::Halting
                | Phase::Revoked
                | Phase::Closing(Closing::Aborting) => {
                    self.deadline = None;
                    self.send_worn_to_back();
                    Closing::SendingBack
                }
                Phase::Closing(Closing::SendingBack) => Closing::ReadingBack {
                    until: self.now + READING_TIME,
                },
                Phase::Closing(Closing::ReadingBack { until }) => match self.to_back.pop_front() {
                    Some(next) if self.now < until => {
                        self.send_to_back(next);
                        break;
                    }
                    _ => Closing::Settling,
                },
                Phase::Closing(Closing::Settling) if self.settler.is_done() => {
                    self.deadline = Some(self.now + LINGER);
                    Closing::Lingering
                }
                Phase::Closing(_) => return None,
            };
            self.phase = Phase::Closing(next);
        }
        self.commands.pop_front()
    }

    fn end_in_time(&mut self, phase: Phase) {
        self.end(phase);
        if !matches!(self.phase, Phase::Closing(_)) {
            let deadline = self.now + self.settings.shutdown_timeout;
            self.deadline.get_or_insert(deadline);
        }
    }

    /// Closing returns the rest in order, but counts against each. Those that have come back often
    /// get a fresh count instead, so that restarts and halts never park them. So do failed probes.
    /// A single active consumer keeps the order instead.
    fn send_worn_to_back(&mut self) {
        if self.settings.single_active.is_some() {
            return;
        }
        let limit = u64::from(self.settings.delivery_limit);
        let is_worn = |it: &D| it.returns() >= limit / 2;
        let spared = self
            .spared
            .drain(..)
            .filter(|it| self.has_probed || is_worn(it));
        let waiting = self.waiting.drain().into_iter().filter(is_worn);
        let (on_disk, in_memory) = spared.chain(waiting).partition(D::is_on_disk);
        self.to_back = on_disk;
        for delivery in in_memory {
            self.send_to_back(delivery);
        }
    }

    pub(super) fn send_to_back(&mut self, delivery: D) {
        self.occupy(Task::Move, delivery.bytes());
        self.commands.push_back(Command::SendToBack(delivery));
    }

    fn close(&mut self) {
        self.phase = Phase::Closing(Closing::Closed);
        self.commands.push_back(Command::Close(self.ending));
    }
}
