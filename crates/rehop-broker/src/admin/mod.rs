//! Declaring, binding, deleting, counting and locking over AMQP.
//!
//! A refusal closes its channel, and lapin can never use that channel's number again. So channels
//! are opened as they are needed, and where numbers are few, a second connection takes the requests.

mod commands;
mod error;
mod lock;
mod width;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::lock::Mutex as AsyncMutex;
use lapin::Channel;
use tokio::{sync::Semaphore, time::timeout};

pub use self::{
    commands::{Binding, Depth, Destination, depth_on, texts},
    error::{Action, AdminError, short},
    lock::{Lock, Locking},
};
use self::{error::Result, lock::Control};
use crate::Connection;

/// Makes requests that the broker may refuse, on channels of one connection.
///
/// Every request fails once that connection is lost, so that no work outlives its lock.
pub struct Admin {
    connection: Connection,
    limits: Limits,
    /// One for each request that may be under way.
    permits: Semaphore,
    /// Keeps the locks, and takes a request that finds no idle channel. So one channel is enough.
    control: AsyncMutex<Control>,
    idle: Mutex<Vec<Channel>>,
    /// It is replaced after each refusal.
    second: AsyncMutex<Option<(Connection, Channel)>>,
}

/// What an [`Admin`] may use up.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// How long it waits for an answer. Heartbeats notice only a broker that is dead.
    pub answer_time: Duration,
    /// How many of the connection's channel numbers refusals must leave for other work.
    pub kept_numbers: u16,
}

impl Admin {
    /// One that makes one request at a time.
    pub fn new(connection: &Connection, limits: Limits) -> Self {
        Self {
            connection: connection.share(),
            limits,
            permits: Semaphore::new(1),
            control: AsyncMutex::default(),
            idle: Mutex::default(),
            second: AsyncMutex::default(),
        }
    }

    /// The connection that holds its locks.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// A channel that is the caller's alone.
    pub async fn channel(&self) -> Result<Channel> {
        let idle = self.idle().pop();
        match idle.filter(is_open) {
            Some(channel) => Ok(channel),
            None => self.open_channel(&self.connection).await,
        }
    }

    /// Closes a channel, which gives back, in order, whatever it holds unacked.
    pub async fn close_channel(&self, channel: &Channel) -> Result<()> {
        let action = Action::new("close a channel in vhost", self.vhost());
        self.answer(action, channel.close(200, "done".into())).await
    }

    /// Leaves the connection open, with none of its own channels. It must hold no lock.
    pub async fn leave(mut self) -> Result<()> {
        self.close_second().await;
        match self.control.get_mut().channel.take() {
            Some(channel) => self.close_channel(&channel).await,
            None => Ok(()),
        }
    }

    /// Closes the connection, which ends its locks.
    pub async fn close(&self) {
        self.close_second().await;
        self.connection.close().await;
    }

    /// Gives up all that the connection holds, and goes on with a new one.
    pub async fn reconnect(&mut self) -> Result<()> {
        self.close().await;
        self.connection = self.connection.open_another().await?;
        *self.control.get_mut() = Control::default();
        Ok(())
    }

    /// Fails once the connection is lost, and with it the locks.
    pub async fn ensure_open(&self) -> Result<()> {
        if !self.connection.is_open() {
            self.channel().await?;
        }
        Ok(())
    }

    /// Waits for the answer to a request on the caller's own channel.
    pub async fn answer<T>(
        &self,
        action: Action<'_>,
        request: impl Future<Output = lapin::Result<T>>,
    ) -> Result<T> {
        let source = match timeout(self.limits.answer_time, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => Some(error),
            Err(_) => None,
        };
        Err(action.failed(self.connection.broker().username(), source))
    }

    /// Makes one request on a channel that a refusal may close, of either connection.
    pub async fn request<T>(
        &self,
        action: Action<'_>,
        request: impl AsyncFnOnce(Channel) -> lapin::Result<T>,
    ) -> Result<T> {
        let _permit = self.permits.acquire().await;
        if self.has_few_numbers() {
            return self.request_on_second(action, request).await;
        }
        let has_idle = !self.idle().is_empty();
        if !has_idle && let Some(mut control) = self.control.try_lock() {
            return self.request_on(&mut control, action, request).await;
        }
        let channel = self.channel().await?;
        let answer = self
            .answer(action, self.connection.ask(&channel, request))
            .await?;
        self.idle().push(channel);
        Ok(answer)
    }

    async fn request_on_second<T>(
        &self,
        action: Action<'_>,
        request: impl AsyncFnOnce(Channel) -> lapin::Result<T>,
    ) -> Result<T> {
        let mut second = self.second.lock().await;
        self.ensure_open().await?;
        let (connection, channel) = match second.take().filter(|(_, channel)| is_open(channel)) {
            Some(open) => open,
            None => {
                let connection = self.connection.open_another().await?;
                let channel = self.open_channel(&connection).await?;
                (connection, channel)
            }
        };
        let answer = self.answer(action, connection.ask(&channel, request)).await;
        match answer {
            Ok(_) => *second = Some((connection, channel)),
            Err(_) => connection.close().await,
        }
        answer
    }

    async fn open_channel(&self, connection: &Connection) -> Result<Channel> {
        let action = Action::new("open a channel in vhost", self.vhost());
        (self.answer(action.needs("permissions in it"), connection.channel())).await
    }

    async fn close_second(&self) {
        if let Some((second, _)) = self.second.lock().await.take() {
            second.close().await;
        }
    }

    fn has_few_numbers(&self) -> bool {
        self.connection.channel_numbers_left() <= self.limits.kept_numbers
    }

    fn vhost(&self) -> &str {
        self.connection.broker().vhost()
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Channel>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_open(channel: &Channel) -> bool {
    channel.status().connected()
}
