//! One scan, kept so that groups, searches and pages take no other.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::{Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use rehop_core::filter::small_letters;

use crate::{
    Filter, GroupId, Groups, ParkedMessage, ParkingLot, Preview, Summary,
    error::Result,
    group::{Grouper, MAX_GROUPS},
    look::Survey,
    mask::masked_for_edit,
    replay::edited,
    selection::PreviewBuilder,
    spool::{Extent, Slot, Spool},
};

/// A search text is kept only if it is not much longer than its message, as an inflated body can be.
const MAX_GROWTH: u64 = 8;
/// What the two spools hold before they move to files.
const SPOOLED_BYTES: u64 = 32 << 20;
/// No text has this byte, so no match runs from one field into the next.
const BETWEEN_FIELDS: u8 = 0xff;

/// The messages of a lot as they were at one scan. Past 32 MiB they are in temporary files, and each
/// takes about 80 bytes of memory. Its methods read those files, so they block.
#[derive(Debug)]
pub struct Snapshot {
    taken_at: Timestamp,
    survey: Survey,
    groups: Groups,
    rows: Vec<Row>,
    files: Mutex<Files>,
    id_hasher: RandomState,
}

/// Some of the messages that match.
#[derive(Debug)]
#[doc(hidden)]
#[non_exhaustive]
pub struct Page {
    /// All that match.
    pub matched: u64,
    pub messages: Vec<ParkedMessage>,
}

#[derive(Debug, Default)]
struct Files {
    messages: Spool,
    /// What a search looks at, masked and in small letters.
    texts: Spool,
}

#[derive(Debug)]
struct Row {
    slot: Slot,
    text: Option<Extent>,
    id_hash: u32,
    group: GroupId,
    parked_at: Option<Timestamp>,
}

#[derive(Default)]
struct Builder {
    rows: Vec<Row>,
    files: Files,
    groups: Grouper,
    id_hasher: RandomState,
    failure: Option<crate::Error>,
}

impl ParkingLot {
    /// Scans the lot, and keeps what it saw.
    #[doc(hidden)]
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let add = |builder: &mut Builder, message: ParkedMessage| {
            if builder.failure.is_none() {
                builder.failure = builder.add(&message).err();
            }
        };
        let (mut built, survey) = self
            .survey(&Filter::default(), Builder::default(), add)
            .await?;
        built.failure.map_or(Ok(()), Err)?;
        (built.rows.iter_mut()).for_each(|row| row.group = survey.variants.current(row.group));
        built.rows.shrink_to_fit();
        Ok(Snapshot {
            taken_at: Timestamp::now(),
            groups: built.groups.finish(survey.depth, &survey.variants),
            rows: built.rows,
            files: Mutex::new(built.files),
            id_hasher: built.id_hasher,
            survey,
        })
    }
}

impl Builder {
    fn add(&mut self, message: &ParkedMessage) -> Result<()> {
        let (slot, shown) = (self.files.messages.put(&message.raw)?, message.shown());
        let mut text = Vec::new();
        shown.has_searched_text(|field| {
            text.extend_from_slice(small_letters(field).as_bytes());
            text.push(BETWEEN_FIELDS);
            false
        });
        let is_kept = text.len() as u64 <= (slot.bytes() + 128) * MAX_GROWTH;
        self.groups.add(shown);
        self.rows.push(Row {
            slot,
            text: is_kept
                .then(|| self.files.texts.put_bytes(&text))
                .transpose()?,
            id_hash: self.id_hasher.hash_one(&*shown.id()) as u32,
            group: shown.group(),
            parked_at: shown.parked_at(),
        });
        Ok(())
    }
}

impl Snapshot {
    /// When the scan ended.
    pub fn taken_at(&self) -> Timestamp {
        self.taken_at
    }

    /// The messages that the lot had.
    pub fn depth(&self) -> u64 {
        self.survey.depth
    }

    /// About how much memory it takes, at most.
    pub fn memory_bytes(&self) -> u64 {
        let messages: u64 = self.rows.iter().map(|row| row.slot.bytes()).sum();
        (2 * messages).min(SPOOLED_BYTES) + size_of_val(&self.rows[..]) as u64
    }

    /// The title of one of its groups.
    pub fn title(&self, group: GroupId) -> Option<&str> {
        let mut groups = self.groups.groups.iter();
        Some(&groups.find(|it| it.id == group)?.title)
    }

    /// The failure groups of the matching messages.
    pub fn groups(&self, filter: &Filter) -> Result<Groups> {
        if *filter == Filter::default() {
            return Ok(self.groups.clone());
        }
        let mut groups = Grouper::default();
        let mut seen = HashSet::new();
        for row in self.select(filter)? {
            // Only a group's first message need be read.
            if seen.len() < MAX_GROUPS && seen.insert(row.group) {
                groups.add(self.read(row)?.shown());
            } else {
                groups.add_to(row.group, row.parked_at);
            }
        }
        Ok(groups.finish(self.depth(), &self.survey.variants))
    }

