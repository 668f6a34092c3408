//! The messages that try the handler before the rest of their failure groups go.

use super::{Command, Machine, watch::DESERTED_AFTER};
use crate::replay::report::{Evidence, Sample, SampleOutcome, Stop};

const SAMPLES_AT_ONCE: usize = 10;
const GOOD_SAMPLES_KEPT: usize = 100;

#[derive(Default)]
pub(super) struct Samples {
    /// Sent, and not yet judged.
    pub(super) open: Vec<usize>,
    pub(super) judged: Vec<Sample>,
    /// The inferred failures before the first of the open ones was sent.
    failed_before: u64,
}

impl Samples {
    pub(super) fn is_full(&self) -> bool {
        self.open.len() == SAMPLES_AT_ONCE
    }

    pub(super) fn add(&mut self, index: usize, failed_so_far: u64) {
        if self.open.is_empty() {
            self.failed_before = failed_so_far;
        }
        self.open.push(index);
    }
}

impl Machine {
    /// Closes the open samples once their outcomes are known, and says whether to stop.
    pub(super) fn judge_samples(&mut self) -> Result<(), Stop> {
        if self.flow.in_flight > 0 {
            return Ok(());
        }
        (self.samples.open).retain(|index| !self.items[*index].stays());
        let known = || (self.samples.open.iter()).map(|index| self.ledger.sample(*index));
        let has_failure = known().any(|outcome| matches!(outcome, Some(Err(_))));
        let settle = self.options.settle;
        let is_inferred = self.evidence() == Evidence::Inferred;
        let (inferred, stop) =
            if known().all(|it| it.is_some()) || (has_failure && self.quiet() >= settle) {
                (None, has_failure.then_some(Stop::SampleFailed))
            } else if is_inferred && self.watch.failed > self.samples.failed_before {
                (Some(SampleOutcome::Failed), Some(Stop::SampleFailed))
            } else if is_inferred && self.watch.is_drained_for(settle) {
                self.flow.has_settled = true;
                (Some(SampleOutcome::Succeeded), None)
            } else if !has_failure && self.watch.is_deserted_for(DESERTED_AFTER) {
                (None, Some(Stop::NoConsumer))
            } else if self.quiet() >= self.patience() {
                (None, Some(Stop::NoOutcome))
            } else {
                return Ok(());
            };
        self.close_samples(inferred);
        stop.map_or(Ok(()), Err)
    }

    pub(super) fn close_samples(&mut self, inferred: Option<SampleOutcome>) {
        for index in std::mem::take(&mut self.samples.open) {
            let item = &self.items[index];
            let (outcome, evidence, error) = match (self.ledger.sample(index), inferred) {
                _ if item.stays() => continue,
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
            self.commands.push(Command::Sampled(sample.clone()));
            let judged = &mut self.samples.judged;
            if outcome != SampleOutcome::Succeeded || judged.len() < GOOD_SAMPLES_KEPT {
                judged.push(sample);
            }
        }
    }
}
