//! One call of a handler for any number of messages.

use rehop_core::{FailureKind, Move};
use tracing::Instrument;

use crate::{
    HandlerError, Message, Queue, attempt,
    engine::Engine,
    external,
    handler_error::Kind,
    handling::{BatchCall, Handling, miscounted},
    verdict::Verdict,
};

/// A verdict for each message. Those of a batch that failed as a whole get none, since any one of
/// them may be the cause: they are to be tried again in smaller batches.
pub(crate) async fn judge(
    engine: &Engine,
    handling: &Handling,
    messages: &[Message],
) -> Vec<Option<Verdict>> {
    let mut verdicts = Vec::with_capacity(messages.len());
    for message in messages {
        verdicts.push(Some(match handling {
            Handling::Each(select) => attempt::judge(engine, select(message), message).await,
            Handling::External(handler) => {
                Box::pin(external::judge(engine, &**handler, message)).await
            }
            Handling::Batches(_, call) => {
                return Box::pin(judge_together(engine, call, messages)).await;
            }
        }));
    }
    verdicts
}

/// How many messages of a batch that failed as a whole go into the first of the next two.
pub(crate) fn first_half(length: usize) -> usize {
    length.div_ceil(2)
}

async fn judge_together(
    engine: &Engine,
    call: &BatchCall,
    messages: &[Message],
) -> Vec<Option<Verdict>> {
    let queue = &engine.queue;
    let mut verdicts = Vec::from_iter(messages.iter().map(|it| attempt::without_call(engine, it)));
    let open = verdicts.iter_mut().zip(messages);
    let open = Vec::from_iter(open.filter(|(verdict, _)| verdict.is_none()));
    let count = open.len();
    if count == 0 {
        return verdicts;
    }
    let span = tracing::info_span!(
        "process",
        otel.name = %format_args!("process {}", queue.name),
        otel.kind = "consumer",
        messaging.system = "rabbitmq",
        messaging.operation.name = "process",
        messaging.operation.type = "process",
        messaging.destination.name = queue.name,
        messaging.batch.message_count = count,
    );
    let batch = open
        .iter()
        .map(|(_, message)| Message::clone(message))
        .collect();
    let calling = attempt::timed(engine, async { call(batch).await });
    let (outcomes, time) = calling.instrument(span).await;
    let outcomes = match outcomes.map_err(|error| queue.classify_error(error)) {
        Ok(outcomes) if outcomes.len() == count => outcomes,
        Ok(outcomes) => vec![Err(miscounted(outcomes.len(), count)); count],
        Err(error)
            if count == 1
                || open
                    .iter()
                    .all(|(_, it)| is_harmless_wait(queue, &error, it)) =>
        {
            vec![Err(error); count]
        }
        Err(error) => {
            let class = error.failure.class;
            tracing::debug!(
                queue = queue.name,
                count,
                class,
                "a batch failed; trying its halves"
            );
            return verdicts;
        }
    };
    for ((verdict, message), outcome) in open.into_iter().zip(outcomes) {
        let span = || attempt::span(queue, message);
        *verdict = Some(attempt::conclude(engine, message, outcome, time, span));
    }
    verdicts
}

/// Whoever defers wants no more calls now. That costs a message nothing, unless it parks it.
fn is_harmless_wait(queue: &Queue, error: &HandlerError, message: &Message) -> bool {
    let Kind::Failure(kind @ FailureKind::Defer(_)) = error.kind() else {
        return false;
    };
    !matches!(
        queue
            .decider
            .on_failure(message.journey(), kind, queue.clock.now()),
        Move::Park(_)
    )
}
