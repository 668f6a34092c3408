//! Waiting for a lock. It is held until the session ends, so a killed apply leaves none behind.

use std::time::Duration;

use rehop_broker::{
    admin::{Lock, Locking},
    management::Management,
};
use rehop_model::names;
use tokio::time::{Instant, sleep};

use super::AdminSession;
use crate::{ApplyProgress, ProvisionError, Result, progress::Listener};

/// How long another node of the cluster may take to learn of the lock.
const VISIBILITY_LIMIT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(200);

impl AdminSession {
    pub(crate) async fn lock(
        &mut self,
        name: &str,
        patience: Duration,
        management: Option<&Management>,
        listener: &Listener,
    ) -> Result<Lock> {
        let started = Instant::now();
        self.broker().identify().await;
        let (user, process) = (self.broker().username(), std::process::id());
        let host = std::env::var("HOSTNAME").map_or(String::new(), |host| format!(" on {host}"));
        let lock = Lock::new(name, format!("user {user}, process {process}{host}"));
        let mut holder = None;
        loop {
            // No application has a queue under rehop's own prefix.
            let is_copy =
                async { name == names::LOCK || holder_of(name, management).await.is_some() };
            match self.admin.try_lock(&lock, is_copy).await? {
                Locking::Taken => return Ok(lock),
                Locking::MayExpire(error) => return Err(error.into()),
                Locking::Busy if holder.is_some() => {}
                Locking::Busy => {
                    let found = holder_of(name, management).await;
                    let holder = holder.insert(found.unwrap_or_else(|| "holder unknown".into()));
                    listener.report(ApplyProgress::WaitingForLock { holder });
                }
            }
            if started.elapsed() >= patience {
                return Err(ProvisionError::Locked {
                    lock: name.to_owned(),
                    holder: holder.unwrap_or_default(),
                    waited: patience,
                });
            }
            sleep(PAUSE).await;
        }
    }
}

/// Whether the management API shows this very lock. Then it belongs to the same broker, and its
/// node also knows all that earlier holders declared.
pub(crate) async fn is_visible(lock: &Lock, api: &Management) -> Result<bool> {
    let started = Instant::now();
    loop {
        let is_last_try = started.elapsed() >= VISIBILITY_LIMIT;
        let is_visible = (api.queue(lock.name()).await?).is_some_and(|queue| lock.is(&queue));
        if is_visible || is_last_try {
            return Ok(is_visible);
        }
        sleep(PAUSE).await;
    }
}

async fn holder_of(lock: &str, management: Option<&Management>) -> Option<String> {
    let queue = management?.queue(lock).await.ok()??;
    Lock::holder_of(&queue).map(str::to_owned)
}
