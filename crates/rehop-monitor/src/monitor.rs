//! What a monitor reads, and how often.

use std::{sync::Arc, time::Duration};

use rehop_broker::{Broker, management::Management};
use rehop_model::Topology;
use rehop_parking::{AuditLog, Lot, ParkingLot};

use crate::Error;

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

/// One vhost, and the ways into it.
#[derive(Debug, Clone)]
pub(crate) struct VhostClients {
    pub(crate) broker: Broker,
    pub(crate) management: Management,
    pub(crate) topology: Arc<Topology>,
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
    pub fn with_audit_log(mut self, audit: AuditLog) -> Self {
        self.audit = Some(audit);
        self
    }

    /// The pause between two readings of the counts; 5 seconds by default, and 100 ms at least.
    #[must_use]
    pub fn with_interval(mut self, interval: Duration) -> Self {
        self.interval = interval.max(Duration::from_millis(100));
        self
    }

    /// How long a scan of a parking lot, or a comparison with the file, stays good while nothing
    /// suggests a change; 10 minutes by default.
    #[must_use]
    pub fn with_scan_interval(mut self, scan_interval: Duration) -> Self {
        self.scan_interval = scan_interval;
        self
    }

    /// Never scans a parking lot by itself. The ages of parked messages are then unknown.
    #[must_use]
    pub fn without_scans(mut self) -> Self {
        self.scans = false;
        self
    }
}

impl VhostClients {
    pub(crate) fn vhost(&self) -> &str {
        self.broker.vhost()
    }

    pub(crate) fn lot(&self, queue: &str) -> ParkingLot {
        ParkingLot::new(self.broker.clone(), Lot::of(queue))
            .with_management(self.management.clone())
    }
}
