//! The last scan of each lot, which answers people's questions until another replaces it.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use axum::http::StatusCode;
use rehop_broker::admin::Lock;
use rehop_parking::{Activity, Snapshot};
use serde::Serialize;
use tokio::{
    sync::{OwnedMutexGuard, Semaphore},
    time::Instant,
};

use super::{
    App,
    problem::{Problem, Result},
    target::Target,
};
use crate::lock;

const KEPT_SCANS: usize = 8;
/// The scan that was used last stays, whatever its size.
const KEPT_BYTES: u64 = 96 << 20;
const CURRENT_FOR: Duration = Duration::from_mins(5);
const MAX_WAITING_SCANS: usize = 8;
const READERS: usize = 4;

/// How old a scan may be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Freshness {
    /// Begun after the request.
    New,
    /// Nothing suggests that the lot has changed since.
    Current,
    /// Any that is kept.
    Kept,
}

pub(super) struct Scans {
    /// The one that was used last comes first.
    kept: Mutex<VecDeque<Arc<Scan>>>,
    /// Discovered queues come and go, so an entry lives only while it is used.
    lines: Mutex<HashMap<(String, String), Weak<Line>>>,
    places: Arc<Semaphore>,
    readers: Arc<Semaphore>,
}

/// Work on one lot lines up here, where the broker's lock would turn it away.
#[derive(Default)]
pub(super) struct Line {
    turn: Arc<tokio::sync::Mutex<()>>,
    work: Mutex<Work>,
    run_ended: Mutex<Option<Instant>>,
}

/// What is being done with a lot.
#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Work {
    /// Who has it, and how far they are.
    holder: Option<String>,
    /// How many messages this server's scan has read, and of how many.
    scanned: Option<(u64, u64)>,
}

pub(super) struct Scan {
    pub(super) snapshot: Snapshot,
    key: (String, String),
    began: Instant,
    took: Duration,
    bytes: u64,
}

impl Default for Scans {
    fn default() -> Self {
        Self {
            kept: Mutex::default(),
            lines: Mutex::default(),
            places: Arc::new(Semaphore::new(MAX_WAITING_SCANS)),
            readers: Arc::new(Semaphore::new(READERS)),
        }
    }
}

impl Scans {
    pub(super) fn line(&self, target: &Target) -> Arc<Line> {
        let mut lines = lock(&self.lines);
        lines.retain(|_, line| line.strong_count() > 0);
        let entry = lines.entry(target.key()).or_default();
        let line = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&line);
        line
    }

    /// After a run. A scan that is under way may have seen the lot before its end, and is not kept.
    pub(super) fn forget(&self, target: &Target) {
        let (line, key) = (self.line(target), target.key());
        let mut run_ended = lock(&line.run_ended);
        *run_ended = Some(Instant::now());
        lock(&self.kept).retain(|scan| scan.key != key);
    }

    /// Asks a snapshot, which reads files, off the async threads.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        scan: &Arc<Scan>,
        ask: impl FnOnce(&Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reader = Arc::clone(&self.readers).acquire_owned().await;
        let scan = Arc::clone(scan);
        let reading = move || {
            let _reader = reader;
            ask(&scan.snapshot)
        };
        tokio::task::spawn_blocking(reading).await?
    }

    fn find(&self, target: &Target) -> Option<Arc<Scan>> {
        let (mut kept, key) = (lock(&self.kept), target.key());
        let at = kept.iter().position(|scan| scan.key == key)?;
        let scan = kept.remove(at)?;
        kept.push_front(Arc::clone(&scan));
        Some(scan)
    }

    fn keep(&self, scan: &Arc<Scan>) {
        let mut kept = lock(&self.kept);
        kept.retain(|old| old.key != scan.key);
        kept.push_front(Arc::clone(scan));
        let fitting = fitting(kept.iter().map(|scan| scan.bytes));
        kept.truncate(fitting);
    }
}

impl Line {
    pub(super) async fn turn(&self) -> OwnedMutexGuard<()> {
        Arc::clone(&self.turn).lock_owned().await
    }

    fn note(&self, activity: Activity<'_>) {
        let mut work = Work::default();
        match activity {
            Activity::Waiting { holder } => work.holder = Some(holder.to_owned()),
            Activity::Scanning { read, depth } => work.scanned = Some((read, depth)),
            _ => {}
        }
        *lock(&self.work) = work;
    }
}

impl Scan {
    pub(super) fn began_after(&self, time: Instant) -> bool {
        self.began >= time
    }
}

