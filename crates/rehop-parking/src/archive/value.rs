//! Header values as JSON that keeps their AMQP type.
//!
//! Text, booleans, null and arrays are plain. Anything else is an object with one key, its type.

use std::{io, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use lapin::types::{
    AMQPValue, DecimalValue, FieldTable, ShortString, generation::gen_value, parsing::parse_value,
};
use serde_json::{Map, Value, json};

use crate::message::sendable;

/// What is deeper is kept in its wire format, since JSON readers limit nesting.
const MAX_DEPTH: usize = 16;
/// Many JSON tools round larger numbers, so those are written as text.
const MAX_EXACT: u128 = 1 << 53;

pub(super) fn of_table(table: &FieldTable, depth: usize) -> io::Result<Map<String, Value>> {
    let entry = |(name, value): (&ShortString, _)| Ok((name.to_string(), of(value, depth)?));
    table.into_iter().map(entry).collect()
}

pub(super) fn to_table(map: &Map<String, Value>, depth: usize) -> Result<FieldTable, String> {
    let mut table = FieldTable::default();
    for (name, value) in map {
        let short = sendable(name).map_err(|why| format!("a header's name {why}"))?;
        let value = to(value, depth).map_err(|why| format!("header {name:?}: {why}"))?;
        table.insert(short, value);
    }
    Ok(table)
}

fn of(value: &AMQPValue, depth: usize) -> io::Result<Value> {
    use AMQPValue::*;
    let exact = |number: i128| match number.unsigned_abs() <= MAX_EXACT {
        true => json!(number as i64),
        false => json!(number.to_string()),
    };
    Ok(match value {
        Void => Value::Null,
        Boolean(flag) => json!(flag),
        ShortShortInt(n) => json!({"i8": n}),
        ShortShortUInt(n) => json!({"u8": n}),
        ShortInt(n) => json!({"i16": n}),
        ShortUInt(n) => json!({"u16": n}),
        LongInt(n) => json!({"i32": n}),
        LongUInt(n) => json!({"u32": n}),
        LongLongInt(n) => json!({"i64": exact((*n).into())}),
        Timestamp(n) => json!({"timestamp": exact((*n).into())}),
        Float(n) if !n.is_nan() => json!({"f32": format!("{n:?}")}),
        Double(n) if !n.is_nan() => json!({"f64": format!("{n:?}")}),
        DecimalValue(n) => json!({"decimal": {"scale": n.scale, "value": n.value}}),
        ShortString(text) => json!(text.as_str()),
        LongString(text) => match str::from_utf8(text.as_bytes()) {
            Ok(text) => json!(text),
            Err(_) => json!({"string_base64": STANDARD.encode(text.as_bytes())}),
        },
        ByteArray(bytes) => json!({"bytes": STANDARD.encode(bytes.as_slice())}),
        FieldArray(values) if depth < MAX_DEPTH => {
            let values = values.into_iter().map(|value| of(value, depth + 1));
            values.collect::<io::Result<_>>()?
        }
        FieldTable(table) if depth < MAX_DEPTH => json!({"table": of_table(table, depth + 1)?}),
        other => {
            let wire = gen_value(other)(Vec::new().into()).map_err(io::Error::other)?;
            json!({"wire": STANDARD.encode(wire.into_inner().0)})
        }
    })
}

fn to(value: &Value, depth: usize) -> Result<AMQPValue, String> {
    if depth > MAX_DEPTH {
        return Err(format!("it is nested more than {MAX_DEPTH} deep"));
    }
    match value {
        Value::Null => Ok(AMQPValue::Void),
        Value::Bool(flag) => Ok(AMQPValue::Boolean(*flag)),
        Value::String(text) => Ok(AMQPValue::LongString(text.as_str().into())),
        // An archive has no bare numbers, but someone who edits it will write them.
        Value::Number(number) if number.is_f64() => typed("f64", value, depth),
        Value::Number(_) => typed("i64", value, depth),
        Value::Array(values) => {
            let values: Result<Vec<_>, _> = values.iter().map(|it| to(it, depth + 1)).collect();
            Ok(AMQPValue::FieldArray(values?.into()))
        }
        Value::Object(object) => match object.iter().next().filter(|_| object.len() == 1) {
            Some((kind, value)) => typed(kind, value, depth),
            None => Err("write a nested table as {\"table\": {...}}".to_owned()),
        },
    }
}

fn typed(kind: &str, value: &Value, depth: usize) -> Result<AMQPValue, String> {
    use AMQPValue::*;
    let bytes = || STANDARD.decode(value.as_str()?).ok();
    let read = match kind {
        "i8" => number(value).map(ShortShortInt),
        "u8" => number(value).map(ShortShortUInt),
        "i16" => number(value).map(ShortInt),
        "u16" => number(value).map(ShortUInt),
        "i32" => number(value).map(LongInt),
        "u32" => number(value).map(LongUInt),
        "i64" => number(value).map(LongLongInt),
        "timestamp" => number(value).map(Timestamp),
        "f32" => number(value).map(Float),
        "f64" => number(value).map(Double),
        "decimal" => decimal(value).map(DecimalValue),
        "string_base64" => bytes().map(|bytes| LongString(bytes.into())),
        "bytes" => bytes().map(|bytes| ByteArray(bytes.into())),
        "wire" => bytes().and_then(|wire| from_wire(&wire, depth)),
        "table" => match value.as_object() {
            Some(map) => Some(FieldTable(to_table(map, depth + 1)?)),
            None => None,
        },
        _ => {
            return Err(format!(
                "{kind:?} is not a type; write a nested table as {{\"table\": {{...}}}}"
            ));
        }
    };
    read.ok_or_else(|| format!("its value does not fit the type {kind}"))
}

/// Exactly one value, which lapin can send from this depth of a message's headers.
fn from_wire(wire: &[u8], depth: usize) -> Option<AMQPValue> {
    let (rest, value) = parse_value(wire).ok()?;
    let in_place = (0..=depth).fold(value.clone(), |inner, _| {
        AMQPValue::FieldArray(vec![inner].into())
    });
    let is_sendable = gen_value(&in_place)(Vec::new().into()).is_ok();
    (rest.is_empty() && is_sendable).then_some(value)
}

fn decimal(value: &Value) -> Option<DecimalValue> {
    Some(DecimalValue {
        scale: number(value.get("scale")?)?,
        value: number(value.get("value")?)?,
    })
}

fn number<T: FromStr>(value: &Value) -> Option<T> {
    match value {
        Value::String(text) => text.parse().ok(),
        Value::Number(number) => number.to_string().parse().ok(),
        _ => None,
    }
}
