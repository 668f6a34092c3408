//! What is printed for each seed, and at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::command::Ending;
use crate::fault::{Fault, Kind};
use crate::ledger::Counts;
use crate::scenario::{Api, Job, Scenario, Step};

/// How many faults of one kind a seed shows.
const EXAMPLES: usize = 4;

#[derive(Default)]
pub(crate) struct Report {
    seed: u64,
    summary: String,
    scenario: String,
    outcomes: Vec<Outcome>,
    pub(crate) transcripts: Vec<String>,
    pub(crate) counts: Counts,
    pub(crate) faults: Vec<Fault>,
    pub(crate) took: Duration,
}

pub(crate) struct Outcome {
    pub(crate) step: Step,
    pub(crate) ending: Ending,
    /// A kill came while the command was under way.
    pub(crate) killed: bool,
    /// The vhost's objects differ afterwards.
    pub(crate) changed: bool,
}

#[derive(Default, Serialize)]
pub(crate) struct Totals {
    seeds: usize,
    /// The kinds of fault of each seed that failed.
    failed: BTreeMap<u64, BTreeSet<Kind>>,
    commands: BTreeMap<Job, Tally>,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Default, Serialize)]
struct Tally {
    ran: usize,
    refused: usize,
    finished: usize,
    changed: usize,
    killed: usize,
}

impl Report {
    pub(crate) fn new(seed: u64, version: &str, scenario: &Scenario) -> Self {
        Self {
            seed,
            summary: format!("on {version}: {scenario}"),
            scenario: format!("{scenario:?}"),
            ..Self::default()
        }
    }

    /// A seed that did not come to a verdict.
    pub(crate) fn broken(seed: u64, error: &anyhow::Error) -> Self {
        Self {
            seed,
            faults: vec![Kind::Harness.because(format!("{error:#}"))],
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, outcome: Outcome) {
        if let Ending::Unfinished(why) = &outcome.ending {
            let detail = format!("{}: {why}", outcome.step.job);
            self.faults.push(Kind::Unfinished.because(detail));
        }
        self.outcomes.push(outcome);
    }

    pub(crate) fn kills(&self) -> usize {
        self.outcomes.iter().filter(|step| step.killed).count()
    }

    pub(crate) fn passed(&self) -> bool {
        self.faults.is_empty()
    }

    fn kinds(&self) -> BTreeSet<Kind> {
        self.faults.iter().map(|fault| fault.kind).collect()
    }

    /// One line, and below it the details if the seed failed or they are asked for.
    pub(crate) fn text(&self, verbose: bool) -> String {
        let verdict = if self.passed() {
            "passed".to_owned()
        } else {
            format!("FAILED ({})", list(self.kinds()))
        };
        let mut text = format!(
            "seed {} {verdict} in {:.0?} | {} | {} | {}\n",
            self.seed,
            self.took,
            list(&self.outcomes),
            self.counts,
            self.summary,
        );
        if verbose || !self.passed() {
            let details = self.details().join("\n");
            let lines = details.lines().filter(|line| !line.trim().is_empty());
            text.extend(lines.map(|line| format!("    {line}\n")));
        }
        text
    }

    fn details(&self) -> Vec<String> {
        let mut details = Vec::new();
        for kind in self.kinds() {
            let faults = || self.faults.iter().filter(|fault| fault.kind == kind);
            let examples = faults().take(EXAMPLES);
            details.extend(examples.map(|fault| format!("{kind}: {}", fault.detail)));
            if let more @ 1.. = faults().skip(EXAMPLES).count() {
                details.push(format!("{kind}: {more} more"));
            }
        }
        details.push(self.scenario.clone());
        details.extend(self.transcripts.iter().cloned());
        details
    }
}

impl Totals {
    pub(crate) fn add(&mut self, report: &Report) {
        self.seeds += 1;
        if !report.passed() {
            self.failed.insert(report.seed, report.kinds());
        }
        self.counts.confirmed += report.counts.confirmed;
        self.counts.lost += report.counts.lost;
        self.counts.duplicated += report.counts.duplicated;
        for outcome in &report.outcomes {
            let tally = self.commands.entry(outcome.step.job).or_default();
            tally.ran += 1;
            tally.refused += usize::from(outcome.ending == Ending::Refused);
            tally.finished += usize::from(outcome.ending == Ending::Finished);
            tally.changed += usize::from(outcome.changed);
            tally.killed += usize::from(outcome.killed);
        }
    }

    pub(crate) fn passed(&self) -> bool {
        self.failed.is_empty()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.step.job)?;
        if self.step.api != Api::Up {
            write!(f, " (API {:?})", self.step.api)?;
        }
        if self.killed {
            write!(f, " killed and")?;
        }
        f.write_str(match self.ending {
            Ending::Refused => " refused",
            Ending::Finished if self.step.job == Job::Prune && !self.changed => " kept all",
            Ending::Finished => " finished",
            Ending::Undone => " undone",
            Ending::Unfinished(_) => " UNFINISHED",
        })
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} confirmed, {} lost, {} duplicated",
            self.confirmed, self.lost, self.duplicated
        )
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "\ncommand    ran  refused  finished  changed objects  killed under way"
        )?;
        for (job, tally) in &self.commands {
            writeln!(
                f,
                "{job:8} {:5} {:8} {:9} {:16} {:17}",
                tally.ran, tally.refused, tally.finished, tally.changed, tally.killed
            )?;
        }
        let (seeds, failed) = (self.seeds, self.failed.len());
        writeln!(f, "{seeds} seeds, {failed} failed; {}", self.counts)?;
        for (seed, kinds) in &self.failed {
            writeln!(f, "seed {seed}: {}", list(kinds))?;
        }
        Ok(())
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}
