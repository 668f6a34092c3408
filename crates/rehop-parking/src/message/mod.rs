//! A parked message, and what its headers say of its failure.

mod cause;
mod digest;
mod properties;
mod view;

use std::{borrow::Cow, fmt, time::SystemTime};

use jiff::Timestamp;
use lapin::{BasicProperties, message::Delivery, types::FieldTable};
use rehop_core::{Failure, Journey, Route, group};
use serde::Serialize;

use self::cause::Cause;
pub(crate) use self::digest::{Identity, Lineage, hash};
pub(crate) use self::properties::{Properties, sendable};
pub use self::view::{Body, Details, HistoryEntry, Summary};
use crate::{GroupId, Lot};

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
    pub(crate) fn read(raw: RawMessage, lot: &Lot) -> Self {
        let queue = match lot.target() {
            Some(queue) => Some(queue.to_owned()),
            None => raw.headers().and_then(|all| cause::failed_queue(all, lot)),
        };
        let queue = queue.as_deref().unwrap_or_default();
        let journey = Journey::read(queue, raw.route.clone(), raw.headers());
        Self {
            cause: Cause::read(&raw, &journey),
            journey,
            raw,
        }
    }

    /// Its `message_id`, or else a fingerprint of its content such as `fp-9c1e…`, which stays the
    /// same through looks, replays and archives.
    pub fn id(&self) -> Cow<'_, str> {
        match self.message_id() {
            Some(id) => Cow::Borrowed(id),
            None => Cow::Owned(digest::fingerprint(self)),
        }
    }

    /// The queue where it failed, and to which a replay sends it; `None` if nothing says.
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

    /// Its failure group.
    pub fn group(&self) -> GroupId {
        self.group_and_pattern().0
    }

    /// How it first reached the queue where it failed.
    pub fn origin(&self) -> &Route {
        self.journey.origin()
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

    pub(crate) fn group_and_pattern(&self) -> (GroupId, String) {
        let pattern = group::pattern(&self.failure().text);
        let id = GroupId::from_hash(hash(&[&self.failure().class, &pattern]));
        (id, pattern)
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
