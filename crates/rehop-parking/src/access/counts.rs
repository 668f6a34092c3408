//! A queue's counts: from the queue itself, or else from the broker's statistics.

use std::{collections::HashMap, time::Duration};

use rehop_broker::RefusalKind;
use tokio::time::Instant;

use super::{LotSession, fitted};
use crate::{Error, error::Result};

/// The broker's statistics are about this old at most.
pub(crate) const STATISTICS_LAG: Duration = Duration::from_secs(6);
const READ_STATISTICS_EVERY: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) ready: u64,
    pub(crate) consumers: u64,
    pub(crate) source: Source,
}

/// Where counts come from, best first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    #[default]
    Queue,
    Statistics,
    /// The counts are zero and mean nothing, and the queue may not exist.
    Unknown,
}

/// The latest counts of the queues that this user may not ask.
pub(super) type Statistics = HashMap<String, (Instant, Option<Counts>)>;

impl LotSession {
    /// A queue's counts, or `None` if it does not exist. A slow quorum queue answers with zeros.
    pub(crate) async fn counts(&mut self, queue: &str) -> Result<Option<Counts>> {
        match self.statistics.get(queue) {
            Some((at, counts)) if at.elapsed() < READ_STATISTICS_EVERY => return Ok(*counts),
            Some(_) => {}
            None => match self.declare_passively(queue).await {
                Err(error) if error.refusal() == Some(RefusalKind::AccessRefused) => {}
                answer => return answer,
            },
        }
        let counts = self.read_statistics(queue).await;
        (self.statistics).insert(queue.to_owned(), (Instant::now(), counts));
        Ok(counts)
    }

    pub(crate) async fn lot_counts(&mut self) -> Result<Counts> {
        let queue = self.queue().to_owned();
        self.counts(&queue).await?.ok_or_else(|| Error::NoQueue {
            queue,
            vhost: self.lot.broker.vhost().to_owned(),
        })
    }

    pub(super) async fn declare_passively(&self, queue: &str) -> Result<Option<Counts>> {
        let depth = self.admin.depth(fitted(queue).as_str()).await?;
        Ok(depth.map(|depth| Counts {
            ready: depth.ready,
            consumers: depth.consumers,
            source: Source::Queue,
        }))
    }

    async fn read_statistics(&self, queue: &str) -> Option<Counts> {
        let unknown = Counts {
            source: Source::Unknown,
            ..Counts::default()
        };
        let Some(management) = &self.lot.management else {
            return Some(unknown);
        };
        let Ok(listed) = management.queue(queue).await else {
            return Some(unknown);
        };
        let counts = listed.map(|queue| queue.ready.zip(queue.consumers))?;
        Some(counts.map_or(unknown, |(ready, consumers)| Counts {
            ready,
            consumers,
            source: Source::Statistics,
        }))
    }
}
