//! Replays and discards. Each takes exactly the messages of a preview, and outlives its request.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::http::StatusCode;
use jiff::Timestamp;
use rehop_broker::Chain;
use rehop_parking::{AuditLog, Filter, Keep, Progress, Replay, ReplayEvent, Sample, Selection};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    App,
    caller::Caller,
    grant::Role,
    guard::random_token,
    problem::{Problem, Result},
    scan_cache::Target,
};
use crate::lock;

const KEPT_PREVIEWS: usize = 16;
const PREVIEW_LIFE: Duration = Duration::from_mins(15);
const KEPT_RUNS: usize = 50;
const SHOWN: usize = 100;

#[derive(Default)]
pub(super) struct Runs {
    /// The log and the folder for archives, where writes are allowed.
    records: Option<(AuditLog, PathBuf)>,
    previews: Mutex<VecDeque<StoredPreview>>,
    runs: Mutex<VecDeque<Arc<ConsoleRun>>>,
    stop: CancellationToken,
    tasks: TaskTracker,
    /// The runs that were under way when the server was told to stop.
    stopped: AtomicUsize,
}

struct StoredPreview {
    id: String,
    made: Instant,
    target: Target,
    selection: Selection,
    matched: u64,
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
    selected: u64,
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

    /// A replay lets go of its lot between passes, and a look must not slip in there.
    pub(super) fn check_idle(&self, target: &Target) -> Result<()> {
        if lock(&self.runs)
            .iter()
            .any(|run| run.target == *target && run.is_running())
        {
            return Err(Problem::new(
                StatusCode::CONFLICT,
                "a replay or a discard is at work on this parking lot",
            ));
        }
        Ok(())
    }

    /// The preview is used up, so a request that is sent twice runs once.
    fn admit(&self, order: &RunRequest, caller: &Caller) -> Result<(Arc<ConsoleRun>, Selection)> {
        let mut previews = lock(&self.previews);
        previews.retain(|offer| offer.made.elapsed() < PREVIEW_LIFE);
        let gone = || {
            Problem::new(
                StatusCode::GONE,
                "that preview has been used or has expired; make a new one",
            )
        };
        let at = previews
            .iter()
            .position(|offer| offer.id == order.preview)
            .ok_or_else(gone)?;
        let target = &previews[at].target;
        caller.require(Role::Act, &target.vhost, &target.queue)?;
        self.check_idle(target)?;
        let offer = previews.remove(at).ok_or_else(gone)?;
        let state = RunState {
            id: offer.id,
            action: order.action,
            vhost: offer.target.vhost.clone(),
            queue: offer.target.queue.clone(),
            selected: offer.matched,
            started_at: Timestamp::now(),
            ended_at: None,
            progress: None,
            samples: Vec::new(),
            notices: Vec::new(),
            report: None,
            error: None,
        };
        let run = Arc::new(ConsoleRun {
            target: offer.target,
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
        Ok((run, offer.selection))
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
    pub(super) async fn preview(self: &Arc<Self>, target: Target, filter: Filter) -> Result<Value> {
        let id = random_token()
            .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
        let mut preview = self
            .in_turn(
                &target,
                |lot| async move { Ok(lot.preview(&filter).await?) },
            )
            .await?;
        let offer = StoredPreview {
            id: id.clone(),
            made: Instant::now(),
            target,
            selection: Selection::from(&preview),
            matched: preview.matched,
        };
        let mut previews = lock(&self.runs.previews);
        previews.push_front(offer);
        previews.truncate(KEPT_PREVIEWS);

        let group_count = preview.groups.len();
        preview.groups.truncate(SHOWN);
        let mut answer = json!(preview);
        (answer["id"], answer["group_count"]) = (id.into(), group_count.into());
        Ok(answer)
    }

    pub(super) fn start(
        self: &Arc<Self>,
        order: RunRequest,
        caller: &Caller,
        who: String,
    ) -> Result<Value> {
        let records = self.runs.records.clone();
        let (audit, archives) = records.ok_or(Problem::forbidden("this server is read-only"))?;
        let (run, selection) = self.runs.admit(&order, caller)?;
        let audit = match order.note.as_deref().filter(|note| !note.is_empty()) {
            Some(note) => audit.who(who).note(note),
            None => audit.who(who),
        };
        let (app, started) = (Arc::clone(self), run.view());
        self.runs.tasks.spawn(async move {
            let _turn = app.scan_cache.turn(&run.target).lock_owned().await;
            let _holding = app.watcher.holds.read().await;
            let lot = run.target.lot.clone().stop_on(run.stop.clone());
            let outcome = match order.action {
                RunKind::Replay => {
                    let observed = Arc::clone(&run);
                    let replay = lot
                        .replay(selection, &audit)
                        .rate(order.rate.unwrap_or(Replay::DEFAULT_RATE))
                        .sample(order.sample.unwrap_or(true))
                        .observe(move |event| observed.observe(event));
                    replay
                        .run()
                        .await
                        .map(|report| (report.depth_after, json!(report)))
                }
                RunKind::Discard => (lot
                    .discard(selection, Keep::InFolder(archives), &audit)
                    .await)
                    .map(|report| {
                        (
                            report.depth_before.checked_sub(report.discarded),
                            json!(report),
                        )
                    }),
            };
            if app.runs.stop.is_cancelled() {
                app.runs.stopped.fetch_add(1, Ordering::Relaxed);
            }
            app.scan_cache.forget(&run.target);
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
