//! From a parked or waiting message to the copy that goes to its queue.

use lapin::types::AMQPValue;
use rehop_broker::Outgoing;
use rehop_core::{Names, ReplayMark, headers};

use super::Transform;
use crate::{ParkedMessage, ParkingLot, access::PublishTarget, message::WayBack};

pub(super) struct Copy {
    pub(super) outgoing: Outgoing,
    pub(super) is_edited: bool,
}

impl Copy {
    /// An error says why the transform has failed.
    pub(super) async fn of(
        mut message: ParkedMessage,
        lot: &ParkingLot,
        target: &PublishTarget,
        mark: &ReplayMark,
        transform: Option<&Transform>,
    ) -> Result<Self, String> {
        let way_back = std::mem::take(&mut message.findings.way_back);
        let (mut raw, journey) = match lot.lot.as_rung() {
            // Its framework's marks are its attempts.
            Some(_) => (message.raw, message.journey),
            None => message.into_restored(),
        };
        let (mut table, key) = match lot.lot.as_rung() {
            // By this key the ladder picks the next rung, also for a consumer that only nacks.
            Some(rung) => (
                journey.early_retry_headers(raw.headers(), mark),
                Names::of(journey.queue()).after_key(rung.number()),
            ),
            None => (
                journey.replay_headers(raw.headers(), mark),
                journey.origin().routing_key.clone(),
            ),
        };
        let mut is_edited = false;
        if let Some(transform) = transform {
            let body = transform.apply(&raw, lot.mask()).await?;
            (is_edited, raw.body) = (body != raw.body, body);
        }
        if is_edited {
            table.insert(
                headers::EDITED.into(),
                AMQPValue::LongString(mark.id.as_str().into()),
            );
        }
        let outgoing = match way_back {
            WayBack::LastingRoute(route) if lot.lot.as_rung().is_none() => {
                Outgoing::new(route.exchange, route.routing_key, raw.body)
            }
            WayBack::OtherKey(key) => target.address(&key, raw.body),
            _ => target.address(&key, raw.body),
        };
        Ok(Self {
            outgoing: outgoing.as_copy_of(&raw.properties, table),
            is_edited,
        })
    }
}
