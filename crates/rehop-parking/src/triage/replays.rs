//! How often triage has replayed each message. A message's own count is lost where its headers are
//! too large for a failure record, or where a consumer publishes it again without them.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::state;
use crate::{Error, Place, error::Result, message::Lineage};

const HEAD: &str = "rehop replayed 1";
/// A message that has left the lot may be on its ladder for a long time.
const KEPT_DAYS: i64 = 30;

pub(super) struct ReplayCounts {
    path: PathBuf,
    entries: HashMap<Lineage, Entry>,
    today: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Entry {
    replays: u32,
    /// The day on which the message was last seen.
    day: i64,
}

impl ReplayCounts {
    pub(super) fn load(folder: &Path, place: &Place, now: Timestamp) -> Result<Self> {
        let path = state::path(folder, "replayed", place);
        let text = state::read(&path)?;
        let entries = text.as_deref().map_or(Some(HashMap::new()), parse);
        let damaged = io::Error::new(
            io::ErrorKind::InvalidData,
            "it is damaged; delete it to count anew",
        );
        Ok(Self {
            entries: entries.ok_or_else(|| Error::file(state::READ, &path)(damaged))?,
            path,
            today: now.as_second() / 86_400,
        })
    }

    pub(super) fn all(&self) -> HashMap<Lineage, u32> {
        (self.entries.iter())
            .map(|(lineage, entry)| (*lineage, entry.replays))
            .collect()
    }

    /// Forgets the messages that have long left the lot.
    pub(super) fn keep_recent(&mut self, parked: &HashSet<Lineage>) -> Result<()> {
        let before = self.entries.clone();
        self.entries.retain(|lineage, entry| {
            if parked.contains(lineage) {
                entry.day = self.today;
            }
            self.today.saturating_sub(entry.day) <= KEPT_DAYS
        });
        match before == self.entries {
            true => Ok(()),
            false => self.save(),
        }
    }

    pub(super) fn set(&mut self, counts: impl Iterator<Item = (Lineage, u32)>) -> Result<()> {
        let day = self.today;
        (self.entries).extend(counts.map(|(lineage, replays)| (lineage, Entry { replays, day })));
        self.entries.retain(|_, entry| entry.replays > 0);
        self.save()
    }

    fn save(&self) -> Result<()> {
        let line = |(lineage, entry): (&Lineage, &Entry)| {
            format!("{:032x} {} {}\n", lineage.0, entry.replays, entry.day)
        };
        let lines: String = self.entries.iter().map(line).collect();
        state::write(&self.path, &format!("{HEAD}\n{lines}"))
    }
}

fn parse(text: &str) -> Option<HashMap<Lineage, Entry>> {
    let entry = |line: &str| {
        let mut words = line.split(' ');
        let lineage = Lineage(u128::from_str_radix(words.next()?, 16).ok()?);
        let (replays, day) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some((lineage, Entry { replays, day }))
    };
    let mut lines = text.lines();
    lines.next().filter(|head| *head == HEAD)?;
    lines.map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_kept_while_its_message_is_parked_and_a_month_longer() {
        let folder = tempfile::tempdir().unwrap();
        let mut counts = ReplayCounts {
            path: folder.path().join("counts"),
            entries: HashMap::new(),
            today: 0,
        };
        counts
            .set([1, 2].into_iter().map(|n| (Lineage(n), 3)))
            .unwrap();
        for (today, kept) in [(KEPT_DAYS, 2), (KEPT_DAYS + 1, 1)] {
            counts.today = today;
            counts.keep_recent(&HashSet::from([Lineage(1)])).unwrap();
            let saved = parse(&state::read(&counts.path).unwrap().unwrap()).unwrap();
            assert_eq!((saved.len(), saved[&Lineage(1)].replays), (kept, 3));
        }
        assert_eq!(parse(&format!("{HEAD}\n01 3")), None);
    }
}
