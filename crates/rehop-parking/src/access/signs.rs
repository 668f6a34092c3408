//! What those who work on one lot tell each other, by exclusive queues beside its lock.
//!
//! None of it is needed for safety. Nothing is published, so it works in a broker's alarm too.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::FutureExt;
use rehop_broker::admin::Lock;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{LotSession, Purpose, fitted};

/// Shorter work puts up no sign.
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const ASK_API_EVERY: Duration = Duration::from_millis(400);
/// The broker logs an error for each such question.
const ASK_BROKER_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub(super) enum Sign {
    /// A monitor has the lock.
    Watcher,
    /// A look waits for the lock.
    Wanted,
    /// How far the holder is. A replay keeps it while it gives way, so that only looks get in.
    Progress,
}

#[derive(Default)]
pub(super) struct ProgressSign(Mutex<Shown>);

#[derive(Default)]
struct Shown {
    at: Option<Instant>,
    is_up: bool,
    is_refused: bool,
}

/// Asks now and then whether a look is waiting, without holding up its caller.
#[derive(Default)]
pub(crate) struct WaitingLooks {
    due: Option<Instant>,
    /// `None` as its result if the API did not answer.
    asking: Option<AbortOnDropHandle<Option<bool>>>,
}

impl Sign {
    pub(super) fn name_for(self, queue: &str) -> String {
        let ending = match self {
            Self::Watcher => "watcher",
            Self::Wanted => "wanted",
            Self::Progress => "progress",
        };
        fitted(&format!("{queue}.lock.{ending}")).to_string()
    }
}

impl LotSession {
    pub(super) fn sign_name(&self, sign: Sign) -> String {
        sign.name_for(self.queue())
    }

    /// Whether it is up. Someone else may have it, or the user may not declare it.
    pub(super) async fn put_up(&self, sign: Sign, text: String) -> bool {
        let sign = Lock::new(&self.sign_name(sign), text);
        self.has_channel_to_spare() && self.admin.put_up(&sign).await.is_ok()
    }

    /// Tells those who wait for the lock how far this work is, unless it has just done so.
    pub(crate) async fn show_progress(&self, how_far: impl FnOnce() -> String) {
        let at = *self.progress.shown().at.get_or_insert_with(Instant::now);
        if at.elapsed() >= PROGRESS_EVERY {
            self.show_progress_now(how_far()).await;
        }
    }

    /// Whether the sign is up.
    pub(super) async fn show_progress_now(&self, how_far: String) -> bool {
        let Shown {
            is_up, is_refused, ..
        } = *self.progress.shown();
        if is_refused || !self.has_lock || self.purpose == Purpose::Watch {
            return false;
        }
        // A queue's arguments cannot change.
        if is_up {
            let _ = self.admin.unlock(&self.sign_name(Sign::Progress)).await;
        }
        let is_up = self
            .put_up(Sign::Progress, format!("{} ({how_far})", self.holder()))
            .await;
        *self.progress.shown() = Shown {
            at: Some(Instant::now()),
            is_up,
            is_refused: !is_up,
        };
        is_up
    }
}

impl ProgressSign {
    fn shown(&self) -> MutexGuard<'_, Shown> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl WaitingLooks {
    pub(crate) async fn is_any(&mut self, session: &LotSession) -> bool {
        let now = Instant::now();
        if now < *self.due.get_or_insert(now + ASK_API_EVERY) || !session.has_lock {
            return false;
        }
        let name = session.sign_name(Sign::Wanted);
        let by_api = match (&mut self.asking, session.lot.management.clone()) {
            (Some(asking), _) => match asking.now_or_never() {
                Some(answer) => answer.ok().flatten(),
                None => return false,
            },
            (None, Some(api)) => {
                let asking = async move {
                    Some(api.queue(&name).await.ok()?.is_some_and(|it| it.exclusive))
                };
                self.asking = Some(AbortOnDropHandle::new(tokio::spawn(asking)));
                return false;
            }
            (None, None) => None,
        };
        self.asking = None;
        self.due = Some(now + by_api.map_or(ASK_BROKER_EVERY, |_| ASK_API_EVERY));
        match by_api {
            Some(is_waiting) => is_waiting,
            None => {
                session.has_channel_to_spare() && session.is_locked(&name).await.unwrap_or(false)
            }
        }
    }
}
