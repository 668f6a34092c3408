//! Async functions as handlers.

use rehop_consumer::handling::Outcome;
use serde::de::DeserializeOwned;

use super::{Endpoint, Handler};
use crate::{HandlerError, Message};

/// What a handler may return for one message.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    note = "return `()` or `Result<(), E>`, where `E` is any error that is `Send + Sync`"
)]
pub trait IntoOutcome {
    fn into_outcome(self) -> Outcome;
}

/// The mark of an argument that is the state.
pub struct State;
/// The mark of an argument that is the decoded body.
pub struct Body<T>(T);

impl IntoOutcome for () {
    fn into_outcome(self) -> Outcome {
        Ok(())
    }
}

impl<E: Into<HandlerError> + 'static> IntoOutcome for Result<(), E> {
    fn into_outcome(self) -> Outcome {
        self.map_err(HandlerError::unboxing)
    }
}

/// Implements `Handler` for functions with these arguments, each as its mark, type and value.
macro_rules! handler {
    (<$($body:ident)?> |$state:ident, $message:ident| $($mark:ty, $kind:ty, $value:expr);*) => {
        #[diagnostic::do_not_recommend]
        impl<S, F, Fut, $($body)?> Handler<S, ($($mark,)*)> for F
        where
            S: Clone + Send + Sync + 'static,
            F: FnOnce($($kind),*) -> Fut + Clone + Send + Sync + 'static,
            Fut: Future<Output: IntoOutcome> + Send + 'static,
            $($body: DeserializeOwned,)?
        {
            fn bind(self, state: &S) -> Endpoint {
                let state = state.clone();
                let start = move |$state: &S, $message: Message| Ok::<_, HandlerError>(self.clone()($($value),*));
                Endpoint::of(move |message| {
                    let started = start(&state, message);
                    async { started?.await.into_outcome() }
                })
            }
        }
    };
}

handler!(<> |_state, _message|);
handler!(<> |state, _message| State, S, state.clone());
handler!(<T> |_state, message| Body<T>, T, message.json()?);
handler!(<> |_state, message| Message, Message, message);
handler!(<T> |state, message| State, S, state.clone(); Body<T>, T, message.json()?);
handler!(<> |state, message| State, S, state.clone(); Message, Message, message);
handler!(<T> |_state, message| Body<T>, T, message.json()?; Message, Message, message);
handler!(<T> |state, message| State, S, state.clone(); Body<T>, T, message.json()?; Message, Message, message);
