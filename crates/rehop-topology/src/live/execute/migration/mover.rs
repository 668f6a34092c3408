//! Moving messages from one queue to another. Each is acked only once its copy is confirmed.

use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, lock::Mutex, stream};
use lapin::message::Delivery;
use rehop_broker::{Backoff, Chain, Outgoing, Pending, PublishError, Publisher, ReadLimit};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{
    copy::{self, Copier},
    room::Room,
    tally::{Mode, Tally},
};
use crate::live::{ProvisionError, execute::consumers::Deliveries, session::Session};

/// The most messages under way, which is also the most that a kill can duplicate.
pub(super) const WINDOW: u16 = 256;
/// The most bytes under way, but for one larger message; as many may wait to be taken.
pub(super) const WINDOW_BYTES: u32 = 8 << 20;
/// The first window is whole once nothing has come for this long.
const FIRST_WINDOW_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Mover<'a> {
    /// The connection that the deliveries come by.
    pub(super) source: &'a Session,
    pub(super) read_limit: ReadLimit,
    /// How often the source takes a message back.
    pub(super) delivery_limit: Option<u64>,
    pub(super) copier: Copier<'a>,
    pub(super) publisher: &'a Publisher,
    pub(super) room: Mutex<Room<'a>>,
    pub(super) tally: &'a Tally,
}

type Settling<'a> = BoxFuture<'a, Result<(), ProvisionError>>;

impl Mover<'_> {
    /// Moves whatever is delivered, in order. A failure goes into the tally.
    pub(super) async fn run(&self, deliveries: Deliveries) {
        let bytes = Semaphore::new(WINDOW_BYTES as usize);
        let mut taken = deliveries.map(|(_, delivery)| self.take(delivery));
        let first = self.first_window(&mut taken).await;
        let moving = (stream::iter(first).chain(taken))
            .and_then(|delivery| self.send(delivery, &bytes))
            .try_buffered(WINDOW.into())
            .try_collect::<()>()
            .boxed();
        if let Err(error) = moving.await {
            self.tally.counts().failure = Some(error);
        }
    }

    fn take(&self, delivery: lapin::Result<Delivery>) -> Result<Delivery, ProvisionError> {
        let delivery = delivery.map_err(disconnected)?;
        self.read_limit.message_taken();
        let change = self.change(&delivery);
        let mut counts = self.tally.counts();
        counts.taken += 1;
        counts.published_directly += u64::from(copy::was_published_directly(&delivery));
        if let Some(reason) = change.filter(|_| counts.mode == Mode::Unchanged) {
            counts.refuse(reason);
        }
        Ok(delivery)
    }

    /// Sees the head of the queue before any of it moves, so that a refusal leaves it in order.
    async fn first_window(
        &self,
        taken: &mut (impl StreamExt<Item = Result<Delivery, ProvisionError>> + Unpin),
    ) -> Vec<Result<Delivery, ProvisionError>> {
        let (mut first, mut bytes) = (Vec::new(), 0);
        let mut next = taken.next().await;
        while let Some(delivery) = next.take() {
            bytes += delivery.as_ref().map_or(0, |delivery| delivery.data.len());
            first.push(delivery);
            if first.len() < WINDOW.into() && bytes < WINDOW_BYTES as usize {
                next = (timeout(FIRST_WINDOW_PAUSE, taken.next()).await.ok()).flatten();
            }
        }
        first
    }

    /// Puts the copy in line. The future that it gives settles the original.
    async fn send<'b>(
        &'b self,
        mut delivery: Delivery,
        bytes: &'b Semaphore,
    ) -> Result<Settling<'b>, ProvisionError> {
        let size = delivery.data.len() as u64;
        let is_last_chance = (self.delivery_limit).is_some_and(|it| copy::returns(&delivery) >= it);
        let mut room = self.room.lock().await;
        if room.is_too_small_for(size) {
            let reason = format!("its {size} bytes are over the queue's limit; raise that limit");
            return Ok(self.leave(Some(reason)));
        } else if self.tally.counts().mode == Mode::Ending && !is_last_chance {
            return Ok(self.leave(None));
        }
        let share = bytes
            .acquire_many(size.min(WINDOW_BYTES.into()) as u32)
            .await;
        room.take(size, self.tally).await?;
        let is_changed = self.change(&delivery).is_some();
        let copy = self.copier.copy(&mut delivery);
        self.tally.counts().in_flight += 1;
        let pending = self.publisher.send(copy.clone()).await;
        let settling = async move {
            let confirmed = self.confirm(&delivery, copy, pending).await;
            drop(share);
            self.tally.counts().in_flight -= 1;
            match confirmed {
                Err(error) if error.is_about_the_message() => {
                    let reason = format!("{}; let a consumer take it first", Chain(&error));
                    return self.leave(Some(reason)).await;
                }
                confirmed => confirmed.map_err(ProvisionError::Move)?,
            }
            let acking = delivery.acker.ack(Default::default());
            acking.await.map_err(disconnected)?;
            let mut counts = self.tally.counts();
            counts.moved += 1;
            counts.changed += u64::from(is_changed);
            Ok(())
        };
        Ok(settling.boxed())
    }

    async fn confirm(
        &self,
        delivery: &Delivery,
        mut copy: Outgoing,
        mut pending: Pending,
    ) -> Result<(), PublishError> {
        let mut pauses = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
        loop {
            match pending.patiently().await {
                // The target is full, and its consumers may make room.
                Err(PublishError::Nacked) => sleep(pauses.next_pause()).await,
                Err(error @ PublishError::HeadersTooLarge { .. }) => {
                    let plain = self.copier.plain(copy.clone(), delivery);
                    if plain.properties == copy.properties {
                        return Err(error);
                    }
                    copy = plain;
                }
                outcome => return outcome,
            }
            pending = self.publisher.send(copy.clone()).await;
        }
    }

    /// The message stays unacked, and goes back to its queue when the transfer ends.
    fn leave(&self, reason: Option<String>) -> Settling<'static> {
        let mut counts = self.tally.counts();
        counts.left += 1;
        if let Some(reason) = reason {
            counts.refuse(reason);
        }
        std::future::ready(Ok(())).boxed()
    }

    fn change(&self, delivery: &Delivery) -> Option<String> {
        (self.copier).change(delivery, self.source.has_changed_a_message())
    }
}

fn disconnected(source: lapin::Error) -> ProvisionError {
    ProvisionError::Disconnected {
        action: "move messages".to_owned(),
        source,
    }
}
