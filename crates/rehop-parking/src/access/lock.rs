//! Who waits how long for the lock on a lot, and who may go on without it.

use std::time::Duration;

use rehop_broker::{
    RefusalKind::{AccessRefused, Locked, NotFound, PreconditionFailed},
    admin::{AdminError, Lock, Locking},
    management::QueueInfo,
};
use tokio::time::Instant;

use super::{LotSession, Purpose, fitted, session::POLL, signs::Sign};
use crate::{Activity, ParkingLot, error::Result, local};

/// A scan ends by itself and cannot be cut short, so a person waits it out.
const WAIT_FOR_SCAN: Duration = Duration::from_secs(300);
/// How long a replay leaves the lock for a look that has asked for it.
const WAIT_FOR_LOOK: Duration = Duration::from_secs(10);
const TELL_EVERY: Duration = Duration::from_secs(1);

impl LotSession {
    pub(super) async fn lock(&mut self) -> Result<()> {
        let lock = self.lock_name();
        let (progress, wanted) = (self.sign_name(Sign::Progress), self.sign_name(Sign::Wanted));
        let start = Instant::now();
        let (mut last_excuse, mut told_at) = (start, start);
        let may_ask = self.purpose == Purpose::Look && !self.lot.wait.is_zero();
        let mut has_asked = None;
        while !self.try_taking(&lock).await? {
            if may_ask && has_asked.is_none() && !self.is_locked(&wanted).await? {
                let is_up = self.put_up(Sign::Wanted, self.holder()).await;
                // If another look was quicker, this one asks after it.
                has_asked = (is_up || !self.is_locked(&wanted).await?).then_some(is_up);
            }
            let is_worth_waiting = self.purpose != Purpose::Watch
                && start.elapsed() < WAIT_FOR_SCAN
                && (self.is_locked(&self.sign_name(Sign::Watcher)).await?
                    || may_ask && has_asked != Some(false) && self.is_locked(&progress).await?);
            if is_worth_waiting {
                last_excuse = Instant::now();
            } else if last_excuse.elapsed() >= self.patience(Duration::ZERO) {
                return Err(self.busy(self.holder_of(&lock).await));
            }
            self.wait_a_moment(&mut told_at).await?;
        }
        if has_asked == Some(true) {
            // After a reconnect the sign may be another look's, and the broker refuses.
            let _ = self.admin.unlock(&wanted).await;
        }
        if self.purpose == Purpose::Watch && self.has_channel_to_spare() {
            // Without the sign, others wait only as long as they would for a person.
            let _ = self.try_lock(&self.sign_name(Sign::Watcher)).await;
        }
        Ok(())
    }

    /// Leaves the lot, none of which may be held, to the looks that wait, and then takes it back.
    pub(crate) async fn give_way(&mut self, how_far: String) -> Result<()> {
        // Without that sign, another replay could take the lot for its whole length.
        if !self.show_progress_now(how_far).await {
            return Ok(());
        }
        let (lock, wanted) = (self.lock_name(), self.sign_name(Sign::Wanted));
        self.admin.unlock(&lock).await?;
        self.has_lock = false;
        let start = Instant::now();
        let mut told_at = start;
        while !self.has_lock {
            self.wait_a_moment(&mut told_at).await?;
            let is_wanted = start.elapsed() < WAIT_FOR_LOOK && self.is_locked(&wanted).await?;
            if !is_wanted && !self.is_locked(&lock).await? {
                self.has_lock = !matches!(self.try_lock(&lock).await?, Locking::Busy);
            }
        }
        self.check_not_migrating().await
    }

    /// Whom others see as the holder.
    pub(super) fn holder(&self) -> String {
        holder(&self.lot, self.purpose)
    }

    fn lock_name(&self) -> String {
        name_for(self.queue())
    }

    async fn wait_a_moment(&self, told_at: &mut Instant) -> Result<()> {
        if told_at.elapsed() >= TELL_EVERY {
            *told_at = Instant::now();
            let holder = &self.holder_of(&self.lock_name()).await;
            self.lot.tell(Activity::Waiting { holder });
        }
        self.pause(POLL * 2).await
    }

    /// Whether the work may begin.
    async fn try_taking(&mut self, lock: &str) -> Result<bool> {
        self.has_lock = match self.try_lock(lock).await {
            Ok(Locking::Taken | Locking::MayExpire(_)) => true,
            Ok(Locking::Busy) => return Ok(false),
            // A user who may not declare it, or a vhost at its limit of queues, which only a
            // look can get back under. Others can still see the look's consumers.
            Err(error) if error.is(AccessRefused) || error.is(PreconditionFailed) => {
                tracing::debug!("cannot declare {lock:?}; going on unlocked once it is free");
                return Ok(!self.is_locked(lock).await?);
            }
            Err(error) => return Err(error.into()),
        };
        // A replay that gives way does so only to the look that has asked.
        if self.purpose != Purpose::Look && self.is_up(Sign::Progress).await? {
            self.admin.unlock(lock).await?;
            self.has_lock = false;
        }
        Ok(self.has_lock)
    }

    /// The API is asked first, since the broker logs each question about a missing queue as an error.
    async fn is_up(&self, sign: Sign) -> Result<bool> {
        let name = self.sign_name(sign);
        if let Some(api) = &self.lot.management
            && let Ok(listed) = api.queue(&name).await
        {
            return Ok(listed.is_some_and(|queue| queue.exclusive));
        }
        Ok(self.has_channel_to_spare() && self.is_locked(&name).await?)
    }

    async fn try_lock(&mut self, name: &str) -> Result<Locking, AdminError> {
        let holder = self.holder();
        let is_copy = async {
            match listed(&self.lot, name).await {
                Some(queue) => Lock::holder_of(&queue).is_some(),
                None => self.lot.lot.work_queue().is_some(),
            }
        };
        let lock = Lock::new(fitted(name).as_str(), holder);
        self.admin.try_lock(&lock, is_copy).await
    }

    pub(super) async fn is_locked(&self, queue: &str) -> Result<bool> {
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
            queue => {
                let holder = queue.as_ref().and_then(Lock::holder_of);
                let sign = listed(&self.lot, &self.sign_name(Sign::Progress)).await;
                // While a replay gives way, the sign is not the holder's.
                let with_progress = (sign.as_ref().and_then(Lock::holder_of))
                    .filter(|text| text.starts_with(holder.unwrap_or_default()));
                (with_progress.or(holder))
                    .unwrap_or("another rehop command or console")
                    .to_owned()
            }
        }
    }
}

pub(super) fn holder(lot: &ParkingLot, purpose: Purpose) -> String {
    let person = lot.person.clone().unwrap_or_else(local::user);
    let work = match purpose {
        Purpose::Look => "a look",
        Purpose::Watch => "a monitor",
        Purpose::Replay if lot.lot.as_rung().is_some() => "a retry-now",
        Purpose::Replay => "a replay",
        Purpose::Discard => "a discard",
    };
    format!("{work} of {person}")
}

pub(super) fn name_for(queue: &str) -> String {
    fitted(&format!("{queue}.lock")).to_string()
}

async fn listed(lot: &ParkingLot, queue: &str) -> Option<QueueInfo> {
    let management = lot.management.as_ref()?;
    management.queue(fitted(queue).as_str()).await.ok()?
}
