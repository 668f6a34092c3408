//! The record of what was confirmed, handled and parked.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::ATTEMPTS;
use crate::fate::Outcome;

/// One call of the handler.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) id: u64,
    pub(crate) replays: u32,
    pub(crate) attempt: u32,
    pub(crate) outcome: Outcome,
}

/// The file in which all consumers record their calls, one line each.
pub(crate) struct Journal {
    file: File,
    unfinished: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// Indexed by the message's number.
    entries: Vec<Entry>,
    attempts: HashSet<(u64, u32, u32)>,
    confirmed: u64,
    /// Confirmed messages that no handler has seen.
    backlog: u64,
    newest_handled: Option<u64>,
    calls: u64,
    calls_past_limit: u64,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    confirmed: bool,
    seen: bool,
    handled: u32,
    /// How many calls came before its first success.
    first_success: Option<u64>,
    parked: u32,
}

/// What the ledger adds up to. Only `unconfirmed` counts messages that were not confirmed.
#[derive(Debug, Default, PartialEq, Serialize)]
pub(crate) struct Balance {
    pub(crate) confirmed: u64,
    pub(crate) unconfirmed: u64,
    pub(crate) handled: u64,
    /// Parked and never handled.
    pub(crate) parked: u64,
    /// Neither handled nor parked.
    pub(crate) missing: u64,
    /// Successes and parked copies beyond a message's first.
    pub(crate) duplicated: u64,
    pub(crate) calls: u64,
    /// Calls that repeated an attempt, because its outcome did not reach the broker.
    pub(crate) calls_repeated: u64,
    pub(crate) calls_past_limit: u64,
}

impl Journal {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = OpenOptions::new()
            .create(true)
            .read(true)
            .append(true)
            .open(path)?;
        let unfinished = Vec::new();
        Ok(Self { file, unfinished })
    }

    /// One unbuffered write, so that the line survives a kill and is not mixed with another's.
    pub(crate) fn record(&self, call: Call) -> Result<()> {
        let mut line = serde_json::to_vec(&call)?;
        line.push(b'\n');
        Ok((&self.file).write_all(&line)?)
    }

    /// The calls recorded since the last time.
    pub(crate) fn news(&mut self) -> Result<Vec<Call>> {
        self.file.read_to_end(&mut self.unfinished)?;
        let end = self.unfinished.iter().rposition(|byte| *byte == b'\n');
        let text = String::from_utf8(
            self.unfinished
                .drain(..end.map_or(0, |end| end + 1))
                .collect(),
        )?;
        // A kill can cut a write at a page's edge. That call was never acked, so it comes again.
        let whole = text
            .lines()
            .map(|line| &line[line.rfind('{').unwrap_or(0)..]);
        Ok(whole.map(serde_json::from_str).collect::<Result<_, _>>()?)
    }
}

impl Ledger {
    /// The number of a message that is about to be published.
    pub(crate) fn issue(&mut self) -> u64 {
        self.entries.push(Entry::default());
        self.issued() - 1
    }

    pub(crate) fn confirm(&mut self, id: u64) {
        let entry = &mut self.entries[id as usize];
        entry.confirmed = true;
        self.confirmed += 1;
        self.backlog += u64::from(!entry.seen);
    }

    pub(crate) fn call(&mut self, call: Call) {
        let entry = &mut self.entries[call.id as usize];
        self.backlog -= u64::from(entry.confirmed && !entry.seen);
        entry.seen = true;
        if call.outcome == Outcome::Handled {
            entry.handled += 1;
            entry.first_success.get_or_insert(self.calls);
            self.newest_handled = self.newest_handled.max(Some(call.id));
        }
        self.attempts.insert((call.id, call.replays, call.attempt));
        self.calls += 1;
        self.calls_past_limit += u64::from(call.attempt > ATTEMPTS);
    }

