//! The outcomes of replayed messages.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use rehop_core::{
    Receipt,
    ReceiptOutcome::{self, Discarded, Halted, Parked, Retrying, Succeeded},
};

use super::Item;

const WINDOW: usize = 50;
/// Fewer failures than this are chance, whatever their share.
const LEAST_FAILURES: usize = 5;

#[derive(Default)]
pub(super) struct Ledger {
    latest: HashMap<usize, ReceiptOutcome>,
    /// The error of each sample whose first attempt failed.
    sample_errors: HashMap<usize, String>,
    pub(super) succeeded: u64,
    pub(super) discarded: u64,
    pub(super) retrying: u64,
    failed: u64,
    pub(super) parked_again: u64,
    pub(super) has_halted: bool,
    handler_micros: Vec<u32>,
    succeeded_ids: HashSet<u64>,
    pub(super) duplicates: u64,
    furthest_by_key: HashMap<u64, usize>,
    pub(super) ordered: u64,
    pub(super) out_of_order: u64,
    pub(super) breaker: Breaker,
}

/// Trips for good once too many of the latest first attempts have failed.
#[derive(Default)]
pub(super) struct Breaker {
    max_share: f64,
    latest: VecDeque<bool>,
    pub(super) is_tripped: bool,
}

impl Ledger {
    pub(super) fn new(max_failures: f64) -> Self {
        let mut ledger = Self::default();
        ledger.breaker.max_share = max_failures;
        ledger
    }

    /// The messages with at least one receipt.
    pub(super) fn answered(&self) -> u64 {
        self.latest.len() as u64
    }

    pub(super) fn failed_again(&self) -> u64 {
        self.failed + self.retrying
    }

    /// Whether the handler has taken this message, or dropped it on purpose.
    pub(super) fn is_done(&self, index: usize) -> bool {
        matches!(self.latest.get(&index), Some(Succeeded | Discarded))
    }

    /// Whether a sample's first attempt succeeded, once that is known.
    pub(super) fn sample(&self, index: usize) -> Option<Result<(), &str>> {
        let error = self.sample_errors.get(&index);
        (self.latest.get(&index)).map(|_| error.map_or(Ok(()), |error| Err(error.as_str())))
    }

    pub(super) fn add(&mut self, index: usize, item: &Item, receipt: &Receipt) {
        let outcome = receipt.outcome;
        self.parked_again += u64::from(outcome == Parked);
        self.has_halted |= outcome == Halted;
        let micros = receipt.handler_time.as_micros();
        self.handler_micros
            .push(micros.try_into().unwrap_or(u32::MAX));

        let earlier = self.latest.get(&index).copied();
        if earlier.is_none() {
            let has_failed = !matches!(outcome, Succeeded | Discarded);
            self.breaker.add(has_failed);
            if has_failed && item.is_sample {
                let failure = receipt.failure.as_ref();
                let error = failure.map(|it| format!("{}: {}", it.class, it.text));
                self.sample_errors.insert(index, error.unwrap_or_default());
            }
        }
        if earlier == Some(Succeeded) {
            self.duplicates += u64::from(outcome == Succeeded);
            return;
        }
        if let Some(earlier) = earlier {
            *self.count(earlier) -= 1;
        }
        *self.count(outcome) += 1;
        self.latest.insert(index, outcome);
        if outcome == Succeeded {
            self.add_success(index, item);
        }
    }

    pub(super) fn handler_p95(&mut self) -> Option<Duration> {
        let rank = (self.handler_micros.len() * 95)
            .div_ceil(100)
            .checked_sub(1)?;
        let (_, micros, _) = self.handler_micros.select_nth_unstable(rank);
        Some(Duration::from_micros((*micros).into()))
    }

    fn add_success(&mut self, index: usize, item: &Item) {
        if item
            .message_id
            .is_some_and(|id| !self.succeeded_ids.insert(id))
        {
            self.duplicates += 1;
        }
        if let Some(key) = item.order_key {
            let furthest = self.furthest_by_key.entry(key).or_insert(index);
            self.ordered += 1;
            self.out_of_order += u64::from(index < *furthest);
            *furthest = index.max(*furthest);
        }
    }

    fn count(&mut self, outcome: ReceiptOutcome) -> &mut u64 {
        match outcome {
            Succeeded => &mut self.succeeded,
            Discarded => &mut self.discarded,
            Retrying => &mut self.retrying,
            _ => &mut self.failed,
        }
    }
}

impl Breaker {
    pub(super) fn add(&mut self, has_failed: bool) {
        if self.latest.len() == WINDOW {
            self.latest.pop_front();
        }
        self.latest.push_back(has_failed);
        if has_failed {
            let failures = self.latest.iter().filter(|failed| **failed).count();
            let least = LEAST_FAILURES.min((self.max_share * WINDOW as f64) as usize + 1);
            self.is_tripped |=
                failures >= least && failures as f64 > self.max_share * self.latest.len() as f64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failures_to_trip(max_share: f64, successes: usize) -> Option<usize> {
        let mut breaker = Ledger::new(max_share).breaker;
        (0..successes).for_each(|_| breaker.add(false));
        (1..200).find(|_| {
            breaker.add(true);
            breaker.is_tripped
        })
    }

    #[test]
    fn early_successes_do_not_hide_a_handler_that_breaks() {
        assert_eq!(failures_to_trip(0.2, 0), Some(5));
        assert_eq!(failures_to_trip(0.2, 100_000), Some(11));
        assert_eq!(failures_to_trip(0.0, 100), Some(1));
        assert_eq!(failures_to_trip(1.0, 0), None);
    }

    #[test]
    fn the_percentile_is_the_nearest_rank() {
        let mut ledger = Ledger::default();
        assert_eq!(ledger.handler_p95(), None);
        ledger.handler_micros = (1..=200).rev().collect();
        assert_eq!(ledger.handler_p95(), Some(Duration::from_micros(190)));
    }
}
