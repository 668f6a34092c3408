//! The audit log as the server reads it, and its record of the messages that are opened.

use std::{cmp::Reverse, collections::HashSet, path::PathBuf};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use rehop_broker::Chain;
use rehop_core::Names;
use rehop_parking::AuditLog;
use serde::Serialize;
use serde_json::{Value, json};

use super::{App, caller::Caller, grant::Role, problem::Result, target::Target};
use crate::monitor::VhostClients;

const LOCAL_RUNS_READ: usize = 2_000;
/// Of runs, and as many of opened messages, which would otherwise crowd the runs out.
const SHOWN: usize = 200;
const VHOSTS_AT_ONCE: usize = 8;
const WITHHELD: &str = "[withheld]";

/// What one caller may see of the logs.
#[derive(Serialize)]
pub(super) struct Entries {
    /// Newest first.
    pub(super) entries: Vec<Value>,
    /// For each shared log that could not be read, why.
    pub(super) unread: Vec<String>,
}

impl App {
    /// A message is shown only once this has succeeded.
    pub(super) async fn record_view(&self, target: &Target, id: &str) -> Result<()> {
        Ok(self
            .log()
            .who(&target.who)
            .record_view(&target.lot, id)
            .await?)
    }

    pub(super) async fn audit(&self, caller: &Caller) -> Result<Entries> {
        self.watcher.latest().await;
        let mut vhosts = self.watcher.clients();
        vhosts.retain(|it| caller.has_within(Role::Messages, it.vhost()));
        let readings = Vec::from_iter(vhosts.iter().map(|it| shared(self.log(), it.clone())));
        let readings: Vec<_> = stream::iter(readings)
            .buffered(VHOSTS_AT_ONCE)
            .collect()
            .await;
        let (mut entries, mut unread) = (Vec::new(), Vec::new());
        for (vhost, reading) in vhosts.iter().zip(readings) {
            match reading {
                Ok(runs) => entries.extend(runs),
                Err(error) => unread.push(format!("vhost {}: {}", vhost.vhost(), Chain(&error))),
            }
        }
        let log = self.log();
        entries.extend(tokio::task::spawn_blocking(move || log.recent(LOCAL_RUNS_READ)).await??);

        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry["run"].to_string()));
        entries.sort_by_cached_key(|it| {
            Reverse(
                it["time"]
                    .as_str()
                    .and_then(|it| it.parse::<Timestamp>().ok()),
            )
        });
        let (mut runs, mut views) = (0, 0);
        entries.retain_mut(|entry| {
            let part = |name: &str| entry["where"][name].as_str();
            let queue = part("queue").or(part("lot"));
            // The local log can hold runs in vhosts that are not served here.
            let Some(vhost) = vhosts.iter().find(|it| Some(it.vhost()) == part("vhost")) else {
                return false;
            };
            let count = if entry["action"] == "view" {
                &mut views
            } else {
                &mut runs
            };
            if *count == SHOWN || !caller.has(Role::Messages, vhost.vhost(), queue) {
                return false;
            }
            *count += 1;
            if queue
                .and_then(|it| vhost.mask(it))
                .is_some_and(|it| !it.is_empty())
            {
                withhold_texts(entry);
            }
            true
        });
        Ok(Entries { entries, unread })
    }

    /// The shared log is used also by a monitor with no file of its own.
    fn log(&self) -> AuditLog {
        let log = self.watcher.monitor.audit.clone();
        log.unwrap_or_else(|| AuditLog::new(PathBuf::new()))
    }
}

async fn shared(
    log: AuditLog,
    vhost: VhostClients,
) -> std::result::Result<Vec<Value>, rehop_parking::Error> {
    // Most vhosts have none, and the local log is not read again for each of them.
    if let Ok(None) = vhost.management.exchange(Names::AUDIT).await {
        return Ok(Vec::new());
    }
    let mut runs = log
        .runs_in(&vhost.broker, Some(&vhost.management), None)
        .await?
        .runs;
    // Who may write in one vhost must not speak for another.
    runs.retain(|run| run["where"]["vhost"] == vhost.vhost());
    Ok(runs)
}

/// A command knows no mask, so whatever text of its entry can quote a message is taken out. Only
/// known fields keep theirs, so that a new one is safe.
fn withhold_texts(entry: &mut Value) {
    // A console has written this id, as it showed it.
    if entry["action"] == "view" {
        return;
    }
    if let Some(filter) = entry.get_mut("filter") {
        withhold_fields(filter, &["group", "reason", "since", "until"]);
    }
    let Some(outcome) = entry.get_mut("outcome") else {
        return;
    };
    withhold_fields(
        outcome,
        &["id", "where", "archive", "evidence", "stopped", "checks"],
    );
    for (name, value) in outcome.as_object_mut().into_iter().flatten() {
        match (name.as_str(), value) {
            ("samples" | "notices", value) => *value = json!([]),
            ("stopped", value) => withhold_fields(value, &["reason"]),
            ("checks", Value::Array(checks)) => {
                checks
                    .iter_mut()
                    .for_each(|it| withhold_fields(it, &["name", "verdict"]));
            }
            _ => {}
        }
    }
}

fn withhold_fields(value: &mut Value, kept: &[&str]) {
    match value {
        Value::String(text) => WITHHELD.clone_into(text),
        Value::Array(all) => all.iter_mut().for_each(|it| withhold_fields(it, &[])),
        Value::Object(fields) => {
            let others = fields
                .iter_mut()
                .filter(|(name, _)| !kept.contains(&name.as_str()));
            others.for_each(|(_, it)| withhold_fields(it, &[]));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_keeps_its_counts_and_loses_what_can_quote_a_message() {
        let mut entry = json!({
            "action": "replay",
            "note": "mended",
            "filter": {"ids": ["SECRET"], "class": "SECRET", "headers": {"group": "SECRET"}, "limit": 3},
            "outcome": {
                "replayed": 2,
                "error": "SECRET",
                "later_field": {"id": "SECRET"},
                "samples": [{"id": "SECRET"}],
                "stopped": {"reason": "error", "detail": "SECRET"},
                "checks": [{"name": "order", "verdict": "fail", "detail": "SECRET"}],
            },
        });
        withhold_texts(&mut entry);
        assert!(!entry.to_string().contains("SECRET"), "{entry}");
        let kept = [
            "/note",
            "/filter/limit",
            "/outcome/replayed",
            "/outcome/stopped/reason",
            "/outcome/checks/0/verdict",
        ];
        assert_eq!(
            json!(kept.map(|it| entry.pointer(it))),
            json!(["mended", 3, 2, "error", "fail"])
        );
    }
}
