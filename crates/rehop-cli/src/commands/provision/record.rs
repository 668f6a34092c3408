//! How far an apply has come, for the terminal and for the audit log.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rehop_broker::{Broker, Chain};
use rehop_core::text::escape;
use rehop_parking::{AuditLog, AuditRun};
use rehop_topology::{ApplyProgress, ApplyReport, Plan, ProvisionError, StepKind};
use serde::Serialize;
use serde_json::json;

use crate::{exit::Result, terminal::note};

#[derive(Clone, Default)]
pub(super) struct Record(Arc<Mutex<Reached>>);

#[derive(Default, Serialize)]
struct Reached {
    steps_done: usize,
    /// The migrations that have begun and not ended, by queue.
    migrations: BTreeMap<String, Migrating>,
}

#[derive(Default, Serialize)]
struct Migrating {
    phase: String,
    /// Messages that have left in this direction.
    moved: u64,
}

impl Record {
    pub(super) fn add(&self, progress: ApplyProgress<'_>) {
        let mut reached = self.reached();
        match progress {
            ApplyProgress::Finished { step, done, .. } => {
                reached.steps_done = done;
                if let Some(rehop_topology::objects::ObjectName::Queue(queue)) = step.object() {
                    reached.migrations.remove(&queue);
                }
            }
            ApplyProgress::Migrating { queue, phase, .. } => {
                let migrating = reached.migrations.entry(queue.to_owned()).or_default();
                migrating.phase = phase.to_string();
                if phase == rehop_topology::MigrationPhase::MoveBack {
                    migrating.moved = 0;
                }
            }
            ApplyProgress::Moved { from, moved, .. } => {
                let is_source = |queue: &str| {
                    from == queue || from == rehop_core::Names::of(queue).holding_queue()
                };
                if let Some((_, it)) = reached.migrations.iter_mut().find(|it| is_source(it.0)) {
                    it.moved = moved;
                }
            }
            _ => {}
        }
    }

    /// Says how far a failed apply came, ends its entry in the log, and starts afresh.
    pub(super) async fn end(
        &self,
        audit: Option<AuditRun>,
        steps: usize,
        outcome: &Result<ApplyReport, ProvisionError>,
    ) {
        let reached = std::mem::take(&mut *self.reached());
        let mut line = json!(reached);
        match outcome {
            Ok(report) => line["changes"] = report.changes().into(),
            Err(error) => {
                line["error"] = Chain(error).to_string().into();
                note!("{} of {steps} steps were done", reached.steps_done);
                for (queue, Migrating { phase, moved }) in &reached.migrations {
                    note!("{}: was {phase}, with {moved} moved", escape(queue));
                }
            }
        }
        if let Some(run) = audit
            && let Err(error) = run.end(line, &[]).await
        {
            note!("warning: {}", escape(&Chain(&error).to_string()));
        }
    }

    fn reached(&self) -> MutexGuard<'_, Reached> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Starts an entry for a plan that moves messages or deletes. A deploy job often has no home
/// folder to write in, so only a log that was named must work.
pub(super) async fn start_audit(
    named: Option<&Path>,
    broker: &Broker,
    plan: &Plan,
) -> Result<Option<AuditRun>> {
    let removes = |kind| matches!(kind, StepKind::Migrate | StepKind::Prune | StepKind::Retire);
    let steps: Vec<_> = (plan.steps().iter().filter(|step| removes(step.kind()))).collect();
    let usual = || Some(rehop_parking::state_folder()?.join("audit.jsonl"));
    let path = named.map(Path::to_owned).or_else(usual);
    let Some(path) = path.filter(|_| !steps.is_empty()) else {
        return Ok(None);
    };
    let (about, steps) = (json!(plan), steps.iter().map(ToString::to_string));
    let facts = json!({
        "broker_user": broker.username(),
        "where": {
            "broker": broker.to_string(),
            "cluster": about["cluster"],
            "version": about["broker_version"],
            "vhost": plan.vhost(),
        },
        "options": {"steps": steps.collect::<Vec<_>>()},
    });
    match AuditLog::new(path).start_apply(broker, facts).await {
        Err(error) if named.is_none() => {
            note!("warning: {}", escape(&Chain(&error).to_string()));
            Ok(None)
        }
        started => Ok(Some(started?)),
    }
}
