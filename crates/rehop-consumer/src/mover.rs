//! The [`Transport`] to a real broker. While a message cannot be moved safely, it is held.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use rehop_broker::{
    Broker, Chain, Copied, Outgoing, PublishError, Publisher, RefusalKind, Retry, Sender,
};
use rehop_core::{Names, Receipt, Safety};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Action, Handle, Message, Outbox, Queue, copies,
    engine::Engine,
    nack_guard::NackGuard,
    obstacle::Obstacle,
    receipts::Receipts,
    verdict::{Settlement, Smaller, Transport, Verdict},
};

const LOOK_AGAIN: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Mover {
    pub(crate) engine: Arc<Engine>,
    publisher: Publisher,
    pub(crate) receipts: Receipts,
    follow_ups: Sender,
    /// Why retries are copied, as last logged.
    obstacle: Mutex<Option<Obstacle>>,
}

/// The transport of one delivery.
struct Guarded<'a> {
    mover: &'a Mover,
    guard: &'a NackGuard,
    received: Instant,
}

impl Mover {
    /// Makes the queue's engine too. `outbox` takes follow-ups in place of the broker.
    pub(crate) fn new(
        queue: Queue,
        consumer_name: &str,
        handle: Handle,
        broker: &Broker,
        outbox: Option<Outbox>,
    ) -> Self {
        let name = format!("{consumer_name} follows up on {}", queue.name);
        let follow_ups = Sender::new(broker.clone(), &name);
        let sender = follow_ups.clone();
        let outbox = outbox.unwrap_or_else(|| {
            Box::new(move |envelope| {
                let sender = sender.clone();
                Box::pin(async move { sender.send(envelope).await })
            })
        });
        let engine = Arc::new(Engine::new(queue, consumer_name, handle, outbox));
        let publisher = |job| Publisher::new(broker.clone(), &engine.connection_name(job));
        let receipt_exchange = Names::of(&engine.queue.name).receipt_exchange();
        Self {
            publisher: publisher("moves"),
            receipts: Receipts::new(publisher("reports on"), receipt_exchange),
            follow_ups,
            obstacle: Mutex::default(),
            engine,
        }
    }

    pub(crate) async fn carry_out(
        &self,
        verdict: &Verdict,
        message: &Message,
        guard: &NackGuard,
        received: Instant,
    ) -> (Settlement, Action) {
        let transport = Guarded {
            mover: self,
            guard,
            received,
        };
        verdict.carry_out(message, &self.engine, &transport).await
    }

    /// It tries once, since the message is safe where it is. Returns whether to ack.
    pub(crate) async fn send_to_back(&self, message: &Message) -> bool {
        let copy = copies::for_work_queue(&self.engine.queue, message);
        self.publisher.copy((), copy).await.await.is_ok()
    }

    pub(crate) async fn close(&self) {
        // Only a handler that was dropped leaves a follow-up unconfirmed.
        let follow_ups = timeout(LOOK_AGAIN, self.follow_ups.close());
        let _ = tokio::join!(self.publisher.close(), self.receipts.close(), follow_ups);
    }

    fn log_change(&self, safety: &Safety<Obstacle>) {
        let (Safety::Unknown(why) | Safety::Unsafe(why)) = safety else {
            return;
        };
        let mut logged = self.obstacle.lock().unwrap_or_else(PoisonError::into_inner);
        if *why == Obstacle::Stale || logged.as_ref() == Some(why) {
            return;
        }
        *logged = Some(why.clone());
        let queue = &self.engine.queue.name;
        match safety {
            Safety::Unsafe(_) => tracing::warn!(queue, "retries are published, not nacked: {why}"),
            _ => tracing::info!(queue, "retries are published, not nacked: {why}"),
        }
    }
}

impl Guarded<'_> {
    /// Looks at the ladder, and holds the message for as long as `why_hold` finds a reason.
    async fn look_until(
        &self,
        why_hold: impl Fn(&Safety<Obstacle>) -> Option<String>,
    ) -> Safety<Obstacle> {
        let (engine, mut hold) = (&self.mover.engine, None);
        loop {
            let safety = self.guard.check(&engine.queue, self.received).await;
            let Some(why) = why_hold(&safety) else {
                return safety;
            };
            hold.get_or_insert_with(|| engine.status.hold(why));
            sleep(LOOK_AGAIN).await;
        }
    }
}

impl Transport for Guarded<'_> {
    async fn may_nack(&self) -> bool {
        let why_hold = |safety: &Safety<Obstacle>| match safety {
            Safety::Unsafe(why @ Obstacle::NoWayBack(_)) => Some(why.to_string()),
            _ => None,
        };
        let safety = self.look_until(why_hold).await;
        self.mover.log_change(&safety);
        safety.is_verified()
    }

    async fn await_safe_nack(&self, error: &PublishError) {
        let why_hold = |safety: &Safety<Obstacle>| {
            let (why, error) = (safety.clone().require().err()?, Chain(error));
            Some(format!(
                "no copy can be published ({error}), and a nack could lose it: {why}"
            ))
        };
        let _verified = self.look_until(why_hold).await;
    }

    async fn publish(&self, copy: Outgoing, smaller: Smaller<'_>) -> Result<(), PublishError> {
        let (publisher, status) = (&self.mover.publisher, &self.mover.engine.status);
        let (exchange, mut hold) = (copy.exchange.clone(), None);
        let on_setback =
            |error: &PublishError| drop(hold.replace(status.hold(explain(error, &exchange))));
        let confirm = publisher.copy_with_retries((), copy, Retry::Always, smaller, on_setback);
        confirm.await.await.map(Copied::into_original)
    }

    fn report(&self, receipt: Receipt) {
        self.mover.receipts.send(receipt);
    }
}

fn explain(error: &PublishError, exchange: &str) -> String {
    match error {
        PublishError::Refused(refusal) if refusal.kind == RefusalKind::AccessRefused => {
            format!("the user needs the write permission on exchange \"{exchange}\"")
        }
        error => Chain(error).to_string(),
    }
}
