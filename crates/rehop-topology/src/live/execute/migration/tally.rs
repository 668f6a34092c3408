//! What the mover and the transfer around it tell each other.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::live::ProvisionError;

#[derive(Default)]
pub(super) struct Tally(Mutex<Counts>);

#[derive(Default)]
pub(super) struct Counts {
    pub(super) mode: Mode,
    pub(super) taken: u64,
    pub(super) moved: u64,
    /// Taken, and kept unacked until they are given back.
    pub(super) left: u64,
    /// Sent, and not confirmed yet.
    pub(super) in_flight: u64,
    /// Moved with a change.
    pub(super) changed: u64,
    pub(super) published_directly: u64,
    /// Why the first message that cannot be moved cannot.
    pub(super) unmovable: Option<String>,
    /// Why the mover has ended.
    pub(super) failure: Option<ProvisionError>,
}

/// Which messages the mover moves. In every mode it moves one that its queue would not take back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Mode {
    /// Those that stay the same. Any other ends the move.
    #[default]
    Unchanged,
    /// All that can be sent, since there is no queue for them to stay in.
    All,
    /// None.
    Ending,
}

impl Tally {
    pub(super) fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many messages have been taken, and how many of those dealt with.
    pub(super) fn progress(&self) -> (u64, u64) {
        let counts = self.counts();
        (counts.taken, counts.moved + counts.left)
    }
}

impl Counts {
    /// Notes that a message cannot be moved.
    pub(super) fn refuse(&mut self, reason: String) {
        self.unmovable.get_or_insert(reason);
        if self.mode == Mode::Unchanged {
            self.mode = Mode::Ending;
        }
    }
}
