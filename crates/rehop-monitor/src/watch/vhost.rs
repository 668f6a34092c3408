//! Everything that is remembered about one vhost.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use rehop_check::Severity;

use super::{VhostClients, counts::Listing, queue::Tracker, replays::Replays, schedule::Schedule};
use crate::{Status, VhostStatus, alerts::ActiveAlerts, discovery::Found};

const SHOWN_FINDINGS: usize = 100;

pub(super) struct VhostState {
    pub(super) status: VhostStatus,
    pub(super) queues: BTreeMap<String, Tracker>,
    pub(super) comparisons: Schedule,
    /// Whether its next reading must discover its queues anew.
    pub(super) wants_discovery: bool,
    /// Whether the broker has ever named it among the user's vhosts.
    pub(super) was_listed: bool,
    /// As the last discovery took them.
    consumed: HashSet<String>,
    active_alerts: ActiveAlerts,
    missing_queues: usize,
    scan_interval: Duration,
}

impl VhostState {
    pub(super) fn new(clients: &VhostClients, scan_interval: Duration) -> Self {
        let queues = clients.topology.iter().flat_map(|it| it.work_queues());
        let trackers = queues.map(|it| Tracker::new(clients.vhost(), it.into(), scan_interval));
        Self {
            status: VhostStatus {
                name: clients.vhost().to_owned(),
                ..VhostStatus::default()
            },
            queues: trackers.map(|it| (it.name().to_owned(), it)).collect(),
            comparisons: Schedule::new(scan_interval),
            wants_discovery: false,
            was_listed: false,
            consumed: HashSet::new(),
            active_alerts: ActiveAlerts::default(),
            missing_queues: 0,
            scan_interval,
        }
    }

    /// The queues that the next discovery is to take for having consumers of their own.
    pub(super) fn consumed_queues(&mut self, listing: &Listing, now: Timestamp) -> HashSet<String> {
        let mut consumed = listing.consumed();
        for (name, known) in &self.queues {
            // The statistics show a look's consumers for a while, and must not hide its queue.
            if known.was_looked_at_lately(now) {
                consumed.remove(name);
            }
            // A work queue with a TTL looks like a wait queue once its consumers are down, which
            // is just when its error queue fills.
            let sources = known.queue().discovered.iter().flat_map(|it| &it.sources);
            consumed.extend(sources.filter(|it| self.consumed.contains(*it)).cloned());
        }
        self.consumed.clone_from(&consumed);
        consumed
    }

    /// A queue that is found again keeps its history and its alerts.
    pub(super) fn adopt(&mut self, found: Found) {
        let is_discovered = |_: &String, it: &mut Tracker| it.queue().discovered.is_some();
        let mut earlier: BTreeMap<_, _> = self.queues.extract_if(.., is_discovered).collect();
        for queue in found.queues {
            let name = queue.name.clone();
            let tracker = match earlier.remove(&name) {
                Some(known) if known.queue().lot() == queue.lot() => known.with_queue(queue),
                _ => Tracker::new(&self.status.name, queue, self.scan_interval),
            };
            self.queues.insert(name, tracker);
        }
        let findings = found.findings;
        let errors = findings
            .iter()
            .filter(|it| it.severity() == Severity::Error);
        let errors = errors.count() as u64;
        self.status.check_errors = Some(errors);
        self.status.check_warnings = Some(findings.len() as u64 - errors);
        self.status.findings = findings.into_iter().take(SHOWN_FINDINGS).collect();
        self.wants_discovery = false;
    }

    pub(super) fn observe(
        &mut self,
        clients: &VhostClients,
        listing: Result<Listing, String>,
        replays: &Replays,
        now: Timestamp,
    ) {
        self.status.error = listing.as_ref().err().cloned();
        if listing.is_err() {
            self.comparisons.hasten();
            self.status.last_outage = Some(now);
        }
        for (name, queue) in &mut self.queues {
            let replays = replays.of(&clients.broker, name);
            queue.observe(listing.as_ref().ok(), replays, now);
        }
        let missing = self.queues.values().map(Tracker::missing_queues).sum();
        if std::mem::replace(&mut self.missing_queues, missing) != missing {
            self.comparisons.hasten();
        }
    }

    pub(super) fn wants_comparison(&self, now: Timestamp) -> bool {
        self.status.error.is_none() && self.comparisons.is_due(now)
    }

    /// Adds this vhost, its queues and their alerts to `status`.
    pub(super) fn review(&mut self, clients: &VhostClients, status: &mut Status) {
        let topology = clients.topology.as_deref();
        (self.active_alerts).review_vhost(topology, &self.status, status.at);
        status.alerts.extend(self.active_alerts.alerts());
        status.vhosts.push(self.status.clone());
        for queue in self.queues.values_mut() {
            status.queues.push(queue.review(status.at));
            status.alerts.extend(queue.active_alerts.alerts());
        }
    }
}
