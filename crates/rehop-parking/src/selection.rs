//! Which messages a replay or a discard takes.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use serde::Serialize;

use crate::{
    Filter, Group, ParkedMessage, ParkingLot, Summary, error::Result, group::Grouper,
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
    /// How many name no queue, so that a replay leaves them.
    pub without_target: u64,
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
    first: Vec<Summary>,
    identities: HashMap<Identity, u32>,
}

impl ParkingLot {
    /// Looks at what a replay or a discard with this filter would take.
    pub async fn preview(&self, filter: &Filter) -> Result<Preview> {
        let add = |preview: &mut PreviewBuilder, message: ParkedMessage| {
            preview.add(&message, message.raw.identity());
        };
        let (preview, depth) = self.scan(filter, PreviewBuilder::default(), add).await?;
        Ok(preview.finish(filter, depth))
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
            None => self.filter.takes(message, self.taken),
        };
        self.taken += u64::from(is_taken);
        is_taken
    }
}

impl PreviewBuilder {
    pub(crate) fn add(&mut self, message: &ParkedMessage, identity: Identity) -> crate::GroupId {
        *self.identities.entry(identity).or_default() += 1;
        if self.first.len() < SHOWN {
            self.first.push(message.summary());
        }
        let has_room = self.targets.len() < MAX_TARGETS;
        match message.queue().map(|it| (it, self.targets.get_mut(it))) {
            Some((_, Some(count))) => *count += 1,
            Some((queue, None)) if has_room => drop(self.targets.insert(queue.to_owned(), 1)),
            _ => self.without_target += 1,
        }
        self.groups.add(message)
    }

    pub(crate) fn has_target(&self, queue: &str) -> bool {
        self.targets.contains_key(queue)
    }

    pub(crate) fn has(&self, identity: Identity) -> bool {
        self.identities.contains_key(&identity)
    }

    pub(crate) fn finish(self, filter: &Filter, depth: u64) -> Preview {
        let groups = self.groups.finish(depth);
        Preview {
            depth,
            matched: groups.matched,
            groups: groups.groups,
            targets: self.targets,
            without_target: self.without_target,
            first: self.first,
            selection: Selection {
                filter: filter.clone(),
                pinned: Some(Pinned(Arc::new(self.identities))),
            },
        }
    }
}

impl fmt::Debug for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pinned({})", self.0.len())
    }
}
