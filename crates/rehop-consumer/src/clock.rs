//! The time by which waits are judged.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rehop_core::Rung;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Clock {
    System,
    /// For tests: time stands still, and a lap brings a due time nearer by exactly its rung's
    /// delay, however long it really takes.
    Laps,
}

impl Clock {
    pub(crate) fn now(self) -> SystemTime {
        match self {
            Self::System => SystemTime::now(),
            // Later than the longest rung, so that no due time goes below zero.
            Self::Laps => UNIX_EPOCH + Duration::from_secs(1 << 30),
        }
    }

    /// How long a timer runs for this delay.
    pub(crate) fn real_time(self, delay: Duration) -> Duration {
        match self {
            Self::System => delay,
            Self::Laps => shortened(delay),
        }
    }

    /// The due time to write on a copy that goes to this rung.
    pub(crate) fn due_after(self, rung: Rung, due: SystemTime) -> SystemTime {
        match self {
            Self::System => due,
            Self::Laps => due - rung.delay(),
        }
    }
}

/// How long a delay really takes in a test on a broker.
pub fn shortened(delay: Duration) -> Duration {
    (delay / 100).clamp(Duration::from_millis(1), Duration::from_millis(250))
}
