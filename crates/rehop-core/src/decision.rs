use std::time::{Duration, SystemTime};

use crate::{Journey, LadderKind, ParkReason, RetryPolicy, Rung};

/// Decides what happens to a message before and after its handler is called.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decider {
    policy: RetryPolicy,
    ladder: LadderKind,
    longest_wait: Duration,
}

/// How a failed attempt may be followed up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// A retry may help.
    Transient,
    /// A retry may help, but not before this long.
    NotBefore(Duration),
    /// It is too early: wait at least this long, and spend no attempt.
    Defer(Duration),
    /// No retry can help.
    Permanent,
    /// The body cannot be decoded.
    Undecodable,
}

/// Where a message goes that is not acked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Move {
    /// Nack it: the broker takes it to this rung.
    Nack(Rung),
    /// Publish a copy to the rung, wait for the confirm, then ack.
    Republish {
        /// The rung to wait on.
        rung: Rung,
        /// The due time that the handler asked for. The rung may be too short, or missing.
        not_before: Option<SystemTime>,
    },
    /// The same with no attempt spent.
    Defer {
        /// The first rung to wait on.
        rung: Rung,
        /// The due time that the handler asked for.
        not_before: SystemTime,
        /// This wait and the earlier ones together.
        total: Duration,
    },
    /// Publish a copy to the parking lot, wait for the confirm, then ack.
    Park(ParkReason),
}

impl Decider {
    /// The longest wait that is honoured unless another is set.
    const DEFAULT_LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

    /// The clocks of two consumers may differ by this much.
    const CLOCK_SLACK: Duration = Duration::from_secs(300);

    /// Decides by this policy, for a ladder of this kind.
    pub fn new(policy: RetryPolicy, ladder: LadderKind) -> Self {
        Self {
            policy,
            ladder,
            longest_wait: Self::DEFAULT_LONGEST_WAIT,
        }
    }

    /// Parks a message that asks to wait longer than this and than every rung. Without such a
    /// bound, a wrong or forged due time would keep a message circling unnoticed.
    #[must_use]
    pub fn with_longest_wait(self, longest_wait: Duration) -> Self {
        Self {
            longest_wait: longest_wait.min(crate::duration::MAX_TTL),
            ..self
        }
    }

    /// The policy that it decides by.
    pub fn policy(&self) -> &RetryPolicy {
        &self.policy
    }

    /// Where a message goes without the handler being called; `None` if it is to be called.
    pub fn on_arrival(&self, journey: &Journey, now: SystemTime) -> Option<Move> {
        self.on_arrival_with_clock(journey, || now)
    }

    /// As [`on_arrival`](Self::on_arrival), asking for the time only if the message has a due time.
    #[doc(hidden)]
    pub fn on_arrival_with_clock(
        &self,
        journey: &Journey,
        clock: impl FnOnce() -> SystemTime,
    ) -> Option<Move> {
        let Some(failed) = journey.failed_attempts else {
            return Some(Move::Park(ParkReason::Malformed));
        };
        if journey.has_passed_delivery_limit() {
            return Some(Move::Park(ParkReason::DeliveryLimit));
        }
        if failed >= self.policy.attempts() {
            return Some(Move::Park(ParkReason::Exhausted));
        }
        let (due, now) = (journey.not_before?, clock());
        let left = due
            .duration_since(now)
            .ok()
            .filter(|left| !left.is_zero())?;
        if self.is_too_long(left.saturating_sub(Self::CLOCK_SLACK)) {
            return Some(Move::Park(ParkReason::Malformed));
        }
        let (rung, _) = self.lap(left, now)?;
        let not_before = Some(due);
        Some(Move::Republish { rung, not_before })
    }

    /// The longest wait that is honoured.
    pub fn longest_wait(&self) -> Duration {
        self.longest_wait
    }

