//! What a replay does next: send, wait or stop.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Evidence, Options, Phase, ReplayEvent, Sample, SampleOutcome, Stop, pace::Pace, run::ReplayRun,
    selected::State,
};
use crate::{access::UnackedScan, error::Result};

const SAMPLES_AT_ONCE: usize = 10;
const GOOD_SAMPLES_KEPT: usize = 100;
/// How far a replay runs ahead of the outcomes at first. Each fourth success adds one.
const FIRST_LEAD: u64 = 16;
const MAX_LEAD: u64 = 2_000;
const TICK: Duration = Duration::from_millis(20);
const POLL_EVERY: Duration = Duration::from_millis(200);
/// One count of no consumers may be a slow leader, or a consumer that is reconnecting.
const DESERTED_AFTER: Duration = Duration::from_secs(1);

pub(super) enum FlowStep {
    Send(usize),
    Wait(Instant),
    Stop(Stop),
}

pub(super) struct Steering {
    pub(super) pace: Pace,
    pub(super) samples: Vec<Sample>,
    /// The latest sign of progress, from which timeouts count.
    pub(super) heard_at: Instant,
    /// Whether the queues have been quiet for long enough to infer success for all that was sent.
    pub(super) has_settled: bool,
    /// No message before this one is waiting.
    cursor: usize,
    open_samples: Vec<usize>,
    failed_before_samples: u64,
    first_sent_at: Option<Instant>,
    is_held_back: bool,
    /// Messages whose receipts are no longer waited for.
    written_off: u64,
    /// Messages that the breaker has been told of by inference, and the failures among them.
    inferred: (u64, u64),
}

impl Steering {
    pub(super) fn new(options: &Options) -> Self {
        Self {
            pace: Pace::new(options.rate),
            samples: Vec::new(),
            heard_at: Instant::now(),
            has_settled: false,
            cursor: 0,
            open_samples: Vec::new(),
            failed_before_samples: 0,
            first_sent_at: None,
            is_held_back: false,
            written_off: 0,
            inferred: (0, 0),
        }
    }
}

impl ReplayRun {
    pub(super) fn is_done(&mut self) -> bool {
        self.next_in_line().is_none() && self.steering.open_samples.is_empty()
    }

    pub(super) fn phase(&self) -> Phase {
        match self.steering.open_samples.is_empty()
            && self.selected_messages.early_samples.is_empty()
        {
            true => Phase::Replaying,
            false => Phase::Sampling,
        }
    }

