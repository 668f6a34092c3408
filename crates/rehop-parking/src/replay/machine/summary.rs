//! What a replay tells its observer, and its report.

use std::{collections::HashSet, time::Duration};

use rehop_core::duration;

use super::{Command, Fault, FaultKind, Machine, checks, items::State};
use crate::{
    Place,
    message::Identity,
    replay::report::{Evidence, Progress, ReplayReport, Stop},
};

const MAX_NOTICES: usize = 20;

impl Machine {
    /// The messages that may have been sent, and that no receipt has reported as done.
    pub(crate) fn unresolved(&self) -> HashSet<Identity> {
        let may_be_copied = |state| !matches!(state, State::Waiting | State::Left);
        (self.items.iter().enumerate())
            .filter(|(index, item)| may_be_copied(item.state) && !self.ledger.is_done(*index))
            .map(|(_, item)| item.identity)
            .collect()
    }

    /// For those who wait for the lot.
    pub(crate) fn how_far(&self) -> String {
        let mut text = format!("{} of {} moved", self.confirmed, self.items.len());
        if let Some(seconds) =
            (self.items.len() as u64 - self.confirmed).checked_div(self.options.rate.into())
        {
            let rounded = if seconds > 120 {
                seconds.next_multiple_of(60)
            } else {
                seconds.max(1)
            };
            text += &format!(
                ", about {} to go",
                duration::format(Duration::from_secs(rounded))
            );
        }
        text
    }

    /// The ids that are in the audit log, and whose messages were not moved after all.
    pub(crate) fn not_moved(&self) -> Vec<String> {
        (self.items.iter())
            .filter(|it| it.is_audited && !matches!(it.state, State::Confirmed | State::Moved))
            .map(|item| item.id.to_string())
            .collect()
    }

    pub(crate) fn report(mut self, place: Place, before: u64, after: Option<u64>) -> ReplayReport {
        let (evidence, failed_again) = (self.evidence(), self.failed_again());
        let succeeded = match evidence {
            Evidence::Inferred if self.flow.has_settled => self.confirmed - failed_again,
            _ => self.ledger.succeeded,
        };
        let in_doubt =
            (self.items.iter()).filter(|it| matches!(it.state, State::Confirmed | State::InDoubt));
        let p95 = self.ledger.handler_p95();
        let mut report = ReplayReport {
            id: self.id,
            place,
            depth_before: before,
            depth_after: after,
            selected: self.items.len() as u64 - self.returned_by_themselves,
            replayed: self.confirmed,
            edited: 0,
            archive: None,
            in_doubt: in_doubt.count() as u64,
            succeeded,
            discarded: self.ledger.discarded,
            failed_again,
            unknown: (self.confirmed)
                .saturating_sub(succeeded + self.ledger.discarded + failed_again),
            evidence,
            handler_p95_ms: p95.map(|it| it.as_micros() as f64 / 1e3),
            duplicates: self.ledger.duplicates,
            rate: self.flow.pace.measured(),
            passes: self.passes,
            samples: self.samples.judged,
            stopped: (self.stop).or(self.is_interrupted.then_some(Stop::Interrupted)),
            notices: self.notices,
            checks: Vec::new(),
        };
        report.checks = checks::all(&report, &self.ledger, &self.options);
        report
    }

    pub(super) fn fail(&mut self, Fault { kind, text }: Fault) {
        match (kind, &self.stop) {
            (FaultKind::Message, _) => self.notice(format!("{text}; it stays")),
            (FaultKind::Interrupted, None) => self.stop = Some(Stop::Interrupted),
            (_, None) => self.stop = Some(Stop::Error(text)),
            (FaultKind::Interrupted, _) | (_, Some(Stop::Error(_))) => {}
            (_, Some(_)) => self.notice(text),
        }
    }

    pub(super) fn notice(&mut self, text: String) {
        if self.notices.len() < MAX_NOTICES && !self.notices.contains(&text) {
            self.commands.push(Command::Notice(text.clone()));
            self.notices.push(text);
        }
    }

    pub(super) fn report_progress(&mut self) {
        self.reported_at = self.now;
        let progress = Progress {
            phase: self.phase(),
            selected: self.items.len() as u64,
            replayed: self.confirmed,
            succeeded: self.ledger.succeeded,
            failed_again: self.failed_again(),
        };
        self.commands.push(Command::Progress(progress));
    }
}
