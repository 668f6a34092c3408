//! A lock is an exclusive queue, which the broker deletes however its connection ends.

use std::time::Duration;

use lapin::{
    Channel, Consumer,
    options::{QueueDeclareOptions, QueueDeleteOptions},
    types::{FieldTable, ShortString},
};
use tokio::time::timeout;

use super::{Action, Admin, AdminError, Result, is_open, texts};
use crate::{Connection, RefusalKind};

const HOLDER: &str = "x-rehop-holder";
const TOKEN: &str = "x-rehop-token";
/// Federation copies an exclusive queue upstream as an ordinary one, unless it has this argument.
const NOT_FEDERATED: &str = "x-internal-purpose";
const RELEASE_TIME: Duration = Duration::from_secs(5);

/// An exclusive queue, with the name of whoever wants it.
#[derive(Debug)]
pub struct Lock {
    name: ShortString,
    holder: String,
    /// Tells it from any other of its name.
    token: String,
}

/// How a try for a lock ended.
#[derive(Debug)]
pub enum Locking {
    /// It is held until the connection ends.
    Taken,
    /// It is held, but the user may not read it, so a policy's `expires` could delete it.
    MayExpire(AdminError),
    /// Someone else has it, or a queue of its name.
    Busy,
}

/// The channel that has the locks' consumers.
#[derive(Default)]
pub(super) struct Control {
    /// Taken out during a request, so that the answer to an abandoned one reaches no other.
    pub(super) channel: Option<Channel>,
    /// Without a consumer, a policy's `expires` could delete a lock.
    consumers: Vec<(ShortString, Consumer)>,
    has_lock: bool,
}

impl Lock {
    /// Others see `holder` in the queue's arguments. A name that is too long is cut short.
    pub fn new(name: &str, holder: String) -> Self {
        Self {
            name: ShortString::truncated(name),
            holder,
            token: uuid::Uuid::now_v7().to_string(),
        }
    }

    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Who declared this queue, if it is a lock or federation's copy of one.
    #[cfg(feature = "management")]
    pub fn holder_of(queue: &crate::management::QueueInfo) -> Option<&str> {
        queue.arguments.get(HOLDER)?.as_str()
    }

    /// Whether this queue is this very lock.
    #[cfg(feature = "management")]
    pub fn is(&self, queue: &crate::management::QueueInfo) -> bool {
        queue.arguments.get(TOKEN).and_then(|it| it.as_str()) == Some(&self.token)
    }

    /// Holds it while `work` runs, which must be brief: the lock has no consumer to keep it from
    /// expiring. A refusal closes the channel. After any other error, the lock may still be held.
    pub async fn hold_during<T>(
        &self,
        connection: &Connection,
        channel: &Channel,
        work: impl Future<Output = T>,
    ) -> lapin::Result<T> {
        let declaring = async |channel| self.declare_on(&channel).await;
        connection.ask(channel, declaring).await?;
        let done = work.await;
        (channel.queue_delete(self.name.clone(), Default::default())).await?;
        Ok(done)
    }

    pub(super) async fn declare_on(&self, channel: &Channel) -> lapin::Result<()> {
        let options = QueueDeclareOptions {
            exclusive: true,
            ..Default::default()
        };
        let arguments = texts([
            ("x-queue-type", "classic"),
            (HOLDER, &self.holder),
            (TOKEN, &self.token),
            (NOT_FEDERATED, "rehop"),
        ]);
        let declaring = channel.queue_declare(self.name.clone(), options, arguments);
        declaring.await.map(drop)
    }
}

impl Admin {
    /// Tries once. Ask for the first lock before anything else is held, since the connection is
    /// replaced where refusals have left it few channel numbers.
    ///
    /// `is_copy` is awaited where an ordinary queue has the name, and says whether that is known
    /// to be federation's copy of another site's lock.
    pub async fn try_lock(
        &mut self,
        lock: &Lock,
        is_copy: impl Future<Output = bool>,
    ) -> Result<Locking> {
        let is_taken = self.declare_lock(lock).await?
            || (self.clear_name(lock.name(), is_copy).await? && self.declare_lock(lock).await?);
        if !is_taken {
            return Ok(Locking::Busy);
        }
        let control = &mut *self.control.lock().await;
        control.has_lock = true;
        let consuming = async |channel| consume(&channel, &lock.name).await;
        match (self.request_on(control, taking(&lock.name), consuming)).await {
            Ok(consumer) => control.consumers.push((lock.name.clone(), consumer)),
            Err(error) if error.is(RefusalKind::AccessRefused) => {
                return Ok(Locking::MayExpire(error));
            }
            Err(error) => return Err(error),
        }
        Ok(Locking::Taken)
    }

