//! A parked message, and what its headers say of its failure.

mod cause;
mod content;
mod digest;
mod findings;
mod masked;
mod properties;
mod reader;
mod view;

use std::{borrow::Cow, fmt, sync::OnceLock, time::SystemTime};

use jiff::Timestamp;
use lapin::{BasicProperties, message::Delivery, types::FieldTable};
use rehop_core::{Failure, Journey, Route};
use serde::Serialize;

pub(crate) use self::digest::{Identity, Lineage, hash};
pub(crate) use self::properties::{Properties, sendable};
pub use self::view::{Body, Decoded, Details, HistoryEntry, Summary};
use self::{cause::Cause, findings::Findings, masked::Labels};
pub(crate) use self::{findings::WayBack, reader::MessageReader};
use crate::{GroupId, Lot, formats::Report, group::Signature};

/// A message as the broker delivered it.
#[derive(Clone, PartialEq)]
pub(crate) struct RawMessage {
    pub(crate) route: Route,
    pub(crate) properties: BasicProperties,
    pub(crate) body: Vec<u8>,
}

/// One message of a parking lot. Everything in it is untrusted.
#[derive(Clone)]
pub struct ParkedMessage {
    pub(crate) raw: RawMessage,
    pub(crate) journey: Journey,
    cause: Cause,
    pub(crate) findings: Findings,
    is_in_own_lot: bool,
    signature: OnceLock<Signature>,
    /// Where a scan of the whole lot has merged its group with others.
    pub(crate) group: Option<GroupId>,
    /// Its copy for people, where the lot has a mask.
    masked: Option<Box<Self>>,
    /// Only on such a copy.
    labels: Option<Box<Labels>>,
}

/// Who put a message in the lot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ParkedBy {
    /// rehop's middleware, with a failure record.
    Middleware,
    /// The broker, as a dead letter.
    Broker,
    /// Someone published it there.
    Publisher,
}

impl RawMessage {
    pub(crate) fn headers(&self) -> Option<&FieldTable> {
        self.properties.headers().as_ref()
    }
}

impl From<Delivery> for RawMessage {
    fn from(delivery: Delivery) -> Self {
        Self {
            route: Route::new(delivery.exchange, delivery.routing_key),
            properties: delivery.properties,
            body: delivery.data,
        }
    }
}

impl ParkedMessage {
    /// Without the vhost's routes.
    pub(crate) fn read(raw: RawMessage, lot: &Lot) -> Self {
        MessageReader::new(lot, None).read(raw)
    }

