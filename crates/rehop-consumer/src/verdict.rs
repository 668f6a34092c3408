//! What becomes of a message, and the one place where that is carried out. The runner, the layer
//! and the test helper differ only in their [`Transport`].

use std::time::{Duration, SystemTime};

use rehop_broker::{Chain, Outgoing, PublishError};
use rehop_core::{
    Failure, FailureKind, FailureRecord, Move, ParkReason, Receipt, ReceiptOutcome, text::escape,
};
use tracing::{Instrument, Span};

use crate::{
    HandlerError, Message, copies,
    engine::Engine,
    handler_error::Kind,
    queue::{Observation, run_hook},
};

/// Where requeueing this often has not parked a message, the queue has no delivery limit.
const MAX_REQUEUES: u64 = 1000;

/// What the middleware did with a message.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// The handler succeeded, and the message was acked.
    Ack,
    /// The handler dropped it on purpose, and it was acked.
    Discard,
    /// It waits on the rung with this delay.
    Retry(Duration),
    /// It was parked with this record.
    Park(Box<FailureRecord>),
    /// No copy of it can be published, so it was nacked, and the broker moves it on.
    LeftToBroker,
    /// It was deferred, and waits first on the rung with this delay.
    Defer(Duration),
}

/// A message's fate, decided but not yet carried out.
#[derive(Debug)]
pub(crate) struct Verdict {
    pub(crate) fate: Fate,
    /// It failed during a halt, so it stays in the queue with no attempt spent, in place of its fate.
    pub(crate) is_spared: bool,
    /// The error of the attempt that has just been made.
    pub(crate) error: Option<HandlerError>,
    /// `None` where the handler was not called.
    pub(crate) handler_time: Option<Duration>,
    /// The message's, for what is logged while it is moved.
    pub(crate) span: Span,
    /// With [`Fate::Wait`], what the handler gets after the wait.
    pub(crate) next_attempt: Option<Message>,
}

#[derive(Debug)]
pub(crate) enum Fate {
    Ack,
    Discard,
    Move(Move),
    /// It stays unacked, and is tried again after the delay, which in a test takes less time.
    Wait {
        delay: Duration,
        takes: Duration,
    },
    /// The handler takes no calls. The message stays in the queue, and the session ends.
    Unhandled,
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

/// What a verdict needs of a broker. Each call waits for as long as the message must be held.
pub(crate) trait Transport {
    /// Waits until the rungs lead back to the queue, and says whether a nack reaches them.
    async fn may_nack(&self) -> bool;

    /// Waits until a nack is safe, for a message whose copy has failed with this error.
    async fn await_safe_nack(&self, error: &PublishError);

    /// Waits until a queue has the copy. It fails only where this one message can never be sent.
    async fn publish(&self, copy: Outgoing, smaller: Smaller<'_>) -> Result<(), PublishError>;

    fn report(&self, receipt: Receipt);
}

/// Gives what to send in place of a copy whose headers are too large.
pub(crate) type Smaller<'a> = &'a mut (dyn FnMut(&Outgoing) -> Option<Outgoing> + Send);

type Moved = Result<(Settlement, Action), PublishError>;

/// One verdict that is being carried out.
struct Interpreter<'a, T> {
    verdict: &'a Verdict,
    message: &'a Message,
    engine: &'a Engine,
    transport: &'a T,
}

impl Verdict {
    pub(crate) fn new(fate: Fate, handler_time: Option<Duration>) -> Self {
        Self {
            fate,
            is_spared: false,
            error: None,
            handler_time,
            span: Span::none(),
            next_attempt: None,
        }
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        Some(&self.error.as_ref()?.failure)
    }

    /// The delay of the rung that it goes to.
    pub(crate) fn wait(&self) -> Option<Duration> {
        match self.fate {
            Fate::Move(
                Move::Nack(rung) | Move::Republish { rung, .. } | Move::Defer { rung, .. },
            ) => Some(rung.delay()),
            Fate::Wait { delay, .. } => Some(delay),
            _ => None,
        }
    }

    /// Whether an ack and the receipt are all that it takes to carry it out.
    pub(crate) fn is_success(&self) -> bool {
        matches!(self.fate, Fate::Ack | Fate::Discard)
    }

    fn is_deferral(&self) -> bool {
        (self.error.as_ref())
            .is_some_and(|error| matches!(error.kind(), Kind::Failure(FailureKind::Defer(_))))
    }

    /// For the replay that sent the message, if one did.
    pub(crate) fn receipt(&self, message: &Message) -> Option<Receipt> {
        let mark = message.journey().replay()?.clone();
        let outcome = match self.fate {
            _ if self.is_spared => ReceiptOutcome::Halted,
            Fate::Unhandled => return None,
            Fate::Ack => ReceiptOutcome::Succeeded,
            Fate::Discard => ReceiptOutcome::Discarded,
            Fate::Move(Move::Park(_)) => ReceiptOutcome::Parked,
            _ if self.handler_time.is_none() || self.is_deferral() => return None,
            Fate::Move(_) | Fate::Wait { .. } => ReceiptOutcome::Retrying,
        };
        let time = self.handler_time.unwrap_or_default();
        let failure = self.failure().filter(|_| !self.is_success()).cloned();
        Some(Receipt::new(
            mark,
            outcome,
            message.attempt(),
            time,
            failure,
        ))
    }

