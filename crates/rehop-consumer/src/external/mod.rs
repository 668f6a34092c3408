//! Handlers in another process. A call that never reached it is no attempt.

#[cfg(feature = "external")]
mod answer;
#[cfg(feature = "external")]
mod headers_json;
#[cfg(feature = "external")]
pub mod http;
#[cfg(feature = "external")]
pub mod program;

use std::time::Duration;

use futures::future::BoxFuture;
use rehop_broker::Backoff;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::Instrument;

use crate::{
    HandlerError, Message, attempt,
    engine::Engine,
    handling::Outcome,
    verdict::{Fate, Verdict},
};

/// After this long a message goes back, for a consumer whose handler can be reached.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// For a longer pause the messages go back too, well within the broker's consumer timeout.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const REACHED_AFTER: Duration = Duration::from_millis(500);

/// A handler that may be out of reach.
pub trait External: Send + Sync {
    /// Does all that comes before a call, and is not timed. An error says why none can be made now.
    fn prepare(&self, care: Care) -> BoxFuture<'_, Result<Call<'_>, String>>;
}

/// Makes the one call that has been prepared.
pub type Call<'a> = Box<dyn FnOnce(Message) -> BoxFuture<'a, Reply> + Send + 'a>;

/// How a call is to be made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Care {
    /// Beside others.
    Usual,
    /// So that whatever goes wrong is this message's own.
    Alone,
}

/// How a call has ended.
#[derive(Debug)]
pub enum Reply {
    /// The handler has had its say.
    Outcome(Outcome),
    /// It defers this message, and wants no other for this long either.
    Busy(Duration, HandlerError),
    /// The handler never got the message, for this reason.
    Unreached(String),
    /// The handler went away, and this message need not be the cause.
    Interrupted,
}

pub(crate) async fn judge(engine: &Engine, handler: &dyn External, message: &Message) -> Verdict {
    if let Some(verdict) = attempt::without_call(engine, message) {
        return verdict;
    }
    let span = attempt::span(&engine.queue, message);
    match call(engine, handler, message)
        .instrument(span.clone())
        .await
    {
        Some((outcome, time)) => attempt::conclude(engine, message, outcome, time, || span),
        None => Verdict::new(Fate::Unhandled, None),
    }
}

/// Returns once it is worth taking messages.
pub(crate) async fn await_handler(engine: &Engine, handler: &dyn External) {
    if let Some(end) = engine.pause_end() {
        let left = end.saturating_duration_since(Instant::now());
        let why = || {
            format!(
                "it has asked for a pause, of which {} s are left",
                left.as_secs()
            )
        };
        let _hold = (left > LONGEST_HOLD).then(|| engine.status.hold_for_handler(why()));
        sleep_until(end).await;
    }
    let (mut pauses, mut hold) = (pauses(), None);
    while let Err(why) = handler.prepare(Care::Alone).await {
        hold.get_or_insert_with(|| engine.status.hold_for_handler(why));
        sleep(pauses.next_pause()).await;
    }
}

/// `None` if the message is to go back with no call.
async fn call(
    engine: &Engine,
    handler: &dyn External,
    message: &Message,
) -> Option<(Outcome, Duration)> {
    let (mut care, mut pauses, mut hold) = (Care::Usual, None, None);
    loop {
        while let Some(end) = engine.pause_end() {
            let left = end.saturating_duration_since(Instant::now());
            wait(engine, Some(left).filter(|left| *left <= LONGEST_PAUSE)?).await?;
        }
        let (reply, time) = match handler.prepare(care).await {
            Ok(_) if engine.pause_end().is_some() => continue,
            Ok(call) => {
                let calling = async {
                    let mut calling = call(message.clone());
                    // A call that lasts has reached the handler, so others may follow.
                    if hold.is_some()
                        && let Ok(reply) = timeout(REACHED_AFTER, &mut calling).await
                    {
                        return Ok(reply);
                    }
                    hold = None;
                    Ok(calling.await)
                };
                let (reply, time) = attempt::timed(engine, calling).await;
                (
                    reply.unwrap_or_else(|error| Reply::Outcome(Err(error))),
                    time,
                )
            }
            Err(why) => (Reply::Unreached(why), Duration::ZERO),
        };
        match reply {
            Reply::Outcome(outcome) => return Some((outcome, time)),
            Reply::Busy(pause, why) => {
                engine.pause_calls(pause);
                return Some((Err(HandlerError::defer(pause, why)), time));
            }
            Reply::Interrupted => care = Care::Alone,
            Reply::Unreached(why) => {
                let (since, pauses) =
                    pauses.get_or_insert_with(|| (Instant::now(), self::pauses()));
                hold.get_or_insert_with(|| engine.status.hold_for_handler(why));
                wait(
                    engine,
                    Some(pauses.next_pause()).filter(|_| since.elapsed() < LONGEST_HOLD)?,
                )
                .await?;
            }
        }
    }
}

/// `None` if the consumer is stopped or paused first.
async fn wait(engine: &Engine, time: Duration) -> Option<()> {
    timeout(time, engine.status.unwanted())
        .await
        .err()
        .map(drop)
}

fn pauses() -> Backoff {
    Backoff::new(Duration::from_millis(50), Duration::from_secs(1))
}
