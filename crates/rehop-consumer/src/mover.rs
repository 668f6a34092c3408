//! Carries a verdict out. It asks for an ack only once the broker has confirmed the copy.

use std::{
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use lapin::types::FieldTable;
use rehop_broker::{
    Backoff, Broker, Chain, Outgoing, PublishError, Publisher, Refusal, RefusalKind,
};
use rehop_core::{
    Failure, FailureRecord, Move, Names, ParkReason, Receipt, ReceiptOutcome, Route, Rung, Safety,
    headers,
};
use tokio::time::Instant;

use crate::{
    Action, Message,
    engine::{Engine, Step, Verdict},
    hand_written::Exit,
    meters::Outcome,
    nack_guard::{NackGuard, Obstacle},
    queue::{Ladder, run_hook},
    receipts::Receipts,
};

/// A confirm that takes longer than this makes the consumer report that it is holding.
const SLOW_CONFIRM: Duration = Duration::from_secs(5);
/// Where requeueing this often has not parked a message, the queue has no delivery limit.
const MAX_REQUEUES: u64 = 1000;
const LOOK_AGAIN: Duration = Duration::from_secs(1);
const PERSISTENT: u8 = 2;

#[derive(Debug)]
pub(crate) struct Mover {
    engine: Arc<Engine>,
    publisher: Publisher,
    receipts: Receipts,
    /// Why retries are copied, as last logged.
    obstacle: Mutex<Option<Obstacle>>,
}

/// What to tell the broker about a delivery.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Settlement {
    Ack,
    /// `basic.nack` without requeue: the broker dead-letters it.
    Nack,
    /// `basic.reject` with requeue, which counts toward the delivery limit on every version.
    Requeue,
}

impl Mover {
    pub(crate) fn new(engine: Arc<Engine>, broker: &Broker) -> Self {
        let publisher = |job| {
            Publisher::new(
                broker.clone(),
                &format!("{} {job} {}", engine.consumer_name, engine.queue.name),
            )
        };
        Self {
            publisher: publisher("moves"),
            receipts: Receipts::new(
                publisher("reports on"),
                Names::of(&engine.queue.name).receipt_exchange(),
            ),
            obstacle: Mutex::default(),
            engine,
        }
    }

    /// Moves a message, for as long as that takes.
    pub(crate) async fn carry_out(
        &self,
        message: &Message,
        next: &Move,
        verdict: &Verdict,
        guard: &NackGuard,
        received: Instant,
    ) -> (Settlement, Action) {
        let failure = verdict.failure.as_ref();
        let class = failure.map_or("", |failure| &failure.class);
        let safety = match next {
            Move::Park(_) => None,
            _ => Some(self.await_way_back(guard, received).await),
        };
        let may_nack = safety.is_some_and(|safety| safety.is_verified());
        let mut moved = match next {
            Move::Nack(rung) if may_nack => Ok((Settlement::Nack, Action::Retry(rung.delay()))),
            Move::Nack(rung) => self.retry(message, *rung, None, failure).await,
            Move::Republish { rung, not_before } => {
                self.retry(message, *rung, *not_before, failure).await
            }
            Move::Park(reason) => self.park(message, reason.clone(), failure).await,
        };
        // With no room for its count of attempts, it cannot be retried. The lot needs none.
        if matches!(moved, Err(PublishError::HeadersTooLarge { .. }))
            && !may_nack
            && !matches!(next, Move::Park(_))
        {
            moved = self.park(message, ParkReason::Malformed, failure).await;
        }
        let (settlement, action) = match moved {
            Ok(moved) => moved,
            Err(error) => {
                self.hold_until_safe(guard, received, &error).await;
                let is_spent = matches!(next, Move::Park(_)) && verdict.handler_time.is_none();
                (
                    self.leave_to_broker(message, is_spent, &error),
                    Action::LeftToBroker,
                )
            }
        };
        match &action {
            Action::Park(record) => self
                .engine
                .meters
                .count(Outcome::Parked, &record.failure.class),
            Action::LeftToBroker => self.engine.meters.count(Outcome::Unpublishable, class),
            _ if failure.is_some() => self.engine.meters.count(Outcome::Retried, class),
            _ => self.engine.meters.count(Outcome::Waited, class),
        }
        self.report(message, verdict);
        (settlement, action)
    }

