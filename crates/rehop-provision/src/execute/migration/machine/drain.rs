//! Waiting until the messages that a queue has now are gone from it.

use std::time::Duration;

use super::{STALL_LIMIT, mover::Counts};
use crate::{plan::count, session::Depth};

#[derive(Debug, Clone, Copy)]
pub(super) struct Drain {
    /// The first depth, and how many messages the mover will have settled once those are gone.
    goal: Option<(u64, u64)>,
    least: u64,
    settled: u64,
    last_progress: Duration,
}

pub(super) enum Drained {
    /// With the messages that are left, if any have moved since the last look.
    Not { progress: Option<u64> },
    /// This many are gone.
    Backlog(u64),
}

impl Drain {
    pub(super) fn new(now: Duration) -> Self {
        Self {
            goal: None,
            least: u64::MAX,
            settled: 0,
            last_progress: now,
        }
    }

    /// The error says why the queue will not drain.
    pub(super) fn observe(
        &mut self,
        depth: Option<Depth>,
        counts: Counts,
        window: u64,
        now: Duration,
    ) -> Result<Drained, String> {
        let depth = depth.ok_or("someone else has deleted it")?;
        let (left, settled) = (depth.ready, counts.settled());
        let has_stalled = now - self.last_progress > STALL_LIMIT;
        // The mover is a consumer, so an answer without any is a slow leader's, and not to be trusted.
        if depth.consumers == 0 {
            return match has_stalled {
                true => Err("it does not answer".to_owned()),
                false => Ok(Drained::Not { progress: None }),
            };
        }
        // The window is on its way already, and is not in the depth.
        let (backlog, goal) = (self.goal).get_or_insert((left, counts.taken + left + window));
        let was_drained = self.least == 0;
        if was_drained && left <= window {
            *goal = counts.taken.min(*goal);
        }
        if settled >= *goal {
            return Ok(Drained::Backlog(*backlog));
        }
        let has_progressed = left < self.least || settled > self.settled;
        if has_progressed {
            self.last_progress = now;
        } else if has_stalled {
            return Err(format!(
                "its {} have stopped moving: their target is full, the broker has an alarm, or a \
                 single active consumer holds them",
                count(left + counts.taken - settled, "message")
            ));
        }
        self.least = if was_drained {
            left
        } else {
            self.least.min(left)
        };
        self.settled = settled;
        let progress = has_progressed.then_some(left);
        Ok(Drained::Not { progress })
    }
}
