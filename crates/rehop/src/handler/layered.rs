//! Tower's services and layers as handlers.

use std::{fmt, marker::PhantomData};

use tower::{BoxError, Layer, Service, ServiceExt, util::BoxCloneService};

use super::{Endpoint, Handler, shared::Shared};
use crate::{HandlerError, Message};

/// A handler in a tower layer, from [`Handler::layer`].
#[must_use]
pub struct Layered<H, L, S, Arguments> {
    handler: H,
    layer: L,
    kind: PhantomData<fn(S, Arguments)>,
}

/// The mark of a handler that is a service.
pub struct TowerService;
/// The mark of a handler in a layer.
pub struct TowerLayer;

impl<H, L, S, Arguments> Layered<H, L, S, Arguments> {
    pub(super) fn new(handler: H, layer: L) -> Self {
        Self {
            handler,
            layer,
            kind: PhantomData,
        }
    }
}

#[diagnostic::do_not_recommend]
impl<S, T> Handler<S, TowerService> for T
where
    T: Service<Message, Response = (), Error: Into<HandlerError>, Future: Send> + Send + 'static,
{
    fn bind(self, _: &S) -> Endpoint {
        Endpoint::Service(BoxCloneService::new(Shared::new(self)))
    }
}

impl<H, L, S, Arguments> Handler<S, TowerLayer> for Layered<H, L, S, Arguments>
where
    H: Handler<S, Arguments>,
    L: Layer<BoxCloneService<Message, (), BoxError>, Service: Handler<S, TowerService>>
        + Send
        + 'static,
    S: 'static,
    Arguments: 'static,
{
    fn bind(self, state: &S) -> Endpoint {
        let inner = self
            .handler
            .bind(state)
            .into_service()
            .map_err(HandlerError::boxed);
        self.layer.layer(BoxCloneService::new(inner)).bind(state)
    }
}

impl<H, L, S, Arguments> fmt::Debug for Layered<H, L, S, Arguments> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layered").finish_non_exhaustive()
    }
}
