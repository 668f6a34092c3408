//! Inferring outcomes from queue depths, for consumers that send no receipts.
//!
//! A message that fails again shows up on a rung or in the lot. Other traffic does too, so this
//! errs towards failure.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rehop_core::Names;
use tokio::time::Instant;

use crate::{
    access::{Counts, LotSession, STATISTICS_LAG, Source},
    error::Result,
};

pub(super) struct Watch {
    /// Each work queue, and whether anything was sent to it.
    work_queues: BTreeMap<String, bool>,
    wait_queues: BTreeSet<String>,
    start: Levels,
    pub(super) polled_at: Instant,
    /// The most that the rungs and the lot have grown.
    pub(super) failed: u64,
    /// Replayed messages that no consumer has taken yet, at the latest poll.
    pub(super) queued: u64,
    pub(super) sent_since_poll: u64,
    drained_since: Option<Instant>,
    deserted_since: Option<Instant>,
    pub(super) has_seen_consumer: bool,
    /// The worst source of the work queues' counts, at the latest poll.
    source: Source,
}

#[derive(Debug, Clone, Copy, Default)]
struct Levels {
    ready: u64,
    waiting: u64,
    parked: u64,
    lacks_consumer: bool,
    source: Source,
}

impl Watch {
    pub(super) fn new() -> Self {
        Self {
            work_queues: BTreeMap::new(),
            wait_queues: BTreeSet::new(),
            start: Levels::default(),
            polled_at: Instant::now(),
            failed: 0,
            queued: 0,
            sent_since_poll: 0,
            drained_since: None,
            deserted_since: None,
            has_seen_consumer: false,
            source: Source::Queue,
        }
    }

    /// Notes the depths before anything is sent. `held` is what the lot's own count leaves out.
    pub(super) async fn begin(
        &mut self,
        session: &mut LotSession,
        work_queues: Vec<String>,
        mut wait_queues: BTreeSet<String>,
        held: u64,
    ) -> Result<()> {
        if let Some((management, queue)) =
            (session.lot.management.as_ref()).zip(session.lot.lot.work_queue())
            && let Ok(bindings) =
                (management.bindings_from(&Names::of(queue).first_retry_exchange())).await
        {
            let rungs = bindings.into_iter().map(|binding| binding.destination);
            wait_queues.extend(rungs.filter(|it| Names::of(queue).parse_rung_queue(it).is_some()));
        }
        wait_queues.remove(session.queue());
        for queue in wait_queues {
            match session.counts(&queue).await {
                Ok(Some(_)) if !work_queues.contains(&queue) => {
                    self.wait_queues.insert(queue);
                }
                Err(error) if error.refusal().is_none() => return Err(error),
                _ => {}
            }
        }
        self.work_queues = work_queues.into_iter().map(|it| (it, false)).collect();
        // A slow quorum queue answers zero, which would make all of it look like growth.
        let first = self.read(session, held).await?;
        self.start = self.read(session, held).await?;
        self.start.waiting = self.start.waiting.max(first.waiting);
        Ok(())
    }

    pub(super) fn sent_to(&mut self, queue: &str) {
        if let Some(is_used) = self.work_queues.get_mut(queue) {
            *is_used = true;
        }
        self.sent_since_poll += 1;
        self.drained_since = None;
    }

    /// `unseen` is what was held or removed: all that the lot's own count leaves out. It is asked
    /// for after the counting, and is `None` if the broker has taken the held messages back.
    pub(super) async fn poll(
        &mut self,
        session: &mut LotSession,
        unseen: impl FnOnce() -> Option<u64>,
        unconfirmed: u64,
    ) -> Result<()> {
        let levels = self.read(session, 0).await?;
        let now = Instant::now();
        let parked = unseen().map_or(0, |unseen| levels.parked + unseen);
        let growth = levels.waiting.saturating_sub(self.start.waiting)
            + parked.saturating_sub(self.start.parked);
        let since = |is_so: bool, since: Option<Instant>| is_so.then(|| since.unwrap_or(now));
        self.failed = self.failed.max(growth);
        self.queued = levels.ready.saturating_sub(self.start.ready);
        self.drained_since = since(levels.ready == 0 && unconfirmed == 0, self.drained_since);
        self.deserted_since = since(levels.lacks_consumer, self.deserted_since);
        self.has_seen_consumer |= !levels.lacks_consumer && self.work_queues.values().any(|it| *it);
        self.sent_since_poll = unconfirmed;
        self.source = levels.source;
        self.polled_at = now;
        Ok(())
    }

    /// Whether the work queues have had nothing ready for this long.
    pub(super) fn is_drained_for(&self, time: Duration) -> bool {
        self.has_lasted(self.drained_since, time)
    }

    /// Whether a queue that was sent to has had no consumer for this long.
    pub(super) fn is_deserted_for(&self, time: Duration) -> bool {
        self.has_lasted(self.deserted_since, time)
    }

    /// Statistics must have said so for as long as they lag, too.
    fn has_lasted(&self, since: Option<Instant>, time: Duration) -> bool {
        let time = match self.source {
            _ if time.is_zero() => time,
            Source::Queue => time,
            Source::Statistics => time + STATISTICS_LAG,
            Source::Unknown => return false,
        };
        since.is_some_and(|since| self.polled_at - since >= time)
    }

    async fn read(&self, session: &mut LotSession, unseen: u64) -> Result<Levels> {
        let mut levels = Levels::default();
        for (queue, is_used) in &self.work_queues {
            let Counts {
                ready,
                consumers,
                source,
            } = session.counts(queue).await?.unwrap_or_default();
            levels.source = levels.source.max(source);
            levels.ready += ready;
            levels.lacks_consumer |= *is_used && consumers == 0;
        }
        // The lot is read first, so that a message on its way there is not counted twice.
        levels.parked = session.lot_counts().await?.ready + unseen;
        for queue in &self.wait_queues {
            levels.waiting += session.counts(queue).await?.unwrap_or_default().ready;
        }
        Ok(levels)
    }
}
