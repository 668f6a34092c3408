//! The work of a monitor: counts often, scans and comparisons seldom.
//!
//! Only this file and `drift` and `replays` do I/O. The rest is handed readings and a clock.

mod counts;
mod drift;
mod flow;
mod handle;
mod queue;
mod replays;
mod schedule;
mod survey;
mod trends;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream};
use jiff::Timestamp;
use rehop_broker::Chain;
use rehop_parking::ParkingLot;
use tokio::{
    sync::{RwLock, watch},
    task::JoinSet,
    time::sleep,
};

pub use self::handle::Watch;
pub(crate) use self::trends::{Series, Trends};
use self::{
    counts::Listing, queue::Tracker, replays::ReplayLog, schedule::Schedule, survey::Survey,
};
pub(crate) use crate::monitor::VhostClients;
use crate::{Monitor, Status, VhostStatus, alerts::ActiveAlerts, lock};

pub(crate) struct Watcher {
    pub(crate) monitor: Monitor,
    pub(crate) trends: Mutex<Trends>,
    /// Read by whatever holds a lot. A scan that is cut off can rotate the lot, so an exit writes it.
    pub(crate) holds: Arc<RwLock<()>>,
    /// In the order of the monitor's sites.
    vhosts: Vec<Mutex<Vhost>>,
    replays: ReplayLog,
    latest: watch::Sender<Arc<Status>>,
}

struct Vhost {
    status: VhostStatus,
    active_alerts: ActiveAlerts,
    queues: Vec<Tracker>,
    comparisons: Schedule,
    missing_queues: usize,
}

impl Watcher {
    pub(crate) fn new(monitor: Monitor) -> Self {
        let vhost = |site: &VhostClients| Vhost {
            status: VhostStatus {
                name: site.vhost().to_owned(),
                ..VhostStatus::default()
            },
            active_alerts: ActiveAlerts::default(),
            queues: (site.topology.work_queues())
                .map(|queue| Tracker::new(site.vhost(), queue.clone(), monitor.scan_interval))
                .collect(),
            comparisons: Schedule::new(monitor.scan_interval),
            missing_queues: 0,
        };
        Self {
            vhosts: monitor.sites.iter().map(vhost).map(Mutex::new).collect(),
            trends: Mutex::default(),
            holds: Arc::default(),
            replays: ReplayLog::new(monitor.audit.clone()),
            latest: watch::Sender::new(Arc::new(blank(&monitor))),
            monitor,
        }
    }

