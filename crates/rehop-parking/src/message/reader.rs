//! From a delivery to a [`ParkedMessage`]: by rehop's record, `x-death`, or a framework's report.

use std::sync::{Arc, OnceLock};

use rehop_core::Journey;
use rehop_model::Mask;

use super::{
    ParkedBy, ParkedMessage, RawMessage,
    cause::{self, Cause},
    findings::Findings,
};
use crate::{Lot, origin::Routes};

/// Reads the messages of one lot.
#[derive(Debug, Clone)]
pub(crate) struct MessageReader {
    pub(crate) lot: Lot,
    pub(super) vhost: Option<String>,
    pub(crate) routes: Option<Arc<Routes>>,
    pub(crate) mask: Option<Arc<Mask>>,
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

    pub(super) fn journey_by_headers(&self, raw: &RawMessage, queue: Option<&str>) -> Journey {
        let recorded = || cause::failed_queue(raw.headers()?, &self.lot);
        let queue = queue
            .map(str::to_owned)
            .or_else(recorded)
            .unwrap_or_default();
        Journey::read(&queue, raw.route.clone(), raw.headers())
    }
}
