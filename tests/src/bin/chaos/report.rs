//! What a run found.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::faults::{Fault, Incident};
use crate::ledger::Balance;
use crate::operator::Job;
use crate::run::Run;

#[derive(Serialize)]
pub(crate) struct Report {
    seed: u64,
    broker: String,
    seconds: u64,
    #[serde(flatten)]
    balance: Balance,
    /// Missing messages that no queue can be holding.
    lost: u64,
    /// What queues other than the parking lot still held at the end.
    stuck: BTreeMap<String, u64>,
    first_missing: Vec<u64>,
    /// With `--keys`.
    out_of_order: Option<u64>,
    faults: Vec<Incident>,
    jobs: BTreeMap<Job, usize>,
    messages_sent_by: BTreeMap<Job, u64>,
    jobs_run_again: usize,
    consumer_restarts: usize,
    memory: Option<Memory>,
    cut_short: Option<String>,
}

/// A consumer's median resident size in the second and the last quarter of a soak, in KiB.
#[derive(Serialize)]
struct Memory {
    early: u64,
    late: u64,
}

impl Report {
    pub(crate) fn new(
        run: &Run<'_>,
        stuck: BTreeMap<String, u64>,
        error: Option<anyhow::Error>,
        took: Duration,
    ) -> Self {
        let ledger = run.ledger();
        let balance = ledger.balance();
        Self {
            seed: run.options.seed,
            broker: run.stage.description.clone(),
            seconds: took.as_secs(),
            lost: balance.missing.saturating_sub(stuck.values().sum()),
            balance,
            stuck,
            first_missing: ledger.missing().take(20).collect(),
            out_of_order: run.options.keys.map(|keys| ledger.out_of_order(keys)),
            faults: run.incidents.take(),
            jobs: run.operator.done.take(),
            messages_sent_by: run.operator.sent.take(),
            jobs_run_again: run.operator.reruns.get(),
            consumer_restarts: run.fleet.restarts(),
            memory: Memory::of(&run.memory.borrow()),
            cut_short: error.map(|error| format!("{error:#}")),
        }
    }

    pub(crate) fn passed(&self) -> bool {
        // A consumer that was started again during a soak has hidden its growth.
        let flat = |memory: &Memory| memory.is_flat() && self.consumer_restarts == 0;
        self.balance.missing == 0
            && self.stuck.is_empty()
            && self
                .out_of_order
                .is_none_or(|count| count + self.balance.parked == 0)
            && self.balance.calls_past_limit == 0
            && self.memory.as_ref().is_none_or(flat)
            && self.cut_short.is_none()
    }
}

impl Memory {
    fn of(samples: &[u64]) -> Option<Self> {
        let quarter = samples.len().div_ceil(4);
        Some(Self {
            early: median(
                samples
                    .iter()
                    .skip(samples.len() / 4)
                    .take(quarter)
                    .copied(),
            )?,
            late: median(samples.iter().rev().take(quarter).copied())?,
        })
    }

    fn is_flat(&self) -> bool {
        self.late <= self.early + self.early / 10
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { balance, .. } = self;
        writeln!(
            f,
            "{}; seed {}; {}s\n",
            self.broker, self.seed, self.seconds
        )?;
        let sent_by = |job| self.messages_sent_by.get(&job).copied().unwrap_or(0);
        let overlapping = self.faults.iter().filter(|it| it.met_another).count();
        let rows = [
            ("confirmed", balance.confirmed),
            ("handled", balance.handled),
            ("parked", balance.parked),
            ("lost", self.lost),
            ("stuck", self.stuck.values().sum()),
            ("duplicated", balance.duplicated),
            ("handler calls", balance.calls),
            ("  of an attempt again", balance.calls_repeated),
            ("  past the limit", balance.calls_past_limit),
            ("never confirmed", balance.unconfirmed),
            ("replays", self.jobs(Job::Replay)),
            ("  messages", sent_by(Job::Replay)),
            ("runs of retry-now", self.jobs(Job::RetryNow)),
            ("  messages", sent_by(Job::RetryNow)),
            ("retry policy changes", self.jobs(Job::ChangePolicy)),
            ("migrations", self.jobs(Job::Migrate)),
            ("renames", self.jobs(Job::Rename)),
            ("commands run again", self.jobs_run_again as u64),
            ("consumer restarts", self.consumer_restarts as u64),
            ("overlapping faults", overlapping as u64),
        ];
        for (name, count) in rows
            .into_iter()
            .chain(self.out_of_order.map(|count| ("out of order", count)))
        {
            writeln!(f, "{name:<22}{count:>9}")?;
        }

        let mut recoveries = BTreeMap::<Fault, Vec<f64>>::new();
        for incident in &self.faults {
            recoveries
                .entry(incident.fault)
                .or_default()
                .push(incident.recovery_seconds);
        }
        writeln!(
            f,
            "\n{:<22}{:>9}   recovery: median, longest",
            "faults",
            self.faults.len()
        )?;
        for (fault, seconds) in recoveries {
            let longest = seconds.iter().copied().fold(0.0, f64::max);
            let (count, median) = (seconds.len(), median(seconds).unwrap_or(0.0));
            writeln!(f, "  {fault:<20}{count:>9}{median:>18.1}s{longest:>8.1}s")?;
        }

        writeln!(f)?;
        if let Some(Memory { early, late }) = self.memory {
            writeln!(f, "a consumer's memory: {early} KiB early, {late} KiB late")?;
        }
        for (queue, count) in &self.stuck {
            writeln!(f, "{count} stuck in `{queue}`")?;
        }
        if !self.first_missing.is_empty() {
            writeln!(f, "the first missing messages: {:?}", self.first_missing)?;
        }
        if let Some(reason) = &self.cut_short {
            writeln!(f, "cut short: {reason}")?;
        }
        writeln!(f, "{}", if self.passed() { "passed" } else { "FAILED" })
    }
}

impl Report {
    fn jobs(&self, job: Job) -> u64 {
        self.jobs.get(&job).map_or(0, |count| *count as u64)
    }
}

fn median<T: Copy + PartialOrd>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    values.get(values.len() / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warming_up_is_flat_and_a_leak_is_not() {
        let flat = |samples: &[u64]| Memory::of(samples).unwrap().is_flat();
        assert!(flat(&[10, 50, 100, 101, 100, 102, 101, 103]));
        assert!(!flat(&[100, 104, 108, 112, 116, 120, 124, 128]));
    }
}
