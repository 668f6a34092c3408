//! Finding the queue where a message of a foreign error queue failed.

mod doubt;
mod hop;
mod routes;

use std::cell::Cell;

use rehop_core::{Death, DeathReason, Journey, Route, headers};

pub(crate) use self::{doubt::Doubt, hop::Hop, routes::Routes};
use crate::{formats::Report, message::RawMessage};

/// What is known of one message.
pub(crate) struct Clues<'a> {
    pub(crate) raw: &'a RawMessage,
    /// By `x-death` alone.
    pub(crate) journey: &'a Journey,
    /// The queue that it was put in after it failed.
    pub(crate) error_queue: &'a str,
    pub(crate) routes: Option<&'a Routes>,
    /// Set if an answer depends on the routes, which are slow to read and seldom needed.
    pub(crate) has_asked_for_routes: Cell<bool>,
}

pub(crate) enum Origin {
    /// The queue that the framework names, or that its route leads to.
    Reported(String),
    /// The queue that dead-lettered it, or whose consumer parked it.
    Recorded(String),
    /// The queue that a wait queue sent it to, and by which route.
    BehindWait(String, Route),
    Doubtful(Doubt),
    Unnamed,
}

impl Origin {
    pub(crate) fn queue(&self) -> Option<&str> {
        match self {
            Self::Reported(queue) | Self::Recorded(queue) | Self::BehindWait(queue, _) => {
                Some(queue)
            }
            Self::Doubtful(_) | Self::Unnamed => None,
        }
    }
}

impl Clues<'_> {
    /// Headers outlive the failure that they are about: a message is forwarded or resent with
    /// them. So where two disagree, the one that explains the last move holds.
    pub(crate) fn origin(&self, report: Option<&Report>) -> Origin {
        let recorded = || Origin::Recorded(self.journey.queue().to_owned());
        let deaths = self.journey.deaths().iter();
        let deaths = deaths.filter(|death| death.queue == self.journey.queue());
        let death = deaths.max_by_key(|death| is_failure(death));
        let failure = death.filter(|death| is_failure(death));
        match (report.map(|it| (&it.queue, &it.route)), failure) {
            (Some((Some(named), _)), Some(death)) if *named != death.queue => {
                match self.was_dead_lettered_here(death) {
                    Some(true) => recorded(),
                    Some(false) => Origin::Reported(named.clone()),
                    None => {
                        Origin::Doubtful(Doubt::Ambiguous(vec![named.clone(), death.queue.clone()]))
                    }
                }
            }
            (Some((Some(named), _)), _) => Origin::Reported(named.clone()),
            (Some((None, Some(route))), Some(death)) => match self.by_route(route) {
                Origin::Doubtful(Doubt::Ambiguous(all)) if all.contains(&death.queue) => recorded(),
                _ if self.was_dead_lettered_here(death) != Some(false) => recorded(),
                found => found,
            },
            (Some((None, Some(route))), None) => self.by_route(route),
            _ if self.journey.queue().is_empty() => Origin::Unnamed,
            (_, None) => death
                .and_then(|it| self.behind_wait(it))
                .unwrap_or_else(recorded),
            (_, Some(_)) => recorded(),
        }
    }

    /// A route to this queue alone that outlasts the replay, and with which a failure is kept.
    pub(crate) fn lasting_route(&self, queue: &str, arrival: &Route) -> Option<Route> {
        let straight = Route::new("", queue);
        if arrival.routing_key == queue || self.routes()?.keeps_rejected(queue, &straight) {
            return Some(straight);
        }
        (self.routes()?.queues(arrival, self.raw.headers()) == [queue]).then(|| arrival.clone())
    }

    fn by_route(&self, route: &Route) -> Origin {
        // The exchange of an earlier replay is gone, but its copy names the queue.
        let replayed_to = self
            .raw
            .headers()
            .and_then(|it| headers::text(it, headers::QUEUE));
        let replayed_to =
            replayed_to.filter(|it| route.exchange.ends_with(&format!(".replay.{it}")));
        let straight_to = route.exchange.is_empty().then_some(&*route.routing_key);
        if let Some(queue) = replayed_to.or(straight_to) {
            return Origin::Reported(queue.to_owned());
        }
        let Some(routes) = self.routes() else {
            return Origin::Doubtful(Doubt::BindingsUnknown);
        };
        let mut queues = routes.queues(route, self.raw.headers());
        queues.retain(|queue| *queue != self.error_queue);
        match queues[..] {
            [] => Origin::Doubtful(Doubt::Unbound(route.exchange.clone())),
            [queue] => Origin::Reported(queue.to_owned()),
            _ => ambiguous(&queues),
        }
    }

    /// `None` if the message expired into this lot, or nothing shows otherwise.
    fn behind_wait(&self, expiry: &Death) -> Option<Origin> {
        let routes = self.routes()?;
        let route = routes
            .after(expiry)
            .filter(|route| *route != self.raw.route)?;
        let queues = routes.queues(&route, self.raw.headers());
        match queues[..] {
            _ if queues.is_empty() || queues.contains(&self.error_queue) => None,
            [queue] => Some(Origin::BehindWait(queue.to_owned(), route)),
            _ => Some(ambiguous(&queues)),
        }
    }

    /// `None` where that cannot be known.
    fn was_dead_lettered_here(&self, death: &Death) -> Option<bool> {
        let routes = self.routes()?;
        let leads_here = |route| {
            routes
                .queues(&route, self.raw.headers())
                .contains(&self.error_queue)
        };
        Some(routes.after(death).is_some_and(leads_here))
    }

    fn routes(&self) -> Option<&Routes> {
        self.has_asked_for_routes.set(true);
        self.routes
    }
}

pub(crate) fn is_failure(death: &Death) -> bool {
    matches!(
        death.reason,
        DeathReason::Rejected | DeathReason::DeliveryLimit
    )
}

fn ambiguous(queues: &[&str]) -> Origin {
    let mut queues: Vec<_> = queues.iter().map(|queue| (*queue).to_owned()).collect();
    queues.sort();
    Origin::Doubtful(Doubt::Ambiguous(queues))
}
