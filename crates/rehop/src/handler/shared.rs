//! One service for all calls. Some, such as tower's `RateLimit`, cannot be cloned.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use rehop_consumer::handling::Outcome;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tower::Service;

use crate::{HandlerError, Message};

/// A clone has the service to itself from its `poll_ready` to its `call`.
pub(super) struct Shared<S> {
    service: Arc<Mutex<Result<S, HandlerError>>>,
    turn: Turn<S>,
}

type Guard<S> = OwnedMutexGuard<Result<S, HandlerError>>;

enum Turn<S> {
    Unwanted,
    Awaited(BoxFuture<'static, Guard<S>>),
    Held(Guard<S>),
}

impl<S> Shared<S> {
    pub(super) fn new(service: S) -> Self {
        Self {
            service: Arc::new(Mutex::new(Ok(service))),
            turn: Turn::Unwanted,
        }
    }
}

impl<S> Clone for Shared<S> {
    fn clone(&self) -> Self {
        Self {
            service: self.service.clone(),
            turn: Turn::Unwanted,
        }
    }
}

impl<S> Service<Message> for Shared<S>
where
    S: Service<Message, Response = (), Error: Into<HandlerError>, Future: Send> + Send + 'static,
{
    type Response = ();
    type Error = HandlerError;
    type Future = BoxFuture<'static, Outcome>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Outcome> {
        loop {
            self.turn = match &mut self.turn {
                Turn::Unwanted => Turn::Awaited(self.service.clone().lock_owned().boxed()),
                Turn::Awaited(locking) => Turn::Held(ready!(locking.poll_unpin(cx))),
                Turn::Held(service) => {
                    let readiness =
                        ready!(service.as_mut().map_err(|it| it.clone())?.poll_ready(cx));
                    // A service that has failed must not be asked again.
                    let readiness = readiness.map_err(HandlerError::unboxing);
                    return Poll::Ready(
                        readiness.inspect_err(|error| **service = Err(error.clone())),
                    );
                }
            };
        }
    }

    fn call(&mut self, message: Message) -> Self::Future {
        let Turn::Held(mut service) = std::mem::replace(&mut self.turn, Turn::Unwanted) else {
            return std::future::ready(Err(
                "a layer has called a service that was not ready".into()
            ))
            .boxed();
        };
        // In the future, a panic is the message's own, and ends no `Buffer` around this.
        let call = || {
            service
                .as_mut()
                .map(|it| it.call(message))
                .map_err(|it| it.clone())
        };
        match catch_unwind(AssertUnwindSafe(call)) {
            Ok(Ok(called)) => called.map_err(HandlerError::unboxing).boxed(),
            Ok(Err(failure)) => std::future::ready(Err(failure)).boxed(),
            Err(panic) => async { resume_unwind(panic) }.boxed(),
        }
    }
}
