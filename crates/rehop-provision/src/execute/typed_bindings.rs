//! Bindings with the exact types of their arguments, so that they can be made again.
//!
//! The management API's JSON leaves the types open: void is the text `undefined`, and a decimal
//! looks like a float. But the API also gives a hash of the true arguments. So each reading of
//! the JSON is tried on an exchange that nothing publishes to, until one has that hash.

use base64::{Engine, prelude::BASE64_STANDARD};
use lapin::types::{AMQPValue, DecimalValue, FieldTable};
use rehop_broker::management::{BindingInfo, VOID};
use rehop_model::{
    names,
    objects::{Arguments, Binding, Destination, Exchange, ExchangeKind, Value},
};

use super::Context;
use crate::{
    ProvisionError, Result,
    plan::shown,
    session::{short, table},
};

/// How the API starts bytes that are not text.
const BYTES: &str = "Not UTF-8, base64 is: ";
const MOST_READINGS: usize = 512;
const READINGS_AT_ONCE: usize = 16;

/// A binding that is on the broker.
pub(super) struct TypedBinding {
    arguments: FieldTable,
    listed: BindingInfo,
}

impl TypedBinding {
    /// `queue` names the exchange for the trials, so that two queues do not share one.
    pub(super) async fn of(context: Context<'_>, queue: &str, listed: BindingInfo) -> Result<Self> {
        let binding = &listed.object;
        let values = || binding.arguments.values();
        let mut found = None;
        if !values().all(has_one_usual_type) {
            found = find(context, &names::trial(queue), &listed).await?;
        }
        let arguments = match found {
            Some(arguments) => arguments,
            None if values().all(matches_whatever_its_type)
                || !is_matched(context, &binding.source).await? =>
            {
                table(&binding.arguments)?
            }
            None => {
                return Err(ProvisionError::CannotCarry {
                    what: shown::binding(binding),
                    reason: "the broker does not show the types of its arguments, and no reading \
                             of them fits; remove that binding first"
                        .to_owned(),
                });
            }
        };
        Ok(Self { arguments, listed })
    }

    /// Makes it again, to where it led.
    pub(super) async fn restore(&self, context: Context<'_>) -> Result<()> {
        let arguments = self.arguments.clone();
        context
            .session
            .bind_typed(&self.listed.object, arguments)
            .await
    }

    /// Makes its twin to another queue.
    pub(super) async fn copy_to(&self, context: Context<'_>, queue: &str) -> Result<()> {
        let twin = super::to_queue(&self.listed.object, queue);
        (context.session.bind_typed(&twin, self.arguments.clone())).await
    }

    pub(super) async fn remove(&self, context: Context<'_>) -> Result<()> {
        match self.listed.object.arguments.is_empty() {
            true => context.session.unbind(&self.listed.object).await,
            false => Ok(context.api()?.unbind(&self.listed).await?),
        }
    }
}

fn has_one_usual_type(value: &Value) -> bool {
    match value {
        Value::Text(text) => text != VOID && !text.starts_with(BYTES),
        value => matches!(value, Value::Bool(_)),
    }
}

/// A headers exchange compares an integer by its value alone, but for one in a list or table.
pub(crate) fn matches_whatever_its_type(value: &Value) -> bool {
    has_one_usual_type(value) || matches!(value, Value::Integer(_))
}

/// Whether the exchange may route by its bindings' arguments.
async fn is_matched(context: Context<'_>, exchange: &str) -> Result<bool> {
    let found = context.api()?.exchange(exchange).await?;
    Ok(found.is_none_or(|it| !matches!(it.object.kind.name(), "direct" | "fanout" | "topic")))
}

async fn find(
    context: Context<'_>,
    trial: &str,
    listed: &BindingInfo,
) -> Result<Option<FieldTable>> {
    let session = context.session;
    let readings = table_readings(&listed.object.arguments);
    // No policy federates an internal exchange.
    let mut exchange = Exchange::new(ExchangeKind::Direct);
    exchange.internal = true;
    for some in readings.chunks(READINGS_AT_ONCE) {
        session.delete_exchange(trial).await?;
        session.declare_exchange(trial, &exchange).await?;
        for (index, reading) in some.iter().enumerate() {
            let to_itself = Binding::new(
                trial,
                Destination::Exchange(trial.to_owned()),
                index.to_string(),
            );
            session.bind_typed(&to_itself, reading.clone()).await?;
        }
        let tried = context.api()?.bindings_from(trial).await?;
        session.delete_exchange(trial).await?;
        let fitting = tried.iter().find(|it| it.has_arguments_of(listed));
        let index = fitting.and_then(|it| it.object.key.parse::<usize>().ok());
        if let Some(reading) = index.and_then(|index| some.get(index)) {
            return Ok(Some(reading.clone()));
        }
    }
    Ok(None)
}

