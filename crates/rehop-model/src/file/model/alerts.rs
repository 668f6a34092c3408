use std::time::Duration;

/// The alert thresholds of one work queue. `None` and `false` mean that the alert is off.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Alerts {
    /// Fires when the parking lot has not been empty for this long. Default: 5 minutes.
    pub parked_for: Option<Duration>,
    /// Fires when more messages than this are parked in a minute. Default: 10.
    pub parked_per_minute: Option<u32>,
    /// Fires when the oldest parked message is older than this. Default: 24 hours.
    pub oldest_parked: Option<Duration>,
    /// Fires when less than this share of replayed messages succeed, from 0 to 1. Default: 0.8.
    pub replay_success: Option<f64>,
    /// Fires when more than this share of the throughput is parked, from 0 to 1. Default: 0.01.
    pub parked_share: Option<f64>,
    /// Fires when dead letters have been stuck for this long. Default: 5 minutes.
    pub stuck_for: Option<Duration>,
    /// Fires when the queue has had no consumer for this long. Default: 5 minutes.
    pub no_consumer_for: Option<Duration>,
    /// Fires when the oldest parked message has less than this share of its retention left,
    /// from 0 to 1. Default: 0.1.
    pub retention_left: Option<f64>,
    /// Fires when a consumer has halted. Default: on.
    pub halted: bool,
    /// Fires when the broker differs from the file. Default: on.
    pub drift: bool,
}

impl Alerts {
    /// How many are on.
    pub(crate) fn count(&self) -> usize {
        let times = [
            self.parked_for,
            self.oldest_parked,
            self.stuck_for,
            self.no_consumer_for,
        ];
        let shares = [self.replay_success, self.parked_share, self.retention_left];
        let others = [self.parked_per_minute.is_some(), self.halted, self.drift];
        times.iter().flatten().count()
            + shares.iter().flatten().count()
            + others.iter().filter(|is_on| **is_on).count()
    }

    pub(crate) const OFF: Self = Self {
        parked_for: None,
        parked_per_minute: None,
        oldest_parked: None,
        replay_success: None,
        parked_share: None,
        stuck_for: None,
        no_consumer_for: None,
        retention_left: None,
        halted: false,
        drift: false,
    };
}

impl Default for Alerts {
    fn default() -> Self {
        let five_minutes = Some(Duration::from_mins(5));
        Self {
            parked_for: five_minutes,
            parked_per_minute: Some(10),
            oldest_parked: Some(Duration::from_hours(24)),
            replay_success: Some(0.8),
            parked_share: Some(0.01),
            stuck_for: five_minutes,
            no_consumer_for: five_minutes,
            retention_left: Some(0.1),
            halted: true,
            drift: true,
        }
    }
}
