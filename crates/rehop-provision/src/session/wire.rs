//! Arguments as AMQP carries them.

use lapin::types::{AMQPValue, FieldTable};
use rehop_model::objects::{Arguments, Value};

use super::short;
use crate::ProvisionError;

pub(crate) fn table(arguments: &Arguments) -> Result<FieldTable, ProvisionError> {
    let mut table = FieldTable::default();
    for (name, argument) in arguments {
        table.insert(short(name)?, value(argument)?);
    }
    Ok(table)
}

fn value(argument: &Value) -> Result<AMQPValue, ProvisionError> {
    Ok(match argument {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::Integer(number) => AMQPValue::LongLongInt(*number),
        Value::Float(number) => AMQPValue::Double(number.0),
        Value::Text(text) => AMQPValue::LongString(text.as_str().into()),
        Value::List(items) => {
            let items: Result<Vec<_>, _> = items.iter().map(value).collect();
            AMQPValue::FieldArray(items?.into())
        }
        Value::Table(arguments) => AMQPValue::FieldTable(table(arguments)?),
        other => {
            return Err(ProvisionError::CannotCarry {
                what: format!("the value {other}"),
                reason: "rehop knows no AMQP type for it".to_owned(),
            });
        }
    })
}
