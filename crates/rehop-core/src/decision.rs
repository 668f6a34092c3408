use std::time::{Duration, SystemTime};

use crate::{Journey, ParkReason, RetryPolicy, Rung};

/// Decides what happens to a message before and after its handler is called.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decider {
    policy: RetryPolicy,
    ladder: LadderKind,
    longest_wait: Duration,
}

/// How the broker routes a rejected message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LadderKind {
    /// rehop's ladder, where the routing key picks the rung.
    Generated,
    /// One waiting queue that takes every rejection.
    SingleQueue,
}

/// How a failed attempt may be followed up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// A retry may help.
    Transient,
    /// A retry may help, but not before this long.
    NotBefore(Duration),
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
    /// Publish a copy to the parking lot, wait for the confirm, then ack.
    Park(ParkReason),
}

impl Decider {
    /// The longest "not before" that is honoured unless another is set.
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
        if left > self.longest_wait + Self::CLOCK_SLACK
            && self.rung_of_at_least(left - Self::CLOCK_SLACK).is_none()
        {
            return Some(Move::Park(ParkReason::Malformed));
        }
        self.wait(left, now)
    }

    /// Where a message goes whose attempt has just failed.
    pub fn on_failure(&self, journey: &Journey, kind: FailureKind, now: SystemTime) -> Move {
        let failed = journey
            .failed_attempts
            .unwrap_or(u32::MAX)
            .saturating_add(1);
        let next = match kind {
            FailureKind::Permanent => return Move::Park(ParkReason::Permanent),
            FailureKind::Undecodable => return Move::Park(ParkReason::Undecodable),
            _ if failed >= self.policy.attempts() => None,
            FailureKind::NotBefore(wait)
                if wait > self.longest_wait && self.rung_of_at_least(wait).is_none() =>
            {
                return Move::Park(ParkReason::WaitTooLong);
            }
            FailureKind::NotBefore(wait) => self.wait(wait, now),
            FailureKind::Transient => {
                self.policy
                    .rungs()
                    .take(failed as usize)
                    .next_back()
                    .map(|rung| {
                        if journey.is_safe_to_nack && self.rung_after_nack(journey) == Some(rung) {
                            Move::Nack(rung)
                        } else {
                            Move::Republish {
                                rung,
                                not_before: None,
                            }
                        }
                    })
            }
        };
        next.unwrap_or(Move::Park(ParkReason::Exhausted))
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

    fn rung_of_at_least(&self, wait: Duration) -> Option<Rung> {
        self.policy.rungs().find(|rung| rung.delay() >= wait)
    }

    fn wait(&self, wait: Duration, now: SystemTime) -> Option<Move> {
        if let Some(rung) = self.rung_of_at_least(wait) {
            return Some(Move::Republish {
                rung,
                not_before: Some(now + wait),
            });
        }
        let rung = self.policy.rungs().max_by_key(|rung| rung.delay())?;
        // The header holds whole milliseconds, and must not round down.
        Some(Move::Republish {
            rung,
            not_before: Some(now + wait + Duration::from_millis(1)),
        })
    }
}
