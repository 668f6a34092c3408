//! People's looks at parking lots. Each is a whole scan, so its result is kept for a while.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::http::StatusCode;
use jiff::Timestamp;
use rehop_core::text::truncate;
use rehop_parking::{Body, Filter, GroupId, Groups, ParkedMessage, ParkingLot, Summary};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use tokio::{sync::Semaphore, time::Instant};

use super::{
    App,
    problem::{Problem, Result},
};
use crate::lock;

const PAGE: u64 = 50;
/// One scan keeps this many messages, so that paging and opening them takes no other.
const WINDOW: u64 = 20 * PAGE;
const WINDOW_DETAIL_BYTES: usize = 8 << 20;
const SHOWN_BODY_BYTES: usize = 64 << 10;
const SHOWN_GROUPS: usize = 500;
const KEPT_LOOKS: usize = 24;
const KEPT_FOR: Duration = Duration::from_mins(5);
const MAX_WAITING_SCANS: usize = 8;

/// A watched queue, and its lot.
#[derive(Debug, Clone)]
pub(super) struct Target {
    pub(super) vhost: String,
    pub(super) queue: String,
    pub(super) lot: ParkingLot,
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        self.vhost == other.vhost && self.lot.lot() == other.lot.lot()
    }
}

type Turn = Arc<tokio::sync::Mutex<()>>;

pub(super) struct ScanCache {
    kept: Mutex<VecDeque<Arc<Look>>>,
    /// Looks at one lot line up here, where the broker's lock would turn them away.
    turns: Mutex<HashMap<(String, String), Turn>>,
    places: Arc<Semaphore>,
}

#[derive(Clone, PartialEq)]
struct Question {
    target: Target,
    filter: Filter,
    /// The first message of a window; `None` for the groups.
    from: Option<u64>,
}

struct Look {
    question: Question,
    at: Timestamp,
    began: Instant,
    took: Duration,
    depth: u64,
    groups: Groups,
    window: Window,
}

#[derive(Default)]
struct Window {
    matched: u64,
    messages: Vec<Summary>,
    /// By id, while they fit.
    details: HashMap<String, Box<RawValue>>,
    detail_bytes: usize,
}

impl Default for ScanCache {
    fn default() -> Self {
        Self {
            kept: Mutex::default(),
            turns: Mutex::default(),
            places: Arc::new(Semaphore::new(MAX_WAITING_SCANS)),
        }
    }
}

impl ScanCache {
    pub(super) fn forget(&self, target: &Target) {
        lock(&self.kept).retain(|look| look.question.target != *target);
    }

    pub(super) fn turn(&self, target: &Target) -> Turn {
        let mut turns = lock(&self.turns);
        // Discovered queues come and go.
        turns.retain(|_, turn| Arc::strong_count(turn) > 1);
        let key = (target.vhost.clone(), target.queue.clone());
        Arc::clone(turns.entry(key).or_default())
    }

    fn find(&self, is_wanted: impl Fn(&Look) -> bool) -> Option<Arc<Look>> {
        lock(&self.kept)
            .iter()
            .find(|look| is_wanted(look))
            .cloned()
    }

    /// Only a look at all groups knows it, and it is not worth another.
    fn title(&self, target: &Target, group: GroupId) -> Option<String> {
        let kept = lock(&self.kept);
        let looks = kept.iter().filter(|look| look.question.target == *target);
        let mut groups = looks.flat_map(|look| &look.groups.groups);
        Some(groups.find(|it| it.id == group)?.title.clone())
    }

    fn keep(&self, look: &Arc<Look>) {
        let mut kept = lock(&self.kept);
        kept.retain(|old| old.question != look.question && old.began.elapsed() < KEPT_FOR);
        kept.push_front(Arc::clone(look));
        kept.truncate(KEPT_LOOKS);
    }
}

impl App {
    pub(super) async fn groups(
        self: &Arc<Self>,
        target: Target,
        filter: Filter,
        fresh: bool,
    ) -> Result<Value> {
        let look = self.look(target, filter, None, fresh).await?;
        let shown = &look.groups.groups[..look.groups.groups.len().min(SHOWN_GROUPS)];
        let in_shown: u64 = shown.iter().map(|group| group.count).sum();
        Ok(json!({
            "scanned_at": look.at,
            "depth": look.depth,
            "matched": look.groups.matched,
            "groups": shown,
            "ungrouped": look.groups.matched - in_shown,
        }))
    }

    pub(super) async fn messages(
        self: &Arc<Self>,
        target: Target,
        filter: Filter,
        offset: u64,
        fresh: bool,
    ) -> Result<Value> {
        let from = offset - offset % WINDOW;
        let title = (filter.group).and_then(|group| self.scan_cache.title(&target, group));
        let look = self.look(target, filter, Some(from), fresh).await?;
        let page = look
            .window
            .messages
            .iter()
            .skip((offset % WINDOW) as usize)
            .take(PAGE as usize);
        Ok(json!({
            "scanned_at": look.at,
            "depth": look.depth,
            "matched": look.window.matched,
            "group_title": title,
            "offset": offset,
            "messages": page.collect::<Vec<_>>(),
        }))
    }