    /// The matching messages from this one on, in parked order.
    pub fn page(&self, filter: &Filter, offset: usize, count: usize) -> Result<Page> {
        let rows = self.select(filter)?;
        let page = rows.iter().skip(offset).take(count);
        Ok(Page {
            matched: rows.len() as u64,
            messages: page
                .map(|row| Ok(self.read(row)?.into_shown()))
                .collect::<Result<_>>()?,
        })
    }

    /// How many match, and a [`page`](Self::page) for which one body at a time is in memory.
    pub fn summaries(
        &self,
        filter: &Filter,
        offset: usize,
        count: usize,
    ) -> Result<(u64, Vec<Summary>)> {
        let rows = self.select(filter)?;
        let page = rows.iter().skip(offset).take(count);
        let summaries = page.map(|row| Ok(self.read(row)?.shown().summary()));
        Ok((rows.len() as u64, summaries.collect::<Result<_>>()?))
    }

    /// What a replay or a discard would take of the messages that were there at the scan.
    pub fn preview(&self, filter: &Filter) -> Result<Preview> {
        let mut preview = PreviewBuilder::default();
        for row in self.select(filter)? {
            let message = self.read(row)?;
            preview.add(&message, message.raw.identity());
        }
        Ok(preview.finish(filter, self.depth(), &self.survey.variants))
    }

    /// Whether the one message that matches can be given this edit, and why not if it cannot.
    pub fn check_edit(&self, filter: &Filter, text: &str) -> Result<Result<(), &'static str>> {
        let [row] = self.select(filter)?[..] else {
            return Ok(Err("an edit needs an id that just one message has"));
        };
        let mask = self
            .survey
            .reader
            .mask
            .as_deref()
            .filter(|mask| !mask.is_empty());
        Ok(edited(&self.read(row)?.into_restored().0, text, mask).map(drop))
    }

    /// What tells the first message that matches from any other, also from one with its id.
    /// `key` must be secret, or this would confirm guesses of a masked value.
    pub fn version(&self, filter: &Filter, key: &impl BuildHasher) -> Result<Option<String>> {
        let version = |row| {
            Ok(format!(
                "{:016x}",
                key.hash_one(self.read(row)?.raw.identity())
            ))
        };
        self.select(filter)?
            .first()
            .copied()
            .map(version)
            .transpose()
    }

    /// The body of the one message that matches as an editor should show it; `None` if it has none
    /// that is text.
    pub fn editable_body(&self, filter: &Filter) -> Result<Option<String>> {
        let [row] = self.select(filter)?[..] else {
            return Ok(None);
        };
        let raw = self.read(row)?.into_restored().0;
        Ok(
            match self
                .survey
                .reader
                .mask
                .as_deref()
                .filter(|mask| !mask.is_empty())
            {
                Some(mask) => masked_for_edit(&raw.properties, &raw.body, mask),
                None => String::from_utf8(raw.body).ok(),
            },
        )
    }

    /// Decides by the rows and the search texts what it can, and reads a message only for the rest.
    fn select(&self, filter: &Filter) -> Result<Vec<&Row>> {
        if filter.check().is_err() {
            return Ok(Vec::new());
        }
        let mut rest = filter.clone();
        let is_listed = |id: &mut GroupId| self.groups.groups.iter().any(|it| it.id == *id);
        let group = rest.group.take_if(is_listed);
        let search = rest.search.take().map(|text| small_letters(&text));
        let finder = search.as_ref().map(memchr::memmem::Finder::new);
        let limit = rest.limit.take().unwrap_or(u64::MAX);
        let mut ids: Vec<_> = rest
            .ids
            .iter()
            .map(|id| self.id_hasher.hash_one(&**id) as u32)
            .collect();
        ids.sort_unstable();
        let needs_message = rest != Filter::default();

        let (mut selected, mut text) = (Vec::new(), Vec::new());
        for row in &self.rows {
            if selected.len() as u64 == limit {
                break;
            }
            if group.is_some_and(|group| group != row.group)
                || !ids.is_empty() && ids.binary_search(&row.id_hash).is_err()
            {
                continue;
            }
            let is_decided = match (&finder, row.text) {
                (Some(finder), Some(extent)) => {
                    self.files().texts.get_bytes(extent, &mut text)?;
                    if finder.find(&text).is_none() {
                        continue;
                    }
                    !needs_message
                }
                (finder, _) => finder.is_none() && !needs_message,
            };
            if is_decided || filter.matches(self.read(row)?.shown()) {
                selected.push(row);
            }
        }
        Ok(selected)
    }

    fn read(&self, row: &Row) -> Result<ParkedMessage> {
        let raw = self.files().messages.get(row.slot)?;
        let mut message = self.survey.reader.read(raw);
        message.shown_mut().group = Some(row.group);
        Ok(message)
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