fn table_readings(arguments: &Arguments) -> Vec<FieldTable> {
    let tables = combinations(arguments.values()).into_iter();
    let named = |values: Vec<AMQPValue>| {
        let mut table = FieldTable::default();
        for (name, value) in arguments.keys().zip(values) {
            table.insert(short(name).ok()?, value);
        }
        Some(table)
    };
    tables.filter_map(named).collect()
}

/// Ways to read these values together, those with the usual types first.
fn combinations<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<Vec<AMQPValue>> {
    let mut all = vec![(0, Vec::new())];
    for value in values {
        let readings = readings(value);
        let longer = all.iter().flat_map(|(rank, start): &(usize, Vec<_>)| {
            let each = readings.iter().enumerate();
            each.map(move |(next, it)| (rank + next, [start, std::slice::from_ref(it)].concat()))
        });
        all = longer.collect();
        all.sort_by_key(|(rank, _)| *rank);
        all.truncate(MOST_READINGS);
    }
    all.into_iter().map(|(_, values)| values).collect()
}

/// Every value that the API would write like this, the usual ones first.
fn readings(value: &Value) -> Vec<AMQPValue> {
    let strings = |bytes: &[u8]| {
        vec![
            AMQPValue::LongString(bytes.to_vec().into()),
            AMQPValue::ByteArray(bytes.into()),
        ]
    };
    match value {
        Value::Null => vec![AMQPValue::Void],
        Value::Bool(flag) => vec![AMQPValue::Boolean(*flag)],
        Value::Text(text) if text == VOID => {
            [vec![AMQPValue::Void], strings(text.as_bytes())].concat()
        }
        Value::Text(text) => {
            let encoded = text.strip_prefix(BYTES);
            let bytes = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
            strings(bytes.as_deref().unwrap_or(text.as_bytes()))
        }
        &Value::Integer(number) => {
            let fitting = [
                Some(AMQPValue::LongLongInt(number)),
                number.try_into().ok().map(AMQPValue::LongInt),
                number.try_into().ok().map(AMQPValue::ShortShortInt),
                number.try_into().ok().map(AMQPValue::ShortInt),
                number.try_into().ok().map(AMQPValue::Timestamp),
                number.try_into().ok().map(AMQPValue::ShortShortUInt),
                number.try_into().ok().map(AMQPValue::ShortUInt),
                number.try_into().ok().map(AMQPValue::LongUInt),
            ];
            fitting.into_iter().flatten().collect()
        }
        Value::Float(number) => {
            let floats = [
                AMQPValue::Double(number.0),
                AMQPValue::Float(number.0 as f32),
            ];
            floats.into_iter().chain(decimals(number.0)).collect()
        }
        Value::List(items) => (combinations(items.iter()).into_iter())
            .map(|items| AMQPValue::FieldArray(items.into()))
            .collect(),
        Value::Table(table) => (table_readings(table).into_iter())
            .map(AMQPValue::FieldTable)
            .collect(),
        _ => Vec::new(),
    }
}

/// The API writes a decimal as its scale, a point and its digits, which loses their last zeros.
fn decimals(written: f64) -> impl Iterator<Item = AMQPValue> {
    let text = written.to_string();
    let (scale, digits) = text.split_once('.').unwrap_or((&text, "0"));
    let first = scale.parse().ok().zip(digits.parse::<u32>().ok());
    let with_zeros = |&(scale, value): &(u8, u32)| {
        Some((scale, value.checked_mul(10).filter(|value| *value > 0)?))
    };
    std::iter::successors(first, with_zeros)
        .map(|(scale, value)| AMQPValue::DecimalValue(DecimalValue { scale, value }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_true_value_is_among_the_readings_of_what_the_api_writes() {
        let decimal = |scale, value| AMQPValue::DecimalValue(DecimalValue { scale, value });
        let list = vec![AMQPValue::Void, AMQPValue::ShortUInt(1)];
        for (json, truth) in [
            (r#""undefined""#, AMQPValue::Void),
            (r#""undefined""#, AMQPValue::LongString("undefined".into())),
            (
                r#""Not UTF-8, base64 is: //4=""#,
                AMQPValue::ByteArray(vec![0xff, 0xfe].into()),
            ),
            ("2.15", decimal(2, 1500)),
            ("3.0", decimal(3, 0)),
            (r#"["undefined", 1]"#, AMQPValue::FieldArray(list.into())),
        ] {
            let value = serde_json::from_str(json).unwrap();
            assert!(readings(&value).contains(&truth), "{json}");
        }
    }

    #[test]
    fn a_long_list_has_few_readings_and_the_usual_one_first() {
        let found = readings(&Value::List(vec![Value::Integer(1); 40]));
        assert_eq!(found.len(), MOST_READINGS);
        let usual = vec![AMQPValue::LongLongInt(1); 40];
        assert_eq!(found[0], AMQPValue::FieldArray(usual.into()));
    }
}