    pub(super) async fn message(
        self: &Arc<Self>,
        target: Target,
        filter: Filter,
        id: &str,
    ) -> Result<Box<RawValue>> {
        let parked = self.parked(&target).await;
        let has_it = |look: &Look| {
            look.question.target == target
                && filter
                    .group
                    .is_none_or(|group| look.question.filter.group == Some(group))
                && look.is_current(parked)
                && look.window.details.contains_key(id)
        };
        let look = match self.scan_cache.find(has_it) {
            Some(look) => look,
            None => self.look(target, filter, Some(0), false).await?,
        };
        let details = look.window.details.get(id).cloned();
        details.ok_or_else(|| Problem::not_found("that message is not in the parking lot now"))
    }

    /// Does this on the lot in its turn, and to its end even if the request is dropped.
    pub(super) async fn in_turn<
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    >(
        self: &Arc<Self>,
        target: &Target,
        work: impl FnOnce(ParkingLot) -> F,
    ) -> Result<T> {
        self.runs.check_idle(target)?;
        let place = Arc::clone(&self.scan_cache.places)
            .try_acquire_owned()
            .map_err(|_| {
                Problem::new(
                    StatusCode::TOO_MANY_REQUESTS,
                    "too many scans are waiting; try again shortly",
                )
            })?;
        let turn = self.scan_cache.turn(target).lock_owned().await;
        let holding = Arc::clone(&self.watcher.holds).read_owned().await;
        let working = work(target.lot.clone());
        let held = async move {
            let _held = (place, turn, holding);
            working.await
        };
        tokio::spawn(held).await?
    }

    pub(super) fn note_depth(&self, target: &Target, depth: u64) {
        self.watcher.note_depth(&target.vhost, &target.queue, depth);
    }

    async fn parked(&self, target: &Target) -> Option<u64> {
        let status = self.watcher.latest().await;
        status
            .queues
            .iter()
            .find(|queue| queue.vhost == target.vhost && queue.name == target.queue)?
            .parked
    }

    async fn look(
        self: &Arc<Self>,
        target: Target,
        filter: Filter,
        from: Option<u64>,
        fresh: bool,
    ) -> Result<Arc<Look>> {
        let question = Question {
            target: target.clone(),
            filter,
            from,
        };
        let asked = Instant::now();
        let parked = self.parked(&target).await;
        let kept = move |app: &Self, question: &Question| {
            let will_do = |look: &Look| look.began >= asked || !fresh && look.is_current(parked);
            app.scan_cache
                .find(|look| look.question == *question && will_do(look))
        };
        if let Some(look) = kept(self, &question) {
            return Ok(look);
        }
        let app = Arc::clone(self);
        let scanning = move |lot| async move {
            if let Some(look) = kept(&app, &question) {
                return Ok(look);
            }
            let look = Arc::new(Look::take(&lot, question).await?);
            app.scan_cache.keep(&look);
            app.note_depth(&look.question.target, look.depth);
            Ok(look)
        };
        self.in_turn(&target, scanning).await
    }
}

impl Look {
    async fn take(lot: &ParkingLot, question: Question) -> Result<Self> {
        let (at, began) = (Timestamp::now(), Instant::now());
        let (groups, window, depth) = match question.from {
            None => {
                let groups = lot.groups(&question.filter).await?;
                let depth = groups.depth;
                (groups, Window::default(), depth)
            }
            Some(from) => {
                let add = move |window: &mut Window, message| window.add(from, &message);
                let (window, depth) = lot.scan(&question.filter, Window::default(), add).await?;
                (Groups::default(), window, depth)
            }
        };
        Ok(Self {
            question,
            at,
            began,
            took: began.elapsed(),
            depth,
            groups,
            window,
        })
    }

    /// A deep lot that keeps growing is not scanned anew for every click.
    fn is_current(&self, parked: Option<u64>) -> bool {
        let age = self.began.elapsed();
        age < KEPT_FOR && (parked == Some(self.depth) || age < self.took * 10)
    }
}

impl Window {
    fn add(&mut self, from: u64, message: &ParkedMessage) {
        if self.matched >= from && self.matched - from < WINDOW {
            let summary = message.summary();
            if self.detail_bytes < WINDOW_DETAIL_BYTES
                && !self.details.contains_key(&summary.id)
                && let Ok(details) = details(message)
            {
                self.detail_bytes += details.get().len();
                self.details.insert(summary.id.clone(), details);
            }
            self.messages.push(summary);
        }
        self.matched += 1;
    }
}

fn details(message: &ParkedMessage) -> serde_json::Result<Box<RawValue>> {
    let mut details = message.details();
    let is_cut = cut(&mut details.body);
    let is_decoded_cut = (details.decoded.as_mut()).map(|decoded| cut(&mut decoded.body));
    let mut details = json!(details);
    details["body_truncated"] = is_cut.into();
    if let Some(is_cut) = is_decoded_cut {
        details["decoded"]["body_truncated"] = is_cut.into();
    }
    to_raw_value(&details)
}

/// Leaves what a page shows, and says whether there was more.
fn cut(body: &mut Body) -> bool {
    match body {
        Body::Text(text) | Body::Base64(text) if text.len() <= SHOWN_BODY_BYTES => return false,
        Body::Text(text) => *text = truncate(text, SHOWN_BODY_BYTES).into_owned(),
        Body::Base64(text) => text.truncate(SHOWN_BODY_BYTES),
    }
    true
}
