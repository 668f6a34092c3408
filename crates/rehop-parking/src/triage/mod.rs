//! Acting on parked messages by rule.

mod escalate;
mod escalation_log;
mod replays;
mod sort;
mod state;

use std::{collections::HashSet, path::PathBuf};

use jiff::Timestamp;
use rehop_broker::Chain;
use rehop_model::{Escalation, TriageAction, TriageRule};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use self::{
    escalation_log::EscalationLog,
    replays::ReplayCounts,
    sort::{DueReplay, RuleMatches, Sorter},
};
use crate::{
    AuditLog, Error, Filter, Keep, ParkingLot, Preview, Replay, Stop,
    access::{LotSession, Source},
    error::Result,
    look::Survey,
};

/// One round of triage that is about to run. See [`ParkingLot::triage`].
#[derive(Debug)]
#[must_use]
pub struct Triage {
    lot: ParkingLot,
    rules: Vec<TriageRule>,
    audit: AuditLog,
    folder: PathBuf,
    unmatched_to: Option<Escalation>,
    is_dry: bool,
    rate: u32,
}

/// What one round of triage did, or would do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TriageReport {
    /// The queue that holds the parked messages.
    pub lot: String,
    /// The messages in it before.
    pub depth: u64,
    /// Whether nothing was done.
    pub dry_run: bool,
    /// One entry for each rule, in order.
    pub rules: Vec<RuleReport>,
    /// The messages that no rule matched.
    pub unmatched: RuleReport,
}

/// What one rule did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RuleReport {
    /// Its name.
    pub name: String,
    /// `replay`, `discard` or `escalate`.
    pub action: &'static str,
    /// The messages that were due for the action.
    pub due: u64,
    /// Those that it was done to.
    pub done: u64,
    /// Those that match and stay: too young, past the rule's limit, or escalated before.
    pub waiting: u64,
    /// Why not all that were due were done.
    pub problem: Option<String>,
}

impl ParkingLot {
    /// Gives each message to the first rule that matches it. A message that has used up a rule's
    /// replays goes on to the later rules. What none matches is escalated once, and stays.
    ///
    /// `folder` keeps the archives of discarded messages, and which were replayed or escalated.
    pub fn triage(
        &self,
        rules: &[TriageRule],
        folder: impl Into<PathBuf>,
        audit: &AuditLog,
    ) -> Triage {
        let last_escalation = rules.iter().rev().find_map(|rule| match &rule.action {
            TriageAction::Escalate(to) => Some(to.clone()),
            _ => None,
        });
        Triage {
            lot: self.clone(),
            rules: rules.to_vec(),
            audit: audit.clone(),
            folder: folder.into(),
            unmatched_to: last_escalation,
            is_dry: false,
            rate: Replay::DEFAULT_RATE,
        }
    }
}

impl Triage {
    /// Who is told of unmatched messages; by default, whom the last escalating rule tells. With
    /// neither, they are logged as a warning.
    pub fn escalate_unmatched_to(mut self, to: Escalation) -> Self {
        self.unmatched_to = Some(to);
        self
    }

    /// Only counts.
    pub fn dry_run(self, is_dry: bool) -> Self {
        Self { is_dry, ..self }
    }

    /// The rate of its replays.
    pub fn rate(self, rate: u32) -> Self {
        Self { rate, ..self }
    }

    /// Stops in good order when this is cancelled.
    pub fn stop_on(mut self, stop: CancellationToken) -> Self {
        self.lot = self.lot.stop_on(stop);
        self
    }

    /// Whether no rule has a mistake that keeps it from matching.
    #[doc(hidden)]
    pub fn has_sound_rules(&self) -> bool {
        let sorter = Sorter::new(&self.rules, None, Timestamp::now());
        sorter.by_rule.iter().all(|rule| rule.fault.is_none())
    }

    /// Runs it. One rule's failure is in the report, and does not keep the others from running.
    /// With a mistake in any rule it only counts, since that rule's messages would go to the next.
    pub async fn run(mut self) -> Result<TriageReport> {
        self.is_dry |= !self.has_sound_rules();
        let (place, now) = (self.lot.place().await?, Timestamp::now());
        let mut escalations = EscalationLog::load(&self.folder, &place)?;
        let mut replays = ReplayCounts::load(&self.folder, &place, now)?;
        let mut sorter = Sorter::new(&self.rules, self.unmatched_to.clone(), now);
        (sorter.escalated, sorter.replayed) = (escalations.escalated.clone(), replays.all());
        let all = Filter::default();
        let (sorter, survey) = self.lot.survey(&all, sorter, Sorter::add).await?;
        if !self.is_dry {
            replays.keep_recent(&sorter.parked_again)?;
            escalations.keep_only(sorter.still_parked)?;
        }
        let mut rules = Vec::new();
        for rule in sorter.by_rule {
            rules.push(
                self.act(rule, &survey, &mut escalations, &mut replays)
                    .await,
            );
        }
        let unmatched = self.act(sorter.unmatched, &survey, &mut escalations, &mut replays);
        Ok(TriageReport {
            lot: self.lot.lot.queue().to_owned(),
            depth: survey.depth,
            dry_run: self.is_dry,
            rules,
            unmatched: unmatched.await,
        })
    }

