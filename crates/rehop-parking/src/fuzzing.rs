//! The ways in for the targets in `fuzz/`. No other build has them.

use lapin::BasicProperties;
use rehop_core::Route;

use crate::{
    Lot, ParkedMessage,
    archive::{self, ArchiveWriter},
    error::Result,
    message::RawMessage,
};

/// A delivery from this lot.
pub fn message(
    route: Route,
    properties: BasicProperties,
    body: Vec<u8>,
    lot: &Lot,
) -> ParkedMessage {
    let raw = RawMessage {
        route,
        properties,
        body,
    };
    ParkedMessage::read(raw, lot)
}

/// The route by which it was delivered from the lot.
pub fn route(message: &ParkedMessage) -> &Route {
    &message.raw.route
}

/// The message as a replay would send it, if its framework is known and it has a queue.
pub fn restored(message: ParkedMessage, lot: &Lot) -> Option<ParkedMessage> {
    message.target().and(message.report())?;
    let mut raw = message.into_restored().0;
    let table = raw.headers().map(rehop_core::headers::of_application);
    raw.properties = raw.properties.with_headers(table.unwrap_or_default());
    Some(ParkedMessage::read(raw, lot))
}

/// The headers in a JSON object.
pub fn table(json: &serde_json::Value) -> Option<lapin::types::FieldTable> {
    crate::formats::json_properties::table(json, crate::formats::json_properties::plain)
}

/// The messages of an archive up to its end or its first fault, and which of the two it was.
pub fn read_archive(bytes: &[u8], lot: &Lot) -> (Vec<ParkedMessage>, Result<()>) {
    let mut messages = Vec::new();
    let end = archive::read(bytes, |raw| {
        messages.push(ParkedMessage::read(raw, lot));
        Ok(())
    });
    (messages, end)
}

/// An archive of these messages.
pub fn write_archive(messages: &[ParkedMessage]) -> Result<Vec<u8>> {
    let mut writer = ArchiveWriter::new(Vec::new(), "memory".as_ref());
    messages.iter().try_for_each(|it| writer.add(it))?;
    writer.finish()
}
