//! Which messages were escalated. Marking a message itself would take a republish, which would
//! reorder the lot and restart its retention. Losing this file only escalates them again.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::state;
use crate::{Place, error::Result, message::Identity};

const HEAD: &str = "rehop escalated 1";

pub(super) struct EscalationLog {
    pub(super) place: Place,
    path: PathBuf,
    pub(super) escalated: HashSet<Identity>,
}

impl EscalationLog {
    pub(super) fn load(folder: &Path, place: &Place) -> Result<Self> {
        let path = state::path(folder, "escalated", place);
        let text = state::read(&path)?.unwrap_or_default();
        let lines = text.strip_prefix(HEAD).unwrap_or_default().lines();
        Ok(Self {
            place: place.clone(),
            path,
            escalated: lines
                .filter_map(|line| u128::from_str_radix(line, 16).ok().map(Identity))
                .collect(),
        })
    }

    /// Forgets the messages that have left the lot.
    pub(super) fn keep_only(&mut self, parked: HashSet<Identity>) -> Result<()> {
        let before = std::mem::replace(&mut self.escalated, parked);
        match before == self.escalated {
            true => Ok(()),
            false => self.save(),
        }
    }

    pub(super) fn add(&mut self, escalated: impl Iterator<Item = Identity>) -> Result<()> {
        self.escalated.extend(escalated);
        self.save()
    }

    fn save(&self) -> Result<()> {
        let lines = self.escalated.iter().map(|it| format!("{:032x}\n", it.0));
        state::write(
            &self.path,
            &format!("{HEAD}\n{}", lines.collect::<String>()),
        )
    }
}
