//! Async functions as handlers of batches.

use std::sync::Arc;

use futures::FutureExt;
use rehop_consumer::handling::{BatchCall, Outcome, miscounted};
use serde::de::DeserializeOwned;

use super::function::{Body, IntoOutcome, State};
use crate::{HandlerError, Message};

/// An `async fn` that handles several messages in one call.
///
/// It takes the consumer's state `S` if it needs it, and then a `Vec` of decoded bodies, of
/// [`Message`]s, or of pairs `(body, Message)`. A body that does not decode is parked, and is not
/// in the batch. It returns one of these:
///
/// - `()` or `Result<(), E>`, for all;
/// - `Vec<Result<(), E>>`, with one result for each, in their order;
/// - `Result<Vec<Result<(), E>>, E>`.
///
/// After an error for all, a wrong number of results, a panic or a timeout, each half of the batch is tried again at once,
/// down to single messages. Only one that fails alone spends an attempt.
///
/// `Arguments` only tells the kinds of handler apart, and is inferred. Only rehop implements this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a batch handler for a consumer with the state `{S}`",
    label = "not a batch handler",
    note = "write `async fn handle(state: {S}, batch: Vec<T>) -> Result<(), E>`, with or without the state; for a verdict on each message, return `Vec<Result<(), E>>`",
    note = "`T` is a type with `#[derive(serde::Deserialize)]`, `rehop::Message`, or the pair of both",
    note = "the state's type is that of `with_state`, which must come before `batch`; a batch handler takes no layer",
    note = "the future must be `Send`: hold no `Rc` or `std::sync::MutexGuard` across an `.await`"
)]
pub trait BatchHandler<S, Arguments>: Send + Sync + Sized + 'static {
    #[doc(hidden)]
    fn bind(self, state: &S) -> BatchCall;
}

/// What a batch may hold.
pub trait Item<Mark>: Sized {
    fn from_message(message: Message) -> Result<Self, HandlerError>;
}

/// What a handler may return for a batch of `count`.
pub trait IntoOutcomes {
    fn into_outcomes(self, count: usize) -> Result<Vec<Outcome>, HandlerError>;
}

impl Item<Message> for Message {
    fn from_message(message: Message) -> Result<Self, HandlerError> {
        Ok(message)
    }
}

impl<T: DeserializeOwned> Item<Body<T>> for T {
    fn from_message(message: Message) -> Result<Self, HandlerError> {
        message.json()
    }
}

impl<T: DeserializeOwned> Item<(Body<T>, Message)> for (T, Message) {
    fn from_message(message: Message) -> Result<Self, HandlerError> {
        Ok((message.json()?, message))
    }
}

impl IntoOutcomes for () {
    fn into_outcomes(self, count: usize) -> Result<Vec<Outcome>, HandlerError> {
        Ok(vec![Ok(()); count])
    }
}

impl<T: IntoOutcome> IntoOutcomes for Vec<T> {
    fn into_outcomes(self, count: usize) -> Result<Vec<Outcome>, HandlerError> {
        match self.len() == count {
            true => Ok(self.into_iter().map(T::into_outcome).collect()),
            false => Err(miscounted(self.len(), count)),
        }
    }
}

impl<T: IntoOutcomes, E: Into<HandlerError> + 'static> IntoOutcomes for Result<T, E> {
    fn into_outcomes(self, count: usize) -> Result<Vec<Outcome>, HandlerError> {
        self.map_err(HandlerError::unboxing)?.into_outcomes(count)
    }
}

#[diagnostic::do_not_recommend]
impl<S, F, Fut, T, Mark> BatchHandler<S, (Mark, T)> for F
where
    F: FnOnce(Vec<T>) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output: IntoOutcomes> + Send + 'static,
    T: Item<Mark>,
{
    fn bind(self, _: &S) -> BatchCall {
        decoding(move |batch| self.clone()(batch))
    }
}

#[diagnostic::do_not_recommend]
impl<S, F, Fut, T, Mark> BatchHandler<S, (State, Mark, T)> for F
where
    S: Clone + Send + Sync + 'static,
    F: FnOnce(S, Vec<T>) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output: IntoOutcomes> + Send + 'static,
    T: Item<Mark>,
{
    fn bind(self, state: &S) -> BatchCall {
        let state = state.clone();
        decoding(move |batch| self.clone()(state.clone(), batch))
    }
}

fn decoding<T: Item<Mark>, Mark, Fut>(
    handle: impl Fn(Vec<T>) -> Fut + Send + Sync + 'static,
) -> BatchCall
where
    Fut: Future<Output: IntoOutcomes> + Send + 'static,
{
    Arc::new(move |messages| {
        let mut batch = Vec::with_capacity(messages.len());
        let decode = |message| T::from_message(message).map(|item| batch.push(item));
        let mut outcomes = Vec::from_iter(messages.into_iter().map(decode));
        let count = batch.len();
        let call = (count > 0).then(|| handle(batch));
        async move {
            if let Some(call) = call {
                let decoded = outcomes.iter_mut().filter(|outcome| outcome.is_ok());
                let handled = call.await.into_outcomes(count)?;
                decoded
                    .zip(handled)
                    .for_each(|(outcome, handled)| *outcome = handled);
            }
            Ok(outcomes)
        }
        .boxed()
    })
}
