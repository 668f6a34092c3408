//! Which messages a replay or a discard takes.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use serde::Serialize;

use crate::{
    Filter, Group, ParkedMessage, ParkingLot, Summary,
    error::Result,
    group::{Grouper, Variants},
    message::Identity,
};

const SHOWN: usize = 20;
const MAX_TARGETS: usize = 1_000;

/// The messages to move: those of a [`Preview`], or whatever matches a [`Filter`] at the time.
#[derive(Debug, Clone)]
pub struct Selection {
    pub(crate) filter: Filter,
    pinned: Option<Pinned>,
}

/// What a replay or a discard would take. Given to either, it takes none but these, whatever has
/// been parked since.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The messages in the lot.
    pub depth: u64,
    /// Those that would be taken.
    pub matched: u64,
    /// Their failure groups, largest first.
    pub groups: Vec<Group>,
    /// How many of them a replay sends to each queue.
    pub targets: BTreeMap<String, u64>,
    /// How many a replay leaves.
    pub without_target: u64,
    /// How many of those it leaves for each reason. The others name no queue.
    pub staying: BTreeMap<String, u64>,
    /// How many failed in each queue other than the one that the lot was told to send them to.
    pub overridden: BTreeMap<String, u64>,
    /// The first 20.
    pub first: Vec<Summary>,
    #[serde(skip)]
    selection: Selection,
}

/// Each identity with its number of twins.
#[derive(Clone, Default)]
struct Pinned(Arc<HashMap<Identity, u32>>);

/// Decides on each message of one scan, in parked order.
pub(crate) struct Picker {
    filter: Filter,
    wanted: Option<HashMap<Identity, u32>>,
    taken: u64,
}

#[derive(Default)]
pub(crate) struct PreviewBuilder {
    groups: Grouper,
    targets: BTreeMap<String, u64>,
    without_target: u64,
    staying: BTreeMap<String, u64>,
    overridden: BTreeMap<String, u64>,
    first: Vec<Summary>,
    identities: HashMap<Identity, u32>,
}

impl ParkingLot {
    /// Looks at what a replay or a discard with this filter would take.
    pub async fn preview(&self, filter: &Filter) -> Result<Preview> {
        let add = |preview: &mut PreviewBuilder, message: ParkedMessage| {
            preview.add(&message, message.raw.identity());
        };
        let (preview, survey) = self.survey(filter, PreviewBuilder::default(), add).await?;
        Ok(preview.finish(filter, survey.depth, &survey.variants))
    }
}

impl From<&Filter> for Selection {
    fn from(filter: &Filter) -> Self {
        Self {
            filter: filter.clone(),
            pinned: None,
        }
    }
}

impl From<&Preview> for Selection {
    fn from(preview: &Preview) -> Self {
        preview.selection.clone()
    }
}

impl Preview {
    pub(crate) fn identities(&self) -> impl Iterator<Item = Identity> {
        (self.selection.pinned.iter()).flat_map(|pinned| pinned.0.keys().copied())
    }
}

impl Selection {
    pub(crate) fn picker(&self) -> Picker {
        Picker {
            filter: self.filter.clone(),
            wanted: self.pinned.as_ref().map(|pinned| (*pinned.0).clone()),
            taken: 0,
        }
    }
}

impl Picker {
    pub(crate) fn takes(&mut self, message: &ParkedMessage, identity: Identity) -> bool {
        let is_taken = match &mut self.wanted {
            Some(wanted) => {
                let left = wanted.get_mut(&identity).filter(|left| **left > 0);
                left.map(|left| *left -= 1).is_some()
            }
            None => self.filter.takes(message.shown(), self.taken),
        };
        self.taken += u64::from(is_taken);
        is_taken
    }
}

impl PreviewBuilder {
    pub(crate) fn add(&mut self, message: &ParkedMessage, identity: Identity) {
        let message = message.shown();
        *self.identities.entry(identity).or_default() += 1;
        if self.first.len() < SHOWN {
            self.first.push(message.summary());
        }
        if !(message.target()).is_some_and(|queue| count(&mut self.targets, queue)) {
            self.without_target += 1;
        }
        if let Some(doubt) = &message.findings.doubt {
            count(&mut self.staying, &doubt.to_string());
        } else if let Some(queue) = &message.findings.overridden_queue {
            count(&mut self.overridden, queue);
        }
        self.groups.add(message);
    }

    pub(crate) fn has_target(&self, queue: &str) -> bool {
        self.targets.contains_key(queue)
    }

    pub(crate) fn has(&self, identity: Identity) -> bool {
        self.identities.contains_key(&identity)
    }

    pub(crate) fn finish(mut self, filter: &Filter, depth: u64, variants: &Variants) -> Preview {
        let groups = self.groups.finish(depth, variants);
        for summary in &mut self.first {
            summary.group = variants.current(summary.group);
        }
        Preview {
            depth,
            matched: groups.matched,
            groups: groups.groups,
            targets: self.targets,
            without_target: self.without_target,
            staying: self.staying,
            overridden: self.overridden,
            first: self.first,
            selection: Selection {
                filter: filter.clone(),
                pinned: Some(Pinned(Arc::new(self.identities))),
            },
        }
    }
}

/// Whether there was room to count it.
fn count(counts: &mut BTreeMap<String, u64>, key: &str) -> bool {
    if let Some(count) = counts.get_mut(key) {
        *count += 1;
        return true;
    }
    counts.len() < MAX_TARGETS && counts.insert(key.to_owned(), 1).is_none()
}

impl fmt::Debug for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pinned({})", self.0.len())
    }
}
