//! The shovel or federation link that brought a message into the lot, after it had failed.

use lapin::types::FieldTable;
use percent_encoding::percent_decode_str;
use rehop_core::{Journey, headers};

use crate::message::RawMessage;

pub(crate) struct Hop<'a> {
    /// The queue that it took the message from.
    pub(crate) from: Option<&'a str>,
    /// Whether that is in another vhost, or on another broker.
    pub(crate) is_remote: bool,
}

impl<'a> Hop<'a> {
    /// A hop before the failure ended in the work queue, or in the exchange in front of that.
    pub(crate) fn into_lot(raw: &'a RawMessage, lot: &str, journey: &Journey) -> Option<Self> {
        let table = raw.headers()?;
        let exchange = &*raw.route.exchange;
        let was_dead_lettered_there =
            (journey.deaths().iter()).any(|death| death.exchange.as_deref() == Some(exchange));
        let ends_here = |hop: &&FieldTable, [queue, to_exchange]: [&str; 2]| {
            headers::text(hop, queue) == Some(lot) && raw.route.is_straight_to(lot)
                || headers::text(hop, to_exchange) == Some(exchange) && !was_dead_lettered_there
        };
        let shovel = headers::tables(table, headers::SHOVELLED).next();
        if let Some(hop) = shovel.filter(|hop| ends_here(hop, ["dest-queue", "dest-exchange"])) {
            let [source, destination] = ["src-uri", "dest-uri"].map(|it| headers::text(hop, it));
            return Some(Self {
                from: headers::text(hop, "src-queue"),
                is_remote: source.map(host_and_vhost) != destination.map(host_and_vhost),
            });
        }
        let link = headers::tables(table, headers::RECEIVED_FROM).next();
        link.filter(|hop| ends_here(hop, ["queue", "exchange"]))
            .map(|_| Self {
                from: None,
                is_remote: true,
            })
    }
}

fn host_and_vhost(uri: &str) -> (&str, String) {
    let address = uri.split_once("://").map_or(uri, |(_, rest)| rest);
    let address = address.split_once('?').map_or(address, |(rest, _)| rest);
    let (host, vhost) = address.split_once('/').unwrap_or((address, "/"));
    let host = host.rsplit_once('@').map_or(host, |(_, host)| host);
    (host, percent_decode_str(vhost).decode_utf8_lossy().into())
}