    /// Returns once it is safe to settle the delivery, and says how.
    pub(crate) async fn carry_out(
        &self,
        message: &Message,
        engine: &Engine,
        transport: &impl Transport,
    ) -> (Settlement, Action) {
        let interpreter = Interpreter {
            verdict: self,
            message,
            engine,
            transport,
        };
        let done = match &self.fate {
            _ if self.is_spared => (Settlement::Requeue, Action::Retry(Duration::ZERO)),
            Fate::Ack => (Settlement::Ack, Action::Ack),
            Fate::Discard => (Settlement::Ack, Action::Discard),
            Fate::Move(next) => {
                interpreter
                    .move_on(next)
                    .instrument(self.span.clone())
                    .await
            }
            // Only the runner can hold a message, and it does so by itself.
            Fate::Unhandled | Fate::Wait { .. } => {
                (Settlement::Requeue, Action::Retry(Duration::ZERO))
            }
        };
        if let Some(receipt) = self.receipt(message) {
            transport.report(receipt);
        }
        done
    }
}

impl<T: Transport> Interpreter<'_, T> {
    async fn move_on(&self, next: &Move) -> (Settlement, Action) {
        let (queue, message, failure) = (&self.engine.queue, self.message, self.verdict.failure());
        let moved = match self.engine.on_brokers_ladder(next) {
            Move::Nack(rung) => {
                let copy = || copies::for_retry(queue, message, rung, failure, None);
                self.wait(Action::Retry(rung.delay()), true, copy).await
            }
            Move::Republish { rung, not_before } => {
                let copy = || copies::for_retry(queue, message, rung, failure, not_before);
                self.wait(Action::Retry(rung.delay()), false, copy).await
            }
            Move::Defer {
                rung,
                not_before,
                total,
            } => {
                let copy = || copies::for_deferral(queue, message, rung, not_before, total);
                self.wait(Action::Defer(rung.delay()), false, copy).await
            }
            Move::Park(reason) => self.park(reason).await,
        };
        let (settlement, action) = match moved {
            Ok(moved) => moved,
            Err(error) => {
                self.transport.await_safe_nack(&error).await;
                (self.leave_to_broker(next, &error), Action::LeftToBroker)
            }
        };
        let (outcome, failure) = match &action {
            Action::Park(record) => ("parked", Some(&record.failure)),
            Action::LeftToBroker => ("unpublishable", failure),
            Action::Defer(_) => ("deferred", failure),
            _ if failure.is_some() => ("retried", failure),
            _ => ("waited", None),
        };
        let class = failure.map_or("", |failure| &failure.class);
        self.engine.meters.count(outcome, class);
        (settlement, action)
    }

    /// Takes the message to a rung.
    async fn wait(
        &self,
        action: Action,
        prefers_nack: bool,
        copy: impl FnOnce() -> Outgoing,
    ) -> Moved {
        let may_nack = self.transport.may_nack().await;
        if may_nack && prefers_nack {
            return Ok((Settlement::Nack, action));
        }
        let mut lean = Some(copies::lean);
        let smaller = &mut |whole: &Outgoing| Some(lean.take()?(whole));
        match self.transport.publish(copy(), smaller).await {
            // With no room for its count of attempts, it cannot be retried. The lot needs none.
            Err(PublishError::HeadersTooLarge { .. }) if !may_nack => {
                self.park(ParkReason::Malformed).await
            }
            published => published.map(|()| (Settlement::Ack, action)),
        }
    }

    async fn park(&self, reason: ParkReason) -> Moved {
        let (message, queue) = (self.message, &self.engine.queue);
        let record = message.journey().failure_record(
            reason,
            self.verdict.failure().cloned(),
            &self.engine.consumer_name,
            SystemTime::now(),
        );
        let copy = copies::for_lot(queue, message, Some(&record));
        let mut tries = 1..;
        let smaller = &mut |last: &Outgoing| match tries.next() {
            Some(1) => Some(copies::lean(last)),
            // The application's own headers got here in one frame, so they fit without the record.
            Some(2) => Some(copies::for_lot(queue, message, None)),
            _ => None,
        };
        self.transport.publish(copy, smaller).await?;
        // What an earlier attempt has recorded was logged then, and may quote a body.
        let error = self
            .verdict
            .error
            .as_ref()
            .map(|it| escape(it.text_for_log()));
        tracing::error!(
            queue = record.queue,
            id = message.id(),
            reason = %record.reason,
            attempts = record.attempts,
            class = record.failure.class,
            error = error.map(display),
            "parked"
        );
        if let Some(observer) = &queue.observer {
            observer(message, Observation::Parked(&record));
        }
        if let Some(hook) = &queue.on_park {
            run_hook(|| hook(message, &record));
        }
        Ok((Settlement::Ack, Action::Park(Box::new(record))))
    }

    /// A nack takes the message up the ladder, and from its top to the parking lot. Where the top
    /// rung repeats, requeueing brings it to a quorum queue's delivery limit, which parks it.
    fn leave_to_broker(&self, next: &Move, error: &PublishError) -> Settlement {
        let (message, queue) = (self.message, &self.engine.queue);
        let is_spent = matches!(next, Move::Park(_)) && self.verdict.handler_time.is_none();
        let may_reach_limit = message
            .delivery_count()
            .map_or(!message.is_redelivered(), |count| count < MAX_REQUEUES);
        let (settlement, fate) = match is_spent && queue.decider.nacks_never_end(message.journey())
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
}
