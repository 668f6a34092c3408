use std::{collections::VecDeque, fmt, str::FromStr, time::Duration};

/// When a consumer stops because too many messages fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HaltPolicy {
    above: Share,
    window: u32,
    count: HaltCount,
    probe_after: Option<Duration>,
}

/// What counts as a failure toward a halt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HaltCount {
    /// A message whose first attempt failed.
    #[default]
    FirstAttempts,
    /// A message that is to be parked.
    Parked,
}

/// A percentage from 0 to 100, exact to four decimals, written as `2%` or `0.5%`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    per_million: u32,
}

/// Why a halt threshold cannot work.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HaltPolicyError {
    /// The text is not a percentage.
    #[error("expected a percentage from 0% to 100%, such as 2% or 0.5%")]
    NotAShare,
    /// The threshold is 100%.
    #[error("more than 100% can never fail; lower `above`")]
    NeverReached,
    /// The window is 0, or above 1,000,000.
    #[error(
        "`window` is a number of messages, from 1 to {}",
        HaltPolicy::MAX_WINDOW
    )]
    WindowOutOfRange,
}

/// The latest outcomes, judged against a [`HaltPolicy`].
#[derive(Debug, Clone)]
pub struct HaltWindow {
    size: u64,
    tolerated: usize,
    seen: u64,
    failed_at: VecDeque<u64>,
}

impl HaltPolicy {
    /// The first message that is to be parked halts, for good.
    #[doc(hidden)]
    pub const AT_ONCE: Self = Self {
        above: Share { per_million: 0 },
        window: 1,
        count: HaltCount::Parked,
        probe_after: None,
    };

    /// The largest window, in messages.
    #[doc(hidden)]
    pub const MAX_WINDOW: u32 = 1_000_000;

    /// Halts when more than `above` of `window` messages have failed.
    pub fn new(above: Share, window: u32) -> Result<Self, HaltPolicyError> {
        if above.per_million == 1_000_000 {
            return Err(HaltPolicyError::NeverReached);
        }
        if !(1..=Self::MAX_WINDOW).contains(&window) {
            return Err(HaltPolicyError::WindowOutOfRange);
        }
        Ok(Self {
            above,
            window,
            count: HaltCount::default(),
            probe_after: None,
        })
    }

    /// Chooses what counts as a failure.
    #[must_use]
    pub fn with_count(self, count: HaltCount) -> Self {
        Self { count, ..self }
    }

    /// Lets a halted consumer try one message this often, and resume once they succeed.
    #[must_use]
    pub fn with_probe_after(self, pause: Duration) -> Self {
        Self {
            probe_after: Some(pause),
            ..self
        }
    }

    /// The share of the window that may fail.
    pub fn above(&self) -> Share {
        self.above
    }

    /// How many of the latest messages are judged.
    pub fn window(&self) -> u32 {
        self.window
    }

    /// What counts as a failure.
    pub fn count(&self) -> HaltCount {
        self.count
    }

    /// The pause between probes, if the consumer probes.
    pub fn probe_after(&self) -> Option<Duration> {
        self.probe_after
    }
}

impl Share {
    /// The share as a number from 0 to 1.
    pub fn as_fraction(self) -> f64 {
        f64::from(self.per_million) / 1e6
    }
}

impl FromStr for Share {
    type Err = HaltPolicyError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim()
            .strip_suffix('%')
            .and_then(|number| number.trim_end().parse::<f64>().ok())
            .filter(|percent| (0.0..=100.0).contains(percent))
            .map(|percent| Self {
                per_million: (percent * 1e4).round() as u32,
            })
            .ok_or(HaltPolicyError::NotAShare)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", f64::from(self.per_million) / 1e4)
    }
}

impl HaltWindow {
    /// A window with no failures in it.
    pub fn new(policy: &HaltPolicy) -> Self {
        let size = u64::from(policy.window);
        Self {
            size,
            tolerated: (size * u64::from(policy.above.per_million) / 1_000_000) as usize,
            seen: 0,
            failed_at: VecDeque::new(),
        }
    }

    /// Adds a success.
    pub fn succeed(&mut self) {
        self.advance();
    }

    /// Adds a failure.
    pub fn fail(&mut self) {
        self.advance();
        self.failed_at.push_back(self.seen);
    }

    /// Whether more than the policy's share has failed. A window that is not yet full is judged
    /// as if the rest had succeeded, so one early failure is not 100%.
    pub fn is_tripped(&self) -> bool {
        self.failed_at.len() > self.tolerated
    }

    /// The failures in the window.
    pub fn failures(&self) -> u32 {
        self.failed_at.len() as u32
    }

    fn advance(&mut self) {
        self.seen += 1;
        if self
            .failed_at
            .front()
            .is_some_and(|at| self.seen - at >= self.size)
        {
            self.failed_at.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_share_is_a_percentage() {
        assert_eq!("0.5 %".parse::<Share>().unwrap().to_string(), "0.5%");
        for text in ["0.02", "-1%", "101%", "NaN%", "%"] {
            assert_eq!(
                text.parse::<Share>(),
                Err(HaltPolicyError::NotAShare),
                "{text}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_window_agrees_with_a_recount(
            percent in 0..100u32,
            size in 1..30u32,
            outcomes in prop::collection::vec(any::<bool>(), 0..100),
        ) {
            let policy = HaltPolicy::new(format!("{percent}%").parse().unwrap(), size).unwrap();
            let mut window = HaltWindow::new(&policy);
            for (index, &failed) in outcomes.iter().enumerate() {
                if failed { window.fail() } else { window.succeed() }
                let latest = outcomes[..=index].iter().rev().take(size as usize);
                let failures = latest.filter(|failed| **failed).count() as u32;
                prop_assert_eq!(window.failures(), failures);
                prop_assert_eq!(window.is_tripped(), failures * 100 > percent * size);
            }
        }
    }
}
