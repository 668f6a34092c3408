use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Growing pauses between tries, with jitter so that many clients do not come back together.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    /// Pauses that double from `first` to `longest`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        // The jitter adds up to as much again.
        let pauses = ExponentialBuilder::new()
            .with_min_delay(first / 2)
            .with_max_delay(longest / 2);
        Self(pauses.with_jitter().without_max_times().build())
    }

    /// The next pause: between half of the current step and all of it.
    pub fn next_pause(&mut self) -> Duration {
        self.0.next().unwrap_or_default()
    }
}

/// From 100 ms to 10 s.
impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(10))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest() {
        let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(10));
        for step in [2, 4, 8, 10, 10].map(Duration::from_secs) {
            assert!((step / 2..=step).contains(&backoff.next_pause()));
        }
    }
}