    /// Sends a copy to the back of the work queue, with no attempt spent and a fresh delivery
    /// count. It tries once, since the message is safe where it is. Returns whether to ack.
    pub(crate) async fn send_to_back(&self, message: &Message) -> bool {
        let route = match &self.engine.queue.ladder {
            Ladder::HandWritten(own) => route_through(&own.retry, message),
            _ => Route::new(self.names().return_exchange(), message.routing_key()),
        };
        let table = message.journey().requeue_headers(message.headers());
        self.publisher
            .publish(copy(message, &route, table))
            .await
            .is_ok()
    }

    /// Sends the receipt for a replayed message.
    pub(crate) fn report(&self, message: &Message, verdict: &Verdict) {
        let Some(mark) = message.journey().replay() else {
            return;
        };
        let outcome = match verdict.step {
            Step::Ack => ReceiptOutcome::Succeeded,
            Step::Discard => ReceiptOutcome::Discarded,
            Step::Halt(_) => ReceiptOutcome::Halted,
            Step::Move(Move::Park(_)) => ReceiptOutcome::Parked,
            Step::Move(_) if verdict.handler_time.is_none() => return,
            Step::Move(_) => ReceiptOutcome::Retrying,
        };
        let time = verdict.handler_time.unwrap_or_default();
        self.receipts.send(Receipt::new(
            mark.clone(),
            outcome,
            message.attempt(),
            time,
            verdict.failure.clone(),
        ));
    }

    pub(crate) async fn close(&self) {
        tokio::join!(self.publisher.close(), self.receipts.close());
    }

    async fn retry(
        &self,
        message: &Message,
        rung: Rung,
        not_before: Option<SystemTime>,
        failure: Option<&Failure>,
    ) -> Result<(Settlement, Action), PublishError> {
        let route = match &self.engine.queue.ladder {
            Ladder::HandWritten(own) => route_through(&own.retry, message),
            _ if rung.number() == 1 => {
                Route::new(self.names().first_retry_exchange(), message.routing_key())
            }
            _ => Route::new(
                self.names().retry_exchange(),
                self.names().after_key(rung.number() - 1),
            ),
        };
        let table = message.journey().retry_headers(
            message.headers(),
            failure,
            not_before,
            SystemTime::now(),
        );
        self.publish_fitting(message, &route, table).await?;
        Ok((Settlement::Ack, Action::Retry(rung.delay())))
    }

    async fn park(
        &self,
        message: &Message,
        reason: ParkReason,
        failure: Option<&Failure>,
    ) -> Result<(Settlement, Action), PublishError> {
        let route = match &self.engine.queue.ladder {
            Ladder::HandWritten(own) => route_through(&own.parking, message),
            _ => Route::new(self.names().parking_exchange(), message.routing_key()),
        };
        let journey = message.journey();
        let record = journey.failure_record(
            reason,
            failure.cloned(),
            &self.engine.consumer_name,
            SystemTime::now(),
        );
        match self
            .publish_fitting(
                message,
                &route,
                journey.parked_headers(message.headers(), &record),
            )
            .await
        {
            // The application's own headers got here in one frame, so they fit without the record.
            Err(PublishError::HeadersTooLarge { .. }) => {
                let bare = message
                    .headers()
                    .map(headers::of_application)
                    .unwrap_or_default();
                self.publish(&copy(message, &route, bare)).await?;
            }
            outcome => outcome?,
        }
        self.announce(message, &record);
        Ok((Settlement::Ack, Action::Park(Box::new(record))))
    }

    fn announce(&self, message: &Message, record: &FailureRecord) {
        tracing::error!(
            queue = record.queue,
            id = message.id(),
            reason = %record.reason,
            attempts = record.attempts,
            class = record.failure.class,
            "parked"
        );
        if let Some(hook) = &self.engine.queue.on_park {
            run_hook(|| hook(message, record));
        }
    }

