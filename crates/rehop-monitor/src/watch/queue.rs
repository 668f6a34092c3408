//! Everything that is remembered about one watched queue.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{
    counts::{self, Listing},
    flow::Flow,
    replays::{self, Tally},
    schedule::Schedule,
    survey::Survey,
};
use crate::{QueueStatus, alerts::ActiveAlerts, watched::WatchedQueue};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const SHARE_WINDOW: SignedDuration = SignedDuration::from_mins(5);
/// The broker's statistics have caught up with an exact count after this long.
const STATISTICS_LAG: SignedDuration = SignedDuration::from_secs(12);

pub(super) struct Tracker {
    vhost: String,
    queue: WatchedQueue,
    counts: QueueStatus,
    is_listed: bool,
    /// The dead letters that were pending at the last reading.
    pending: Option<u64>,
    flow: Flow,
    replays: Tally,
    scans: Schedule,
    survey: Option<Survey>,
    scan_error: Option<String>,
    /// The lot's depth as a scan found it, while the statistics are catching up with it.
    exact: Option<(Timestamp, u64)>,
    /// When the monitor, or a person through it, last held the lot.
    looked_at: Option<Timestamp>,
    pub(super) active_alerts: ActiveAlerts,
}

impl Tracker {
    pub(super) fn new(vhost: &str, queue: WatchedQueue, scan_interval: Duration) -> Self {
        Self {
            vhost: vhost.to_owned(),
            counts: counts::of(&queue, None).0,
            queue,
            is_listed: false,
            pending: None,
            flow: Flow::default(),
            replays: Tally::default(),
            scans: Schedule::new(scan_interval),
            survey: None,
            scan_error: None,
            exact: None,
            looked_at: None,
            active_alerts: ActiveAlerts::default(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.queue.name
    }

    pub(super) fn queue(&self) -> &WatchedQueue {
        &self.queue
    }

    pub(super) fn with_queue(self, queue: WatchedQueue) -> Self {
        Self { queue, ..self }
    }

    /// Whether the statistics may still count a look's consumers as the queue's own.
    pub(super) fn was_looked_at_lately(&self, now: Timestamp) -> bool {
        (self.looked_at).is_some_and(|at| now.duration_since(at) < STATISTICS_LAG)
    }

    pub(super) fn missing_queues(&self) -> usize {
        self.counts.missing.len()
    }

    pub(super) fn observe(&mut self, listing: Option<&Listing>, replays: Tally, now: Timestamp) {
        let (mut counts, reading) = counts::of(&self.queue, listing);
        if self.was_looked_at_lately(now) && self.counts.not_scanned().is_none() {
            counts.discovered.clone_from(&self.queue.discovered);
        }
        // Every dead letter is pending for a moment, so only what two readings share is stuck.
        let pending_before = std::mem::replace(&mut self.pending, counts.stuck);
        counts.stuck = counts
            .stuck
            .map(|now| pending_before.map_or(now, |then| now.min(then)));
        let before = std::mem::replace(&mut self.counts, counts).parked;
        let removed_before = self.flow.totals().removed;
        if let Some(reading) = reading {
            self.flow.add(reading, now);
        }
        self.is_listed = listing.is_some();
        self.replays = replays;
        let parked = self.counts.parked;
        self.exact = self.exact.filter(|&(_, exact)| {
            let is_catching_up =
                (before.min(Some(exact))..=before.max(Some(exact))).contains(&parked);
            is_catching_up && parked != Some(exact)
        });
        // No scan will tell that the oldest message has left.
        if self.counts.not_scanned().is_some() && parked < before {
            self.survey = None;
        }
        // Arrivals leave the oldest message as it is, but after a replay they may be failures.
        let had_no_age = self
            .survey
            .as_ref()
            .is_none_or(|survey| survey.oldest.is_none());
        let is_news = parked != before && (had_no_age || self.replayed(now) > 0);
        if parked < before || is_news || self.flow.totals().removed > removed_before {
            self.scans.hasten();
        }
        if self.parked(now) == Some(0) {
            self.emptied();
        }
    }

    pub(super) fn wants_scan(&self, now: Timestamp) -> bool {
        let lot = self.queue.lot();
        let has_lot = self.is_listed && !self.counts.missing.iter().any(|it| it == lot.queue());
        has_lot
            && self.counts.not_scanned().is_none()
            && self.parked(now) != Some(0)
            && self.scans.is_due(now)
    }

    pub(super) fn scanned(
        &mut self,
        found: Result<(Survey, u64), String>,
        start: Timestamp,
        end: Timestamp,
    ) {
        self.scans.done(start, end);
        self.scan_error = found.as_ref().err().cloned();
        match found {
            Ok((survey, depth)) => {
                (self.survey, self.exact) = (Some(survey), Some((end, depth)));
                self.looked_at = Some(end);
            }
            Err(_) => self.scans.hasten(),
        }
    }

    pub(super) fn counted(&mut self, depth: u64, now: Timestamp) {
        (self.exact, self.looked_at) = (Some((now, depth)), Some(now));
        if depth == 0 {
            self.emptied();
        }
    }

    pub(super) fn review(&mut self, now: Timestamp) -> QueueStatus {
        let parked = self.parked(now);
        let survey = self.survey.as_ref();
        let age = |oldest| now.duration_since(oldest).as_secs().max(0).cast_unsigned();
        let seen_arriving = self.flow.within(MINUTE, now).map(|flow| flow.parked);
        let found_new = survey.map(|survey| survey.within(MINUTE, now).all);
        let status = QueueStatus {
            vhost: self.vhost.clone(),
            parked,
            oldest_parked_seconds: match parked {
                Some(0) => Some(0),
                _ => parked.and(survey).and_then(|survey| survey.oldest).map(age),
            },
            scanned_at: survey.map(|survey| survey.at),
            scan_error: self.scan_error.clone(),
            parked_last_minute: parked.and(seen_arriving.max(found_new)),
            parked_share: parked.and_then(|_| self.parked_share(now)),
            replay_success: parked.and_then(|_| self.replay_success(now)),
            parked_total: self.flow.totals().parked,
            acked_total: self.flow.totals().acked,
            ..self.counts.clone()
        };
        self.active_alerts.review_queue(&self.queue, &status, now);
        status
    }

    fn emptied(&mut self) {
        (self.survey, self.scan_error) = (None, None);
        self.scans.hasten();
    }

    fn parked(&self, now: Timestamp) -> Option<u64> {
        let exact = (self.exact)
            .filter(|(at, _)| self.is_listed && now.duration_since(*at) < STATISTICS_LAG);
        exact.map(|(_, depth)| depth).or(self.counts.parked)
    }

    /// The middleware acks what it parks, so the acks are the whole throughput.
    fn parked_share(&self, now: Timestamp) -> Option<f64> {
        self.queue.ladder.as_ref()?;
        let flow = self.flow.within(SHARE_WINDOW, now)?;
        share(flow.parked, flow.acked)
    }

    fn replay_success(&self, now: Timestamp) -> Option<f64> {
        let parked_again = self
            .survey
            .as_ref()
            .map_or(0, |it| it.within(replays::WINDOW, now).again);
        // More came back than the log has sent, so someone replays with a log of their own.
        let sent = if parked_again > self.replays.sent {
            self.replayed(now)
        } else {
            self.replays.sent
        };
        let failed = parked_again.max(self.replays.failed);
        // Copies that no consumer has taken have not succeeded.
        let has_outcome = sent > 0 && (failed > 0 || self.replays.succeeded > 0);
        share(sent.saturating_sub(failed), sent).filter(|_| has_outcome)
    }

    /// An upper bound, since the broker cannot tell a replay from a discard.
    fn replayed(&self, now: Timestamp) -> u64 {
        let removed = self
            .flow
            .within(replays::WINDOW, now)
            .map_or(0, |flow| flow.removed);
        removed.max(self.replays.sent)
    }
}

fn share(part: u64, whole: u64) -> Option<f64> {
    let whole = whole.max(part);
    (whole > 0).then(|| part as f64 / whole as f64)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        fixture::{at, orders},
        watch::counts::tests::{holding, listing},
    };

    fn observe(tracker: &mut Tracker, second: i64, parked: u64, removed: u64, acked: u64) {
        let (mut work, mut lot) = (holding(0, 0, 0), holding(parked, 0, 0));
        work["message_stats"] = json!({"ack": acked});
        lot["message_stats"] = json!({"ack": removed});
        let listing = listing(&[("orders", work), ("orders.parked", lot)]);
        tracker.observe(Some(&listing), Tally::default(), at(second));
    }

    fn scan(tracker: &mut Tracker, second: i64, messages: &[(i64, bool)]) {
        let mut survey = Survey::new(at(second));
        for &(parked_at, was_replayed) in messages {
            survey.add(Some(at(parked_at)), was_replayed);
        }
        tracker.scanned(Ok((survey, messages.len() as u64)), at(second), at(second));
    }

    fn tracker() -> Tracker {
        Tracker::new("/", orders(), Duration::from_mins(10))
    }

    #[test]
    fn a_lot_is_scanned_again_only_when_something_has_left_it() {
        let tracker = &mut tracker();
        observe(tracker, 0, 0, 0, 0);
        assert!(!tracker.wants_scan(at(0)));
        observe(tracker, 100, 2, 0, 0);
        assert!(tracker.wants_scan(at(100)));
        scan(tracker, 100, &[(95, false), (90, false)]);
        observe(tracker, 200, 9, 0, 0);
        assert!(!tracker.wants_scan(at(200)));
        assert_eq!(tracker.review(at(200)).oldest_parked_seconds, Some(110));
        observe(tracker, 205, 8, 0, 0);
        assert!(tracker.wants_scan(at(205)));
        observe(tracker, 210, 0, 0, 0);
        observe(tracker, 215, 1, 0, 0);
        assert_eq!(tracker.review(at(215)).oldest_parked_seconds, None);
    }

    #[test]
    fn lagging_statistics_do_not_undo_an_exact_count() {
        let tracker = &mut tracker();
        observe(tracker, 0, 12, 0, 0);
        tracker.counted(0, at(1));
        for (second, statistics, shown) in [(2, 12, 0), (5, 7, 0), (8, 0, 0), (9, 2, 2)] {
            observe(tracker, second, statistics, 0, 0);
            assert_eq!(tracker.review(at(second)).parked, Some(shown));
        }
    }

    #[test]
    fn a_dead_letter_in_passing_is_not_stuck() {
        let tracker = &mut tracker();
        for (pending, stuck) in [(0, 0), (5, 0), (0, 0), (3, 0), (4, 3)] {
            let listing = listing(&[("orders", holding(0, 0, pending))]);
            tracker.observe(Some(&listing), Tally::default(), at(0));
            assert_eq!(tracker.review(at(0)).stuck, Some(stuck));
        }
    }

    #[test]
    fn one_scan_gives_the_last_minutes_arrivals() {
        let tracker = &mut tracker();
        observe(tracker, 1_000, 3, 0, 0);
        assert_eq!(tracker.review(at(1_000)).parked_last_minute, None);
        scan(
            tracker,
            1_000,
            &[(940, false), (941, false), (99_999, false)],
        );
        assert_eq!(tracker.review(at(1_000)).parked_last_minute, Some(2));
        assert_eq!(tracker.review(at(1_060)).parked_last_minute, Some(0));
    }

    #[test]
    fn shares_come_from_the_brokers_counts_where_no_log_has_the_replay() {
        let tracker = &mut tracker();
        observe(tracker, 0, 4, 0, 0);
        observe(tracker, 5, 0, 4, 0);
        assert_eq!(
            tracker.review(at(5)).replay_success,
            None,
            "it may have been a discard"
        );
        observe(tracker, 10, 1, 4, 50);
        scan(tracker, 10, &[(9, true)]);
        let status = tracker.review(at(10));
        assert_eq!(
            (status.replay_success, status.parked_share),
            (Some(0.75), Some(0.02))
        );
        let status = tracker.review(at(4_000));
        assert_eq!((status.replay_success, status.parked_share), (None, None));
    }
}
