use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    task::{Context, Poll},
};

use futures::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;

use crate::{HandlerError, Message};

type Outcome = Result<(), HandlerError>;

/// An async function as a tower service. Any other `Service<Message>` can stand in its place.
#[derive(Clone)]
pub struct Handler(Arc<dyn Fn(Message) -> BoxFuture<'static, Outcome> + Send + Sync>);

/// A handler that takes the message as it is.
pub fn handler<F, Fut>(function: F) -> Handler
where
    F: Fn(Message) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<(), HandlerError>> + Send + 'static,
{
    Handler(Arc::new(move |message| function(message).boxed()))
}

/// A handler that takes the body as JSON. A body that does not decode is parked at once.
pub fn json_handler<T, F, Fut>(function: F) -> Handler
where
    T: DeserializeOwned,
    F: Fn(T, Message) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<(), HandlerError>> + Send + 'static,
{
    Handler(Arc::new(move |message| match message.json() {
        Ok(body) => function(body, message).boxed(),
        Err(error) => std::future::ready(Err(error)).boxed(),
    }))
}

impl tower::Service<Message> for Handler {
    type Response = ();
    type Error = HandlerError;
    type Future = BoxFuture<'static, Outcome>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Outcome> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, message: Message) -> Self::Future {
        // A panic here, as in a decoder, would end a `Buffer`'s worker. In the future it is the
        // message's own.
        catch_unwind(AssertUnwindSafe(|| (self.0)(message)))
            .unwrap_or_else(|panic| async { resume_unwind(panic) }.boxed())
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Handler")
    }
}