    /// Notes a message that was taken from the parking lot at the end.
    pub(crate) fn park(&mut self, id: u64) {
        self.entries[id as usize].parked += 1;
    }

    pub(crate) fn issued(&self) -> u64 {
        self.entries.len() as u64
    }

    pub(crate) fn confirmed(&self) -> u64 {
        self.confirmed
    }

    pub(crate) fn backlog(&self) -> u64 {
        self.backlog
    }

    /// Whether this message or a later one was handled.
    pub(crate) fn has_reached(&self, id: u64) -> bool {
        self.newest_handled >= Some(id)
    }

    pub(crate) fn missing(&self) -> impl Iterator<Item = u64> {
        let numbered = (0..).zip(&self.entries);
        numbered.filter_map(|(id, e)| (e.confirmed && e.handled + e.parked == 0).then_some(id))
    }

    /// How many confirmed messages first succeeded before an earlier one of their key did.
    pub(crate) fn out_of_order(&self, keys: u64) -> u64 {
        let mut latest = vec![None; keys as usize];
        let confirmed = (0..)
            .zip(&self.entries)
            .filter(|(_, entry)| entry.confirmed && entry.first_success.is_some());
        let has_overtaken = |(id, entry): &(u64, &Entry)| {
            let latest = &mut latest[(id % keys) as usize];
            *latest = entry.first_success.max(*latest);
            entry.first_success < *latest
        };
        confirmed.filter(has_overtaken).count() as u64
    }

    pub(crate) fn balance(&self) -> Balance {
        let sum = |count: fn(&Entry) -> u32| -> u64 {
            let confirmed = self.entries.iter().filter(|entry| entry.confirmed);
            confirmed.map(|entry| u64::from(count(entry))).sum()
        };
        Balance {
            confirmed: self.confirmed,
            unconfirmed: self.issued() - self.confirmed,
            handled: sum(|entry| entry.handled.min(1)),
            parked: sum(|entry| u32::from(entry.handled == 0 && entry.parked > 0)),
            missing: self.missing().count() as u64,
            duplicated: sum(|entry| (entry.handled + entry.parked).saturating_sub(1)),
            calls: self.calls,
            calls_repeated: self.calls - self.attempts.len() as u64,
            calls_past_limit: self.calls_past_limit,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(id: u64, attempt: u32, outcome: Outcome) -> Call {
        Call {
            id,
            replays: 0,
            attempt,
            outcome,
        }
    }

    #[test]
    fn every_kind_of_trouble_is_counted() {
        let mut ledger = Ledger::default();
        let [twice, both, parked, lost, doubtful] = [(); 5].map(|()| ledger.issue());
        for id in [twice, both, parked, lost] {
            ledger.confirm(id);
        }
        ledger.call(call(twice, 1, Outcome::Handled));
        ledger.call(call(twice, 1, Outcome::Handled));
        ledger.call(call(both, 1, Outcome::Handled));
        ledger.call(call(lost, ATTEMPTS + 1, Outcome::Failed));
        ledger.call(call(doubtful, 1, Outcome::Handled));
        ledger.park(both);
        ledger.park(parked);
        let expected = Balance {
            confirmed: 4,
            unconfirmed: 1,
            handled: 2,
            parked: 1,
            missing: 1,
            duplicated: 2,
            calls: 5,
            calls_repeated: 1,
            calls_past_limit: 1,
        };
        assert_eq!(ledger.balance(), expected);
        assert!(ledger.missing().eq([lost]));
    }

    #[test]
    fn a_line_cut_by_a_kill_does_not_hide_the_next() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let [writer, mut reader] = [(); 2].map(|()| Journal::open(file.path()).unwrap());
        (&writer.file).write_all(br#"{"id":6,"repl"#).unwrap();
        assert!(reader.news().unwrap().is_empty());
        writer.record(call(7, 1, Outcome::Handled)).unwrap();
        assert!(reader.news().unwrap().iter().map(|call| call.id).eq([7]));
    }
}
