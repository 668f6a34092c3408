//! The lock on a lot: an exclusive queue, which the broker frees however its holder ends.

use std::time::Duration;

use lapin::{
    Channel, Consumer,
    options::{BasicConsumeOptions, QueueDeclareOptions, QueueDeleteOptions},
    types::{AMQPValue, FieldTable},
};
use rehop_broker::{RefusalKind, management::QueueInfo};
use tokio::time::Instant;

use super::{LotSession, Purpose, ask, fitted, session::POLL};
use crate::{error::Result, local};

const HOLDER: &str = "x-rehop-holder";
/// Federation copies an exclusive queue upstream as an ordinary one, unless it has this argument.
const NOT_FEDERATED: &str = "x-internal-purpose";
/// A monitor's scan ends by itself and cannot be cut short, so a person waits it out.
const WAIT_FOR_WATCHER: Duration = Duration::from_secs(300);

/// The locks that a session holds. Each has a consumer, or an `expires` policy would delete it.
#[derive(Default)]
pub(super) struct Locks {
    names: Vec<String>,
    consumers: Vec<Consumer>,
}

impl Locks {
    pub(super) fn forget_consumers(&mut self) {
        self.consumers.clear();
    }

    /// Gives each lock its consumer. One that the broker refuses is not tried again.
    pub(super) async fn keep_in_use(&mut self, channel: &Channel) -> Result<()> {
        while let Some(name) = self.names.get(self.consumers.len()) {
            let (options, none) = (BasicConsumeOptions::default(), FieldTable::default());
            let consuming = channel.basic_consume(fitted(name), "".into(), options, none);
            match ask("keep the lock", name, consuming).await {
                Ok(consumer) => self.consumers.push(consumer),
                Err(error) => {
                    self.names.remove(self.consumers.len());
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}

impl LotSession {
    /// Declares a queue that ends with this connection.
    pub(crate) async fn declare_exclusive(&mut self, name: &str, holder: &str) -> Result<()> {
        let exclusive = QueueDeclareOptions {
            exclusive: true,
            ..Default::default()
        };
        let mut arguments = FieldTable::default();
        for (key, text) in [
            ("x-queue-type", "classic"),
            (HOLDER, holder),
            (NOT_FEDERATED, "rehop"),
        ] {
            arguments.insert(key.into(), AMQPValue::LongString(text.into()));
        }
        let channel = self.control().await?;
        let declaring = channel.queue_declare(fitted(name), exclusive, arguments);
        let declared = ask("declare queue", name, declaring).await;
        self.answered(declared).await.map(drop)
    }

    pub(super) async fn lock(&mut self) -> Result<()> {
        let lock = format!("{}.lock", self.queue());
        let watcher = format!("{lock}.watcher");
        let start = Instant::now();
        let mut last_excuse = start;
        while let Err(error) = self.acquire(&lock).await {
            self.renew_numbers().await?;
            match error.refusal() {
                Some(RefusalKind::Locked) => {}
                // A user who may not declare it, or a vhost at its limit of queues, which only a
                // look can get back under. Others can still see the look's consumers.
                Some(RefusalKind::AccessRefused | RefusalKind::PreconditionFailed) => {
                    if !self.is_locked(&lock).await? {
                        tracing::debug!("cannot declare {lock:?}; going on unlocked");
                        return Ok(());
                    }
                }
                _ => return Err(error),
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
            let _ = self.acquire(&watcher).await;
        }
        Ok(())
    }

    async fn acquire(&mut self, lock: &str) -> Result<()> {
        let holder = format!("{} of {}", describe(self.purpose), local::user());
        if let Err(error) = self.declare_exclusive(lock, &holder).await {
            if error.refusal() != Some(RefusalKind::Locked) || !self.delete_copy(lock).await? {
                return Err(error);
            }
            if self.locks.names.is_empty() {
                self.renew_numbers().await?;
            }
            self.declare_exclusive(lock, &holder).await?;
        }
        self.locks.names.push(lock.to_owned());
        self.control().await.map(drop)
    }

    /// Deletes the copy that federation has made of another site's lock, and says if there was one.
    ///
    /// A queue that answers a stranger is not exclusive, so it is nobody's lock. The broker refuses
    /// the delete if it has a message or a consumer, or has become someone's lock meanwhile.
    async fn delete_copy(&mut self, lock: &str) -> Result<bool> {
        match self.declare_passively(lock).await {
            Ok(Some(_)) => {}
            Err(error) if error.refusal().is_none() => return Err(error),
            _ => return Ok(false),
        }
        let is_copy = match self.listed(lock).await {
            Some(queue) => queue.arguments.contains_key(HOLDER),
            None => self.lot.lot.work_queue().is_some(),
        };
        if !is_copy {
            return Ok(false);
        }
        let options = QueueDeleteOptions {
            if_unused: true,
            if_empty: true,
            ..Default::default()
        };
        let channel = self.question_channel().await?;
        let deleting = channel.queue_delete(fitted(lock), options);
        let deleted = ask("delete queue", lock, deleting).await;
        match self.answered(deleted).await {
            Err(error) if error.refusal().is_none() => Err(error),
            deleted => Ok(deleted.is_ok()),
        }
    }

    async fn is_locked(&mut self, queue: &str) -> Result<bool> {
        let Err(error) = self.declare_passively(queue).await else {
            return Ok(false);
        };
        match error.refusal() {
            Some(RefusalKind::Locked) => Ok(true),
            Some(RefusalKind::AccessRefused) => {
                Ok(self.listed(queue).await.is_some_and(|it| it.exclusive))
            }
            _ => Err(error),
        }
    }

    async fn holder_of(&self, lock: &str) -> String {
        let queue = self.listed(lock).await;
        let holder = queue.as_ref().and_then(|it| it.arguments.get(HOLDER));
        match (&queue, holder.and_then(|it| it.as_str())) {
            (Some(queue), _) if !queue.exclusive => {
                format!("whoever declared queue {lock:?}, which has the name of its lock")
            }
            (_, Some(holder)) => holder.to_owned(),
            (_, None) => "another rehop command or console".to_owned(),
        }
    }

    async fn listed(&self, queue: &str) -> Option<QueueInfo> {
        let management = self.lot.management.as_ref()?;
        management.queue(fitted(queue).as_str()).await.ok()?
    }
}

fn describe(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Look => "a look",
        Purpose::Watch => "a monitor",
        Purpose::Replay => "a replay",
        Purpose::Discard => "a discard",
    }
}
