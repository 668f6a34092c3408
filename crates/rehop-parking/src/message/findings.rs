//! What a framework's report and the vhost's routes add to a message's own headers.

use std::cell::Cell;

use rehop_core::{Journey, Route};

use super::{MessageReader, ParkedBy, ParkedMessage, cause::Cause};
use crate::{
    formats::{Framed, Report, Source},
    origin::{Clues, Doubt, Hop, Origin},
};

/// What is known of a message beyond rehop's headers and `x-death`.
#[derive(Clone, Default)]
pub(crate) struct Findings {
    pub(crate) framed: Option<Box<Framed>>,
    pub(crate) doubt: Option<Doubt>,
    /// Where it failed, if the user has named another queue.
    pub(crate) overridden_queue: Option<String>,
    pub(crate) way_back: WayBack,
    /// Whether it would be read otherwise with the vhost's routes.
    pub(crate) depends_on_routes: bool,
    /// How it reads without the findings. Fingerprints and the group ids of 0.1.0 rest on that.
    pub(super) plain: Option<Box<(Journey, Cause)>>,
}

/// How its copy must be addressed, for a second failure to be kept.
#[derive(Clone, Default)]
pub(crate) enum WayBack {
    /// Through the replay's exchange, with the key that it had.
    #[default]
    OwnKey,
    OtherKey(String),
    /// Not through the replay's exchange, which its consumer would go on using.
    LastingRoute(Route),
}

impl MessageReader {
    pub(super) fn look_further(&self, message: &mut ParkedMessage) {
        let (raw, is_own) = (&message.raw, message.is_in_own_lot);
        let despite_user =
            (self.lot.target().filter(|_| !is_own)).map(|_| self.journey_by_headers(raw, None));
        let journey = despite_user.as_ref().unwrap_or(&message.journey);
        let hop = Hop::into_lot(raw, self.lot.queue(), journey);
        let error_queue = hop
            .as_ref()
            .and_then(|it| it.from)
            .unwrap_or(self.lot.queue());
        let clues = Clues {
            raw,
            journey,
            error_queue,
            routes: self.routes.as_deref(),
            has_asked_for_routes: Cell::new(false),
        };
        // What the middleware parks was its handler's input, even if that is another's error message.
        let mut framed = (message.parked_by() != ParkedBy::Middleware)
            .then(|| {
                Framed::read(&Source {
                    message: raw,
                    error_queue,
                })
            })
            .flatten();
        let origin = match is_own {
            true => Origin::Recorded(journey.queue().to_owned()),
            false => clues.origin(framed.as_ref().map(|it| &it.report)),
        };
        if let Origin::Recorded(queue) = &origin {
            framed.take_if(|it| it.report.queue.as_ref().is_some_and(|named| named != queue));
        }
        let report = framed.as_ref().map(|it| &it.report);
        let queue = self.lot.target().or(origin.queue()).unwrap_or_default();
        let arrival = match (&origin, report.and_then(|it| it.route.clone())) {
            (_, Some(route)) => route,
            (Origin::BehindWait(_, route), _) => route.clone(),
            (Origin::Reported(_), _) => Route::new("", queue),
            _ => raw.route.clone(),
        };
        let overridden = origin.queue().filter(|own| *own != queue);
        let is_changed =
            report.is_some() || queue != message.journey.queue() || overridden.is_some();
        let inner = report.and_then(|it| it.properties.as_ref());
        let table = inner.map_or(raw.headers(), |inner| inner.headers().as_ref());
        let changed = is_changed.then(|| Journey::read(queue, arrival, table));

        let mut findings = Findings {
            overridden_queue: overridden.map(str::to_owned),
            doubt: self.doubt(&origin, hop, report),
            ..Findings::default()
        };
        let to_queue = changed.as_ref().unwrap_or(&message.journey);
        match way_back(&clues, &origin, report, to_queue, is_own) {
            Ok(way) => findings.way_back = way,
            Err(doubt) => _ = findings.doubt.get_or_insert(doubt),
        }
        if let Some(obstacle) = report.and_then(|it| it.obstacle) {
            findings.doubt = Some(Doubt::Unrestorable(obstacle));
        }
        findings.depends_on_routes = clues.has_asked_for_routes.get();
        findings.framed = framed;
        let failed_in = despite_user.filter(|it| origin.queue() == Some(it.queue()));
        message.adopt(findings, changed, failed_in);
    }

    /// Why the origin is no place to send it. A user who names the queue has settled that.
    fn doubt(
        &self,
        origin: &Origin,
        hop: Option<Hop<'_>>,
        report: Option<&Report>,
    ) -> Option<Doubt> {
        let vhosts = report
            .and_then(|it| it.vhost.as_ref())
            .zip(self.vhost.as_ref());
        let is_remote =
            hop.is_some_and(|it| it.is_remote) || vhosts.is_some_and(|(named, here)| named != here);
        match origin {
            _ if self.lot.target().is_some() => None,
            Origin::Doubtful(doubt) => Some(doubt.clone()),
            _ if origin.queue()? == self.lot.queue() => Some(Doubt::ErrorQueueItself),
            _ => is_remote.then_some(Doubt::OtherVhost),
        }
    }
}

fn way_back(
    clues: &Clues<'_>,
    origin: &Origin,
    report: Option<&Report>,
    to_queue: &Journey,
    is_in_own_lot: bool,
) -> Result<WayBack, Doubt> {
    let (queue, arrival) = (to_queue.queue(), to_queue.origin());
    let reported = match origin {
        Origin::BehindWait(_, route) => Some(route),
        _ => report.and_then(|it| it.route.as_ref()),
    };
    let recorded = to_queue.deaths().iter().filter(|it| it.queue == queue);
    let mut keys_there = (recorded.filter_map(|it| it.routing_keys.first())).chain(
        reported
            .filter(|_| origin.queue() == Some(queue))
            .map(|it| &it.routing_key),
    );
    match report.is_some_and(|it| it.retries_by_route) {
        _ if queue.is_empty() => Ok(WayBack::OwnKey),
        // A ladder takes dead letters with any key.
        true if is_in_own_lot => Ok(WayBack::LastingRoute(Route::new("", queue))),
        true => (clues
            .lasting_route(queue, arrival)
            .map(WayBack::LastingRoute))
        .ok_or(Doubt::NoLastingRoute),
        false if is_in_own_lot || keys_there.any(|key| *key == arrival.routing_key) => {
            Ok(WayBack::OwnKey)
        }
        false => {
            let other = clues.other_key(queue, &arrival.routing_key, origin)?;
            Ok(other.map_or(WayBack::OwnKey, WayBack::OtherKey))
        }
    }
}

impl ParkedMessage {
    /// `failed_in` is its journey on the queue where it failed, where the user has named a queue.
    fn adopt(&mut self, findings: Findings, journey: Option<Journey>, failed_in: Option<Journey>) {
        self.findings = findings;
        let Some(journey) = journey else { return };
        let by_headers = || Cause::read(&self.raw, failed_in.as_ref().unwrap_or(&journey));
        let cause = match self.findings.framed.as_deref() {
            // The deaths inside a wrapper are not how it came here.
            Some(framed) if framed.report.properties.is_some() => {
                self.cause.clone().with_report(framed)
            }
            Some(framed) => by_headers().with_report(framed),
            None => by_headers(),
        };
        self.findings.plain = Some(Box::new((
            std::mem::replace(&mut self.journey, journey),
            std::mem::replace(&mut self.cause, cause),
        )));
    }
}
