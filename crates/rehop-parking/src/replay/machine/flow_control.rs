//! What a replay does next: send, wait or stop.

use std::time::Duration;

use super::{
    Depths, Item, Machine, Request, Stage, items::State, pace::Pace, watch::DESERTED_AFTER,
};
use crate::replay::report::{Evidence, Stop};

/// How far a replay runs ahead of the outcomes at first. Each fourth success adds one.
const FIRST_LEAD: u64 = 16;
const MAX_LEAD: u64 = 2_000;
const MAX_BYTES_IN_FLIGHT: usize = 8 << 20;
/// How many ids are audited at once where no rate limits the replay.
const AUDITED_AT_ONCE: usize = 500;
const TICK: Duration = Duration::from_millis(20);
const POLL_EVERY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Flow {
    pub(super) pace: Pace,
    /// The copies that wait for their confirms.
    pub(super) in_flight: u64,
    bytes_in_flight: usize,
    /// The latest sign of progress, from which timeouts count.
    pub(super) heard_at: Duration,
    /// Whether the queues have been quiet for long enough to infer success for all that was sent.
    pub(super) has_settled: bool,
    /// Where the middleware parked the messages, its receipts are waited for before guessing.
    pub(super) expects_receipts: bool,
    first_sent_at: Option<Duration>,
    is_held_back: bool,
    has_begun_settling: bool,
    /// Messages whose receipts are no longer waited for.
    written_off: u64,
    /// Messages that the breaker has been told of by inference, and the failures among them.
    inferred: (u64, u64),
}

impl Flow {
    pub(super) fn new(rate: u32, expects_receipts: bool) -> Self {
        Self {
            pace: Pace::new(rate),
            expects_receipts,
            ..Self::default()
        }
    }

    pub(super) fn landed(&mut self, item: &Item) {
        self.in_flight -= 1;
        self.bytes_in_flight -= item.body_bytes;
    }
}

impl Machine {
    pub(super) fn is_done(&mut self) -> bool {
        self.items.next_in_line().is_none() && self.samples.open.is_empty()
    }

    pub(super) fn evidence(&self) -> Evidence {
        let has_waited = |since| self.now - since >= self.options.outcome_timeout;
        if self.ledger.answered() > 0 {
            Evidence::Receipts
        } else if self.watch.has_seen_consumer
            && (!self.flow.expects_receipts || self.flow.first_sent_at.is_some_and(has_waited))
        {
            Evidence::Inferred
        } else {
            Evidence::None
        }
    }

    pub(super) fn failed_again(&self) -> u64 {
        match self.evidence() {
            Evidence::Inferred => self.watch.failed.min(self.confirmed),
            _ => self.ledger.failed_again(),
        }
    }

    /// How long there has been no sign of progress.
    pub(super) fn quiet(&self) -> Duration {
        self.now - self.flow.heard_at
    }

    /// Inference begins when the wait for receipts ends, and needs its own time.
    pub(super) fn patience(&self) -> Duration {
        self.options.outcome_timeout + self.options.settle
    }

    /// The next request of this pass; `None` at its end.
    pub(super) fn move_on(&mut self) -> Option<Request> {
        if self.stop.is_some() || self.is_done() || self.pass.is_over(self.now, self.is_wanted) {
            return None;
        }
        if self.is_poll_due() {
            return Some(Request::ReadDepths);
        }
        let request = self.decide().map_err(|stop| self.stop = Some(stop)).ok()?;
        self.pass.has_acted |= !matches!(request, Request::Audit(_));
        Some(request)
    }

    pub(super) fn is_worth_settling(&self) -> bool {
        matches!(self.stop, None | Some(Stop::TooManyFailures))
            && self.confirmed > 0
            && !self.flow.has_settled
            && !self.is_interrupted
    }

    /// The next request of the wait for the last outcomes; `None` at its end.
    pub(super) fn settle(&mut self) -> Option<Request> {
        // Receipts have arrived while the lot was handed back.
        if !std::mem::replace(&mut self.flow.has_begun_settling, true) {
            self.flow.is_held_back = false;
            return Some(Request::Wait(self.now));
        }
        self.close_samples(None);
        if !self.is_worth_settling() {
            return None;
        }
        if self.is_poll_due() {
            return Some(Request::ReadDepths);
        }
        let is_over = match self.evidence() {
            Evidence::Receipts => {
                self.ledger.answered() + self.flow.written_off >= self.confirmed
                    && (self.ledger.retrying == 0 || self.quiet() >= self.options.settle)
            }
            Evidence::Inferred => {
                self.flow.has_settled = self.watch.is_drained_for(self.options.settle);
                self.flow.has_settled
            }
            Evidence::None => {
                !self.watch.has_seen_consumer && self.watch.is_deserted_for(POLL_EVERY)
            }
        };
        let is_hopeless = self.ledger.has_halted
            || self.watch.is_deserted_for(DESERTED_AFTER)
            || self.quiet() >= self.patience() + POLL_EVERY * 2;
        (!is_over && !is_hopeless).then_some(Request::Wait(self.now + TICK))
    }