    /// Declares the queue of a lock that only tells others something, so that it needs no consumer.
    pub async fn put_up(&self, sign: &Lock) -> Result<()> {
        let control = &mut *self.control.lock().await;
        let declaring = async |channel| sign.declare_on(&channel).await;
        self.request_on(control, taking(&sign.name), declaring)
            .await
    }

    /// Frees one of its locks, or takes down one of its signs.
    pub async fn unlock(&self, name: &str) -> Result<()> {
        let control = &mut *self.control.lock().await;
        // It is dropped after the delete, since the queue must not be without it before.
        let _consumer: Vec<_> = (control
            .consumers
            .extract_if(.., |(it, _)| it.as_str() == name))
        .collect();
        let deleting = async |channel: Channel| {
            (channel.queue_delete(ShortString::truncated(name), Default::default())).await
        };
        (self
            .request_on(control, Action::new("free the lock", name), deleting)
            .await)
            .map(drop)
    }

    /// Frees its locks at once, and closes the connection. A close alone frees them a moment later.
    pub async fn unlock_and_close(&self) {
        let control = self.control.lock().await;
        if let Some(channel) = &control.channel {
            for (name, _) in &control.consumers {
                let deleting = channel.queue_delete(name.clone(), Default::default());
                let _ = timeout(RELEASE_TIME, deleting).await;
            }
        }
        self.close().await;
    }

    /// False where the name is in use.
    async fn declare_lock(&mut self, lock: &Lock) -> Result<bool> {
        let mut control = self.control.lock().await;
        let declaring = async |channel| lock.declare_on(&channel).await;
        let Err(error) = (self.request_on(&mut control, taking(&lock.name), declaring)).await
        else {
            return Ok(true);
        };
        let needs_numbers = !control.has_lock && self.has_few_numbers();
        drop(control);
        if needs_numbers && self.connection.is_open() {
            self.reconnect().await?;
        }
        match error.is(RefusalKind::Locked) {
            true => Ok(false),
            false => Err(error),
        }
    }

    /// Deletes federation's copy of a lock, and says whether the name is worth another try.
    ///
    /// A queue that answers a stranger is not exclusive, so it is nobody's lock. The broker refuses
    /// the delete if it has a message or a consumer, or has become someone's lock meanwhile.
    async fn clear_name(&self, name: &str, is_copy: impl Future<Output = bool>) -> Result<bool> {
        let options = QueueDeleteOptions {
            if_unused: true,
            if_empty: true,
            ..Default::default()
        };
        let cleared = match self.depth(name).await {
            Ok(Some(_)) if is_copy.await => {
                self.delete_queue(name, options, None).await.map(|_| true)
            }
            found => found.map(|found| found.is_none()),
        };
        cleared.or_else(|error| error.refusal().map(|_| false).ok_or(error))
    }

    /// After a refusal the locks get their consumers back at once.
    pub(super) async fn request_on<T>(
        &self,
        control: &mut Control,
        action: Action<'_>,
        request: impl AsyncFnOnce(Channel) -> lapin::Result<T>,
    ) -> Result<T> {
        let channel = self.take_channel(control).await?;
        let answer = self
            .answer(action, self.connection.ask(&channel, request))
            .await;
        let is_refused = answer.as_ref().is_err_and(|it| it.refusal().is_some());
        if answer.is_ok() {
            control.channel = Some(channel);
        } else if is_refused && !control.consumers.is_empty() && self.connection.is_open() {
            control.channel = Some(self.take_channel(control).await?);
        }
        answer
    }

    async fn take_channel(&self, control: &mut Control) -> Result<Channel> {
        if let Some(channel) = control.channel.take().filter(is_open) {
            return Ok(channel);
        }
        let channel = self.channel().await?;
        for (name, consumer) in &mut control.consumers {
            *consumer = self.answer(taking(name), consume(&channel, name)).await?;
        }
        Ok(channel)
    }
}

fn taking(lock: &ShortString) -> Action<'_> {
    Action::new("take the lock", lock.as_str())
        .needs("the `configure` and `read` permissions on the queue of that name")
}

async fn consume(channel: &Channel, lock: &ShortString) -> lapin::Result<Consumer> {
    let (options, none) = (Default::default(), FieldTable::default());
    (channel.basic_consume(lock.clone(), "".into(), options, none)).await
}
