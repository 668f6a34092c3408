//! One attempt at a message: the call of its handler, in its span, and the verdict on it.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use futures::FutureExt;
use rehop_core::{FailureKind, Move, ParkReason, duration, text::escape};
use tower::Service;
use tracing::{Instrument, Span, field};

use crate::{
    HandlerError, Message, Queue,
    engine::Engine,
    handler_error::Kind,
    handling::{self, Outcome},
    order,
    queue::{Observation, run_hook},
    verdict::{Fate, Verdict},
};

/// A wait for a service is never cut short, but one of this length is logged.
const LONG_WAIT: Duration = Duration::from_secs(60);

/// Calls the handler, unless the message's past forbids that, and decides what follows.
pub(crate) async fn judge<S>(engine: &Engine, mut service: S, message: &Message) -> Verdict
where
    S: Service<Message, Response = (), Error: Into<HandlerError>>,
{
    if let Some(verdict) = without_call(engine, message) {
        return verdict;
    }
    let span = span(&engine.queue, message);
    let attempt = async {
        // Waiting for a rate limit or a buffer is not the message's fault, so it is not timed.
        if let Err(error) = ready(&engine.queue, &mut service).await {
            return (Err(error), Duration::ZERO);
        }
        let call = async { service.call(message.clone()).await.map_err(Into::into) };
        let (outcome, time) = timed(engine, call).await;
        (
            outcome.map_err(|error| handling::blame(&mut service, error)),
            time,
        )
    };
    let (outcome, time) = attempt.instrument(span.clone()).await;
    conclude(engine, message, outcome, time, || span)
}

async fn ready<S>(queue: &Queue, service: &mut S) -> Outcome
where
    S: Service<Message, Response = (), Error: Into<HandlerError>>,
{
    let (mut waiting, patience) = (pin!(handling::ready(service)), queue.timeout.min(LONG_WAIT));
    if let Some(readiness) = waiting.as_mut().now_or_never() {
        return readiness;
    }
    if let Ok(readiness) = tokio::time::timeout(patience, &mut waiting).await {
        return readiness;
    }
    tracing::warn!(queue = queue.name, waited = ?patience, "the handler's service is not ready yet");
    waiting.await
}

/// The verdict on a message whose handler is not to be called.
pub(crate) fn without_call(engine: &Engine, message: &Message) -> Option<Verdict> {
    let queue = &engine.queue;
    // The broker would deliver for ever a message that always outlasts the consumer timeout.
    let next = match message.uncounted_returns() > queue.delivery_limit.into() {
        true => Move::Park(ParkReason::DeliveryLimit),
        false => (queue.decider).on_arrival_with_clock(message.journey(), || queue.clock.now())?,
    };
    // Only a call can end the halt that would follow.
    if matches!(next, Move::Park(_)) && queue.halts_before_parking() {
        return None;
    }
    let verdict = Verdict {
        span: span(queue, message),
        ..Verdict::new(Fate::Move(next), None)
    };
    Some(observed(
        queue,
        message,
        order::keep(engine, message, verdict),
    ))
}

/// Makes one call of a handler, in which panics and timeouts are failures.
pub(crate) async fn timed<T>(
    engine: &Engine,
    call: impl Future<Output = Result<T, HandlerError>>,
) -> (Result<T, HandlerError>, Duration) {
    let Engine { queue, meters, .. } = engine;
    let (started, _in_flight) = (Instant::now(), meters.in_flight());
    let outcome = tokio::time::timeout(queue.timeout, handling::without_panic(call)).await;
    let time = started.elapsed();
    meters.handler_time.record(time);
    let outcome = outcome.unwrap_or_else(|_| {
        let limit = duration::format(queue.timeout);
        let text = format!("the handler did not finish within {limit}");
        Err(HandlerError::new(FailureKind::Transient, "Timeout", &text))
    });
    (outcome, time)
}

