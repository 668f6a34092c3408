//! Finding the queue where a message of a foreign error queue failed.

mod doubt;
mod hop;
mod routes;

use std::{cell::Cell, time::UNIX_EPOCH};

use jiff::Timestamp;
use rehop_core::{Death, DeathReason, Journey, Route, headers};

pub(crate) use self::{doubt::Doubt, hop::Hop, routes::Routes};
use crate::{formats::Report, message::RawMessage};

/// `x-death` gives whole seconds, by another clock than a framework's.
const CLOCK_SLACK_SECONDS: i128 = 2;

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
        if let Some(Report {
            queue: Some(named),
            rival_queue: Some(rival),
            ..
        }) = report
        {
            return ambiguous(&[named, rival]);
        }
        match (report.map(|it| (&it.queue, &it.route)), failure) {
            (Some((Some(named), _)), Some(death)) if *named != death.queue => {
                match self.was_last_moved_by(death, report.and_then(|it| it.time)) {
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
        if arrival.routing_key == queue
            || self
                .routes()?
                .keeps_rejected(queue, &straight, self.raw.headers())
        {
            return Some(straight);
        }
        (self.routes()?.queues(arrival, self.raw.headers()) == [queue]).then(|| arrival.clone())
    }

    /// For a key that this queue is not known to have seen: the key to take in its place, if the
    /// queue would drop a second failure with it. A key that may mean something is never replaced.
    pub(crate) fn other_key(
        &self,
        queue: &str,
        key: &str,
        origin: &Origin,
    ) -> Result<Option<String>, Doubt> {
        let Some(routes) = self.routes() else {
            return Ok(None);
        };
        let is_kept =
            |key: &&str| routes.keeps_rejected(queue, &Route::new("", *key), self.raw.headers());
        if is_kept(&key) {
            return Ok(None);
        }
        let [into_queue, into_dead_letters] = routes.bound_keys(queue);
        let mut choices = [[queue].into(), into_queue, into_dead_letters]
            .into_iter()
            .map(|keys| Vec::from_iter(keys.into_iter().filter(is_kept)));
        // A queue that drops every failure is no worse for this message than for its own.
        let Some(kept) = choices.find(|keys| !keys.is_empty()) else {
            return Ok(None);
        };
        let is_only_an_address = [
            "",
            queue,
            self.error_queue,
            origin.queue().unwrap_or_default(),
        ]
        .contains(&key);
        match kept[..] {
            [only] if is_only_an_address && (only == queue || !only.contains(['*', '#'])) => {
                Ok(Some(only.to_owned()))
            }
            _ => Err(Doubt::SecondFailureDropped(queue.to_owned())),
        }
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

    /// Whether it is here for this death, and not for the failure that a framework has reported.
    /// `None` where that cannot be known.
    fn was_last_moved_by(&self, death: &Death, reported: Option<Timestamp>) -> Option<bool> {
        if !self.was_dead_lettered_here(death)? {
            return Some(false);
        }
        let died = death.time.and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        if let Some((reported, died)) = reported.zip(died) {
            let later_by = i128::from(reported.as_second()) - i128::from(died.as_secs());
            if later_by.abs() > CLOCK_SLACK_SECONDS {
                // A death's time is that of the first of its count.
                return (later_by < 0 || death.count == 1).then_some(later_by < 0);
            }
        }
        // Frameworks publish to an error queue by its name, so such a route proves nothing.
        let route = &self.raw.route;
        let is_by_name = route.exchange.is_empty() || route.exchange == self.error_queue;
        (!is_by_name && self.routes()?.after(death).as_ref() == Some(route)).then_some(true)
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
