//! What a run tells its observer, and its report.

use std::collections::HashSet;

use rehop_broker::Chain;
use tokio::time::Instant;

use super::{
    Evidence, Phase, Progress, ReplayEvent, ReplayReport, Stop, checks, run::ReplayRun,
    selected::State,
};
use crate::{Error, access::Source, message::Identity};

const MAX_NOTICES: usize = 20;

impl ReplayRun {
    pub(super) fn fail(&mut self, error: &Error) {
        let text = Chain(error).to_string();
        match &self.stop {
            _ if matches!(error, Error::Interrupted { .. }) => {
                self.stop.get_or_insert(Stop::Interrupted);
            }
            None => self.stop = Some(Stop::Error(text)),
            Some(Stop::Error(_)) => {}
            Some(_) => self.notice(&text),
        }
    }

    pub(super) fn notice(&mut self, text: &str) {
        if self.notices.len() < MAX_NOTICES && !self.notices.iter().any(|known| known == text) {
            (self.replay.observer)(ReplayEvent::Notice(text));
            self.notices.push(text.to_owned());
        }
    }

    pub(super) fn report_progress(&mut self, phase: Phase) {
        self.told_at = Instant::now();
        let progress = Progress {
            phase,
            selected: self.selected_messages.items.len() as u64,
            replayed: self.confirmed,
            succeeded: self.ledger.succeeded,
            failed_again: self.failed_again(),
        };
        (self.replay.observer)(ReplayEvent::Progress(progress));
    }

    /// The messages that may have been sent, and that no receipt has reported as done.
    pub(super) fn unresolved(&self) -> HashSet<Identity> {
        (self.selected_messages.items.iter().enumerate())
            .filter(|(index, item)| item.may_be_copied && !self.ledger.is_done(*index))
            .map(|(_, item)| item.identity)
            .collect()
    }

    pub(super) async fn finish(mut self) -> ReplayReport {
        self.report_progress(Phase::Settling);
        if self.replay.stop.is_cancelled() {
            self.stop.get_or_insert(Stop::Interrupted);
        }
        let counts = self.session.lot_counts().await;
        let counts = counts.inspect_err(|error| self.fail(error)).ok();
        let depth_after = (counts.filter(|it| it.source == Source::Queue)).map(|it| it.ready);
        self.publisher.close(&mut self.session).await;
        let (evidence, failed_again) = (self.evidence(), self.failed_again());
        let succeeded = match evidence {
            Evidence::Inferred if self.steering.has_settled => self.confirmed - failed_again,
            _ => self.ledger.succeeded,
        };
        let mut report = ReplayReport {
            id: self.log.id.clone(),
            place: self.session.place(),
            depth_before: self.depth_before,
            depth_after,
            selected: self.selected_messages.items.len() as u64,
            replayed: self.confirmed,
            in_doubt: self.unconfirmed_for_good + self.selected_messages.count(State::Confirmed),
            succeeded,
            discarded: self.ledger.discarded,
            failed_again,
            unknown: (self.confirmed)
                .saturating_sub(succeeded + self.ledger.discarded + failed_again),
            evidence,
            handler_p95_ms: self
                .ledger
                .handler_p95()
                .map(|it| it.as_micros() as f64 / 1e3),
            duplicates: self.ledger.duplicates,
            rate: self.steering.pace.measured(),
            passes: self.passes,
            samples: self.steering.samples,
            stopped: self.stop,
            notices: self.notices,
            checks: Vec::new(),
        };
        report.checks = checks::all(&report, &self.ledger, &self.replay.options);
        self.session.close().await;
        let not_moved: Vec<_> = (self.selected_messages.items.iter())
            .filter(|it| it.is_announced && !matches!(it.state, State::Confirmed | State::Moved))
            .map(|item| item.id.to_string())
            .collect();
        if let Err(error) = self.log.end(&report, &not_moved) {
            let text = Chain(&error).to_string();
            (self.replay.observer)(ReplayEvent::Notice(&text));
            report.notices.push(text);
        }
        report
    }
}
