//! The headers that rehop reads and writes. Times are milliseconds since the Unix epoch.
//!
//! Applications forward messages with their headers, so every `rehop-*` header counts only on
//! the queue that [`QUEUE`] names.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use amq_protocol_types::{AMQPValue, FieldTable, ShortString};
use serde_json::{Map, Value};

/// The work queue that the other headers are about.
pub const QUEUE: &str = "rehop-queue";
/// Failed attempts up to the latest republish.
pub const ATTEMPTS: &str = "rehop-attempts";
/// The exchange that the message first came through.
pub const EXCHANGE: &str = "rehop-exchange";
/// The routing key that the message first came with.
pub const ROUTING_KEY: &str = "rehop-routing-key";
/// The `x-death` entries from before the latest republish.
pub const HISTORY: &str = "rehop-history";
/// When the first attempt failed.
pub const FIRST_FAILED_AT: &str = "rehop-first-failed-at";
/// The earliest time for the next attempt.
pub const NOT_BEFORE: &str = "rehop-not-before";
/// The milliseconds that the handler has deferred the message for, all waits together.
pub(crate) const DEFERRED: &str = "rehop-deferred";
/// The hash of a parked message's key, where its queue has an `order`.
pub(crate) const ORDER_KEY: &str = "rehop-order-key";
/// The class of the latest recorded error.
pub const ERROR_CLASS: &str = "rehop-error-class";
/// The text of the latest recorded error.
pub const ERROR: &str = "rehop-error";
/// Why the middleware parked the message.
pub const REASON: &str = "rehop-reason";
/// When the middleware parked the message.
pub const PARKED_AT: &str = "rehop-parked-at";
/// The consumer that parked the message.
pub(crate) const CONSUMER: &str = "rehop-consumer";
/// The message's `expiration` property, which would expire a copy.
pub const EXPIRATION: &str = "rehop-expiration";
/// The message's `user_id` property, which only that user may publish.
pub const USER_ID: &str = "rehop-user-id";
/// The message's `CC` header, which would send a copy elsewhere.
pub const CC: &str = "rehop-cc";
/// How often the message was replayed.
pub const REPLAYS: &str = "rehop-replays";
/// The replay that last changed the message's body.
pub const EDITED: &str = "rehop-edited";
/// The replay that last sent the message back.
pub(crate) const REPLAY_ID: &str = "rehop-replay-id";
/// The message's place in that replay.
pub(crate) const REPLAY_SEQUENCE: &str = "rehop-replay-sequence";
/// The exchange that a delayed or scheduled message is meant for.
pub(crate) const DELAY_EXCHANGE: &str = "rehop-delay-exchange";
/// A table of the parts of a message that lapin cannot read, each as bytes: a property or the
/// routing key that is not UTF-8, and under `headers` the encoded entries whose names are not, or
/// that nest more than 63 deep. It stays on every copy, like an application's header.
pub const UNREADABLE: &str = "x-rehop-unreadable";

/// A table for each shovel that has moved the message and was told to say so, the latest first.
pub const SHOVELLED: &str = "x-shovelled";
/// The same for each federation link.
pub const RECEIVED_FROM: &str = "x-received-from";

pub(crate) const DEATH: &str = "x-death";

/// The last millisecond of the year 9999, which every platform and date library can hold.
const LATEST_MILLIS: u64 = 253_402_300_799_999;

/// Whether the broker writes this header as it dead-letters or redelivers. Left on a copy, such
/// a header is counted twice or changes where the copy is routed.
pub fn is_from_broker(name: &str) -> bool {
    changes_with_looks(name) || is_about_death(name)
}

/// Whether the broker counts deliveries in this header.
pub fn changes_with_looks(name: &str) -> bool {
    matches!(name, "x-delivery-count" | "x-acquired-count")
}

pub(crate) fn is_about_death(name: &str) -> bool {
    name == DEATH || name.starts_with("x-first-death-") || name.starts_with("x-last-death-")
}

/// Whether this header is rehop's.
pub fn is_from_rehop(name: &str) -> bool {
    name.starts_with("rehop-")
}

/// The application's own headers: all but the broker's and rehop's.
pub fn of_application(headers: &FieldTable) -> FieldTable {
    let mut kept = FieldTable::default();
    for (name, value) in headers {
        if !is_from_broker(name.as_str()) && !is_from_rehop(name.as_str()) {
            kept.insert(name.clone(), value.clone());
        }
    }
    kept
}

