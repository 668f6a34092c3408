use std::time::Duration;

use crate::duration::MAX_TTL;

/// How often a message is tried, and how long it waits between tries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RetryPolicy {
    delays: Vec<Duration>,
    attempts: u32,
}

/// One waiting queue of a ladder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rung {
    number: u32,
    delay: Duration,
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

/// Why delays and attempts make no policy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PolicyError {
    /// The list of delays is empty.
    #[error("a retry policy needs at least one delay")]
    NoDelays,
    /// There are more than 32 delays.
    #[error(
        "a ladder has at most {} delays; the last one repeats if `attempts` is higher",
        RetryPolicy::MAX_RUNGS
    )]
    TooManyDelays,
    /// A delay is zero, above the broker's limit, or not a whole number of milliseconds.
    #[error("a delay is a whole number of milliseconds, from 1ms to 3650d")]
    DelayOutOfRange,
    /// There are more than 10,000 attempts.
    #[error("`attempts` is at most {}", RetryPolicy::MAX_ATTEMPTS)]
    TooManyAttempts,
    /// The attempts end before the last delay is used.
    #[error("the last delay would never be used; raise `attempts` to {least}, or remove delays")]
    #[non_exhaustive]
    TooFewAttempts {
        /// The fewest attempts that use every delay.
        least: u32,
    },
    /// The backoff does not grow from `initial` to `max`.
    #[error("a backoff needs a `factor` above 1, and a `max` of at least `initial`")]
    BackoffDoesNotGrow,
}

impl RetryPolicy {
    /// The most delays in a ladder. Each is a queue on the broker.
    pub(crate) const MAX_RUNGS: usize = 32;
    /// The most attempts for a message.
    pub(crate) const MAX_ATTEMPTS: u32 = 10_000;

    /// One attempt and no ladder: a failure goes straight to the parking lot.
    pub fn none() -> Self {
        Self {
            delays: Vec::new(),
            attempts: 1,
        }
    }

    /// One retry after each delay.
    pub fn new(delays: impl IntoIterator<Item = Duration>) -> Result<Self, PolicyError> {
        let delays: Vec<_> = delays.into_iter().take(Self::MAX_RUNGS + 1).collect();
        if delays.is_empty() {
            return Err(PolicyError::NoDelays);
        }
        if delays.len() > Self::MAX_RUNGS {
            return Err(PolicyError::TooManyDelays);
        }
        let fits = |d: &Duration| {
            !d.is_zero() && *d <= MAX_TTL && d.subsec_nanos().is_multiple_of(1_000_000)
        };
        if !delays.iter().all(fits) {
            return Err(PolicyError::DelayOutOfRange);
        }
        Ok(Self {
            attempts: delays.len() as u32 + 1,
            delays,
        })
    }

    /// Delays that grow by `factor` from `initial` until they reach `max`, which then repeats.
    /// Without `attempts`, each delay is used once.
    pub fn backoff(
        initial: Duration,
        factor: f64,
        max: Duration,
        attempts: Option<u32>,
    ) -> Result<Self, PolicyError> {
        if !factor.is_finite() || factor <= 1.0 || max < initial {
            return Err(PolicyError::BackoffDoesNotGrow);
        }
        if initial.is_zero() {
            return Err(PolicyError::DelayOutOfRange);
        }
        let max = max.as_millis() as f64;
        let growing = std::iter::successors(Some(initial.as_millis() as f64), |&last| {
            (last < max).then(|| (last * factor).min(max))
        });
        let retries = attempts.map_or(usize::MAX, |n| n.saturating_sub(1).max(1) as usize);
        let policy = Self::new(
            growing
                .take(retries)
                .map(|ms| Duration::from_millis(ms.round() as u64)),
        )?;
        match attempts {
            Some(attempts) => policy.with_attempts(attempts),
            None => Ok(policy),
        }
    }

    /// Sets the number of handler calls, the first included. The last delay repeats as needed.
    pub fn with_attempts(self, attempts: u32) -> Result<Self, PolicyError> {
        let least = self.delays.len() as u32 + 1;
        if attempts > Self::MAX_ATTEMPTS {
            Err(PolicyError::TooManyAttempts)
        } else if attempts < least {
            Err(PolicyError::TooFewAttempts { least })
        } else if self.delays.is_empty() && attempts > 1 {
            Err(PolicyError::NoDelays)
        } else {
            Ok(Self { attempts, ..self })
        }
    }

    /// The most handler calls for one message.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The delay of each rung, in order.
    pub fn delays(&self) -> &[Duration] {
        &self.delays
    }

    /// The rungs, from number 1 up.
    pub fn rungs(&self) -> impl DoubleEndedIterator<Item = Rung> + ExactSizeIterator + '_ {
        self.delays
            .iter()
            .enumerate()
            .map(|(index, &delay)| Rung::new(index as u32 + 1, delay))
    }

    /// Whether the last rung repeats, so that only a consumer that counts ends the retries.
    pub fn repeats_last_rung(&self) -> bool {
        self.attempts as usize > self.delays.len() + 1
    }
}

impl Rung {
    /// The rung at this place in a ladder, counted from 1.
    pub fn new(number: u32, delay: Duration) -> Self {
        Self { number, delay }
    }

    /// Its place in the ladder, from 1.
    pub fn number(self) -> u32 {
        self.number
    }

    /// How long a message waits on it.
    pub fn delay(self) -> Duration {
        self.delay
    }
}

#[cfg(test)]
mod tests {
    use super::{PolicyError::*, *};

    const fn s(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn a_backoff_grows_to_its_max_and_then_repeats() {
        let policy = RetryPolicy::backoff(s(1), 4.0, s(600), Some(12)).unwrap();
        assert_eq!(policy.delays(), [1, 4, 16, 64, 256, 600].map(s));
        assert_eq!(policy.attempts(), 12);
        assert!(policy.repeats_last_rung());
    }

    #[test]
    fn a_backoff_makes_no_rung_that_its_attempts_cannot_reach() {
        let policy = RetryPolicy::backoff(s(1), 2.0, s(600), Some(3)).unwrap();
        assert_eq!(policy.delays(), [1, 2].map(s));
        assert!(!policy.repeats_last_rung());
    }

    #[test]
    fn impossible_policies_are_refused() {
        let two = || RetryPolicy::new([s(1), s(2)]).unwrap();
        assert_eq!(RetryPolicy::new([]), Err(NoDelays));
        assert_eq!(RetryPolicy::new([s(0)]), Err(DelayOutOfRange));
        assert_eq!(
            RetryPolicy::new(std::iter::repeat(s(1))),
            Err(TooManyDelays)
        );
        assert_eq!(two().with_attempts(2), Err(TooFewAttempts { least: 3 }));
        assert_eq!(two().with_attempts(1_000_000), Err(TooManyAttempts));
        assert_eq!(RetryPolicy::none().with_attempts(2), Err(NoDelays));
        assert_eq!(
            RetryPolicy::backoff(s(1), f64::NAN, s(9), None),
            Err(BackoffDoesNotGrow)
        );
        assert_eq!(
            RetryPolicy::backoff(s(1), 1.0001, s(9), None),
            Err(TooManyDelays)
        );
    }
}
