//! A queue that a monitor watches, whether a file names it or discovery has found it.

use std::time::Duration;

use rehop_core::{Names, Rung};
use rehop_model::{Alerts, WorkQueue};
use rehop_parking::Lot;

use crate::Discovered;

#[derive(Debug, Clone)]
pub(crate) struct WatchedQueue {
    pub(crate) name: String,
    /// `None` for an error queue, which is its own parking lot.
    pub(crate) ladder: Option<Ladder>,
    pub(crate) retention: Option<Duration>,
    pub(crate) alerts: Alerts,
    pub(crate) discovered: Option<Discovered>,
}

#[derive(Debug, Clone)]
pub(crate) struct Ladder {
    pub(crate) prefix: String,
    pub(crate) rungs: Vec<Rung>,
    /// 0 where it is not known.
    pub(crate) attempts: u32,
}

impl WatchedQueue {
    pub(crate) fn lot(&self) -> Lot {
        match &self.ladder {
            Some(ladder) => Lot::with_names(Names::of(&self.name).with_prefix(&ladder.prefix)),
            None => Lot::foreign(&self.name),
        }
    }
}

impl From<&WorkQueue> for WatchedQueue {
    fn from(queue: &WorkQueue) -> Self {
        Self {
            name: queue.name().to_owned(),
            ladder: Some(Ladder {
                prefix: queue.names().prefix().to_owned(),
                rungs: queue.retry().rungs().collect(),
                attempts: queue.retry().attempts(),
            }),
            retention: queue.retention(),
            alerts: queue.alerts().clone(),
            discovered: None,
        }
    }
}