    /// Its `message_id`, or else a fingerprint of its content such as `fp-9c1e…`, which stays the
    /// same through looks, replays and archives.
    pub fn id(&self) -> Cow<'_, str> {
        match (self.labels.as_ref().map(|it| &*it.id)).or(self.message_id()) {
            Some(id) => Cow::Borrowed(id),
            None => Cow::Owned(digest::fingerprint(self)),
        }
    }

    /// The queue where it failed, and to which a replay sends it; `None` if that is not known.
    pub fn queue(&self) -> Option<&str> {
        Some(self.journey.queue()).filter(|queue| !queue.is_empty())
    }

    /// When it was parked. For a dead letter this is the latest time in `x-death`, which is that
    /// of the first event of its kind, so it can be earlier than the truth.
    pub fn parked_at(&self) -> Option<Timestamp> {
        self.cause.parked_at.and_then(timestamp)
    }

    /// Why it was parked: the middleware's reason, the broker's, or `unknown`.
    pub fn reason(&self) -> &str {
        &self.cause.reason
    }

    /// Its last error. Where none is on record, the class is the reason.
    pub fn failure(&self) -> &Failure {
        &self.cause.failure
    }

    /// Its failure group. Where texts differ in one word, only a message from a
    /// [`Listing`](crate::Listing) has the merged group; a filter takes it by either id.
    pub fn group(&self) -> GroupId {
        self.group.unwrap_or_else(|| self.signature().id)
    }

    /// How it was published to the queue where it failed.
    pub fn origin(&self) -> &Route {
        if let Some(labels) = &self.labels {
            return &labels.origin;
        }
        // A framework that retries by the default exchange keeps the first route itself.
        let is_unknown = self.journey.origin().is_straight_to(self.journey.queue());
        let reported = self.report().and_then(|report| report.route.as_ref());
        let reported = reported.filter(|it| is_unknown && !it.is_straight_to(self.journey.queue()));
        reported.unwrap_or(self.journey.published_route())
    }

    /// How often it was replayed.
    pub fn replays(&self) -> u32 {
        self.journey.replays()
    }

    /// Its properties, headers among them.
    pub fn properties(&self) -> &BasicProperties {
        &self.raw.properties
    }

    /// Its body.
    pub fn body(&self) -> &[u8] {
        &self.raw.body
    }

    /// The queue that a replay sends it to.
    pub(crate) fn target(&self) -> Option<&str> {
        self.queue().filter(|_| self.findings.doubt.is_none())
    }

    /// As its queue's consumer should get it, with its framework's retry marks cleared.
    pub(crate) fn into_restored(self) -> (RawMessage, Journey) {
        let raw = match self.findings.framed {
            Some(framed) => framed.restore(self.raw, self.journey.queue()),
            None => self.raw,
        };
        (raw, self.journey)
    }

    /// Whether any text that a search looks at passes the test.
    pub(crate) fn has_searched_text(&self, mut test: impl FnMut(&str) -> bool) -> bool {
        let (failure, key) = (self.failure(), &self.origin().routing_key);
        [&*self.id(), &failure.class, &failure.text, key]
            .into_iter()
            .any(&mut test)
            || self.has_body_text(test)
    }

    /// The same for its body, as it is and once it is inflated or unwrapped.
    pub(crate) fn has_body_text(&self, mut test: impl FnMut(&str) -> bool) -> bool {
        let mut is_in = |body: &[u8]| match str::from_utf8(body) {
            Ok(text) => test(text),
            Err(_) => body.utf8_chunks().any(|chunk| test(chunk.valid())),
        };
        is_in(self.body()) || self.content().is_some_and(|content| is_in(&content.bytes))
    }

    pub(crate) fn signature(&self) -> &Signature {
        self.signature.get_or_init(|| {
            let may_keep_id = self.is_in_own_lot && self.findings.plain.is_none();
            Signature::new(self.failure(), self.cause.wording, may_keep_id)
        })
    }

    pub(crate) fn is_in_group(&self, group: GroupId) -> bool {
        self.signature().is_in(group) || group == Signature::first_id(&self.plain().1.failure)
    }

    /// Its publisher's properties, also where a framework has moved them.
    pub(crate) fn own_properties(&self) -> &BasicProperties {
        let moved = self.report().and_then(|report| report.properties.as_ref());
        moved.unwrap_or(&self.raw.properties)
    }

    pub(crate) fn report(&self) -> Option<&Report> {
        self.findings.framed.as_ref().map(|framed| &framed.report)
    }

    /// By rehop's headers and `x-death` alone.
    fn plain(&self) -> (&Journey, &Cause) {
        (self.findings.plain.as_deref()).map_or((&self.journey, &self.cause), |(journey, cause)| {
            (journey, cause)
        })
    }

    pub(crate) fn message_id(&self) -> Option<&str> {
        let id = self.raw.properties.message_id().as_ref();
        id.map(|id| id.as_str()).filter(|id| !id.is_empty())
    }

    pub(crate) fn parked_by(&self) -> ParkedBy {
        self.cause.parked_by
    }
}

/// Leaves out the body and the headers, which may be large or private.
impl fmt::Debug for ParkedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParkedMessage")
            .field("id", &self.id())
            .field("reason", &self.reason())
            .finish_non_exhaustive()
    }
}

fn timestamp(time: SystemTime) -> Option<Timestamp> {
    time.try_into().ok()
}

#[cfg(test)]
pub(crate) mod fixture {
    use lapin::types::AMQPValue;
    use rehop_core::ParkReason;

    use super::*;

    /// A message that the middleware parked for `orders`, this many seconds after the epoch.
    pub(crate) fn parked(id: &str, class: &str, error: &str, second: u64) -> ParkedMessage {
        let route = Route::new("shop", "order.created");
        let journey = Journey::read("orders", route.clone(), None);
        let at = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(second);
        let failure = Some(Failure::new(class, error));
        let record = journey.failure_record(ParkReason::Exhausted, failure, "worker", at);
        let mut headers = journey.parked_headers(None, &record);
        headers.insert("tenant".into(), AMQPValue::LongInt(7));
        let properties = BasicProperties::default()
            .with_headers(headers)
            .with_message_id(id.into());
        let raw = RawMessage {
            route,
            properties,
            body: br#"{"sku":"A-1"}"#.to_vec(),
        };
        ParkedMessage::read(raw, &Lot::of("orders"))
    }
}
