//! Reading the logs: one entry for each run.

use std::{
    collections::{HashMap, HashSet},
    io,
};

use jiff::Timestamp;
use rehop_broker::{Broker, management::Management};
use serde_json::Value;

use super::{AuditLog, file::read_tail, shared::SharedLog};
use crate::{Error, error::Result};

/// The runs of one vhost, newest first.
#[derive(Debug)]
#[non_exhaustive]
pub struct AuditRuns {
    /// Each `start` line, with the `outcome` of its `end` line if it has one.
    pub runs: Vec<Value>,
    /// Whether the vhost has a shared log. Without one, these are only this machine's runs.
    pub is_shared: bool,
}

impl AuditLog {
    /// The latest runs, newest first: each `start` line, with the `outcome` of its `end` line if
    /// it has one. Only the last 16 MiB of the file are read.
    #[doc(hidden)]
    pub fn recent(&self, limit: usize) -> Result<Vec<Value>> {
        let tail = match read_tail(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other.map_err(Error::file("read the audit log", &self.path))?,
        };
        let lines = tail.rsplit(|byte| *byte == b'\n');
        let lines = lines.filter_map(|line| serde_json::from_slice(line).ok());
        Ok(runs(lines).take(limit).collect())
    }

    /// The runs in the broker's vhost, from its shared log and from this one.
    #[doc(hidden)]
    pub async fn runs_in(
        &self,
        broker: &Broker,
        management: Option<&Management>,
        since: Option<Timestamp>,
    ) -> Result<AuditRuns> {
        let shared = SharedLog::find(broker, management).await?;
        let lines = match &shared {
            Some(shared) => shared.read(since).await?,
            None => Vec::new(),
        };
        let log = self.clone();
        let local = tokio::task::spawn_blocking(move || log.recent(usize::MAX));
        let local = local.await.unwrap_or(Err(Error::CutShort))?.into_iter();
        let address = broker.to_string();
        let local = local.filter(|run| {
            run["where"]["vhost"] == broker.vhost() && run["where"]["broker"] == address
        });
        // The shared entry comes first, since it holds nothing that a mask could cover.
        let mut seen = HashSet::new();
        let all = runs(lines.into_iter().rev()).chain(local);
        let time = |run: &Value| {
            run["time"]
                .as_str()
                .and_then(|it| it.parse::<Timestamp>().ok())
        };
        let mut runs: Vec<_> = all
            .filter(|run| seen.insert(run["run"].to_string()) && time(run) >= since)
            .collect();
        runs.sort_by_cached_key(|run| std::cmp::Reverse(time(run)));
        Ok(AuditRuns {
            runs,
            is_shared: shared.is_some(),
        })
    }
}

/// From lines that are newest first.
fn runs(lines: impl Iterator<Item = Value>) -> impl Iterator<Item = Value> {
    let mut outcomes = HashMap::new();
    lines.filter_map(move |mut line| {
        if line["event"] == "end" {
            outcomes.insert(line["run"].to_string(), line["outcome"].take());
        }
        if line["event"] != "start" {
            return None;
        }
        if let Some(outcome) = outcomes.remove(&line["run"].to_string()) {
            line["outcome"] = outcome;
        }
        Some(line)
    })
}
