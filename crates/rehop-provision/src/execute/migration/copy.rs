//! What a moved message looks like, and whether that is what it was.

use lapin::{BasicProperties, message::Delivery, types::FieldTable};
use rehop_broker::Outgoing;
use rehop_core::{Journey, Route, headers, text::escape};

use super::{former_names, machine::Delivered};
use crate::plan::FormerNames;

/// The broker's own counts of deliveries, which belong to the queue that the message leaves.
const COUNTERS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];

/// Longer than a migration keeps a short queue from its consumers.
const HOLDING_MILLIS: u64 = 60_000;

pub(super) struct Copier<'a> {
    /// A fanout to the one target, so that each copy keeps its routing key.
    pub(super) exchange: &'a str,
    /// The only `user_id` that the broker takes; `None` if it takes any.
    pub(super) user: Option<&'a str>,
    pub(super) former: Option<&'a FormerNames>,
    /// The work queue whose attempts the messages count, if they do.
    pub(super) counts_for: Option<&'a str>,
    /// The queue has consumers, and no parking lot for a message that expires before they get it.
    pub(super) drops_expired: bool,
}

impl Copier<'_> {
    /// `may_be_rewritten` says that the connection has had to change some message to read it.
    pub(super) fn describe(
        &self,
        id: u64,
        bytes: u64,
        delivery: &Delivery,
        may_be_rewritten: bool,
    ) -> Delivered {
        let table = delivery.properties.headers().as_ref();
        Delivered {
            id,
            bytes,
            returns: (table.and_then(|table| headers::count(table, COUNTERS[0]))).unwrap_or(0),
            was_published_directly: delivery.exchange.as_str().is_empty()
                && !delivery.redelivered
                && table.is_none_or(|table| !table.contains_key("x-death")),
            would_expire: self.drops_expired
                && (delivery.properties.expiration().as_ref()).is_some_and(|it| {
                    it.as_str()
                        .parse()
                        .is_ok_and(|millis: u64| millis < HOLDING_MILLIS)
                }),
            change: self.change(delivery, may_be_rewritten),
        }
    }

    fn change(&self, delivery: &Delivery, may_be_rewritten: bool) -> Option<String> {
        let table = delivery.properties.headers().as_ref();
        if may_be_rewritten && table.is_some_and(|it| it.contains_key(headers::UNREADABLE)) {
            return Some(
                "it has a property that is not UTF-8 or is nested too deeply; let a consumer take \
                 it, or discard it, first"
                    .to_owned(),
            );
        }
        self.other_user(&delivery.properties).map(|user| {
            format!(
                "the broker takes its user_id \"{}\" only from that user; migrate as that user, or \
                 as one with the tag `impersonator`",
                escape(user)
            )
        })
    }

    /// Takes the body. A message that is still being tried gets its count and its first route as
    /// rehop's headers, since a broker may start `x-death` afresh after a republish.
    pub(super) fn copy(&self, delivery: &mut Delivery) -> Outgoing {
        if let Some(former) = self.former {
            former_names::replace(former, delivery);
        }
        let original = delivery.properties.headers().as_ref();
        let route = Route::new(delivery.exchange.as_str(), delivery.routing_key.as_str());
        let journey = (self.counts_for).map(|queue| Journey::read(queue, route, original));
        // A malformed count stays as it is, so that the middleware still parks the message for it.
        let table = match journey.filter(|journey| journey.failed_attempts().is_some()) {
            Some(journey) => Some(journey.requeue_headers(original)),
            None => original.map(without_counters),
        };
        let body = std::mem::take(&mut delivery.data);
        let copy = Outgoing::new(self.exchange, delivery.routing_key.as_str(), body);
        self.with_headers(copy, &delivery.properties, table)
    }

    /// The copy with the message's own headers alone, for where rehop's do not fit beside them.
    pub(super) fn plain(&self, copy: &Outgoing, original: &BasicProperties) -> Outgoing {
        let table = original.headers().as_ref().map(without_counters);
        self.with_headers(copy.clone(), original, table)
    }

    fn with_headers(
        &self,
        copy: Outgoing,
        properties: &BasicProperties,
        table: Option<FieldTable>,
    ) -> Outgoing {
        if self.other_user(properties).is_none() {
            let same = properties.clone();
            return copy.with_properties(match table {
                Some(table) => same.with_headers(table),
                None => same,
            });
        }
        let mut copy = copy.with_copied_properties(properties, table.unwrap_or_default());
        if let Some(expiration) = properties.expiration() {
            copy.properties = copy.properties.with_expiration(expiration.clone());
        }
        copy
    }

    fn other_user<'b>(&self, properties: &'b BasicProperties) -> Option<&'b str> {
        let user = properties.user_id().as_ref()?.as_str();
        (user != self.user?).then_some(user)
    }
}

/// The most that a queue which counts properties takes the copy's for. It guesses a size for each
/// header where a plugin has changed them.
pub(super) fn property_bytes(copy: &Outgoing) -> usize {
    const GUESS: usize = 100;
    let headers = (copy.properties.headers().as_ref()).map_or(0, |table| table.inner().len());
    copy.header_frame_bytes().max(headers * GUESS)
}

fn without_counters(table: &FieldTable) -> FieldTable {
    let mut kept = table.inner().clone();
    kept.retain(|name, _| !COUNTERS.contains(&name.as_str()));
    kept.into()
}
