//! Who waits how long for the lock on a lot, and who may go on without it.

use std::time::Duration;

use rehop_broker::{
    RefusalKind::{AccessRefused, Locked, NotFound, PreconditionFailed},
    admin::{AdminError, Lock, Locking},
    management::QueueInfo,
};
use tokio::time::Instant;

use super::{LotSession, Purpose, fitted, session::POLL};
use crate::{ParkingLot, error::Result, local};

/// A monitor's scan ends by itself and cannot be cut short, so a person waits it out.
const WAIT_FOR_WATCHER: Duration = Duration::from_secs(300);

impl LotSession {
    pub(super) async fn lock(&mut self) -> Result<()> {
        let lock = format!("{}.lock", self.queue());
        let watcher = format!("{lock}.watcher");
        let start = Instant::now();
        let mut last_excuse = start;
        loop {
            match self.try_lock(&lock).await {
                Ok(Locking::Taken | Locking::MayExpire(_)) => break,
                Ok(Locking::Busy) => {}
                // A user who may not declare it, or a vhost at its limit of queues, which only a
                // look can get back under. Others can still see the look's consumers.
                Err(error) if error.is(AccessRefused) || error.is(PreconditionFailed) => {
                    if !self.is_locked(&lock).await? {
                        tracing::debug!("cannot declare {lock:?}; going on unlocked");
                        return Ok(());
                    }
                }
                Err(error) => return Err(error.into()),
            }
            if self.purpose != Purpose::Watch
                && start.elapsed() < WAIT_FOR_WATCHER
                && self.is_locked(&watcher).await?
            {
                last_excuse = Instant::now();
            } else if last_excuse.elapsed() >= self.patience(Duration::ZERO) {
                return Err(self.busy(self.holder_of(&lock).await));
            }
            self.pause(POLL * 2).await?;
        }
        if self.purpose == Purpose::Watch && self.has_channel_to_spare() {
            // Without the sign, others wait only as long as they would for a person.
            let _ = self.try_lock(&watcher).await;
        }
        Ok(())
    }

    async fn try_lock(&mut self, name: &str) -> Result<Locking, AdminError> {
        let holder = format!("{} of {}", describe(self.purpose), local::user());
        let is_copy = async {
            match listed(&self.lot, name).await {
                Some(queue) => Lock::holder_of(&queue).is_some(),
                None => self.lot.lot.work_queue().is_some(),
            }
        };
        let lock = Lock::new(fitted(name).as_str(), holder);
        self.admin.try_lock(&lock, is_copy).await
    }

    async fn is_locked(&self, queue: &str) -> Result<bool> {
        match self.admin.depth(fitted(queue).as_str()).await {
            Err(error) if error.is(Locked) => Ok(true),
            Err(error) if error.is(AccessRefused) => {
                Ok((listed(&self.lot, queue).await).is_some_and(|it| it.exclusive))
            }
            // A queue whose node is down has lost its holder.
            Err(error) if !error.is(NotFound) => Err(error.into()),
            _ => Ok(false),
        }
    }

    async fn holder_of(&self, lock: &str) -> String {
        match listed(&self.lot, lock).await {
            Some(queue) if !queue.exclusive => {
                format!("whoever declared queue {lock:?}, which has the name of its lock")
            }
            queue => (queue.as_ref().and_then(Lock::holder_of))
                .unwrap_or("another rehop command or console")
                .to_owned(),
        }
    }
}

async fn listed(lot: &ParkingLot, queue: &str) -> Option<QueueInfo> {
    let management = lot.management.as_ref()?;
    management.queue(fitted(queue).as_str()).await.ok()?
}

fn describe(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Look => "a look",
        Purpose::Watch => "a monitor",
        Purpose::Replay => "a replay",
        Purpose::Discard => "a discard",
    }
}
