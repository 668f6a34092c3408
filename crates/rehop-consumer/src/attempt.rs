//! One attempt at a message: the call of its handler, in its span, and the verdict on it.

use std::{
    any::Any,
    panic::AssertUnwindSafe,
    time::{Instant, SystemTime},
};

use futures::FutureExt;
use rehop_core::{FailureKind, Move, ParkReason, duration, text::escape};
use tower::{Service, ServiceExt};
use tracing::{Instrument, Span, field};

use crate::{
    HandlerError, Message, Queue,
    engine::Engine,
    queue::run_hook,
    verdict::{Fate, Verdict},
};

/// Calls the handler, unless the message's past forbids that, and decides what follows.
pub(crate) async fn judge<S>(engine: &Engine, service: S, message: &Message) -> Verdict
where
    S: Service<Message, Response = (), Error: Into<HandlerError>>,
{
    let Engine { queue, meters, .. } = engine;
    let verdict = |fate, handler_time| Verdict {
        fate,
        is_spared: false,
        failure: None,
        handler_time,
    };
    // The broker would deliver for ever a message that always outlasts the consumer timeout.
    if message.uncounted_returns() > queue.delivery_limit.into() {
        return verdict(Fate::Move(Move::Park(ParkReason::DeliveryLimit)), None);
    }
    let (decider, journey) = (&queue.decider, message.journey());
    if let Some(next) = decider.on_arrival_with_clock(journey, SystemTime::now) {
        return verdict(Fate::Move(next), None);
    }

    let span = span(queue, message);
    let (started, in_flight) = (Instant::now(), meters.in_flight());
    let outcome = call(queue, service, message, &span).await;
    let handler_time = started.elapsed();
    drop(in_flight);
    meters.attempt.record(message.attempt());
    meters.handler_time.record(handler_time);

    let Err(error) = outcome else {
        meters.succeeded.increment(1);
        engine.add_success(message);
        return verdict(Fate::Ack, Some(handler_time));
    };
    let (class, text) = (&error.failure.class, error.text_for_log());
    let Some(kind) = error.kind else {
        meters.count("discarded", class);
        tracing::info!(
            queue = queue.name,
            id = message.id(),
            why = text,
            "discarded"
        );
        engine.add_success(message);
        return verdict(Fate::Discard, Some(handler_time));
    };
    span.record("error.type", &*escape(class));
    span.record("otel.status_code", "ERROR");
    tracing::warn!(
        queue = queue.name,
        id = message.id(),
        attempt = message.attempt(),
        class,
        error = %escape(text),
        "attempt failed"
    );
    let next = decider.on_failure(journey, kind, SystemTime::now());
    Verdict {
        is_spared: engine.add_failure(message, matches!(next, Move::Park(_)), &error.failure),
        failure: Some(error.failure),
        ..verdict(Fate::Move(next), Some(handler_time))
    }
}

/// Turns panics and timeouts into failures.
async fn call<S>(
    queue: &Queue,
    mut service: S,
    message: &Message,
    span: &Span,
) -> Result<(), HandlerError>
where
    S: Service<Message, Response = (), Error: Into<HandlerError>>,
{
    let attempt = async {
        // Waiting for a rate limit or a buffer is not the message's fault, so it is not timed.
        service.ready().await.map_err(Into::into)?;
        match tokio::time::timeout(queue.timeout, service.call(message.clone())).await {
            Ok(outcome) => outcome.map_err(Into::into),
            Err(_) => {
                let text = format!(
                    "the handler did not finish within {}",
                    duration::format(queue.timeout)
                );
                Err(HandlerError::new(FailureKind::Transient, "Timeout", &text))
            }
        }
    };
    let outcome = AssertUnwindSafe(attempt)
        .catch_unwind()
        .instrument(span.clone())
        .await;
    outcome.unwrap_or_else(|panic| {
        let text = panic_text(&*panic);
        Err(HandlerError::new(FailureKind::Transient, "Panic", text))
    })
}

/// The span of one attempt, with OpenTelemetry's messaging attributes.
fn span(queue: &Queue, message: &Message) -> Span {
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
        traceparent = message.header_text("traceparent").filter(|text| is_traceparent(text)),
    );
    if let Some(hook) = &queue.on_span {
        run_hook(|| hook(&span, message));
    }
    span
}

fn is_traceparent(text: &str) -> bool {
    text.len() == 55
        && text
            .bytes()
            .all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<&str>().copied();
    text.or_else(|| panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("the handler panicked")
}
