use futures::{FutureExt, future::BoxFuture};
use rehop_consumer::handling::{self, BoxedService, Handling, Outcome, Selector};
use tower::{Service, util::BoxCloneService};

use crate::{HandlerError, Message};

/// A handler that has its state.
pub enum Endpoint {
    Service(BoxedService),
    /// The message picks its service, so there is no readiness to wait for before that.
    Selector(Selector),
}

impl Endpoint {
    pub(super) fn of<Fut>(function: impl Fn(Message) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Outcome> + Send + 'static,
    {
        Self::Service(BoxCloneService::new(rehop_consumer::handler(function)))
    }

    pub(crate) fn into_handling(self) -> Handling {
        Handling::Each(self.into_selector())
    }

    pub(super) fn into_selector(self) -> Selector {
        match self {
            Self::Service(service) => handling::always(service),
            Self::Selector(selector) => selector,
        }
    }

    pub(super) fn into_service(self) -> BoxedService {
        match self {
            Self::Service(service) => service,
            Self::Selector(select) => BoxCloneService::new(tower::service_fn(move |message| {
                call(select(&message), message)
            })),
        }
    }
}

fn call(
    mut service: BoxedService,
    message: Message,
) -> BoxFuture<'static, Result<(), HandlerError>> {
    async move {
        handling::ready(&mut service).await?;
        let outcome = service.call(message).await;
        outcome.map_err(|error| handling::blame(&mut service, error))
    }
    .boxed()
}
