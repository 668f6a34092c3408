//! What a monitor reads, and how often.

use std::{sync::Arc, time::Duration};

use rehop_broker::{AddressError, Broker, management::Management};
use rehop_model::{Mask, Topology};
use rehop_parking::{AuditLog, Lot, ParkingLot};

use crate::Error;

/// Reads the work queues of some topologies on one broker. It changes nothing there.
#[derive(Debug, Clone)]
pub struct Monitor {
    pub(crate) broker: String,
    /// The vhost of the broker's URL.
    pub(crate) home: VhostClients,
    /// The vhosts of the topologies.
    pub(crate) sites: Vec<VhostClients>,
    pub(crate) discovers: bool,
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
    pub(crate) topology: Option<Arc<Topology>>,
}

impl Monitor {
    /// A monitor of these topologies, one for each vhost. Nothing is sent yet.
    pub fn new(
        broker: &Broker,
        management: &Management,
        topologies: impl IntoIterator<Item = Topology>,
    ) -> Result<Self, Error> {
        let home = VhostClients {
            broker: broker.clone(),
            management: management.with_vhost(broker.vhost()),
            topology: None,
        };
        let mut sites = Vec::<VhostClients>::new();
        for topology in topologies {
            let vhost = topology.vhost().unwrap_or(broker.vhost());
            if sites.iter().any(|site| site.vhost() == vhost) {
                return Err(Error::RepeatedVhost(vhost.to_owned()));
            }
            let clients = home.with_vhost(vhost)?;
            sites.push(VhostClients {
                topology: Some(Arc::new(topology)),
                ..clients
            });
        }
        Ok(Self {
            broker: sites
                .first()
                .map_or(broker, |site| &site.broker)
                .to_string(),
            home,
            sites,
            discovers: false,
            audit: None,
            interval: Duration::from_secs(5),
            scan_interval: Duration::from_mins(10),
            scans: true,
        })
    }

    /// Also watches the ladders and error queues that no topology names, in every vhost that the
    /// user can see, and runs the rules of `check` on each vhost. A watch looks for new ones about
    /// every 30 seconds.
    #[must_use]
    pub fn with_discovery(mut self) -> Self {
        self.discovers = true;
        self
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

    /// The ways into another vhost, of which no topology is known.
    pub(crate) fn with_vhost(&self, vhost: &str) -> Result<Self, AddressError> {
        Ok(Self {
            broker: self.broker.clone().with_vhost(vhost)?,
            management: self.management.with_vhost(vhost),
            topology: None,
        })
    }

    /// Every lot is opened here, so none is read without its mask.
    pub(crate) fn lot(&self, lot: Lot) -> ParkingLot {
        let mask = self.mask(lot.work_queue().unwrap_or(lot.queue()));
        let lot =
            ParkingLot::new(self.broker.clone(), lot).with_management(self.management.clone());
        match mask {
            Some(mask) => lot.with_mask(mask),
            None => lot,
        }
    }

    /// Of a work queue or an error queue; `None` where no file says what is masked.
    pub(crate) fn mask(&self, queue: &str) -> Option<Mask> {
        Some(self.topology.as_ref()?.mask(queue))
    }
}