    /// Where a message goes whose attempt has just failed.
    pub fn on_failure(&self, journey: &Journey, kind: FailureKind, now: SystemTime) -> Move {
        let failed = journey
            .failed_attempts
            .unwrap_or(u32::MAX)
            .saturating_add(1);
        let own = self.policy.rungs().take(failed as usize).next_back();
        let own = own.filter(|_| failed < self.policy.attempts());
        match (kind, own) {
            (FailureKind::Permanent, _) => Move::Park(ParkReason::Permanent),
            (FailureKind::Undecodable, _) => Move::Park(ParkReason::Undecodable),
            (FailureKind::Defer(wait), _) => self
                .defer(journey, wait, now)
                .unwrap_or(Move::Park(ParkReason::WaitTooLong)),
            (_, None) => Move::Park(ParkReason::Exhausted),
            (FailureKind::NotBefore(wait), _) if self.is_too_long(wait) => {
                Move::Park(ParkReason::WaitTooLong)
            }
            (FailureKind::NotBefore(wait), Some(own)) => {
                // A short wait must not use the attempts up sooner than plain failures would.
                let longer = self.lap(wait, now).filter(|_| wait > own.delay());
                let (rung, due) = longer.unwrap_or((own, now + wait));
                let not_before = Some(due);
                Move::Republish { rung, not_before }
            }
            (FailureKind::Transient, Some(rung)) => {
                match journey.is_safe_to_nack && self.rung_after_nack(journey) == Some(rung) {
                    true => Move::Nack(rung),
                    false => Move::Republish {
                        rung,
                        not_before: None,
                    },
                }
            }
        }
    }

    /// Whether nacking this message, again and again, would never bring it to the parking lot.
    pub fn nacks_never_end(&self, journey: &Journey) -> bool {
        match self.ladder {
            LadderKind::SingleQueue => true,
            LadderKind::Generated => {
                self.policy.repeats_last_rung()
                    && journey.after_rung >= Some(self.policy.delays().len() as u32)
            }
        }
    }

    fn rung_after_nack(&self, journey: &Journey) -> Option<Rung> {
        let mut rungs = self.policy.rungs();
        match (self.ladder, journey.after_rung) {
            (LadderKind::SingleQueue, _) => rungs.next(),
            // Death headers from elsewhere may be a publisher's copy, by which 3.x would route it.
            (_, None) => rungs.next().filter(|_| !journey.has_died),
            (_, Some(last)) if last as usize == rungs.len() && self.policy.repeats_last_rung() => {
                rungs.next_back()
            }
            (_, Some(last)) => rungs.nth(last as usize),
        }
    }

    fn is_too_long(&self, wait: Duration) -> bool {
        wait > self.longest_wait && self.policy.delays().iter().all(|delay| wait > *delay)
    }

    /// `None` if the waits add up to too much, or there is no rung to wait on.
    fn defer(&self, journey: &Journey, wait: Duration, now: SystemTime) -> Option<Move> {
        // Each counts as one lap at least, so that waits of no length come to an end too.
        let shortest = *self.policy.delays().iter().min()?;
        let total = journey.deferred.saturating_add(wait.max(shortest));
        if self.is_too_long(total) {
            return None;
        }
        let (rung, not_before) = self.lap(wait, now)?;
        Some(Move::Defer {
            rung,
            not_before,
            total,
        })
    }

    /// The longest rung that fits into a wait, or else the shortest, and when the wait ends.
    fn lap(&self, wait: Duration, now: SystemTime) -> Option<(Rung, SystemTime)> {
        let fitting = self.policy.rungs().filter(|rung| rung.delay() <= wait);
        let rung = (fitting.max_by_key(|rung| rung.delay()))
            .or_else(|| self.policy.rungs().min_by_key(|rung| rung.delay()))?;
        // The header rounds down to a millisecond, which only a rung of the full length makes up for.
        let rounding = Duration::from_nanos(if rung.delay() < wait { 999_999 } else { 0 });
        Some((rung, now + wait + rounding))
    }
}
