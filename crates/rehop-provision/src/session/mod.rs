//! The AMQP connection of one plan or apply.

mod commands;
mod lock;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures::StreamExt;
pub(crate) use rehop_broker::admin::{Depth, short};
use rehop_broker::{
    Broker, Connection,
    admin::{Admin, Limits},
};

pub(crate) use self::{commands::table, lock::is_visible};
use crate::Result;

/// What the broker's list of connections shows.
pub(crate) const NAME: &str = "rehop provisioner";
/// Each channel is a process of its own on the broker, so one connection is enough.
const CHANNELS: usize = 16;
const LIMITS: Limits = Limits {
    // The broker itself gives up on forming a quorum queue after about a minute.
    answer_time: Duration::from_secs(90),
    // For the consumers that prove queues empty.
    kept_numbers: 300,
};

/// Everything that an apply does over AMQP needs the connection that holds its lock, so that it
/// cannot go on after losing the lock. Dropping the session releases the lock.
pub(crate) struct AdminSession {
    pub(crate) admin: Admin,
}

impl AdminSession {
    /// A session that makes one request at a time.
    pub(crate) async fn open(broker: &Broker, name: &str) -> Result<Self> {
        let admin = Admin::new(&broker.connect_to_consume(name).await?, LIMITS);
        Ok(Self { admin })
    }

    /// A session that makes many requests at a time, if the broker allows the channels for that.
    pub(crate) async fn open_wide(broker: &Broker, name: &str) -> Result<Self> {
        let mut session = Self::open(broker, name).await?;
        session.admin.widen(CHANNELS).await?;
        Ok(session)
    }

    pub(crate) fn connection(&self) -> &Connection {
        self.admin.connection()
    }

    pub(crate) fn broker(&self) -> &Broker {
        self.connection().broker()
    }
}

impl Drop for AdminSession {
    fn drop(&mut self) {
        self.connection().abort();
    }
}

/// [`at_most`] as many at a time as the session has channels for.
pub(crate) async fn concurrently<T>(jobs: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    at_most(CHANNELS, jobs).await
}

/// Runs jobs side by side, and gives their results in order. After a failure no job starts, but
/// those under way finish, so that none is left half done.
pub(crate) async fn at_most<T, F>(limit: usize, jobs: Vec<F>) -> Result<Vec<T>>
where
    F: Future<Output = Result<T>>,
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
