use std::{collections::HashMap, fmt, sync::Arc};

use rehop_consumer::handling;

use super::{Endpoint, Handler};
use crate::Message;

type Unbound<S> = Box<dyn FnOnce(&S) -> Endpoint + Send>;

/// A handler for each kind of message on one queue.
///
/// A message that has no route is parked at once, with the class `NoRoute`.
#[must_use]
pub struct Routes<S = ()> {
    by_kind: HashMap<String, Unbound<S>>,
    otherwise: Option<Unbound<S>>,
}

/// The mark of a handler that is routes.
pub struct ByKind;

impl<S> Routes<S> {
    /// No routes yet.
    pub fn new() -> Self {
        Self {
            by_kind: HashMap::new(),
            otherwise: None,
        }
    }

    /// Takes the messages whose `type` property is `kind`, or whose original routing key is, where
    /// their type has no route. It replaces an earlier route for that kind.
    pub fn on<Arguments>(mut self, kind: &str, handler: impl Handler<S, Arguments>) -> Self {
        self.by_kind
            .insert(kind.to_owned(), Box::new(|state| handler.bind(state)));
        self
    }

    /// Takes the messages that have no other route.
    pub fn otherwise<Arguments>(mut self, handler: impl Handler<S, Arguments>) -> Self {
        self.otherwise = Some(Box::new(|state| handler.bind(state)));
        self
    }
}

impl<S: 'static> Handler<S, ByKind> for Routes<S> {
    fn bind(self, state: &S) -> Endpoint {
        let by_kind = self
            .by_kind
            .into_iter()
            .map(|(kind, handler)| (kind, handler(state).into_selector()));
        let by_kind = HashMap::<_, _>::from_iter(by_kind);
        let otherwise = self
            .otherwise
            .map_or_else(|| Endpoint::of(no_route), |handler| handler(state));
        let otherwise = otherwise.into_selector();
        Endpoint::Selector(Arc::new(move |message| {
            let mut kinds = type_of(message).into_iter().chain([message.routing_key()]);
            kinds
                .find_map(|kind| by_kind.get(kind))
                .unwrap_or(&otherwise)(message)
        }))
    }
}

impl<S> Default for Routes<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> fmt::Debug for Routes<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.by_kind.keys()).finish()
    }
}

fn type_of(message: &Message) -> Option<&str> {
    Some(message.properties().kind().as_ref()?.as_str())
}

async fn no_route(message: Message) -> handling::Outcome {
    let key = message.routing_key();
    Err(handling::no_route(&match type_of(&message) {
        Some(kind) => format!("no handler takes the type {kind:?} or the routing key {key:?}"),
        None => format!("no handler takes the routing key {key:?}"),
    }))
}
