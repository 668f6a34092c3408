use std::time::Duration;

/// Time that was lost is made up for only this far, so that a pause is not followed by a flood.
const CATCH_UP: Duration = Duration::from_millis(500);

/// When the next message may go.
#[derive(Default)]
pub(super) struct Pace {
    gap: Duration,
    due: Option<Duration>,
    /// The first and the latest counted message, and how many there were.
    span: Option<(Duration, Duration, u64)>,
}

impl Pace {
    pub(super) fn new(per_second: u32) -> Self {
        Self {
            gap: Duration::from_secs(1)
                .checked_div(per_second)
                .unwrap_or_default(),
            ..Self::default()
        }
    }

    pub(super) fn due_after(&self, now: Duration) -> Option<Duration> {
        self.due.filter(|due| *due > now)
    }

    /// A sample earns no credit for the wait that follows it, and is not measured.
    pub(super) fn sent_sample(&mut self, now: Duration) {
        self.due = Some(now + self.gap);
    }

    pub(super) fn sent(&mut self, now: Duration) {
        let (first, count) = self
            .span
            .map_or((now, 0), |(first, _, count)| (first, count));
        let earliest = now.saturating_sub(CATCH_UP).max(first);
        self.due = Some(self.due.unwrap_or(now).max(earliest) + self.gap);
        self.span = Some((first, now, count + 1));
    }

    pub(super) fn measured(&self) -> Option<f64> {
        let (first, last, count) = self.span.filter(|(first, last, _)| first < last)?;
        Some((count - 1) as f64 / (last - first).as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_timers_do_not_lower_the_rate() {
        let (mut pace, mut now) = (Pace::new(2_000), Duration::ZERO);
        for _ in 0..20_000 {
            now = pace
                .due_after(now)
                .map_or(now, |due| due + Duration::from_millis(3));
            pace.sent(now);
        }
        assert!((pace.measured().unwrap() - 2_000.0).abs() < 2.0);
    }

    #[test]
    fn a_pause_is_not_made_up_for() {
        let (mut pace, start) = (Pace::new(10), Duration::ZERO);
        pace.sent(start);
        let later = start + Duration::from_secs(60);
        let mut burst = 0;
        while pace.due_after(later).is_none() {
            pace.sent(later);
            burst += 1;
        }
        assert_eq!(burst, 6);
    }
}
