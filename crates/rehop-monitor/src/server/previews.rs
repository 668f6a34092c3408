//! Previews, each of which fixes the messages of one run.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::http::StatusCode;
use rehop_parking::{Filter, Preview, Selection};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    App,
    guard::random_token,
    problem::{Problem, Result},
    scans::{Freshness, Scan},
    target::Target,
};
use crate::lock;

const KEPT: usize = 16;
const LIFE: Duration = Duration::from_mins(15);
const SHOWN_GROUPS: usize = 100;

#[derive(Default)]
pub(super) struct Previews(Mutex<VecDeque<StoredPreview>>);

pub(super) struct StoredPreview {
    pub(super) id: String,
    made: Instant,
    pub(super) target: Target,
    pub(super) selection: Selection,
    pub(super) matched: u64,
    pub(super) without_target: u64,
    /// The text that takes the place of its one message's body.
    pub(super) edit: Option<String>,
}

impl Previews {
    /// Keeps the preview for a run, and gives what the caller sees of it.
    pub(super) fn offer(
        &self,
        target: Target,
        scan: &Scan,
        mut preview: Preview,
        edit: Option<String>,
    ) -> Result<Value> {
        let id = random_token()
            .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
        let group_count = preview.groups.len();
        preview.groups.truncate(SHOWN_GROUPS);
        let mut answer = json!(preview);
        (answer["id"], answer["group_count"]) = (id.as_str().into(), group_count.into());
        answer["scanned_at"] = json!(scan.snapshot.taken_at());
        if preview.without_target > 0 {
            answer["replay_command"] = target.replay_command("ID").into();
        }
        let mut previews = lock(&self.0);
        previews.push_front(StoredPreview {
            id,
            made: Instant::now(),
            target,
            selection: Selection::from(&preview),
            matched: preview.matched,
            without_target: preview.without_target,
            edit,
        });
        previews.truncate(KEPT);
        Ok(answer)
    }

    /// Uses the preview up if `admit` agrees, so a request that is sent twice runs once.
    pub(super) fn take<T>(
        &self,
        id: &str,
        admit: impl FnOnce(&StoredPreview) -> Result<T>,
    ) -> Result<(StoredPreview, T)> {
        let mut previews = lock(&self.0);
        previews.retain(|it| it.made.elapsed() < LIFE);
        let gone = || {
            Problem::new(
                StatusCode::GONE,
                "that preview has been used or has expired; make a new one",
            )
        };
        let at = previews
            .iter()
            .position(|it| it.id == id)
            .ok_or_else(gone)?;
        let admitted = admit(&previews[at])?;
        Ok((previews.remove(at).ok_or_else(gone)?, admitted))
    }
}

impl App {
    pub(super) async fn preview(
        self: &Arc<Self>,
        target: Target,
        filter: Filter,
        wanted: Freshness,
    ) -> Result<Value> {
        self.runs.check_idle(&target)?;
        let scan = self.scan(&target, wanted).await?;
        let reading = self.scans.read(&scan, move |it| Ok(it.preview(&filter)?));
        self.previews.offer(target, &scan, reading.await?, None)
    }
}
