//! What must hold when a message is sent, and when the replay ends.

use super::*;
use crate::Place;

impl Simulation {
    pub(super) fn check_send(&mut self, index: usize) {
        let (options, items) = (&self.machine.options, &self.machine.items);
        let message = &mut self.messages[index];
        assert!(message.is_audited, "sent before it was audited");
        assert!(!std::mem::replace(&mut message.is_sent, true), "sent twice");
        assert!(
            !self.must_stop && self.machine.stop.is_none(),
            "sent after a stop"
        );
        assert!(!self.is_scan_broken, "sent while the lot was not held");
        let bytes: usize = self.in_flight.iter().map(|it| items[*it].body_bytes).sum();
        assert!(
            (self.in_flight.len() as u64) < options.window && bytes < 8 << 20,
            "the window was passed"
        );
        if let Some(gap) = ms(1_000).checked_div(options.rate) {
            let due = self.due.unwrap_or(self.now);
            assert!(self.now >= due, "the rate was passed");
            self.due = Some(due.max(self.now.saturating_sub(ms(500))) + gap);
        }
        match items[index].is_sample {
            true => self.open_samples.push(index),
            false => assert!(self.open_samples.is_empty(), "a sample was not waited for"),
        }
        assert!(self.open_samples.len() <= 10, "too many samples at once");
        if self.shows_failures && options.max_failures < 1.0 {
            let sent = self.handled + (self.work_queue.len() + self.in_flight.len()) as u64;
            let good = self.handled.min(self.breaks_after);
            // It takes eleven failures among 50 outcomes to stop a replay.
            let most = (16 + good / 4).max(options.rate.into()) + 11;
            assert!(
                sent.saturating_sub(self.breaks_after) <= most,
                "a broken handler got too many"
            );
        }
    }

    pub(super) fn check_end(self) -> ReplayReport {
        let (not_moved, selected) = (self.machine.not_moved(), self.messages.len() as u64);
        let audited = self.messages.iter().filter(|it| it.is_audited).count() as u64;
        let confirmed: u64 = self.lot.iter().map(|twins| twins.confirmed).sum();
        let in_both = |twins: &Twins| (twins.confirmed - twins.acked).min(twins.parked);
        let doubled = self.lot.iter().map(in_both).sum::<u64>() + self.unconfirmed_copies;
        let place = Place {
            broker: String::new(),
            cluster: None,
            version: None,
            vhost: String::new(),
            queue: None,
            lot: String::new(),
        };
        let report = self.machine.report(place, selected, None);
        let outcomes = report.succeeded + report.discarded + report.failed_again + report.unknown;
        assert!(self.scan.is_empty(), "the lot was not handed back");
        assert_eq!((report.selected, report.replayed), (selected, confirmed));
        assert!(
            (confirmed..=confirmed + self.unconfirmed_copies).contains(&outcomes),
            "the outcomes do not add up"
        );
        assert!(
            confirmed + not_moved.len() as u64 >= audited,
            "the audit log is wrong"
        );
        assert!(doubled <= report.in_doubt, "a duplicate was not reported");
        assert!(
            confirmed == selected || !report.passed(),
            "a replay that left messages has passed"
        );
        report
    }
}