    pub(super) fn evidence(&self) -> Evidence {
        if self.ledger.answered() > 0 {
            Evidence::Receipts
        } else if self.watch.has_seen_consumer && self.trusts_inference() {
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

    pub(super) fn step(&mut self) -> FlowStep {
        let now = Instant::now();
        if self.replay.stop.is_cancelled() {
            return FlowStep::Stop(Stop::Interrupted);
        }
        let early_sample = self.next_early_sample();
        let open = self.steering.open_samples.len();
        if open == SAMPLES_AT_ONCE || (open > 0 && early_sample.is_none()) {
            return self
                .judge_samples()
                .map_or(FlowStep::Wait(now + TICK), FlowStep::Stop);
        }
        if self.ledger.has_halted && open == 0 {
            return FlowStep::Stop(Stop::ConsumerHalted);
        }
        if self.ledger.breaker.is_tripped && open == 0 {
            return FlowStep::Stop(Stop::TooManyFailures);
        }
        if let Some(due) = self.steering.pace.due_after(now) {
            return FlowStep::Wait(due.min(now + POLL_EVERY));
        }
        self.steering.is_held_back = early_sample.is_none() && self.is_too_far_ahead();
        if self.steering.is_held_back {
            return self
                .give_up_waiting()
                .map_or(FlowStep::Wait(now + TICK), FlowStep::Stop);
        }
        match early_sample.or_else(|| self.next_in_line()) {
            Some(index) if !self.publisher.is_full() => FlowStep::Send(index),
            _ => FlowStep::Wait(now + TICK),
        }
    }

    pub(super) fn sent_one(&mut self, index: usize) {
        let (steering, now) = (&mut self.steering, Instant::now());
        steering.first_sent_at.get_or_insert(now);
        steering.heard_at = now;
        steering.has_settled = false;
        if !self.selected_messages.items[index].is_sample {
            return steering.pace.sent(now);
        }
        if steering.open_samples.is_empty() {
            steering.failed_before_samples = self.watch.failed;
        }
        steering.open_samples.push(index);
        steering.pace.sent_sample(now);
    }

    /// Reads the queues' depths where no receipts come, or where they have stopped coming.
    pub(super) async fn poll_if_due(&mut self, scan: Option<&UnackedScan>) -> Result<()> {
        let has_receipts = self.ledger.answered() > 0;
        let every = match self.steering.is_held_back && !has_receipts {
            true => TICK,
            false => POLL_EVERY,
        };
        let is_hearing = has_receipts && self.steering.heard_at.elapsed() < POLL_EVERY;
        if self.sent == 0 || is_hearing || self.watch.polled_at.elapsed() < every {
            return Ok(());
        }
        let removed = self.confirmed;
        let unseen = || scan.map_or(Some(0), |it| it.is_whole().then(|| it.held()));
        let unseen = || unseen().map(|held| held + removed);
        let queued = self.watch.queued;
        (self
            .watch
            .poll(&mut self.session, unseen, self.sent - removed))
        .await?;
        if self.watch.queued < queued {
            self.steering.heard_at = Instant::now();
        }
        if self.evidence() == Evidence::Inferred {
            let (told, told_failed) = self.steering.inferred;
            let taken = removed.saturating_sub(self.watch.queued).max(told);
            let failed = self.watch.failed - told_failed;
            (failed..taken - told).for_each(|_| self.ledger.breaker.add(false));
            (0..failed).for_each(|_| self.ledger.breaker.add(true));
            self.steering.inferred = (taken, self.watch.failed);
        }
        Ok(())
    }

    /// Waits for the last outcomes, with the lot's messages already handed back.
    pub(super) async fn settle(&mut self) -> Result<()> {
        self.steering.is_held_back = false;
        self.listen(None, None).await?;
        self.close_samples(None);
        let (settle, timeout) = (
            self.replay.options.settle,
            self.replay.options.outcome_timeout,
        );
        let is_worth_waiting = matches!(self.stop, None | Some(Stop::TooManyFailures));
        while is_worth_waiting
            && self.confirmed > 0
            && !self.steering.has_settled
            && !self.replay.stop.is_cancelled()
        {
            self.poll_if_due(None).await?;
            let quiet = self.steering.heard_at.elapsed();
            let is_over = match self.evidence() {
                Evidence::Receipts => {
                    self.ledger.answered() + self.steering.written_off >= self.confirmed
                        && (self.ledger.retrying == 0 || quiet >= settle)
                }
                Evidence::Inferred => {
                    self.steering.has_settled = self.watch.is_drained_for(settle);
                    self.steering.has_settled
                }
                Evidence::None => {
                    !self.watch.has_seen_consumer && self.watch.is_deserted_for(POLL_EVERY)
                }
            };
            let is_hopeless = self.ledger.has_halted || self.watch.is_deserted_for(DESERTED_AFTER);
            if is_over || is_hopeless || quiet >= timeout + settle + POLL_EVERY * 2 {
                break;
            }
            self.listen(None, Some(Instant::now() + TICK)).await?;
        }
        Ok(())
    }

    /// Where the middleware parked the messages, its receipts are waited for before guessing.
    fn trusts_inference(&self) -> bool {
        let expects_receipts =
            self.selected_messages.was_parked_by_middleware && self.publisher.is_listening();
        let timeout = self.replay.options.outcome_timeout;
        !expects_receipts
            || self
                .steering
                .first_sent_at
                .is_some_and(|it| it.elapsed() >= timeout)
    }

    fn next_early_sample(&mut self) -> Option<usize> {
        let (samples, items) = (
            &mut self.selected_messages.early_samples,
            &self.selected_messages.items,
        );
        while samples
            .pop_front_if(|index| items[*index].state != State::Waiting)
            .is_some()
        {}
        samples.front().copied()
    }

    fn next_in_line(&mut self) -> Option<usize> {
        let cursor = &mut self.steering.cursor;
        while self.selected_messages.items.get(*cursor)?.state != State::Waiting {
            *cursor += 1;
        }
        Some(*cursor)
    }

    /// Closes the open samples once their outcomes are known, and says whether to stop.
    fn judge_samples(&mut self) -> Option<Stop> {
        if !self.publisher.is_idle() {
            return None;
        }
        let items = &self.selected_messages.items;
        (self.steering.open_samples).retain(|index| items[*index].state != State::Left);
        let known = || (self.steering.open_samples.iter()).map(|index| self.ledger.sample(*index));
        let has_failure = known().any(|outcome| matches!(outcome, Some(Err(_))));
        let options = &self.replay.options;
        let quiet = self.steering.heard_at.elapsed();
        let is_inferred = self.evidence() == Evidence::Inferred;
        let (inferred, stop) =
            if known().all(|it| it.is_some()) || (has_failure && quiet >= options.settle) {
                (None, has_failure.then_some(Stop::SampleFailed))
            } else if is_inferred && self.watch.failed > self.steering.failed_before_samples {
                (Some(SampleOutcome::Failed), Some(Stop::SampleFailed))
            } else if is_inferred && self.watch.is_drained_for(options.settle) {
                self.steering.has_settled = true;
                (Some(SampleOutcome::Succeeded), None)
            } else if !has_failure && self.watch.is_deserted_for(DESERTED_AFTER) {
                (None, Some(Stop::NoConsumer))
            } else if self.is_timed_out() {
                (None, Some(Stop::NoOutcome))
            } else {
                return None;
            };
        self.close_samples(inferred);
        stop
    }

    fn close_samples(&mut self, inferred: Option<SampleOutcome>) {
        for index in std::mem::take(&mut self.steering.open_samples) {
            let item = &self.selected_messages.items[index];
            let (outcome, evidence, error) = match (self.ledger.sample(index), inferred) {
                _ if item.state == State::Left => continue,
                (Some(Ok(())), _) => (SampleOutcome::Succeeded, Evidence::Receipts, None),
                (Some(Err(error)), _) => (SampleOutcome::Failed, Evidence::Receipts, Some(error)),
                (None, Some(outcome)) => (outcome, Evidence::Inferred, None),
                (None, None) => (SampleOutcome::Unknown, Evidence::None, None),
            };
            let sample = Sample {
                id: item.id.to_string(),
                group: item.group,
                outcome,
                evidence,
                error: error.map(str::to_owned),
            };
            (self.replay.observer)(ReplayEvent::Sampled(&sample));
            if outcome != SampleOutcome::Succeeded
                || self.steering.samples.len() < GOOD_SAMPLES_KEPT
            {
                self.steering.samples.push(sample);
            }
        }
    }

    /// Without this, a fast replay would have moved everything before the first failure came back.
    fn is_too_far_ahead(&self) -> bool {
        let options = &self.replay.options;
        let is_unwatched =
            !options.sample && !self.watch.has_seen_consumer && self.ledger.answered() == 0;
        if options.max_failures >= 1.0
            || (is_unwatched && self.watch.is_deserted_for(Duration::ZERO))
        {
            return false;
        }
        let ahead = match self.ledger.answered() {
            0 => self.watch.queued + self.watch.sent_since_poll,
            answered => self
                .sent
                .saturating_sub(answered + self.steering.written_off),
        };
        let good = self.sent.saturating_sub(ahead + self.failed_again());
        ahead
            >= (FIRST_LEAD + good / 4)
                .min(MAX_LEAD)
                .max(options.rate.into())
    }

    fn give_up_waiting(&mut self) -> Option<Stop> {
        // Receipts are best effort, and some consumers of the queue may send none.
        if self.ledger.answered() > 0 && self.watch.is_drained_for(self.replay.options.settle) {
            self.steering.written_off = self.sent.saturating_sub(self.ledger.answered());
            return None;
        }
        self.is_timed_out()
            .then(|| match self.watch.is_deserted_for(DESERTED_AFTER) {
                true => Stop::NoConsumer,
                false => Stop::NoOutcome,
            })
    }

    /// Inference begins when the wait for receipts ends, and needs its own time.
    fn is_timed_out(&self) -> bool {
        let options = &self.replay.options;
        self.steering.heard_at.elapsed() >= options.outcome_timeout + options.settle
    }
}