impl App {
    /// The kept scan if it will do, or else a new one, which ends even if the request is dropped.
    pub(super) async fn scan(
        self: &Arc<Self>,
        target: &Target,
        wanted: Freshness,
    ) -> Result<Arc<Scan>> {
        let asked = Instant::now();
        let count = self.count(target).await;
        // The statistics lag behind a run, so they can show a depth that the lot no longer has.
        let is_changing = self.runs.holder(target).is_some();
        let will_do = move |scan: &Arc<Scan>| {
            let (age, depth) = (scan.began.elapsed(), scan.snapshot.depth());
            // A deep lot that keeps growing is not scanned anew for every request.
            let is_current =
                !is_changing && age < CURRENT_FOR && (count == Some(depth) || age < scan.took * 10);
            scan.began_after(asked)
                || match wanted {
                    Freshness::New => false,
                    Freshness::Current => is_current,
                    // An empty scan spares nobody a wait, and would hide what has come since.
                    Freshness::Kept => depth > 0 || is_current,
                }
        };
        if let Some(scan) = self.scans.find(target).filter(will_do) {
            return Ok(scan);
        }
        let place = Arc::clone(&self.scans.places)
            .try_acquire_owned()
            .map_err(|_| {
                Problem::new(
                    StatusCode::TOO_MANY_REQUESTS,
                    "too many scans are waiting; try again shortly",
                )
            })?;
        let line = self.scans.line(target);
        let turn = line.turn().await;
        if let Some(scan) = self.scans.find(target).filter(will_do) {
            return Ok(scan);
        }
        let holding = Arc::clone(&self.watcher.holds).read_owned().await;
        let (app, target) = (Arc::clone(self), target.clone());
        let scanning = async move {
            let _held = (place, turn, holding);
            app.scan_now(&target, &line).await
        };
        tokio::spawn(scanning).await?
    }

    /// Touches no message, so a page can ask again and again.
    pub(super) async fn work_on(&self, target: &Target) -> Work {
        let mut work = lock(&self.scans.line(target).work).clone();
        work.holder = self.runs.holder(target).or(work.holder);
        if work.holder.is_none() && work.scanned.is_none() {
            work.holder = self.other_holder(target).await;
        }
        work
    }

    pub(super) fn note_depth(&self, target: &Target, depth: u64) {
        if target.rung().is_none() {
            self.watcher.note_depth(&target.vhost, &target.queue, depth);
        }
    }

    async fn scan_now(&self, target: &Target, line: &Arc<Line>) -> Result<Arc<Scan>> {
        // The snapshot may keep the observer.
        let (began, observed) = (Instant::now(), Arc::downgrade(line));
        let lot = target.lot.clone().observe(move |activity| {
            if let Some(line) = observed.upgrade() {
                line.note(activity);
            }
        });
        let snapshot = lot.snapshot().await;
        *lock(&line.work) = Work::default();
        let snapshot = snapshot?;
        let scan = Arc::new(Scan {
            key: target.key(),
            began,
            took: began.elapsed(),
            bytes: snapshot.memory_bytes(),
            snapshot,
        });
        let run_ended = lock(&line.run_ended);
        if run_ended.is_none_or(|at| scan.began_after(at)) {
            self.scans.keep(&scan);
            self.note_depth(target, scan.snapshot.depth());
        }
        Ok(scan)
    }

    /// Whoever has a lot for more than a moment says so in a queue beside its lock.
    async fn other_holder(&self, target: &Target) -> Option<String> {
        let mut all = self.watcher.clients().into_iter();
        let clients = all.find(|it| it.vhost() == target.vhost)?;
        let name = format!("{}.lock.progress", target.lot.lot().queue());
        let sign = clients.management.queue(&name).await.ok()??;
        Lock::holder_of(&sign).map(str::to_owned)
    }

    /// Its depth by the broker's statistics.
    async fn count(&self, target: &Target) -> Option<u64> {
        let status = self.watcher.latest().await;
        let mut queues = status.queues.iter();
        let queue = queues.find(|it| it.vhost == target.vhost && it.name == target.queue)?;
        let Some(rung) = target.rung() else {
            return queue.parked;
        };
        let mut rungs = queue.rungs.iter();
        rungs
            .find(|it| format!("{}.{}", it.number, it.delay) == rung)?
            .waiting
    }
}

/// How many scans of these sizes stay, counted from the first.
fn fitting(sizes: impl Iterator<Item = u64>) -> usize {
    let mut sum = 0;
    let fit = sizes.take(KEPT_SCANS).take_while(|bytes| {
        sum += bytes;
        sum <= KEPT_BYTES
    });
    fit.count().max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scans_are_bounded_in_number_and_size_and_the_latest_always_stays() {
        assert_eq!(fitting([1; 20].into_iter()), KEPT_SCANS);
        assert_eq!(fitting([KEPT_BYTES / 2; 3].into_iter()), 2);
        assert_eq!(fitting([KEPT_BYTES + 1, 1].into_iter()), 1);
    }
}