    pub(super) fn on_depths(&mut self, depths: Depths) {
        let queued = self.watch.queued;
        (self.watch).add(depths, self.confirmed, self.flow.in_flight, self.now);
        if self.watch.queued < queued {
            self.flow.heard_at = self.now;
        }
        if self.evidence() == Evidence::Inferred {
            let (told, told_failed) = self.flow.inferred;
            let taken = self.confirmed.saturating_sub(self.watch.queued).max(told);
            let failed = self.watch.failed - told_failed;
            (failed..taken - told).for_each(|_| self.ledger.breaker.add(false));
            (0..failed).for_each(|_| self.ledger.breaker.add(true));
            self.flow.inferred = (taken, self.watch.failed);
        }
    }

    /// The copies that are confirmed or on their way.
    fn sent(&self) -> u64 {
        self.confirmed + self.flow.in_flight
    }

    /// The queues' depths are read where no receipts come, or where they have stopped coming.
    fn is_poll_due(&self) -> bool {
        let has_receipts = self.ledger.answered() > 0;
        let every = match self.flow.is_held_back && !has_receipts {
            true => TICK,
            false => POLL_EVERY,
        };
        let is_hearing = has_receipts && self.quiet() < POLL_EVERY;
        self.sent() > 0 && !is_hearing && self.now - self.watch.polled_at >= every
    }

    fn decide(&mut self) -> Result<Request, Stop> {
        let tick = Request::Wait(self.now + TICK);
        if self.is_interrupted {
            return Err(Stop::Interrupted);
        }
        let early_sample = self.items.next_early_sample();
        if !self.samples.open.is_empty() {
            if self.samples.is_full() || early_sample.is_none() {
                return self.judge_samples().map(|()| tick);
            }
        } else if self.ledger.has_halted {
            return Err(Stop::ConsumerHalted);
        } else if self.ledger.breaker.is_tripped {
            return Err(Stop::TooManyFailures);
        }
        if let Some(due) = self.flow.pace.due_after(self.now) {
            return Ok(Request::Wait(due.min(self.now + POLL_EVERY)));
        }
        self.flow.is_held_back = early_sample.is_none() && self.is_too_far_ahead();
        if self.flow.is_held_back {
            return self.wait_for_outcomes().map(|()| tick);
        }
        let has_room = self.flow.in_flight < self.options.window
            && self.flow.bytes_in_flight < MAX_BYTES_IN_FLIGHT;
        Ok(match early_sample.or_else(|| self.items.next_in_line()) {
            Some(index) if has_room && self.items[index].is_audited => self.send(index),
            Some(index) if has_room => self.audit(index),
            _ => tick,
        })
    }

    /// Records about a second's worth of ids ahead, so that a killed run has left them.
    fn audit(&mut self, first: usize) -> Request {
        let count = match self.options.rate {
            _ if self.items[first].is_sample => 1,
            0 => AUDITED_AT_ONCE,
            rate => rate as usize,
        };
        let ahead = (first..).zip(&mut self.items[first..]).take(count);
        let new = ahead.filter(|(_, item)| !item.is_audited);
        let indices = new.map(|(index, item)| {
            item.is_audited = true;
            index
        });
        self.stage = Stage::Auditing;
        Request::Audit(indices.collect())
    }

    fn send(&mut self, index: usize) -> Request {
        let (item, flow) = (&mut self.items[index], &mut self.flow);
        item.state = State::Sent;
        flow.in_flight += 1;
        flow.bytes_in_flight += item.body_bytes;
        flow.first_sent_at.get_or_insert(self.now);
        flow.heard_at = self.now;
        flow.has_settled = false;
        self.watch.sent_one();
        if item.is_sample {
            self.samples.add(index, self.watch.failed);
            flow.pace.sent_sample(self.now);
        } else {
            flow.pace.sent(self.now);
        }
        Request::Send(index)
    }

    /// Without this, a fast replay would have moved everything before the first failure came back.
    fn is_too_far_ahead(&self) -> bool {
        let options = &self.options;
        let is_unwatched =
            !options.sample && !self.watch.has_seen_consumer && self.ledger.answered() == 0;
        if options.max_failures >= 1.0
            || (is_unwatched && self.watch.is_deserted_for(Duration::ZERO))
        {
            return false;
        }
        let ahead = match self.ledger.answered() {
            0 => self.watch.queued + self.watch.sent_since_poll,
            answered => self.sent().saturating_sub(answered + self.flow.written_off),
        };
        let good = self.sent().saturating_sub(ahead + self.failed_again());
        let lead = (FIRST_LEAD + good / 4).min(MAX_LEAD);
        ahead >= lead.max(options.rate.into())
    }

    fn wait_for_outcomes(&mut self) -> Result<(), Stop> {
        // Receipts are best effort, and some consumers of the queue may send none.
        if self.ledger.answered() > 0 && self.watch.is_drained_for(self.options.settle) {
            self.flow.written_off = self.sent().saturating_sub(self.ledger.answered());
            Ok(())
        } else if self.quiet() < self.patience() {
            Ok(())
        } else if self.watch.is_deserted_for(DESERTED_AFTER) {
            Err(Stop::NoConsumer)
        } else {
            Err(Stop::NoOutcome)
        }
    }
}
