//! EasyNetQ puts a JSON wrapper around the message, and sends that to one error queue for all.

use base64::{Engine, engine::general_purpose::STANDARD};
use lapin::{BasicProperties, types::AMQPValue};
use rehop_core::Route;
use serde_json::{Map, Value};

use super::{
    Format, Report, Source,
    json_properties::{field, list, plain, properties, table},
};

const DAMAGED: &str = "its EasyNetQ wrapper cannot be read, and is not the message";
const LOSSY: &str = "EasyNetQ kept its binary body as text, which has lost bytes";

pub(super) static FORMAT: Format = Format {
    name: "EasyNetQ",
    read,
    clear: |_, _, _| {},
};

fn read(source: &Source<'_>) -> Option<Report> {
    let kind = source.message.properties.kind().as_ref();
    let is_declared =
        kind.is_some_and(|it| it.as_str().starts_with("EasyNetQ.SystemMessages.Error"));
    let body = match is_declared {
        true => source.json_with(""),
        false => Some(source.json_with("asicProperties\"")?),
    };
    let wrapper = body.and_then(|body| serde_json::from_str(body).ok());
    let wrapper: Map<_, _> = wrapper.unwrap_or_default();
    let text = |name| field(&wrapper, name)?.as_str();
    if !is_declared && text("exception").and(text("message")).is_none() {
        return None;
    }
    let route = text("exchange").zip(text("routingkey"));
    let mut report = Report {
        stack: text("exception").map(str::to_owned),
        time: text("datetime").and_then(|time| time.parse().ok()),
        queue: text("queue").map(str::to_owned),
        route: route.and_then(|(exchange, key)| Route::checked(exchange, key)),
        ..Report::default()
    };
    match unwrap(&wrapper) {
        Ok((properties, body)) => (report.properties, report.body) = (Some(properties), Some(body)),
        Err(why) => report.obstacle = Some(why),
    }
    Some(report)
}

fn unwrap(wrapper: &Map<String, Value>) -> Result<(BasicProperties, Vec<u8>), &'static str> {
    let written = field(wrapper, "basicproperties").and_then(Value::as_object);
    let properties = written
        .and_then(|it| properties(it, header))
        .ok_or(DAMAGED)?;
    let message = field(wrapper, "message")
        .and_then(Value::as_str)
        .ok_or(DAMAGED)?;
    // Nothing says whether the wrapper holds text or Base64. A message is JSON, which Base64 is not.
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(message).is_ok();
    match STANDARD.decode(message) {
        Ok(body) if !is_json => Ok((properties, body)),
        _ if !is_json && message.contains(char::REPLACEMENT_CHARACTER) => Err(LOSSY),
        _ => Ok((properties, message.into())),
    }
}

/// From version 8, each value is `{"Type": number, "Value": ...}`.
fn header(written: &Value) -> Option<AMQPValue> {
    let typed = written.as_object().filter(|it| it.len() <= 2);
    let get = |name| typed.and_then(|typed| field(typed, name));
    if let Some(bytes) = get("$value").and_then(Value::as_str) {
        return Some(AMQPValue::LongString(STANDARD.decode(bytes).ok()?.into()));
    }
    let Some(kind) = get("type").and_then(Value::as_u64) else {
        return plain(written);
    };
    let value = get("value").unwrap_or(&Value::Null);
    let bytes = || STANDARD.decode(value.as_str()?).ok();
    Some(match kind {
        3 => AMQPValue::ShortShortUInt(value.as_i64()?.try_into().ok()?),
        4 => AMQPValue::ShortShortInt(value.as_i64()?.try_into().ok()?),
        5 => AMQPValue::ShortInt(value.as_i64()?.try_into().ok()?),
        7 => AMQPValue::LongUInt(value.as_i64()?.try_into().ok()?),
        8 => AMQPValue::LongLongInt(value.as_i64()?),
        9 => AMQPValue::Float(value.as_f64()? as f32),
        10 => AMQPValue::Double(value.as_f64()?),
        12 => AMQPValue::Timestamp(value.as_u64()?),
        14 => AMQPValue::LongString(bytes()?.into()),
        15 => list(value, header)?,
        16 => AMQPValue::FieldTable(table(value, header)?),
        17 => AMQPValue::ByteArray(bytes()?.into()),
        _ => plain(value)?,
    })
}