    /// Publishes a copy; where its headers are too large, one without its history and error text.
    async fn publish_fitting(
        &self,
        message: &Message,
        route: &Route,
        table: FieldTable,
    ) -> Result<(), PublishError> {
        let whole = copy(message, route, table);
        match self.publish(&whole).await {
            Err(PublishError::HeadersTooLarge { .. }) => {
                let mut lean = whole
                    .properties
                    .headers()
                    .as_ref()
                    .map(|table| table.inner().clone())
                    .unwrap_or_default();
                lean.remove(headers::HISTORY);
                lean.remove(headers::ERROR);
                self.publish(&copy(message, route, lean.into())).await
            }
            outcome => outcome,
        }
    }

    /// Tries until a queue has the copy. It fails only where this one message can never be sent.
    async fn publish(&self, copy: &Outgoing) -> Result<(), PublishError> {
        let status = &self.engine.status;
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
        let mut hold = None;
        loop {
            let mut sending =
                pin!(async { self.publisher.send(copy.clone()).await.patiently().await });
            let outcome = match tokio::time::timeout(SLOW_CONFIRM, &mut sending).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    hold.get_or_insert_with(|| status.hold(PublishError::TimedOut.to_string()));
                    sending.await
                }
            };
            match outcome {
                Err(error) if !error.is_about_the_message() => {
                    drop(hold.replace(status.hold(explain(&error, copy))))
                }
                outcome => return outcome,
            }
            tokio::time::sleep(backoff.next_pause()).await;
        }
    }

    /// Holds the message while the rungs lead nowhere, and then says whether a nack is safe.
    async fn await_way_back(&self, guard: &NackGuard, received: Instant) -> Safety<Obstacle> {
        let mut hold = None;
        loop {
            match guard.check(&self.engine.queue, received).await {
                Safety::Unsafe(why @ Obstacle::NoWayBack(_)) => {
                    hold.get_or_insert_with(|| self.engine.status.hold(why.to_string()));
                }
                safety => {
                    self.log_change(&safety);
                    return safety;
                }
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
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

    async fn hold_until_safe(&self, guard: &NackGuard, received: Instant, error: &PublishError) {
        let mut hold = None;
        while let Err(why) = guard.check(&self.engine.queue, received).await.require() {
            hold.get_or_insert_with(|| {
                self.engine.status.hold(format!(
                    "no copy can be published ({}), and a nack could lose it: {why}",
                    Chain(error)
                ))
            });
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    /// A nack takes the message up the ladder, and from its top to the parking lot. Where the top
    /// rung repeats, requeueing brings it to a quorum queue's delivery limit, which parks it.
    fn leave_to_broker(
        &self,
        message: &Message,
        is_spent: bool,
        error: &PublishError,
    ) -> Settlement {
        let queue = &self.engine.queue;
        let may_reach_limit = message
            .delivery_count()
            .map_or(!message.is_redelivered(), |count| count < MAX_REQUEUES);

        let (settlement, fate) = match queue.decider.nacks_never_end(message.journey()) && is_spent
        {
            false => (Settlement::Nack, "the broker moves it on"),
            true if may_reach_limit => (Settlement::Requeue, "the delivery limit will park it"),
            true => (
                Settlement::Nack,
                "it circles on the last rung until someone removes it",
            ),
        };
        tracing::error!(queue = queue.name, id = message.id(), error = %Chain(error), "cannot publish a copy of a message; {fate}");
        settlement
    }

    fn names(&self) -> Names<'_> {
        Names::of(&self.engine.queue.name)
    }
}

fn route_through(exit: &Exit, message: &Message) -> Route {
    Route::new(
        &exit.exchange,
        exit.key.as_deref().unwrap_or(message.routing_key()),
    )
}

/// It is persistent whatever the original was, since it is about to be the only one.
fn copy(message: &Message, route: &Route, table: FieldTable) -> Outgoing {
    let mut copy = Outgoing::new(&route.exchange, &route.routing_key, message.shared_body())
        .with_copied_properties(message.properties(), table);
    copy.properties = copy.properties.with_delivery_mode(PERSISTENT);
    copy
}

fn explain(error: &PublishError, copy: &Outgoing) -> String {
    match error {
        PublishError::Refused(Refusal {
            kind: RefusalKind::AccessRefused,
            ..
        }) => {
            format!(
                "the user needs the write permission on exchange \"{}\"",
                copy.exchange
            )
        }
        error => Chain(error).to_string(),
    }
}
