//! Replays, early retries and discards. Each takes exactly the messages of a preview, and outlives its request.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::http::StatusCode;
use jiff::Timestamp;
use rehop_broker::Chain;
use rehop_parking::{AuditLog, Keep, Progress, Replay, ReplayEvent, Sample, Transform};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    App,
    caller::Caller,
    grant::Role,
    previews::StoredPreview,
    problem::{Problem, Result},
    target::{Target, Visitor},
};
use crate::lock;

const KEPT_RUNS: usize = 50;
const SHOWN: usize = 100;

#[derive(Default)]
pub(super) struct Runs {
    /// The log and the folder for archives, where writes are allowed.
    records: Option<(AuditLog, PathBuf)>,
    runs: Mutex<VecDeque<Arc<ConsoleRun>>>,
    stop: CancellationToken,
    tasks: TaskTracker,
    /// The runs that were under way when the server was told to stop.
    stopped: AtomicUsize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunRequest {
    preview: String,
    action: RunKind,
    note: Option<String>,
    rate: Option<u32>,
    sample: Option<bool>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RunKind {
    Replay,
    RetryNow,
    Discard,
}

pub(super) struct ConsoleRun {
    target: Target,
    pub(super) stop: CancellationToken,
    state: Mutex<RunState>,
}

#[derive(Serialize)]
struct RunState {
    id: String,
    action: RunKind,
    vhost: String,
    queue: String,
    rung: Option<String>,
    who: String,
    selected: u64,
    /// Those that the preview said a replay would leave.
    without_target: u64,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
    progress: Option<Progress>,
    samples: Vec<Sample>,
    notices: Vec<String>,
    report: Option<Value>,
    error: Option<String>,
}

impl Runs {
    pub(super) fn new(records: Option<(AuditLog, PathBuf)>, stop: CancellationToken) -> Self {
        Self {
            records,
            stop,
            ..Self::default()
        }
    }

    /// Waits until every run has recorded its end, and gives how many the server's end has stopped.
    pub(super) async fn finish(&self) -> usize {
        self.tasks.close();
        self.tasks.wait().await;
        self.stopped.load(Ordering::Relaxed)
    }

    /// Newest first.
    pub(super) fn all(&self, caller: &Caller) -> Value {
        let is_seen = |it: &Target| caller.has(Role::Messages, &it.vhost, Some(&it.queue));
        let runs = lock(&self.runs);
        let seen = runs.iter().filter(|run| is_seen(&run.target));
        seen.map(|run| run.view()).collect()
    }

    pub(super) fn find(&self, id: &str, caller: &Caller, role: Role) -> Result<Arc<ConsoleRun>> {
        let run = lock(&self.runs)
            .iter()
            .find(|run| lock(&run.state).id == id)
            .cloned();
        let run = run.ok_or_else(|| {
            Problem::not_found("this server knows no such run; the audit log has the earlier ones")
        })?;
        caller.require(role, &run.target.vhost, &run.target.queue)?;
        Ok(run)
    }

    /// The run that is at work on this lot, with whose it is and how far it has come.
    pub(super) fn holder(&self, target: &Target) -> Option<String> {
        let (runs, key) = (lock(&self.runs), target.key());
        let run = runs
            .iter()
            .find(|run| run.is_running() && run.target.key() == key)?;
        let state = lock(&run.state);
        let (who, selected) = (&state.who, state.selected);
        let moved = state.progress.map_or(0, |it| it.replayed);
        Some(match state.action {
            RunKind::Replay => format!("a replay of {who} ({moved} of {selected} moved)"),
            RunKind::RetryNow => format!("a retry-now of {who} ({moved} of {selected} moved)"),
            RunKind::Discard => format!("a discard of {who} ({selected} selected)"),
        })
    }

    /// A lot takes one run at a time.
    pub(super) fn check_idle(&self, target: &Target) -> Result<()> {
        self.holder(target).map_or(Ok(()), |holder| {
            let lot = target.lot.lot().queue();
            Err(Problem::new(
                StatusCode::CONFLICT,
                format!("queue {lot:?} is in use by {holder}; wait for its end, or stop it"),
            ))
        })
    }

    fn admit(
        &self,
        offer: &StoredPreview,
        action: RunKind,
        visitor: &Visitor,
    ) -> Result<Arc<ConsoleRun>> {
        let target = &offer.target;
        visitor
            .caller
            .require(Role::Act, &target.vhost, &target.queue)?;
        action.check_fits(offer)?;
        self.check_idle(target)?;
        let state = RunState {
            id: offer.id.clone(),
            action,
            vhost: target.vhost.clone(),
            queue: target.queue.clone(),
            rung: target.rung(),
            who: visitor.name.clone(),
            selected: offer.matched,
            without_target: offer.without_target,
            started_at: Timestamp::now(),
            ended_at: None,
            progress: None,
            samples: Vec::new(),
            notices: Vec::new(),
            report: None,
            error: None,
        };
        let run = Arc::new(ConsoleRun {
            target: target.clone(),
            stop: self.stop.child_token(),
            state: Mutex::new(state),
        });
        let mut runs = lock(&self.runs);
        if let Some(ended) = runs
            .iter()
            .rposition(|run| !run.is_running())
            .filter(|_| runs.len() >= KEPT_RUNS)
        {
            runs.remove(ended);
        }
        runs.push_front(Arc::clone(&run));
        Ok(run)
    }
}

impl RunKind {
    fn check_fits(self, offer: &StoredPreview) -> Result<()> {
        let why = match (self, offer.target.rung()) {
            (Self::RetryNow, None) => "`retry_now` takes a preview that names a `rung`",
            (Self::Replay | Self::Discard, Some(_)) => "the action for a rung is `retry_now`",
            (Self::Discard, None) if offer.edit.is_some() => "the action for an edit is `replay`",
            _ => return Ok(()),
        };
        Err(Problem::bad_request(why))
    }
}

impl ConsoleRun {
    pub(super) fn view(&self) -> Value {
        json!(*lock(&self.state))
    }

    fn is_running(&self) -> bool {
        lock(&self.state).ended_at.is_none()
    }

    fn observe(&self, event: ReplayEvent<'_>) {
        let mut state = lock(&self.state);
        match event {
            ReplayEvent::Progress(progress) => state.progress = Some(progress),
            ReplayEvent::Sampled(sample) if state.samples.len() < SHOWN => {
                state.samples.push(sample.clone())
            }
            ReplayEvent::Notice(text) if state.notices.len() < SHOWN => {
                state.notices.push(text.to_owned())
            }
            _ => {}
        }
    }
}

impl App {
    pub(super) fn start(self: &Arc<Self>, order: RunRequest, visitor: &Visitor) -> Result<Value> {
        let records = self.runs.records.clone();
        let (audit, archives) = records.ok_or(Problem::forbidden("this server is read-only"))?;
        let admit = |offer: &StoredPreview| self.runs.admit(offer, order.action, visitor);
        let (offer, run) = self.previews.take(&order.preview, admit)?;
        let audit = match order.note.as_deref().filter(|note| !note.is_empty()) {
            Some(note) => audit.who(&visitor.name).note(note),
            None => audit.who(&visitor.name),
        };
        let lot = offer
            .target
            .lot
            .on_behalf_of(&visitor.name)
            .stop_on(run.stop.clone());
        let (app, started) = (Arc::clone(self), run.view());
        self.runs.tasks.spawn(async move {
            let line = app.scans.line(&run.target);
            let mut turn = Some(line.turn().await);
            let _holding = app.watcher.holds.read().await;
            let outcome = if let RunKind::Discard = order.action {
                let discarding = lot.discard(offer.selection, Keep::InFolder(archives), &audit);
                let report = discarding.await;
                report.map(|it| (it.depth_before.checked_sub(it.discarded), json!(it)))
            } else {
                let mut replay = match order.action {
                    RunKind::RetryNow => lot.retry_now(offer.selection, &audit),
                    _ => lot
                        .replay(offer.selection, &audit)
                        .sample(order.sample.unwrap_or(true)),
                };
                if let Some(text) = offer.edit {
                    let originals = Keep::InFolder(audit.path().with_file_name("edited"));
                    replay = replay.transform(Transform::edit(text), originals);
                }
                let (observed, mut turn) = (Arc::clone(&run), turn.take());
                let replay = replay.observe(move |event| {
                    // It has the broker's lock by now, and gives way to a look by itself.
                    drop(turn.take());
                    observed.observe(event);
                });
                let replaying = replay
                    .rate(order.rate.unwrap_or(Replay::DEFAULT_RATE))
                    .run();
                replaying
                    .await
                    .map(|report| (report.depth_after, json!(report)))
            };
            if app.runs.stop.is_cancelled() {
                app.runs.stopped.fetch_add(1, Ordering::Relaxed);
            }
            app.scans.forget(&run.target);
            if let Ok((Some(depth), _)) = outcome {
                app.note_depth(&run.target, depth);
            }
            let mut state = lock(&run.state);
            state.ended_at = Some(Timestamp::now());
            match outcome {
                Ok((_, report)) => state.report = Some(report),
                Err(error) => state.error = Some(Chain(&error).to_string()),
            }
        });
        Ok(started)
    }
}
