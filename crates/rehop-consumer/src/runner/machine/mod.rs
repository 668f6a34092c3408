//! Every decision in the life of one channel, with no I/O and no clock.
//!
//! When a process dies, the broker counts a delivery against every message that it held, and puts
//! them back at the head of the queue. With a full prefetch, one message that kills the process
//! would take its neighbours to the delivery limit. So a session starts with a prefetch of one, and
//! widens it once the head of the queue is a message that was never returned.

mod ending;
mod probing;
mod protocol;
mod settler;
#[cfg(test)]
mod simulation;
mod single_active;
mod waiting;

use std::{collections::VecDeque, time::Duration};

use self::{ending::Closing, settler::Settler, single_active::Turns, waiting::Waiting};
pub(super) use self::{
    protocol::*,
    settler::{Frame, Frames},
    single_active::Window,
};
use crate::verdict::{Fate, Settlement, Verdict};

/// When a queue is replaced, a channel can keep a subscription that the queue never serves: on 3.13
/// if it comes back at once, and in a cluster around a node's restart. Nothing shows that, so a
/// subscription that is idle this long is renewed.
const IDLE_LIMIT: Duration = Duration::from_secs(20);

/// All times are since the subscription began.
pub(super) struct Machine<D> {
    settings: Settings,
    now: Duration,
    phase: Phase,
    /// When an ending session stops waiting, or a probing one takes the queue for empty.
    deadline: Option<Duration>,
    subscription: Subscription,
    /// The prefetch is still one.
    is_narrow: bool,
    /// The tag of the last delivery to this subscription: while it is narrow, the only one that it holds.
    slot: Option<u64>,
    has_probed: bool,
    /// While probes that failed are held, when to make the next.
    next_probe: Option<Duration>,
    idle_check: Duration,
    /// Something was delivered since the last idle check.
    was_busy: bool,
    is_holding: bool,
    waiting: Waiting<D>,
    turns: Turns<D>,
    /// Those that failed during a halt.
    spared: Vec<D>,
    /// Those that go to the back of the queue before the channel closes.
    to_back: VecDeque<D>,
    running: usize,
    moving: usize,
    /// The size of those that are running or moving.
    active_bytes: usize,
    settler: Settler,
    ending: Ending,
    commands: VecDeque<Command<D>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Consuming,
    Probing {
        successes: u32,
    },
    /// No more is taken, and all that is held is handled, since a return counts against it.
    Draining,
    /// No more is handled, and what is held goes back.
    Halting,
    /// The broker has cancelled, and may have given what is held here to another consumer. Running
    /// handlers finish, and only their successes are settled: a copy could be a duplicate.
    Revoked,
    /// The channel is gone. Running handlers finish, but nothing can be settled.
    Lost,
    Closing(Closing),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Subscription {
    Open,
    /// By us. Deliveries may still be on their way.
    Cancelling,
    Ended,
}

impl<D: Delivery> Machine<D> {
    /// For a new channel that has subscribed with a prefetch of one, or as a single active consumer.
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            now: Duration::ZERO,
            phase: match settings.probe_after {
                Some(_) => Phase::Probing { successes: 0 },
                None => Phase::Consuming,
            },
            deadline: None,
            subscription: Subscription::Open,
            is_narrow: settings.single_active.is_none(),
            turns: Turns::default(),
            slot: None,
            has_probed: false,
            next_probe: None,
            idle_check: IDLE_LIMIT,
            was_busy: false,
            is_holding: false,
            waiting: Waiting::new(&settings),
            spared: Vec::new(),
            to_back: VecDeque::new(),
            running: 0,
            moving: 0,
            active_bytes: 0,
            settler: Settler::new(
                settings.prefetch,
                settings.concurrency.saturating_mul(settings.batch.size),
            ),
            ending: Ending::Done,
            commands: VecDeque::new(),
            settings,
        }
    }

    /// Each command is decided as it is taken. So the caller stops at one that has an answer, and
    /// the step for that answer gives the rest. `now` may lag; time never goes back here.
    pub(super) fn step(
        &mut self,
        event: Event<D>,
        now: Duration,
    ) -> impl Iterator<Item = Command<D>> {
        self.now = self.now.max(now);
        self.follow(event);
        self.follow_time();
        std::iter::from_fn(|| self.next_command())
    }

    /// When to step with [`Event::Woken`], if nothing else happens first.
    pub(super) fn deadline(&self) -> Option<Duration> {
        let idle_check = self.is_taking().then_some(self.idle_check);
        // A call that is overdue waits for memory, not for a time.
        let next_start = self.next_start().filter(|at| *at > self.now);
        [
            self.deadline,
            idle_check,
            next_start,
            self.next_probe,
            self.turns.next_retry(),
            self.settler.deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// While a message is held because it cannot be moved, no other is handled.
    pub(super) fn set_holding(&mut self, is_holding: bool) {
        self.is_holding = is_holding;
    }

    pub(super) fn is_probing(&self) -> bool {
        matches!(self.phase, Phase::Probing { .. })
    }

    fn follow(&mut self, event: Event<D>) {
        match event {
            Event::Delivered(delivery) => self.take(delivery),
            Event::Cancelled => self.follow_cancel(),
            Event::QueueIs(presence) => self.follow_look(presence),
            Event::Consumers(Some(0)) => self.renew(),
            Event::Consumers(_) => {}
            Event::Judged(judged) => self.follow_verdicts(judged),
            Event::NotRun(batch) => self.release(Task::Handler, batch.iter().map(D::bytes).sum()),
            Event::SentToBack(delivery) => self.follow_copy(&delivery),
            Event::NotSentToBack(delivery) => {
                self.release(Task::Move, delivery.bytes());
                match self.phase {
                    Phase::Consuming | Phase::Draining => self.waiting.push(delivery, self.now),
                    Phase::Probing { .. } => self.hold_probe(delivery),
                    _ => {}
                }
            }
            Event::Moved(delivery, settlement) => {
                self.release(Task::Move, delivery.bytes());
                self.settler.add(delivery.tag(), settlement, self.now);
                self.end_turn(&delivery);
            }
            // After these no more handlers start, so their bytes no longer matter.
            Event::Unfinished(task) => {
                self.release(task, 0);
                self.end(Phase::Halting);
            }
            Event::Broken(task) => {
                self.release(task, 0);
                self.lose();
            }
            Event::Settled(true) => self.settler.sent(self.now, !self.is_taking()),
            // The channel is gone, and the stream will say why.
            Event::Settled(false) => self.settler.stop(),
            Event::Lost => self.lose(),
            Event::Stop => self.stop(),
            Event::Pause => self.end(Phase::Halting),
            Event::Resume if self.is_probing() => self.end_halt(),
            Event::Resume | Event::Woken => {}
        }
    }

    fn follow_time(&mut self) {
        if self.next_probe.take_if(|at| *at <= self.now).is_some() {
            self.probe_again();
        }
        self.admit();
        self.watch_for_quiet();
        if self.deadline.take_if(|at| *at <= self.now).is_some() {
            match self.phase {
                Phase::Probing { .. } => self.end_halt(),
                _ => self.stop_waiting(),
            }
        }
        if self.is_taking() && self.idle_check <= self.now {
            self.idle_check = self.now + IDLE_LIMIT;
            // A probe that is waiting out a quiet queue would start again from no successes.
            let is_empty =
                self.waiting.is_empty() && self.spared.is_empty() && self.turns.is_empty();
            let is_unused = self.is_idle() && is_empty && self.deadline.is_none();
            if !std::mem::take(&mut self.was_busy) && is_unused {
                match self.settings.single_active {
                    // Renewing would hand the role on, so it takes proof that the queue has lost it.
                    Some(_) => self.commands.push_back(Command::CountConsumers),
                    None => self.renew(),
                }
            }
        }
    }

    fn renew(&mut self) {
        self.ending = Ending::Renew;
        self.stop();
    }

    fn next_command(&mut self) -> Option<Command<D>> {
        if let Some(command) = self.commands.pop_front() {
            return Some(command);
        }
        self.next_to_run()
            .map(Command::Run)
            .or_else(|| self.settler.frames(self.now).map(Command::Settle))
            .or_else(|| self.next_to_end())
    }

    fn take(&mut self, delivery: D) {
        self.was_busy = true;
        if self.settings.single_active.is_some() {
            return self.await_turn(delivery);
        }
        self.slot = Some(delivery.tag());
        // With one message at a time, widening waits until it is done: replacing the consumer may
        // make another one the single active consumer, and the two must not overlap.
        if self.settings.concurrency > 1 || self.settings.batch.size > 1 {
            self.widen_after(&delivery);
        }
        self.waiting.push(delivery, self.now);
    }

    fn widen_after(&mut self, delivery: &D) {
        let is_alone =
            self.slot == Some(delivery.tag()) && self.running == 0 && self.waiting.is_empty();
        let may_widen = self.is_narrow && is_alone && self.phase == Phase::Consuming;
        if may_widen && self.settings.prefetch > 1 && !delivery.may_have_crashed() {
            self.is_narrow = false;
            self.resubscribe(self.settings.prefetch);
        }
    }

    /// Only while the slot's delivery is unsettled: no other is on its way then, so none is dropped
    /// with the old subscription.
    fn resubscribe(&mut self, prefetch: u16) {
        self.slot = None;
        self.commands.push_back(Command::Resubscribe(prefetch));
    }

    /// When the next call is due, if a handler is free for it.
    fn next_start(&self) -> Option<Duration> {
        let is_free = match self.phase {
            Phase::Probing { .. } => self.is_idle() && self.next_probe.is_none(),
            // Probes that were held may be suspects.
            Phase::Consuming | Phase::Draining if self.is_narrow => self.is_idle(),
            Phase::Consuming | Phase::Draining => self.running < self.settings.concurrency.into(),
            _ => false,
        };
        // A narrow subscription would never fill a batch.
        let is_complete = self.runs_alone() || self.phase == Phase::Draining;
        self.waiting
            .due(is_complete)
            .filter(|_| is_free && !self.is_holding)
    }

    fn next_to_run(&mut self) -> Option<Vec<D>> {
        self.next_start().filter(|at| *at <= self.now)?;
        let is_alone = self.runs_alone();
        let (next, bytes) = (self.waiting).take(
            is_alone,
            self.active_bytes + self.turns.retry_bytes,
            self.settings.active_bytes,
            self.now,
        )?;
        self.occupy(Task::Handler, bytes);
        Some(next)
    }

    fn runs_alone(&self) -> bool {
        self.is_narrow || self.is_probing() || self.turns.is_isolating
    }

    fn follow_verdicts(&mut self, judged: Vec<(D, Option<Verdict>)>) {
        self.release(Task::Handler, judged.iter().map(|(it, _)| it.bytes()).sum());
        let mut undecided = Vec::new();
        for (delivery, verdict) in judged {
            match verdict {
                Some(verdict) => self.follow_verdict(delivery, verdict),
                None => undecided.push(delivery),
            }
        }
        if self.is_taking() || matches!(self.phase, Phase::Draining | Phase::Halting) {
            self.waiting.halve(undecided);
        }
    }

    fn follow_verdict(&mut self, delivery: D, mut verdict: Verdict) {
        let was_called = verdict.handler_time.is_some();
        if !was_called {
            self.waiting.refund();
        }
        let is_probe = self.phase == Phase::Probing { successes: 0 };
        match self.phase {
            Phase::Lost | Phase::Closing(_) => return,
            Phase::Revoked if !verdict.is_success() => return,
            // If it may have ended the service, it goes back as after a crash, with that counted.
            _ if matches!(verdict.fate, Fate::Unhandled) => {
                self.spared.extend((!was_called).then_some(delivery));
                return self.end(Phase::Halting);
            }
            // Others have just succeeded, so the fault is this message's own. Spared for ever, it
            // would keep a quiet queue halted.
            Phase::Probing { successes: 1.. } if verdict.is_spared => {
                verdict.is_spared = false;
                self.halt();
            }
            _ if verdict.is_spared && !is_probe && self.settings.single_active.is_none() => {
                self.halt()
            }
            _ => self.widen_after(&delivery),
        }
        if matches!(verdict.fate, Fate::Move(_)) && !verdict.is_spared {
            self.occupy(Task::Move, delivery.bytes());
            return self.commands.push_back(Command::Move(delivery, verdict));
        }
        if let Some(receipt) = delivery.receipt(&verdict) {
            self.commands.push_back(Command::Report(receipt));
        }
        if let (Fate::Wait { takes, .. }, false) = (verdict.fate, verdict.is_spared) {
            self.retry_after(delivery.for_next_attempt(verdict.next_attempt), takes);
        } else if !verdict.is_spared {
            self.settler.add(delivery.tag(), Settlement::Ack, self.now);
            self.end_turn(&delivery);
            self.follow_successful_probe();
        } else if self.settings.single_active.is_some() {
            // It keeps its key's turn, behind the other keys.
            self.waiting.push(delivery, self.now);
            self.halt();
        } else if is_probe {
            self.follow_failed_probe(delivery);
        } else {
            self.spared.push(delivery);
        }
    }

    /// A copy has taken its place. If it was a probe, the next session gets another message.
    fn follow_copy(&mut self, delivery: &D) {
        self.release(Task::Move, delivery.bytes());
        self.settler.add(delivery.tag(), Settlement::Ack, self.now);
        if self.is_probing() {
            self.end(Phase::Halting);
        }
    }

    fn occupy(&mut self, task: Task, bytes: usize) {
        *self.count_of(task) += 1;
        self.active_bytes += bytes;
    }

    fn release(&mut self, task: Task, bytes: usize) {
        *self.count_of(task) -= 1;
        self.active_bytes -= bytes;
    }

    fn count_of(&mut self, task: Task) -> &mut usize {
        match task {
            Task::Handler => &mut self.running,
            Task::Move => &mut self.moving,
        }
    }

    /// Whether it has not begun to end.
    fn is_taking(&self) -> bool {
        matches!(self.phase, Phase::Consuming | Phase::Probing { .. })
    }

    fn is_idle(&self) -> bool {
        self.running == 0 && self.moving == 0
    }
}
