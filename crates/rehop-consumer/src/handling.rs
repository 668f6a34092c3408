//! An application's handlers, with their types erased.

use std::{
    any::Any,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use rehop_core::FailureKind;
use tower::{Service, ServiceExt, util::BoxCloneService};

use crate::{HandlerError, Message, external::External, handler_error::Kind};

/// How a call ended for one message.
pub type Outcome = Result<(), HandlerError>;

/// A service that handles one message at a time.
pub type BoxedService = BoxCloneService<Message, (), HandlerError>;

/// Picks a message's service. That comes before the wait for the service, which is not timed.
pub type Selector = Arc<dyn Fn(&Message) -> BoxedService + Send + Sync>;

/// Gives an outcome for each message, or one error for all.
pub type BatchCall = Arc<
    dyn Fn(Vec<Message>) -> BoxFuture<'static, Result<Vec<Outcome>, HandlerError>> + Send + Sync,
>;

/// How a queue's messages are handled.
#[derive(Clone)]
pub enum Handling {
    /// One in each call.
    Each(Selector),
    /// Several in each call.
    Batches(BatchLimits, BatchCall),
    /// One in each call of another process.
    External(Arc<dyn External>),
}

/// When a batch is complete.
#[derive(Debug, Clone, Copy)]
pub struct BatchLimits {
    /// The most messages.
    pub size: u16,
    /// How long its first message waits for more.
    pub wait: Duration,
}

impl Handling {
    /// A handler of single messages has batches of one.
    pub fn limits(&self) -> BatchLimits {
        match self {
            Self::Each(_) | Self::External(_) => BatchLimits {
                size: 1,
                wait: Duration::ZERO,
            },
            Self::Batches(limits, _) => *limits,
        }
    }
}

/// Picks this service, which need not be `Sync`, for every message.
pub fn always(service: BoxedService) -> Selector {
    let service = Mutex::new(service);
    Arc::new(move |_| {
        service
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    })
}

/// Waits until the service takes a call. By tower's contract, after an error it never will.
pub async fn ready<S>(service: &mut S) -> Outcome
where
    S: Service<Message, Response = (), Error: Into<HandlerError>>,
{
    let waiting = async { service.ready().await.map(drop).map_err(Into::into) };
    let outcome = without_panic(waiting).await;
    outcome.map_err(|error| error.with_kind(Kind::ServiceFailed { was_called: false }))
}

/// An error says nothing about the message if the service has failed meanwhile, as when the worker
/// of a `Buffer` ends with calls in line.
pub fn blame<S>(service: &mut S, error: HandlerError) -> HandlerError
where
    S: Service<Message, Response = (), Error: Into<HandlerError>>,
{
    match ready(service).now_or_never() {
        Some(Err(_)) => error.with_kind(Kind::ServiceFailed { was_called: true }),
        _ => error,
    }
}

/// The error for a message that no handler is there for.
pub fn no_route(text: &str) -> HandlerError {
    HandlerError::new(FailureKind::Permanent, "NoRoute", text)
}

/// The error for a list of results that cannot be matched with its messages.
pub fn miscounted(results: usize, messages: usize) -> HandlerError {
    let text = format!("the handler gave {results} results for {messages} messages");
    HandlerError::new(FailureKind::Transient, "BatchLength", &text)
}

/// Turns a panic into a failure.
pub(crate) async fn without_panic<T>(
    work: impl Future<Output = Result<T, HandlerError>>,
) -> Result<T, HandlerError> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|panic| {
        Err(HandlerError::new(
            FailureKind::Transient,
            "Panic",
            panic_text(&*panic),
        ))
    })
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<&str>().copied();
    text.or_else(|| panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("the handler panicked")
}
