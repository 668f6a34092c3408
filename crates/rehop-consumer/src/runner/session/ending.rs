//! The ways in which a session ends, spending as few deliveries as it can.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use lapin::{
    Channel,
    options::QueueDeclareOptions,
    types::{FieldTable, ShortString},
};
use rehop_core::BrokerVersion;
use tokio::{
    task::{JoinError, JoinSet},
    time::{Instant, sleep, timeout},
};

use super::{CLOSING_GRACE, Phase, QueueSession, Waiting};
use crate::{
    Error, State,
    answer::in_time,
    nack_guard::NackGuard,
    preflight::{self, Presence},
};

/// The time that a quorum queue gets to apply the last settlements before the channel closes.
const LINGER: Duration = Duration::from_millis(100);
/// From here on a consumer timeout is a cancel, where it closed the channel before.
const CANCELS_ON_TIMEOUT: BrokerVersion = BrokerVersion::new(4, 3, 0);

impl QueueSession<'_> {
    /// Takes no more, and lets running handlers take as long as they need.
    pub(super) async fn end(&mut self, phase: Phase) -> Result<(), lapin::Error> {
        if !matches!(self.phase, Phase::Halting | Phase::Revoked | Phase::Lost) {
            self.phase = phase;
        }
        self.mark_ending();
        // A cancel sends the deliveries that are on their way back first, ahead of those held here.
        // A close returns them all in order.
        if self.phase == Phase::Halting && !self.subscription.is_narrow() {
            return Ok(());
        }
        self.subscription.cancel().await
    }

    pub(super) async fn end_in_time(&mut self, phase: Phase) -> Result<(), lapin::Error> {
        self.start_deadline();
        self.end(phase).await
    }

    /// A cancel gives no reason. If the queue was deleted, what is held here is the only copy, and
    /// is handled. Otherwise the queue has it too, and gives it out again.
    pub(super) async fn follow_cancel(&mut self) -> Result<(), lapin::Error> {
        if self.phase == Phase::Lost {
            return Ok(());
        }
        let queue = &self.owner.engine.queue;
        self.guard = Arc::new(NackGuard::never_safe());
        self.trouble = Some(Error::Cancelled {
            queue: queue.name.clone(),
        });
        let asking = timeout(
            CLOSING_GRACE,
            preflight::work_queue(&self.owner.broker, queue),
        );
        let was_deleted = match asking.await.ok().flatten() {
            Some(Presence::Missing) => true,
            Some(Presence::Unavailable) => false,
            // Where a timeout is no cancel, a queue of this name is a new one.
            _ => (self.connection.server().version).is_some_and(|it| it < CANCELS_ON_TIMEOUT),
        };
        if !was_deleted {
            self.phase = Phase::Revoked;
            self.waiting.clear();
            self.refused.clear();
            if self.owner.engine.status.is_holding() {
                self.moving.abort_all();
            }
        }
        self.end_in_time(Phase::Draining).await
    }

    pub(super) fn lose(&mut self, error: Option<lapin::Error>) {
        if self.phase == Phase::Lost {
            return;
        }
        let error = Error::ChannelLost {
            queue: self.owner.engine.queue.name.clone(),
            source: error,
        };
        if !self.owner.stop.is_cancelled() {
            self.owner
                .engine
                .status
                .set(State::Reconnecting(rehop_broker::Chain(&error).to_string()));
        }
        self.trouble = Some(error);
        self.phase = Phase::Lost;
        self.waiting.clear();
        // The broker has the originals back, so a copy would be a duplicate.
        self.moving.abort_all();
        self.connection.abort();
        self.start_deadline();
    }

    /// A task that panicked has left a delivery unsettled, which only a new channel gives back.
    pub(super) fn lose_task(&mut self, error: JoinError) -> Result<(), lapin::Error> {
        if error.is_panic() {
            self.lose(None);
        }
        Ok(())
    }

    fn mark_ending(&mut self) {
        if !self.ending.is_cancelled() {
            self.ending.cancel();
            self.deadline = None;
        }
    }

    fn start_deadline(&mut self) {
        self.mark_ending();
        self.deadline
            .get_or_insert_with(|| Instant::now() + self.owner.shutdown_timeout);
    }

    pub(super) async fn finish(
        mut self,
        mut settler: JoinSet<Result<(), lapin::Error>>,
    ) -> Result<(), Error> {
        let queue = &self.owner.engine.queue;
        if !self.running.is_empty() {
            tracing::warn!(
                queue = queue.name,
                handlers = self.running.len(),
                "dropping handlers that did not finish in time"
            );
        }
        self.running.shutdown().await;
        self.moving.shutdown().await;
        if self.phase != Phase::Lost {
            // Closing returns the rest in order, but counts against each. Those that have come
            // back often get a fresh count instead, so that restarts and halts never park them.
            let is_worn = |message: &Waiting| {
                (message.delivery_count().unwrap_or(0) + 1) * 2 > queue.delivery_limit.into()
            };
            let refused = std::mem::take(&mut self.refused)
                .into_iter()
                .map(Waiting::from);
            let held = refused.chain(std::mem::take(&mut self.waiting));
            let (on_disk, in_memory): (Vec<_>, _) =
                held.filter(is_worn).partition(Waiting::is_on_disk);
            join_all(in_memory.into_iter().map(|it| self.send_to_back(it))).await;
            // One at a time, for the memory, and no longer than leaves time to settle them.
            let until = Instant::now() + CLOSING_GRACE / 4;
            for waiting in on_disk.into_iter().take_while(|_| Instant::now() < until) {
                self.send_to_back(waiting).await;
            }
            drop(self.settled);
            settler.join_next().await;
            if let Err(error) = in_time(close(&self.channel, &queue.name)).await {
                // A channel that stays open keeps its messages.
                self.connection.abort();
                self.trouble
                    .get_or_insert(Error::on_channel(&queue.name, error));
            }
        }
        self.trouble.map_or(Ok(()), Err)
    }
}

/// The declare is a round trip to the queue, behind the last settlements.
async fn close(channel: &Channel, queue: &str) -> Result<(), lapin::Error> {
    sleep(LINGER).await;
    let options = QueueDeclareOptions {
        passive: true,
        ..Default::default()
    };
    let name = ShortString::truncated(queue);
    // A refusal closes the channel too.
    let _ = channel
        .queue_declare(name, options, FieldTable::default())
        .await;
    let _ = channel.close(200, "done".into()).await;
    Ok(())
}
