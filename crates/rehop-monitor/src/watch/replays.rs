//! The outcome of recent replays, from the audit log.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use jiff::{SignedDuration, Timestamp};
use rehop_broker::{Broker, Chain};
use rehop_parking::AuditLog;
use serde_json::Value;

use crate::lock;

pub(super) const WINDOW: SignedDuration = SignedDuration::from_hours(1);
const RUNS_READ: usize = 2_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) sent: u64,
    pub(super) failed: u64,
    pub(super) succeeded: u64,
}

/// By broker, vhost and work queue or error queue, since one log can serve staging and production.
#[derive(Debug, Default)]
pub(super) struct Replays(HashMap<[String; 3], Tally>);

/// Reads the file only when it has changed.
pub(super) struct ReplayLog {
    audit: Option<AuditLog>,
    read: Arc<Mutex<(Option<Stamp>, Vec<Value>)>>,
}

type Stamp = (u64, Option<SystemTime>);

impl ReplayLog {
    pub(super) fn new(audit: Option<AuditLog>) -> Self {
        Self {
            audit,
            read: Arc::default(),
        }
    }

    pub(super) async fn recent(&self, now: Timestamp) -> Replays {
        let Some(audit) = self.audit.clone() else {
            return Replays::default();
        };
        let read = Arc::clone(&self.read);
        let reading = tokio::task::spawn_blocking(move || {
            let file = audit.path().metadata().ok().filter(|it| it.is_file());
            let stamp = file.map(|file| (file.len(), file.modified().ok()));
            let (known, runs) = &mut *lock(&read);
            if stamp.is_some() && std::mem::replace(known, stamp) != stamp {
                match audit.recent(RUNS_READ) {
                    Ok(recent) => *runs = recent,
                    Err(error) => tracing::warn!("{}", Chain(&error)),
                }
            }
            Replays::among(runs, now)
        });
        reading.await.unwrap_or_default()
    }
}

impl Replays {
    pub(super) fn of(&self, broker: &Broker, queue: &str) -> Tally {
        self.0
            .get(&[
                broker.to_string(),
                broker.vhost().to_owned(),
                queue.to_owned(),
            ])
            .copied()
            .unwrap_or_default()
    }

    fn among(runs: &[Value], now: Timestamp) -> Self {
        let mut replays = Self::default();
        for run in runs.iter().filter(|run| run["action"] == "replay") {
            let time = run["time"].as_str().and_then(|time| time.parse().ok());
            if time.is_some_and(|time| now.duration_since(time) < WINDOW) {
                let part = |name| run["where"][name].as_str().unwrap_or_default().to_owned();
                let queue = if run["where"]["queue"].is_null() {
                    "lot"
                } else {
                    "queue"
                };
                let tally = replays
                    .0
                    .entry(["broker", "vhost", queue].map(part))
                    .or_default();
                let count = |name: &str| run["outcome"][name].as_u64().unwrap_or(0);
                tally.sent = tally.sent.saturating_add(count("replayed"));
                tally.failed = tally.failed.saturating_add(count("failed_again"));
                tally.succeeded = tally.succeeded.saturating_add(count("succeeded"));
            }
        }
        replays
    }
}
