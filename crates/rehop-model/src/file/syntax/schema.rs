//! The JSON Schema of the values that have a reader of their own. Maps derive theirs.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};

use super::{
    Document, ExchangeType, RawArguments, Retry, RetryPolicy,
    read::{At, Field, Measured, Named, OrFalse, OrTrue, or_variable},
    scalars::{Bytes, Flag, Number, Percentage, Text, Texts, Time, Whole},
};

/// The JSON Schema of a topology file, for editors. Loading checks more than a schema can.
pub fn json_schema() -> String {
    let mut schema = SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<Document>();
    schema.insert("title".to_owned(), "rehop topology".into());
    let mut value = schema.to_value();
    // The order must not depend on whether another crate turns on serde_json's `preserve_order`.
    value.sort_all_objects();
    format!("{value:#}\n")
}

macro_rules! schema {
    (named $name:literal for $type:ty, $schema:expr) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
    ($([$($generics:tt)*])? for $type:ty, |$generator:pat_param| $schema:expr) => {
        impl$(<$($generics)*>)? JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

schema!(named "Duration" for Time, or_variable(json_schema!({
    "type": "string",
    "pattern": r"^(\d+(\.\d+)? *(ms|s|m|h|d) *)+$",
    "examples": ["500ms", "30s", "1h30m", "7d"],
})));
schema!(named "Percentage" for Percentage, or_variable(json_schema!({
    "type": "string",
    "pattern": r"^\d+(\.\d+)? *%$",
    "examples": ["2%", "0.5%"],
})));
schema!(named "Size" for Bytes, or_variable(json_schema!({
    "type": ["integer", "string"],
    "minimum": 0,
    "pattern": r"^\d+ *([kKMGT]i?)?B$",
    "examples": ["500MB", "2GiB"],
})));
schema!(named "Flag" for Flag, or_variable(json_schema!({"type": "boolean"})));
schema!(named "Number" for Number, or_variable(json_schema!({"type": "number"})));
schema!(named "ExchangeType" for ExchangeType, or_variable(json_schema!({
    "anyOf": [{"enum": ExchangeType::STANDARD}, {"type": "string", "pattern": "^x-"}],
})));

schema!(for Text, |_| json_schema!({"type": ["string", "number", "boolean"]}));
schema!(for RawArguments, |_| json_schema!({"type": ["object", "null"]}));
schema!(for Texts, |all| json_schema!({
    "anyOf": [all.subschema_for::<Text>(), all.subschema_for::<Vec<Text>>()],
}));
schema!(for Retry, |all| json_schema!({
    "anyOf": [{"type": "string"}, all.subschema_for::<RetryPolicy>()],
}));
schema!([const MIN: i64, const MAX: i64] for Whole<MIN, MAX>, |_| {
    let mut schema = json_schema!({"type": "integer"});
    // JavaScript, in which editors check schemas, cannot hold the ends of the 64-bit range.
    for (key, bound) in [("minimum", MIN), ("maximum", MAX)] {
        if i32::try_from(bound).is_ok() {
            schema.insert(key.to_owned(), bound.into());
        }
    }
    or_variable(schema)
});
schema!([T: JsonSchema] for Field<T>, |all| all.subschema_for::<T>());
schema!([T: JsonSchema] for At<T>, |all| all.subschema_for::<T>());
schema!([T: JsonSchema] for Measured<T>, |all| all.subschema_for::<T>());
schema!([T: JsonSchema] for OrFalse<T>, |all| json_schema!({
    "anyOf": [all.subschema_for::<T>(), {"const": false}],
}));
schema!([T: JsonSchema] for OrTrue<T>, |all| json_schema!({
    "anyOf": [all.subschema_for::<T>(), {"const": true}],
}));
schema!([T: JsonSchema] for Named<T>, |all| json_schema!({
    "type": ["object", "null"],
    "additionalProperties": {"anyOf": [all.subschema_for::<T>(), {"type": "null"}]},
}));
