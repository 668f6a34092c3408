//! The ways to run a monitor: one look, or a watch that goes on.

use std::sync::Arc;

use tokio::{sync::watch, task::JoinSet};

use super::Watcher;
use crate::{Monitor, Status};

/// A monitor at work, until this is dropped.
pub struct Watch {
    pub(crate) watcher: Arc<Watcher>,
    updates: watch::Receiver<Arc<Status>>,
    tasks: JoinSet<()>,
}

impl Monitor {
    /// Takes one look, with a scan of each parking lot that is neither empty nor in use.
    ///
    /// One look cannot tell how long a consumer has been absent or a dead letter stuck, so those
    /// alerts stay pending.
    pub async fn status(&self) -> Status {
        let watcher = Watcher::new(self.clone());
        watcher.read_counts().await;
        futures::join!(watcher.scan_lots(4), watcher.compare_with_files());
        watcher.review()
    }

    /// Watches in the background, through any outage. It needs a Tokio runtime.
    pub fn watch(self) -> Watch {
        let watcher = Arc::new(Watcher::new(self));
        let updates = watcher.subscribe();
        Watch {
            tasks: watcher.spawn(),
            watcher,
            updates,
        }
    }
}

impl Watch {
    /// The latest status, as soon as there is one that has not been seen.
    pub async fn next(&mut self) -> Arc<Status> {
        // The sender lives in the watcher, which this holds.
        let _ = self.updates.changed().await;
        Arc::clone(&self.updates.borrow_and_update())
    }

    /// Ends the watch once no scan is under way. A process that exits during a scan loses
    /// nothing, but can change the order of that lot.
    pub async fn stop(mut self) {
        let _idle = self.watcher.holds.write().await;
        self.tasks.shutdown().await;
    }
}

impl std::fmt::Debug for Watch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
