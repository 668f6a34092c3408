//! Where a vhost's bindings and dead-letter settings lead.

use std::{collections::BTreeSet, fmt};

use lapin::types::FieldTable;
use rehop_core::{BrokerVersion, Death, DeathReason, Route, headers};
use rehop_model::{
    Envelope, Router,
    objects::{Binding, Destination, Objects},
};

self_cell::self_cell!(
    pub(crate) struct Routes {
        owner: Objects,
        #[covariant]
        dependent: Router,
    }
);

impl Routes {
    pub(crate) fn of(objects: Objects, version: BrokerVersion) -> Self {
        Self::new(objects, |objects| Router::new(objects, version))
    }

    /// The queues that get a message with these headers.
    pub(super) fn queues(&self, route: &Route, table: Option<&FieldTable>) -> Vec<&str> {
        let mut message = envelope(route);
        for (name, value) in table.into_iter().flatten() {
            message = match (headers::as_text(value), headers::as_integer(value)) {
                (Some(text), _) => message.with_header(name.as_str(), text),
                (_, Some(number)) => message.with_header(name.as_str(), number),
                _ => message,
            };
        }
        self.borrow_dependent().route(&message)
    }

    /// The route by which a queue sends on what has died in it; `None` if it drops that, or is gone.
    pub(super) fn after(&self, death: &Death) -> Option<Route> {
        self.dead_letter_route(&death.queue, &death.route()?, &death.reason)
    }

    /// Whether a queue, if it keeps rejected messages at all, keeps one that came by this route.
    pub(super) fn keeps_rejected(
        &self,
        queue: &str,
        route: &Route,
        table: Option<&FieldTable>,
    ) -> bool {
        let dead = self.dead_letter_route(queue, route, &DeathReason::Rejected);
        dead.is_none_or(|route| !self.queues(&route, table).is_empty())
    }

    /// The keys of the bindings to a queue, and those of the bindings from its dead-letter exchange.
    pub(super) fn bound_keys(&self, queue: &str) -> [BTreeSet<&str>; 2] {
        let dead = self.dead_letter_route(queue, &Route::new("", queue), &DeathReason::Rejected);
        let keys = |is_wanted: &dyn Fn(&Binding) -> bool| {
            let bindings = self.borrow_owner().bindings.iter();
            bindings
                .filter(|it| is_wanted(it))
                .map(|it| &*it.key)
                .collect()
        };
        [
            keys(&|it| matches!(&it.destination, Destination::Queue(name) if name == queue)),
            keys(&|it| dead.as_ref().is_some_and(|dead| dead.exchange == it.source)),
        ]
    }

    fn dead_letter_route(&self, queue: &str, route: &Route, why: &DeathReason) -> Option<Route> {
        let dead = (self.borrow_dependent()).dead_letter(&envelope(route), queue, why)?;
        Some(Route::new(dead.exchange(), dead.key()))
    }
}

fn envelope(route: &Route) -> Envelope {
    Envelope::new(&route.exchange, &route.routing_key)
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Routes").finish_non_exhaustive()
    }
}