/// The verdict on a message whose handler has ended in this way.
pub(crate) fn conclude(
    engine: &Engine,
    message: &Message,
    outcome: Outcome,
    time: Duration,
    span: impl FnOnce() -> Span,
) -> Verdict {
    let Engine { queue, meters, .. } = engine;
    let verdict = match outcome {
        Ok(()) => {
            meters.succeeded.increment(1);
            engine.add_success(message);
            Verdict::new(Fate::Ack, Some(time))
        }
        Err(error) => {
            let span = span();
            let verdict = span.in_scope(|| follow_error(engine, message, error, time, &span));
            order::keep(engine, message, Verdict { span, ..verdict })
        }
    };
    if verdict.handler_time.is_some() {
        meters.attempt.record(message.attempt());
    }
    observed(queue, message, verdict)
}

fn follow_error(
    engine: &Engine,
    message: &Message,
    error: HandlerError,
    time: Duration,
    span: &Span,
) -> Verdict {
    let (queue, id) = (&engine.queue, message.id());
    let error = queue.classify_error(error);
    let (class, text) = (&error.failure.class, escape(error.text_for_log()));
    let decide = |kind| {
        queue
            .decider
            .on_failure(message.journey(), kind, queue.clock.now())
    };
    let (fate, is_spared) = match error.kind() {
        Kind::ServiceFailed { was_called } => {
            engine.fail_service(&error);
            return Verdict::new(Fate::Unhandled, was_called.then_some(time));
        }
        Kind::Discard => {
            engine.meters.count("discarded", class);
            tracing::info!(queue = queue.name, id, why = &*text, "discarded");
            engine.add_success(message);
            (Fate::Discard, false)
        }
        Kind::Failure(kind @ FailureKind::Defer(wait)) => {
            tracing::debug!(
                queue = queue.name,
                id,
                ?wait,
                class,
                why = &*text,
                "deferred"
            );
            (Fate::Move(decide(kind)), false)
        }
        Kind::Failure(kind) => {
            span.record("error.type", &*escape(class));
            span.record("otel.status_code", "ERROR");
            let attempt = message.attempt();
            tracing::warn!(queue = queue.name, id, attempt, class, error = %text, "attempt failed");
            let next = decide(kind);
            let is_spared =
                engine.add_failure(message, matches!(next, Move::Park(_)), &error.failure);
            (Fate::Move(next), is_spared)
        }
    };
    Verdict {
        is_spared,
        error: Some(error),
        ..Verdict::new(fate, Some(time))
    }
}

fn observed(queue: &Queue, message: &Message, verdict: Verdict) -> Verdict {
    if let Some(observer) = &queue.observer {
        let observation = Observation::Judged {
            was_called: verdict.handler_time.is_some(),
            failure: verdict.failure(),
            wait: verdict.wait(),
        };
        observer(message, observation);
    }
    verdict
}

/// The span of one attempt, with OpenTelemetry's messaging attributes.
pub(crate) fn span(queue: &Queue, message: &Message) -> Span {
    let span = tracing::info_span!(
        "process",
        otel.name = %format_args!("process {}", queue.name),
        otel.kind = "consumer",
        otel.status_code = field::Empty,
        error.type = field::Empty,
        messaging.system = "rabbitmq",
        messaging.operation.name = "process",
        messaging.operation.type = "process",
        messaging.destination.name = queue.name,
        messaging.rabbitmq.destination.routing_key = &*escape(message.routing_key()),
        messaging.rabbitmq.message.delivery_tag = message.delivery_tag(),
        messaging.message.id = message.id().map(escape).as_deref(),
        messaging.message.conversation_id = message.properties().correlation_id().as_ref().map(|id| escape(id.as_str())).as_deref(),
        messaging.message.body.size = message.body().len(),
        rehop.attempt = message.attempt(),
        traceparent = message.traceparent(),
    );
    if let Some(hook) = &queue.on_span {
        run_hook(|| hook(&span, message));
    }
    span
}
