//! The work of a monitor: counts often, scans and comparisons seldom.
//!
//! Only this file, `reading`, `drift` and `replays` do I/O. The rest is handed readings and a clock.

mod counts;
mod drift;
mod flow;
mod handle;
mod queue;
mod reading;
mod replays;
mod schedule;
mod survey;
mod trends;
mod vhost;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use rehop_broker::Chain;
use rehop_core::BrokerVersion;
use rehop_parking::{ParkedMessage, ParkingLot};
use tokio::{
    sync::{RwLock, watch},
    task::JoinSet,
    time::sleep,
};

pub use self::handle::Watch;
pub(crate) use self::trends::{Series, Trends};
use self::{replays::ReplayLog, schedule::Schedule, survey::Survey, vhost::VhostState};
use crate::{Monitor, Status, lock, monitor::VhostClients};

/// From here on, one more list of the queues is cheaper than a lock for each lot.
const MANY_LOTS: usize = 20;

pub(crate) struct Watcher {
    pub(crate) monitor: Monitor,
    pub(crate) trends: Mutex<Trends>,
    /// Read by whatever holds a lot. A scan that is cut off can rotate the lot, so an exit writes it.
    pub(crate) holds: Arc<RwLock<()>>,
    /// Those of the topologies, and then the discovered ones.
    vhosts: Mutex<Vec<Arc<Vhost>>>,
    discoveries: Mutex<Schedule>,
    /// The broker's, as the last discovery has read it.
    version: Mutex<Option<BrokerVersion>>,
    replays: ReplayLog,
    latest: watch::Sender<Arc<Status>>,
}

struct Vhost {
    clients: VhostClients,
    state: Mutex<VhostState>,
}

impl Watcher {
    pub(crate) fn new(monitor: Monitor) -> Self {
        let vhost = |site: &VhostClients| Vhost::new(site.clone(), &monitor);
        Self {
            vhosts: Mutex::new(monitor.sites.iter().map(vhost).collect()),
            discoveries: Mutex::new(Schedule::new(monitor.scan_interval)),
            version: Mutex::default(),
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
        let has_vhosts = self.monitor.discovers || !self.monitor.sites.is_empty();
        let is_read = |status: &Arc<Status>| !has_vhosts || !status.vhosts.is_empty();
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
        for vhost in self.vhosts() {
            lock(&vhost.state).review(&vhost.clients, &mut status);
        }
        status
            .alerts
            .sort_by_key(|alert| (alert.state, alert.severity, alert.kind));
        status
    }

    /// Scans the lots that are due. A lot that someone else is working on is left alone.
    pub(crate) async fn scan_lots(&self, at_once: usize) {
        let mut scans = Vec::new();
        for vhost in self.vhosts().iter().filter(|_| self.monitor.scans) {
            scan_shallow_lots(vhost, &self.holds).await;
            for (name, queue) in &lock(&vhost.state).queues {
                if queue.wants_scan(Timestamp::now()) {
                    scans.push(scan(Arc::clone(vhost), name.clone(), &self.holds));
                }
            }
        }
        stream::iter(scans).buffer_unordered(at_once).count().await;
    }

    pub(crate) async fn compare_with_files(&self) {
        for vhost in self.vhosts() {
            let start = Timestamp::now();
            let is_due = lock(&vhost.state).wants_comparison(start);
            let Some(topology) = vhost.clients.topology.as_ref().filter(|_| is_due) else {
                continue;
            };
            let found = drift::find(&vhost.clients, topology).await;
            let VhostState {
                status,
                comparisons,
                ..
            } = &mut *lock(&vhost.state);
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
        if let Some(vhost) = self.vhosts().iter().find(|it| it.clients.vhost() == vhost)
            && let Some(queue) = lock(&vhost.state).queues.get_mut(queue)
        {
            queue.counted(depth, Timestamp::now());
        }
        self.publish();
    }

    /// For each vhost that has a watched queue of this name, the vhost's name and the queue's lot.
    pub(crate) fn lots_of(&self, queue: &str) -> Vec<(String, ParkingLot)> {
        let lot = |vhost: &Arc<Vhost>| {
            let lot = lock(&vhost.state).queues.get(queue)?.queue().lot();
            Some((vhost.clients.vhost().to_owned(), vhost.clients.lot(lot)))
        };
        self.vhosts().iter().filter_map(lot).collect()
    }

    /// The ways into each watched vhost.
    pub(crate) fn clients(&self) -> Vec<VhostClients> {
        lock(&self.vhosts)
            .iter()
            .map(|it| it.clients.clone())
            .collect()
    }

    fn vhosts(&self) -> Vec<Arc<Vhost>> {
        lock(&self.vhosts).clone()
    }
}

impl Vhost {
    fn new(clients: VhostClients, monitor: &Monitor) -> Arc<Self> {
        let state = Mutex::new(VhostState::new(&clients, monitor.scan_interval));
        Arc::new(Self { clients, state })
    }
}

async fn scan(vhost: Arc<Vhost>, name: String, holds: &RwLock<()>) {
    let _holding = holds.read().await;
    let start = Timestamp::now();
    // While it waited its turn, the counts may have shown the lot to be empty, or gone.
    let lot = match lock(&vhost.state).queues.get(&name) {
        Some(queue) if queue.wants_scan(start) => vhost.clients.lot(queue.queue().lot()),
        _ => return,
    };
    let found = lot.watch(Survey::new(start), add_to_survey).await;
    let found = found.map_err(|error| Chain(&error).to_string());
    if let Some(queue) = lock(&vhost.state).queues.get_mut(&name) {
        queue.scanned(found, start, Timestamp::now());
    }
}

/// Where many lots are due, scans those that can do without a connection of their own.
async fn scan_shallow_lots(vhost: &Vhost, holds: &RwLock<()>) {
    let (_holding, start) = (holds.read().await, Timestamp::now());
    let (mut names, mut lots) = (Vec::new(), Vec::new());
    for (name, queue) in (lock(&vhost.state).queues.iter()).filter(|(_, it)| it.wants_scan(start)) {
        names.push(name.clone());
        lots.push((vhost.clients.lot(queue.queue().lot()), Survey::new(start)));
    }
    if lots.len() < MANY_LOTS {
        return;
    }
    let found = ParkingLot::watch_shallow(lots, add_to_survey).await;
    let queues = &mut lock(&vhost.state).queues;
    for (name, found) in names.iter().zip(found) {
        if let Some((queue, found)) = queues.get_mut(name).zip(found) {
            queue.scanned(Ok(found), start, Timestamp::now());
        }
    }
}

fn add_to_survey(survey: &mut Survey, message: ParkedMessage) {
    survey.add(message.parked_at(), message.replays() > 0);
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