    async fn act(
        &self,
        matches: RuleMatches,
        survey: &Survey,
        escalations: &mut EscalationLog,
        replays: &mut ReplayCounts,
    ) -> RuleReport {
        let (name, action) = (&matches.name, &matches.action);
        let due = matches
            .due
            .finish(&matches.filter, survey.depth, &survey.variants);
        let mut report = RuleReport {
            name: name.to_owned(),
            action: match action {
                Some(TriageAction::Replay { .. }) => "replay",
                Some(TriageAction::Discard { .. }) => "discard",
                _ => "escalate",
            },
            due: due.matched,
            done: 0,
            waiting: matches.waiting,
            problem: matches.fault,
        };
        if self.is_dry || due.matched == 0 {
            return report;
        }
        if self.lot.stop.is_cancelled() {
            report.problem = Some(Stop::Interrupted.to_string());
            return report;
        }
        let audit = self.audit.because(&format!("triage rule {name:?}"));
        let outcome = match action {
            Some(TriageAction::Replay { .. }) => {
                self.replay(&due, &matches.to_replay, &audit, replays).await
            }
            Some(TriageAction::Discard { archive, .. }) => {
                let keep = match archive {
                    true => Keep::InFolder(self.folder.join("discarded")),
                    false => Keep::Nothing,
                };
                match self.lot.discard(&due, keep, &audit).await {
                    Err(error @ Error::Interrupted { done, .. }) => {
                        Ok((done, Some(error.to_string())))
                    }
                    discarded => discarded.map(|report| (report.discarded, None)),
                }
            }
            Some(TriageAction::Escalate(to)) => {
                self.escalate(name, Some(to), &due, escalations).await
            }
            _ => self.escalate(name, None, &due, escalations).await,
        };
        (report.done, report.problem) =
            outcome.unwrap_or_else(|error| (0, Some(Chain(&error).to_string())));
        report
    }

    /// Counts each replay before it begins, so that a kill allows one too few, never one too many.
    async fn replay(
        &self,
        due: &Preview,
        messages: &[DueReplay],
        audit: &AuditLog,
        counts: &mut ReplayCounts,
    ) -> Result<(u64, Option<String>)> {
        // Otherwise each round would move one more sample into a queue that nobody reads.
        if self.lacks_consumer().await? {
            return Ok((0, Some(Stop::NoConsumer.to_string())));
        }
        counts.set((messages.iter()).map(|it| (it.lineage, it.replays.saturating_add(1))))?;
        let replay = self.lot.replay(due, audit).rate(self.rate);
        let outcome = replay.run_and_list_unresolved().await;
        let spent: HashSet<_> = (messages.iter())
            .filter(|it| (outcome.as_ref()).is_ok_and(|(_, all)| all.contains(&it.identity)))
            .map(|it| it.lineage)
            .collect();
        let unspent = messages.iter().filter(|it| !spent.contains(&it.lineage));
        let saved = counts.set(unspent.map(|it| (it.lineage, it.replays)));
        let (report, _) = outcome?;
        let failed = report
            .checks
            .iter()
            .find(|it| it.verdict == crate::Verdict::Fail);
        let problem = failed.map(|check| format!("{}: {}", check.name, check.detail));
        let unsaved = saved.err().map(|error| Chain(&error).to_string());
        Ok((report.replayed, problem.or(unsaved)))
    }

    /// Asks twice, since a slow quorum queue answers zero.
    async fn lacks_consumer(&self) -> Result<bool> {
        let Some(queue) = self.lot.lot.work_queue() else {
            return Ok(false);
        };
        let mut session = LotSession::connect(&self.lot).await?;
        let asking = async { Ok([session.counts(queue).await?, session.counts(queue).await?]) };
        let answers: Result<_> = asking.await;
        session.close().await;
        let mut answers = answers?.into_iter().flatten();
        Ok(answers.all(|counts| counts.consumers == 0 && counts.source != Source::Unknown))
    }

    /// Remembers only after telling, so that a failure is told again rather than never.
    async fn escalate(
        &self,
        rule: &str,
        to: Option<&Escalation>,
        due: &Preview,
        escalations: &mut EscalationLog,
    ) -> Result<(u64, Option<String>)> {
        if let Err(problem) = escalate::notify(to, rule, &escalations.place, due).await {
            return Ok((0, Some(problem)));
        }
        escalations.add(due.identities())?;
        Ok((due.matched, None))
    }
}

impl TriageReport {
    /// Whether every rule did all that was due.
    pub fn passed(&self) -> bool {
        (self.rules.iter().chain([&self.unmatched])).all(|rule| rule.problem.is_none())
    }
}
