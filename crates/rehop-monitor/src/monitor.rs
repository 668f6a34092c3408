//! The way in: one look, or a watch that goes on.

use std::{sync::Arc, time::Duration};

use rehop_broker::{Broker, management::Management};
use rehop_model::Topology;
use rehop_parking::AuditLog;
use tokio::{sync::watch, task::JoinSet};

use crate::{
    Error, Status,
    watch::{VhostClients, Watcher},
};

/// Reads the work queues of some topologies on one broker. It changes nothing there.
#[derive(Debug, Clone)]
pub struct Monitor {
    pub(crate) broker: String,
    pub(crate) sites: Vec<VhostClients>,
    pub(crate) audit: Option<AuditLog>,
    pub(crate) interval: Duration,
    pub(crate) scan_interval: Duration,
    pub(crate) scans: bool,
}

/// A monitor at work, until this is dropped.
pub struct Watch {
    pub(crate) watcher: Arc<Watcher>,
    updates: watch::Receiver<Arc<Status>>,
    tasks: JoinSet<()>,
}

impl Monitor {
    /// A monitor of these topologies, one for each vhost. Nothing is sent yet.
    pub fn new(
        broker: &Broker,
        management: &Management,
        topologies: impl IntoIterator<Item = Topology>,
    ) -> Result<Self, Error> {
        let mut sites = Vec::<VhostClients>::new();
        for topology in topologies {
            let vhost = topology.vhost().unwrap_or(broker.vhost());
            if sites.iter().any(|site| site.vhost() == vhost) {
                return Err(Error::RepeatedVhost(vhost.to_owned()));
            }
            sites.push(VhostClients {
                broker: broker.clone().with_vhost(vhost)?,
                management: management.with_vhost(vhost),
                topology: Arc::new(topology),
            });
        }
        Ok(Self {
            broker: sites
                .first()
                .map_or(broker, |site| &site.broker)
                .to_string(),
            sites,
            audit: None,
            interval: Duration::from_secs(5),
            scan_interval: Duration::from_mins(10),
            scans: true,
        })
    }

    /// Reads the outcome of replays from this log. A server also records its writes there.
    #[must_use]
    pub fn with_audit_log(self, audit: AuditLog) -> Self {
        Self {
            audit: Some(audit),
            ..self
        }
    }

    /// The pause between two readings of the counts; 5 seconds by default, and 100 ms at least.
    #[must_use]
    pub fn with_interval(self, interval: Duration) -> Self {
        Self {
            interval: interval.max(Duration::from_millis(100)),
            ..self
        }
    }

    /// How long a scan of a parking lot, or a comparison with the file, stays good while nothing
    /// suggests a change; 10 minutes by default.
    #[must_use]
    pub fn with_scan_interval(self, scan_interval: Duration) -> Self {
        Self {
            scan_interval,
            ..self
        }
    }

    /// Never scans a parking lot by itself. The ages of parked messages are then unknown.
    #[must_use]
    pub fn without_scans(self) -> Self {
        Self {
            scans: false,
            ..self
        }
    }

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
