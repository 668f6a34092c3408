//! What the handler does with each message.

use serde::{Deserialize, Serialize};

use crate::{ATTEMPTS, options::Options};

/// A message's body: its number, and what it will do to the handler.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) id: u64,
    pub(crate) fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fate {
    Good,
    /// Fails this many times, and then succeeds.
    Flaky(u32),
    /// Asks once to be tried again later.
    Throttled,
    /// Fails every attempt until it is replayed.
    Broken,
    /// Fails for good, also after a replay.
    Poison,
    /// Ends the consumer's process until it is replayed.
    Crasher,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Handled,
    Failed,
    Deferred,
    Refused,
    Crashed,
}

impl Order {
    /// The first messages may crash consumers; the seed decides the others' fates.
    pub(crate) fn new(id: u64, options: &Options) -> Self {
        let mut dice = fastrand::Rng::with_seed(options.seed.rotate_left(32) ^ id);
        let fate = match dice.u32(..1000) {
            _ if id < options.crashers() => Fate::Crasher,
            0..100 if options.keys.is_some() => Fate::Flaky(dice.u32(1..ATTEMPTS)),
            _ if options.keys.is_some() => Fate::Good,
            0..2 => Fate::Poison,
            2..20 => Fate::Broken,
            20..40 => Fate::Throttled,
            40..160 => Fate::Flaky(dice.u32(1..ATTEMPTS)),
            _ => Fate::Good,
        };
        Self { id, fate }
    }

    pub(crate) fn outcome(self, attempt: u32, replays: u32) -> Outcome {
        match self.fate {
            Fate::Flaky(failures) if attempt <= failures => Outcome::Failed,
            Fate::Throttled if attempt == 1 => Outcome::Deferred,
            Fate::Broken if replays == 0 => Outcome::Failed,
            Fate::Crasher if replays == 0 => Outcome::Crashed,
            Fate::Poison => Outcome::Refused,
            _ => Outcome::Handled,
        }
    }
}
