//! From a delivery to a [`ParkedMessage`]: by rehop's record, `x-death`, or a framework's report.

use std::{
    cell::Cell,
    sync::{Arc, OnceLock},
};

use rehop_core::{Journey, Route};
use rehop_model::Mask;

use super::{
    ParkedBy, ParkedMessage, RawMessage,
    cause::{self, Cause},
};
use crate::{
    Lot,
    formats::{Framed, Source},
    origin::{Clues, Doubt, Hop, Origin, Routes},
};

/// Reads the messages of one lot.
#[derive(Debug, Clone)]
pub(crate) struct MessageReader {
    pub(crate) lot: Lot,
    vhost: Option<String>,
    pub(crate) routes: Option<Arc<Routes>>,
    pub(crate) mask: Option<Arc<Mask>>,
}

/// What is known of a message beyond rehop's headers and `x-death`.
#[derive(Clone, Default)]
pub(crate) struct Findings {
    pub(crate) framed: Option<Box<Framed>>,
    pub(crate) doubt: Option<Doubt>,
    /// Where it failed, if the user has named another queue.
    pub(crate) overridden_queue: Option<String>,
    /// The route that its copy must take, in place of the replay's own exchange.
    pub(crate) lasting_route: Option<Route>,
    /// Whether it would be read otherwise with the vhost's routes.
    pub(crate) depends_on_routes: bool,
    /// How it reads without the findings. Fingerprints and the group ids of 0.1.0 rest on that.
    pub(super) plain: Option<Box<(Journey, Cause)>>,
}

impl MessageReader {
    pub(crate) fn new(lot: &Lot, vhost: Option<&str>) -> Self {
        Self {
            lot: lot.clone(),
            vhost: vhost.map(str::to_owned),
            routes: None,
            mask: None,
        }
    }

    pub(crate) fn read(&self, raw: RawMessage) -> ParkedMessage {
        let journey = self.journey_by_headers(&raw, self.lot.target());
        let mut message = ParkedMessage {
            cause: Cause::read(&raw, &journey),
            journey,
            raw,
            findings: Findings::default(),
            is_in_own_lot: self.lot.work_queue().is_some(),
            signature: OnceLock::new(),
            group: None,
            masked: None,
            labels: None,
        };
        if !message.is_in_own_lot || message.parked_by() != ParkedBy::Middleware {
            self.look_further(&mut message);
        }
        if let Some(mask) = self.mask.as_ref().filter(|mask| !mask.is_empty()) {
            message.masked = Some(Box::new(message.masked(mask)));
        }
        message
    }

    fn journey_by_headers(&self, raw: &RawMessage, queue: Option<&str>) -> Journey {
        let recorded = || cause::failed_queue(raw.headers()?, &self.lot);
        let queue = queue
            .map(str::to_owned)
            .or_else(recorded)
            .unwrap_or_default();
        Journey::read(&queue, raw.route.clone(), raw.headers())
    }

    fn look_further(&self, message: &mut ParkedMessage) {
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
        let is_changed = report.is_some() || queue != message.journey.queue();
        let inner = report.and_then(|it| it.properties.as_ref());
        let table = inner.map_or(raw.headers(), |inner| inner.headers().as_ref());
        let changed = is_changed.then(|| Journey::read(queue, arrival, table));

        let is_remote = hop.is_some_and(|it| it.is_remote)
            || (report
                .and_then(|it| it.vhost.as_ref())
                .zip(self.vhost.as_ref()))
            .is_some_and(|(named, here)| named != here);
        let mut findings = Findings {
            overridden_queue: origin
                .queue()
                .filter(|own| *own != queue)
                .map(str::to_owned),
            doubt: match &origin {
                _ if self.lot.target().is_some() => None,
                Origin::Doubtful(doubt) => Some(doubt.clone()),
                _ => (is_remote && !queue.is_empty()).then_some(Doubt::OtherVhost),
            },
            ..Findings::default()
        };
        if let Some((report, journey)) = report.zip(changed.as_ref()) {
            if report.retries_by_route && !queue.is_empty() {
                // A ladder takes dead letters with any key.
                findings.lasting_route = match is_own {
                    true => Some(Route::new("", queue)),
                    false => clues.lasting_route(queue, journey.origin()),
                };
                let is_lacking = findings.lasting_route.is_none();
                findings.doubt = findings
                    .doubt
                    .or(is_lacking.then_some(Doubt::NoLastingRoute));
            }
            findings.doubt = report.obstacle.map(Doubt::Unrestorable).or(findings.doubt);
        }
        findings.depends_on_routes = clues.has_asked_for_routes.get();
        findings.framed = framed;
        message.adopt(findings, changed);
    }
}

impl ParkedMessage {
    fn adopt(&mut self, findings: Findings, journey: Option<Journey>) {
        self.findings = findings;
        let Some(journey) = journey else { return };
        let cause = match self.findings.framed.as_deref() {
            // The deaths inside a wrapper are not how it came here.
            Some(framed) if framed.report.properties.is_some() => {
                self.cause.clone().with_report(framed)
            }
            Some(framed) => Cause::read(&self.raw, &journey).with_report(framed),
            None => Cause::read(&self.raw, &journey),
        };
        self.findings.plain = Some(Box::new((
            std::mem::replace(&mut self.journey, journey),
            std::mem::replace(&mut self.cause, cause),
        )));
    }
}
