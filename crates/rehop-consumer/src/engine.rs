//! Calls the handler and decides what follows. The layer, the runner and the test kit share it.

use std::time::{Duration, Instant, SystemTime};

use rehop_core::{Failure, FailureKind, FailureRecord, Move, ParkReason, text::escape};
use tower::Service;

use crate::{
    Halt, Handle, HandlerError, Message, Queue, State, attempt,
    halt::{Breaker, Trip},
    handle::Status,
    meters::{Meters, Outcome},
    queue::run_hook,
};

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
}

#[derive(Debug)]
pub(crate) struct Engine {
    pub(crate) queue: Queue,
    pub(crate) consumer_name: String,
    pub(crate) meters: Meters,
    pub(crate) status: Status,
    breaker: Option<Breaker>,
}

/// A message's fate, decided but not yet carried out.
#[derive(Debug)]
pub(crate) struct Verdict {
    pub(crate) step: Step,
    /// The error of the attempt that has just been made.
    pub(crate) failure: Option<Failure>,
    /// `None` where the handler was not called.
    pub(crate) handler_time: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Ack,
    Discard,
    Move(Move),
    /// It failed during a halt, and goes back to the queue with no attempt spent,
    /// in place of this move.
    Halt(Move),
}

impl Engine {
    pub(crate) fn new(queue: Queue, consumer_name: &str, handle: Handle) -> Self {
        let meters = Meters::new(&queue.name);
        Self {
            status: Status::new(handle, &queue.name, meters.held.clone()),
            breaker: queue.halt.map(Breaker::new),
            consumer_name: consumer_name.to_owned(),
            meters,
            queue,
        }
    }

    pub(crate) async fn judge<S>(&self, service: S, message: &Message) -> Verdict
    where
        S: Service<Message, Response = (), Error: Into<HandlerError>>,
    {
        // The broker would deliver for ever a message that always outlasts the consumer timeout.
        let is_past_limit = message.uncounted_returns() > self.queue.delivery_limit.into();
        let unhandled = match is_past_limit {
            true => Some(Move::Park(ParkReason::DeliveryLimit)),
            false => self
                .queue
                .decider
                .on_arrival(message.journey(), SystemTime::now()),
        };
        if let Some(next) = unhandled {
            return Verdict {
                step: Step::Move(next),
                failure: None,
                handler_time: None,
            };
        }
        let span = attempt::span(&self.queue, message);
        let (started, in_flight) = (Instant::now(), self.meters.in_flight());
        let outcome = attempt::call(&self.queue, service, message, &span).await;
        let handler_time = started.elapsed();
        drop(in_flight);
        self.meters.attempt.record(message.attempt());
        self.meters.handler_time.record(handler_time);

        let (step, failure) = match outcome {
            Ok(()) => {
                self.meters.count_success();
                (Step::Ack, None)
            }
            Err(error @ HandlerError { kind: None, .. }) => {
                self.meters.count(Outcome::Discarded, &error.failure.class);
                tracing::info!(
                    queue = self.queue.name,
                    id = message.id(),
                    why = error.text_for_log(),
                    "discarded"
                );
                (Step::Discard, None)
            }
            Err(
                error @ HandlerError {
                    kind: Some(kind), ..
                },
            ) => (
                self.after_failure(message, kind, &error),
                Some(error.failure),
            ),
        };
        if let (Some(breaker), None) = (&self.breaker, &failure) {
            breaker.succeed(message.attempt());
        }
        Verdict {
            step,
            failure,
            handler_time: Some(handler_time),
        }
    }

    pub(crate) fn halt(&self) -> Option<Halt> {
        self.breaker.as_ref()?.halt()
    }

    pub(crate) fn resume(&self) {
        if let Some(breaker) = &self.breaker {
            breaker.reset();
            self.status.take_resume();
            self.meters.halted.set(0);
            tracing::info!(queue = self.queue.name, "the halt has ended");
        }
    }

    fn after_failure(&self, message: &Message, kind: FailureKind, error: &HandlerError) -> Step {
        let failure = &error.failure;
        tracing::warn!(
            queue = self.queue.name,
            id = message.id(),
            attempt = message.attempt(),
            class = failure.class,
            error = %escape(error.text_for_log()),
            "attempt failed"
        );
        let next = self
            .queue
            .decider
            .on_failure(message.journey(), kind, SystemTime::now());
        let trip = self.breaker.as_ref().map_or(Trip::Tolerated, |breaker| {
            breaker.fail(
                &self.queue.name,
                message.attempt(),
                matches!(next, Move::Park(_)),
                failure,
            )
        });
        match trip {
            Trip::Tolerated => return Step::Move(next),
            Trip::Earlier => {}
            Trip::Now(halt) => {
                tracing::error!("{halt}");
                self.meters.halts.increment(1);
                self.meters.halted.set(1);
                self.status.set(State::Halted(halt.clone()));
                if let Some(hook) = &self.queue.on_halt {
                    run_hook(|| hook(&halt));
                }
            }
        }
        self.meters.count(Outcome::Halted, &failure.class);
        Step::Halt(next)
    }
}

/// The program's name and process id.
pub(crate) fn default_consumer_name() -> String {
    let program = std::env::current_exe()
        .ok()
        .and_then(|path| Some(path.file_stem()?.to_string_lossy().into_owned()));
    let (program, process) = (program.as_deref().unwrap_or("rehop"), std::process::id());
    match std::env::var("HOSTNAME") {
        Ok(host) => format!("{program}@{host}:{process}"),
        Err(_) => format!("{program}:{process}"),
    }
}
