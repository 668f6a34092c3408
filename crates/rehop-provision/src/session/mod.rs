//! The AMQP connection of one plan or apply.

mod channels;
mod commands;
mod lock;
mod wire;

use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::StreamExt;
use lapin::Channel;
use rehop_broker::{Broker, Connection, ReadLimit, Refusal, RefusalKind, ServerInfo};
use tokio::sync::Semaphore;

pub(crate) use self::{
    commands::Depth,
    lock::Lock,
    wire::{short, table},
};
use crate::ProvisionError;

/// Each channel is a process of its own on the broker, so one connection is enough.
const CHANNELS: usize = 16;
/// The broker itself gives up on forming a quorum queue after about a minute.
const ANSWER_LIMIT: Duration = Duration::from_secs(90);

/// Everything that an apply does over AMQP needs the connection that holds its lock, so that it
/// cannot go on after losing the lock. Dropping the session releases the lock.
pub(crate) struct AdminSession {
    broker: Broker,
    connection: Connection,
    idle: Mutex<Vec<Channel>>,
    /// One permit for each request that may be under way.
    requests: Semaphore,
    /// How many of the connection's channel numbers refusals have used up.
    spent_numbers: AtomicUsize,
    /// Takes the requests where few numbers are left, and is replaced after each refusal.
    second: futures::lock::Mutex<Option<(Connection, Channel)>>,
}

/// What is being done, for the error if it fails.
#[derive(Clone, Copy)]
pub(crate) struct ErrorContext<'a> {
    pub(crate) verb: &'static str,
    pub(crate) object: &'a str,
    pub(crate) needs: &'static str,
}

impl AdminSession {
    /// A session that makes one request at a time.
    pub(crate) async fn open(broker: Broker, name: &str) -> Result<Self, ProvisionError> {
        Ok(Self {
            connection: broker.connect_to_consume(name).await?,
            broker,
            idle: Mutex::default(),
            requests: Semaphore::new(1),
            spent_numbers: AtomicUsize::new(0),
            second: Default::default(),
        })
    }

    pub(crate) fn broker(&self) -> &Broker {
        &self.broker
    }

    pub(crate) fn server(&self) -> &ServerInfo {
        self.connection.server()
    }

    pub(crate) async fn close(&self) {
        if let Some((second, _)) = self.second.lock().await.take() {
            second.close().await;
        }
        self.connection.close().await;
    }

    pub(crate) fn limit_reading(&self, channel: &Channel, bytes: u64) -> ReadLimit {
        self.connection.limit_reading(channel, bytes)
    }

    pub(crate) fn has_changed_a_message(&self) -> bool {
        self.connection.has_changed_a_message()
    }

    /// A channel that is the caller's alone.
    pub(crate) async fn channel(&self) -> Result<Channel, ProvisionError> {
        let idle = self.idle().pop();
        if let Some(channel) = idle.filter(|channel| channel.status().connected()) {
            return Ok(channel);
        }
        let context = ErrorContext {
            verb: "open a channel in vhost",
            object: self.broker.vhost(),
            needs: "permissions in it",
        };
        self.answer(context, self.connection.channel()).await
    }

    /// Waits for the broker's answer, and says what failed if it is a no.
    pub(crate) async fn answer<T>(
        &self,
        context: ErrorContext<'_>,
        request: impl Future<Output = lapin::Result<T>>,
    ) -> Result<T, ProvisionError> {
        let action = || format!("{} {:?}", context.verb, context.object);
        let error = match tokio::time::timeout(ANSWER_LIMIT, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => error,
            Err(_) => return Err(ProvisionError::TimedOut { action: action() }),
        };
        let action = action();
        Err(match Refusal::of(&error) {
            Some(source)
                if source.kind == RefusalKind::AccessRefused
                    && source.text.contains("refused for user") =>
            {
                ProvisionError::Forbidden {
                    action,
                    user: self.broker.username().to_owned(),
                    needs: context.needs,
                    source,
                }
            }
            Some(source) if source.text.contains(": queue limit in ") => {
                ProvisionError::QueueLimit { action, source }
            }
            Some(source) if source.text.ends_with(": noproc") => {
                ProvisionError::NoReplica { action, source }
            }
            Some(source) => ProvisionError::Refused { action, source },
            None => ProvisionError::Disconnected {
                action,
                source: error,
            },
        })
    }

    /// Makes one request on an idle channel. A refusal closes that channel, and no other.
    async fn request<T, F>(
        &self,
        context: ErrorContext<'_>,
        request: impl FnOnce(Channel) -> F,
    ) -> Result<T, ProvisionError>
    where
        F: Future<Output = lapin::Result<T>>,
    {
        let _permit = self.requests.acquire().await;
        if self.has_few_numbers() {
            return self.request_on_second(context, request).await;
        }
        let channel = self.channel().await?;
        let answer = self.answer(context, request(channel.clone())).await;
        match answer {
            Ok(_) => self.idle().push(channel),
            Err(_) => drop(self.spent_numbers.fetch_add(1, Ordering::Relaxed)),
        }
        answer
    }

    /// Fails once the connection is lost, and with it the lock.
    pub(crate) async fn ensure_open(&self) -> Result<(), ProvisionError> {
        if !self.connection.is_open() {
            self.channel().await?;
        }
        Ok(())
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Channel>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for AdminSession {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

/// [`at_most`] as many at a time as the session has channels for.
pub(crate) async fn concurrently<T, F>(jobs: Vec<F>) -> Result<Vec<T>, ProvisionError>
where
    F: Future<Output = Result<T, ProvisionError>>,
{
    at_most(CHANNELS, jobs).await
}

/// Runs jobs side by side, and gives their results in order. After a failure no job starts, but
/// those under way finish, so that none is left half done.
pub(crate) async fn at_most<T, F>(limit: usize, jobs: Vec<F>) -> Result<Vec<T>, ProvisionError>
where
    F: Future<Output = Result<T, ProvisionError>>,
{
    let failed = &AtomicBool::new(false);
    let mut guarded = Vec::with_capacity(jobs.len());
    for (index, job) in jobs.into_iter().enumerate() {
        guarded.push(async move {
            if failed.load(Ordering::Relaxed) {
                return None;
            }
            let result = job.await;
            failed.fetch_or(result.is_err(), Ordering::Relaxed);
            Some(result.map(|value| (index, value)))
        });
    }
    let ended: Vec<_> = futures::stream::iter(guarded)
        .buffer_unordered(limit)
        .collect()
        .await;
    let mut values = ended.into_iter().flatten().collect::<Result<Vec<_>, _>>()?;
    values.sort_by_key(|(index, _)| *index);
    Ok(values.into_iter().map(|(_, value)| value).collect())
}