/// A value as text, if it is a string of valid UTF-8.
pub fn as_text(value: &AMQPValue) -> Option<&str> {
    match value {
        AMQPValue::LongString(text) => std::str::from_utf8(text.as_bytes()).ok(),
        AMQPValue::ShortString(text) => Some(text.as_str()),
        _ => None,
    }
}

/// A value as a number, if it is an integer of any width.
pub fn as_integer(value: &AMQPValue) -> Option<i64> {
    match *value {
        AMQPValue::ShortShortInt(n) => Some(n.into()),
        AMQPValue::ShortShortUInt(n) => Some(n.into()),
        AMQPValue::ShortInt(n) => Some(n.into()),
        AMQPValue::ShortUInt(n) => Some(n.into()),
        AMQPValue::LongInt(n) => Some(n.into()),
        AMQPValue::LongUInt(n) => Some(n.into()),
        AMQPValue::LongLongInt(n) => Some(n),
        _ => None,
    }
}

/// A value as plain JSON, for people and programs. It loses the types, which an archive keeps.
/// `binary` writes a byte array, and a string that is not UTF-8.
pub fn to_json(value: &AMQPValue, binary: fn(&[u8]) -> Value) -> Value {
    if let Some(text) = as_text(value) {
        return text.into();
    }
    match value {
        AMQPValue::Boolean(flag) => (*flag).into(),
        AMQPValue::Float(number) => (*number).into(),
        AMQPValue::Double(number) => (*number).into(),
        AMQPValue::Timestamp(seconds) => (*seconds).into(),
        AMQPValue::DecimalValue(number) => {
            (f64::from(number.value) / 10f64.powi(number.scale.into())).into()
        }
        AMQPValue::LongString(bytes) => binary(bytes.as_bytes()),
        AMQPValue::ByteArray(bytes) => binary(bytes.as_slice()),
        AMQPValue::FieldArray(all) => all.into_iter().map(|it| to_json(it, binary)).collect(),
        AMQPValue::FieldTable(table) => table_to_json(table, binary).into(),
        other => as_integer(other).into(),
    }
}

/// Each value of a table, as [`to_json`] writes it.
pub fn table_to_json(table: &FieldTable, binary: fn(&[u8]) -> Value) -> Map<String, Value> {
    (table.into_iter())
        .map(|(name, value)| (name.to_string(), to_json(value, binary)))
        .collect()
}

/// The header of this name, if it is text.
pub fn text<'a>(headers: &'a FieldTable, name: &str) -> Option<&'a str> {
    headers.inner().get(name).and_then(as_text)
}

/// The header of this name, if it is an integer and not negative.
pub fn count(headers: &FieldTable, name: &str) -> Option<u64> {
    as_integer(headers.inner().get(name)?)?.try_into().ok()
}

/// The tables in the header of this name, if it is a list.
pub fn tables<'a>(
    headers: &'a FieldTable,
    name: &str,
) -> impl Iterator<Item = &'a FieldTable> + use<'a> {
    let list = headers.inner().get(name).and_then(AMQPValue::as_array);
    list.into_iter()
        .flatten()
        .filter_map(AMQPValue::as_field_table)
}

pub(crate) fn time(headers: &FieldTable, name: &str) -> Option<SystemTime> {
    time_from_millis(count(headers, name)?)
}

pub(crate) fn time_from_millis(millis: u64) -> Option<SystemTime> {
    (millis <= LATEST_MILLIS).then(|| UNIX_EPOCH + Duration::from_millis(millis))
}

pub(crate) fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

pub(crate) fn put(headers: &mut FieldTable, name: &'static str, value: AMQPValue) {
    headers.insert(ShortString::from(name), value);
}

pub(crate) fn put_text(headers: &mut FieldTable, name: &'static str, text: &str) {
    put(headers, name, AMQPValue::LongString(text.into()));
}

pub(crate) fn put_count(headers: &mut FieldTable, name: &'static str, count: impl TryInto<i64>) {
    put(
        headers,
        name,
        AMQPValue::LongLongInt(count.try_into().unwrap_or(i64::MAX)),
    );
}

pub(crate) fn put_time(headers: &mut FieldTable, name: &'static str, time: SystemTime) {
    put_count(headers, name, since_epoch(time).as_millis());
}
