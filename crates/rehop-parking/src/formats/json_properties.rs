//! A message's properties from the JSON that a framework has made of them.

use jiff::Timestamp;
use lapin::{
    BasicProperties,
    types::{AMQPValue, FieldTable},
};
use serde_json::{Map, Value};

use crate::message::sendable;

/// The field of this name in any spelling: `ContentType`, `contentType` or `content_type`.
pub(super) fn field<'a>(object: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let letters = |key: &'a str| {
        key.chars()
            .filter(|c| *c != '_')
            .map(|c| c.to_ascii_lowercase())
    };
    let found = object.iter().find(|(key, _)| letters(key).eq(name.chars()));
    found
        .map(|(_, value)| value)
        .filter(|value| !value.is_null())
}

/// `None` if AMQP cannot carry one of them. The expiration is left out, as on every copy.
pub(super) fn properties(
    object: &Map<String, Value>,
    header: fn(&Value) -> Option<AMQPValue>,
) -> Option<BasicProperties> {
    let get = |name: &str| {
        let is_absent = field(object, &format!("{name}present")) == Some(&Value::Bool(false));
        field(object, name).filter(|_| !is_absent)
    };
    let mut all = BasicProperties::default();
    let texts: [(_, fn(_, _) -> _); 9] = [
        ("contenttype", BasicProperties::with_content_type),
        ("contentencoding", BasicProperties::with_content_encoding),
        ("correlationid", BasicProperties::with_correlation_id),
        ("replyto", BasicProperties::with_reply_to),
        ("messageid", BasicProperties::with_message_id),
        ("type", BasicProperties::with_type),
        ("userid", BasicProperties::with_user_id),
        ("appid", BasicProperties::with_app_id),
        ("clusterid", BasicProperties::with_cluster_id),
    ];
    for (name, set) in texts {
        if let Some(text) = get(name) {
            all = set(all, sendable(text.as_str()?).ok()?);
        }
    }
    if let Some(priority) = get("priority") {
        all = all.with_priority(priority.as_u64()?.try_into().ok()?);
    }
    if let Some(seconds) = get("timestamp").and_then(seconds) {
        all = all.with_timestamp(seconds);
    }
    match get("headers") {
        Some(headers) => Some(all.with_headers(table(headers, header)?)),
        None => Some(all),
    }
}

/// The AMQP value that is nearest to a JSON one.
pub(crate) fn plain(value: &Value) -> Option<AMQPValue> {
    Some(match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::String(text) => AMQPValue::LongString(text.as_str().into()),
        // .NET casts a header to `int`, which fails for a wider one.
        Value::Number(number) => match number.as_i64() {
            Some(whole) => {
                i32::try_from(whole).map_or(AMQPValue::LongLongInt(whole), AMQPValue::LongInt)
            }
            None => AMQPValue::Double(number.as_f64()?),
        },
        Value::Array(_) => list(value, plain)?,
        Value::Object(_) => AMQPValue::FieldTable(table(value, plain)?),
    })
}

pub(super) fn list(value: &Value, item: fn(&Value) -> Option<AMQPValue>) -> Option<AMQPValue> {
    let items: Option<Vec<_>> = value.as_array()?.iter().map(item).collect();
    Some(AMQPValue::FieldArray(items?.into()))
}

pub(crate) fn table(value: &Value, item: fn(&Value) -> Option<AMQPValue>) -> Option<FieldTable> {
    let mut table = FieldTable::default();
    for (name, value) in value.as_object()? {
        table.insert(sendable(name).ok()?, item(value)?);
    }
    Some(table)
}

/// A number, or a time as Ruby writes it.
fn seconds(value: &Value) -> Option<u64> {
    let Some(text) = value.as_str() else {
        return value.as_u64();
    };
    let time = text
        .parse()
        .or(Timestamp::strptime("%Y-%m-%d %H:%M:%S %z", text));
    time.ok()?.as_second().try_into().ok()
}