    pub(crate) fn spawn(self: &Arc<Self>) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        let [counter, scanner, comparer] = [(); 3].map(|()| Arc::clone(self));
        let interval = self.monitor.interval;
        tasks.spawn(async move {
            loop {
                counter.read_counts().await;
                counter.publish();
                sleep(interval).await;
            }
        });
        let pause = interval.min(Duration::from_secs(1));
        tasks.spawn(async move {
            loop {
                scanner.scan_lots(1).await;
                sleep(pause).await;
            }
        });
        tasks.spawn(async move {
            loop {
                comparer.compare_with_files().await;
                sleep(pause).await;
            }
        });
        tasks
    }

    /// Waits for the first reading, and after that never.
    pub(crate) async fn latest(&self) -> Arc<Status> {
        let is_read = |status: &Arc<Status>| status.vhosts.len() == self.vhosts.len();
        let _ = self.subscribe().wait_for(is_read).await;
        Arc::clone(&self.latest.borrow())
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Arc<Status>> {
        self.latest.subscribe()
    }

    pub(crate) fn publish(&self) {
        let status = self.review();
        lock(&self.trends).add(&status);
        self.latest.send_replace(Arc::new(status));
    }

    pub(crate) fn review(&self) -> Status {
        let mut status = blank(&self.monitor);
        for (site, vhost) in self.sites() {
            let vhost = &mut *lock(vhost);
            vhost
                .active_alerts
                .review_vhost(&site.topology, &vhost.status, status.at);
            status.alerts.extend(vhost.active_alerts.alerts());
            status.vhosts.push(vhost.status.clone());
            for queue in &mut vhost.queues {
                status.queues.push(queue.review(status.at));
                status.alerts.extend(queue.active_alerts.alerts());
            }
        }
        status
            .alerts
            .sort_by_key(|alert| (alert.state, alert.severity, alert.kind));
        status
    }

    pub(crate) async fn read_counts(&self) {
        let replays = &self.replays.recent(Timestamp::now()).await;
        let lists: Vec<_> = self
            .monitor
            .sites
            .iter()
            .map(|site| site.management.queues())
            .collect();
        for (queues, (site, vhost)) in join_all(lists).await.into_iter().zip(self.sites()) {
            let (vhost, now) = (&mut *lock(vhost), Timestamp::now());
            let error = queues.as_ref().err().map(|error| Chain(error).to_string());
            vhost.note_reach(error, now);
            let listing = queues.ok().map(Listing::new);
            for queue in &mut vhost.queues {
                queue.observe(
                    listing.as_ref(),
                    replays.of(&site.broker, queue.name()),
                    now,
                );
            }
            let missing = vhost.queues.iter().map(Tracker::missing_queues).sum();
            if std::mem::replace(&mut vhost.missing_queues, missing) != missing {
                vhost.comparisons.hasten();
            }
        }
    }

    /// Scans the lots that are due. A lot that someone else is working on is left alone.
    pub(crate) async fn scan_lots(&self, at_once: usize) {
        let mut scans = Vec::new();
        for (site, vhost) in self.sites().filter(|_| self.monitor.scans) {
            for (index, queue) in lock(vhost).queues.iter().enumerate() {
                if queue.wants_scan(Timestamp::now()) {
                    scans.push(scan(site.lot(queue.name()), vhost, index, &self.holds));
                }
            }
        }
        stream::iter(scans).buffer_unordered(at_once).count().await;
    }

    pub(crate) async fn compare_with_files(&self) {
        for (site, vhost) in self.monitor.sites.iter().zip(&self.vhosts) {
            let start = Timestamp::now();
            if !lock(vhost).wants_comparison(start) {
                continue;
            }
            let found = drift::find(site).await;
            let Vhost {
                status,
                comparisons,
                ..
            } = &mut *lock(vhost);
            comparisons.done(start, Timestamp::now());
            if !found.as_ref().is_ok_and(Vec::is_empty) {
                comparisons.hasten();
            }
            status.drift = found.as_ref().ok().map(|all| all.len() as u64);
            status.drift_error = found.as_ref().err().cloned();
            status.differences = found.into_iter().flatten().take(drift::SHOWN).collect();
        }
    }

    /// Takes note of a depth that a replay, a discard or a person's look has just found.
    pub(crate) fn note_depth(&self, vhost: &str, queue: &str, depth: u64) {
        if let Some((_, vhost)) = self.sites().find(|(site, _)| site.vhost() == vhost)
            && let Some(queue) = lock(vhost).queues.iter_mut().find(|it| it.name() == queue)
        {
            queue.counted(depth, Timestamp::now());
        }
        self.publish();
    }

    fn sites(&self) -> impl Iterator<Item = (&VhostClients, &Mutex<Vhost>)> {
        self.monitor.sites.iter().zip(&self.vhosts)
    }
}

impl Vhost {
    fn note_reach(&mut self, error: Option<String>, now: Timestamp) {
        if error.is_some() {
            self.comparisons.hasten();
            self.status.last_outage = Some(now);
        }
        self.status.error = error;
    }

    fn wants_comparison(&self, now: Timestamp) -> bool {
        self.status.error.is_none() && self.comparisons.is_due(now)
    }
}

async fn scan(lot: ParkingLot, vhost: &Mutex<Vhost>, index: usize, holds: &RwLock<()>) {
    let _holding = holds.read().await;
    let start = Timestamp::now();
    // While it waited its turn, the counts may have shown the lot to be empty.
    if !lock(vhost).queues[index].wants_scan(start) {
        return;
    }
    let add = |survey: &mut Survey, message: rehop_parking::ParkedMessage| {
        survey.add(message.parked_at(), message.replays() > 0);
    };
    let found = lot.watch(Survey::new(start), add).await;
    let found = found.map_err(|error| Chain(&error).to_string());
    lock(vhost).queues[index].scanned(found, start, Timestamp::now());
}

fn blank(monitor: &Monitor) -> Status {
    Status {
        at: Timestamp::now(),
        broker: monitor.broker.clone(),
        vhosts: Vec::new(),
        queues: Vec::new(),
        alerts: Vec::new(),
    }
}
