//! The deliveries that wait for a handler: which go into the next call, and when it may start.

use std::{collections::VecDeque, time::Duration};

use super::{Delivery, Settings};
use crate::{batch::first_half, handling::BatchLimits};

/// How much of a timer's lateness is made up for, so that a rate above the timer's own is reached.
const CATCH_UP: Duration = Duration::from_millis(5);

pub(super) struct Waiting<D> {
    /// Each with the time at which it waits no longer for a full batch.
    line: VecDeque<(D, Duration)>,
    /// The sizes of the next calls, which try again what has failed together.
    halves: VecDeque<usize>,
    /// The earliest start that the rate limit allows.
    next_start: Duration,
    batch: BatchLimits,
    interval: Duration,
}

impl<D: Delivery> Waiting<D> {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            line: VecDeque::new(),
            halves: VecDeque::new(),
            next_start: Duration::ZERO,
            batch: settings.batch,
            interval: settings.interval,
        }
    }

    pub(super) fn push(&mut self, delivery: D, now: Duration) {
        self.line
            .push_back((delivery, now.saturating_add(self.batch.wait)));
    }

    /// For one that has waited already.
    pub(super) fn push_ahead(&mut self, delivery: D) {
        let halved = self.halves.iter().sum::<usize>().min(self.line.len());
        self.line.insert(halved, (delivery, Duration::ZERO));
    }

    /// Puts those that have failed together at the front, as two batches.
    pub(super) fn halve(&mut self, batch: Vec<D>) {
        let first = first_half(batch.len());
        for size in [batch.len() - first, first]
            .into_iter()
            .filter(|size| *size > 0)
        {
            self.halves.push_front(size);
        }
        for delivery in batch.into_iter().rev() {
            self.line.push_front((delivery, Duration::ZERO));
        }
    }

    /// When the next call may start. With `is_complete`, no more deliveries are to be waited for.
    pub(super) fn due(&self, is_complete: bool) -> Option<Duration> {
        let (_, full_by) = self.line.front()?;
        Some(
            match is_complete || self.line.len() >= self.batch.size.into() {
                true => self.next_start,
                false => self.next_start.max(*full_by),
            },
        )
    }

    /// The next call's deliveries, and their bytes, if they fit beside those that are active.
    pub(super) fn take(
        &mut self,
        is_alone: bool,
        active: usize,
        most: usize,
        now: Duration,
    ) -> Option<(Vec<D>, usize)> {
        let full = if is_alone { 1 } else { self.batch.size.into() };
        let size = self.halves.front().copied().unwrap_or(full);
        let (mut count, mut bytes) = (0, 0);
        for (delivery, _) in self.line.iter().take(size) {
            if count > 0 && bytes + delivery.bytes() > most {
                break;
            }
            (count, bytes) = (count + 1, bytes + delivery.bytes());
        }
        if active > 0 && active + bytes > most {
            return None;
        }
        if self.halves.pop_front().is_some() && count < size {
            self.halves.push_front(size - count);
        }
        self.next_start =
            self.next_start.max(now.saturating_sub(CATCH_UP)) + self.interval * count as u32;
        Some((self.line.drain(..count).map(|(it, _)| it).collect(), bytes))
    }

    /// Gives the rate limit back the share of a message that no handler got.
    pub(super) fn refund(&mut self) {
        self.next_start = self.next_start.saturating_sub(self.interval);
    }

    pub(super) fn drain(&mut self) -> Vec<D> {
        self.halves.clear();
        self.line.drain(..).map(|(it, _)| it).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.line.is_empty()
    }
}
