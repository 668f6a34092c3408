//! Which messages of a queue must be handled one after the other.

use std::{borrow::Cow, str::FromStr};

use amq_protocol_types::FieldTable;
use serde_json::Value;

use crate::{headers, json, names::fnv};

/// A queue's `order`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Order {
    /// Where a message's key is.
    pub by: OrderBy,
    /// What follows a message's last attempt.
    pub on_park: OnPark,
    /// How many messages the consumer holds.
    pub window: u16,
    /// The delivery limit that the consumer goes by, where that is below the broker's.
    pub consumers_delivery_limit: Option<u32>,
}

/// Where a message's key is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OrderBy {
    /// Its original routing key.
    RoutingKey,
    /// The header of this name.
    Header(String),
    /// The value at this pointer into its body.
    Json(String),
}

/// What follows a message's last attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnPark {
    /// It is parked, and its key goes on.
    Continue,
    /// It stays in the queue, and the consumer stops.
    Halt,
}

/// The hash of a key, the same in every release. Keys that share one only wait for each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct OrderKey(pub u64);

impl Order {
    /// Unless the file gives another.
    pub const DEFAULT_WINDOW: u16 = 256;
}

impl OrderBy {
    /// A number and its text are the same key. `None` where the message has none.
    pub fn key(
        &self,
        routing_key: &str,
        table: Option<&FieldTable>,
        body: &[u8],
    ) -> Option<OrderKey> {
        let text = |value: Value| match value {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        };
        let key: Cow<'_, str> = match self {
            Self::RoutingKey => routing_key.into(),
            Self::Header(name) => {
                let value = table?.inner().get(name.as_str())?;
                match headers::as_text(value) {
                    Some(key) => key.into(),
                    None => text(headers::to_json(value, |bytes| {
                        String::from_utf8_lossy(bytes).into()
                    }))?
                    .into(),
                }
            }
            Self::Json(pointer) => json::at(body, pointer)
                .filter(|it| it.get() != "null")
                .map(json::text)?,
        };
        Some(OrderKey(fnv(&key)))
    }
}

impl FromStr for OrderBy {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text.split_once(':').map(|(kind, rest)| (kind, rest.trim())) {
            None if text == "routing-key" => Ok(Self::RoutingKey),
            Some(("header", name)) if !name.is_empty() => Ok(Self::Header(name.to_owned())),
            Some(("json", pointer)) if pointer.starts_with('/') => {
                Ok(Self::Json(pointer.to_owned()))
            }
            _ => Err(()),
        }
    }
}

impl OrderKey {
    /// Of a parked message.
    pub fn read(table: &FieldTable) -> Option<Self> {
        u64::from_str_radix(headers::text(table, headers::ORDER_KEY)?, 16)
            .ok()
            .map(Self)
    }

    /// So that a replay knows which messages must not overtake each other.
    pub fn write(self, table: &mut FieldTable) {
        headers::put_text(table, headers::ORDER_KEY, &format!("{:016x}", self.0));
    }
}

#[cfg(test)]
mod tests {
    use amq_protocol_types::AMQPValue;

    use super::*;

    #[test]
    fn a_key_is_the_same_whatever_its_type() {
        let header = |value| {
            let mut table = FieldTable::default();
            table.insert("account".into(), value);
            OrderBy::from_str("header:account")
                .unwrap()
                .key("", Some(&table), b"")
        };
        let json = |body: &str| {
            OrderBy::from_str("json:/a/0")
                .unwrap()
                .key("", None, body.as_bytes())
        };
        let seven = OrderBy::RoutingKey.key("7", None, b"");
        assert_eq!(seven, Some(OrderKey(0xaf63_aa4c_8601_9796)));
        let values = [
            AMQPValue::LongString("7".into()),
            AMQPValue::ShortShortInt(7),
            AMQPValue::ByteArray(b"7".to_vec().into()),
        ];
        assert_eq!(values.map(header), [seven; 3]);
        assert_eq!(
            [r#"{"a": [7]}"#, "\u{feff}{\"a\": [\"7\"]}"].map(json),
            [seven; 2]
        );
        assert_eq!(
            [
                header(AMQPValue::Void),
                json("{"),
                json("{}"),
                json(r#"{"a": [null]}"#)
            ],
            [None; 4]
        );
        let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
        for other in ["1e999", r#""\ud800""#, &deep] {
            assert_eq!(json(&format!(r#"{{"b": {other}, "a": [7]}}"#)), seven);
        }
        for number in ["1.50", "123456789012345678901234567890"] {
            assert_eq!(
                json(&format!(r#"{{"a": [ {number} ]}}"#)),
                OrderBy::RoutingKey.key(number, None, b"")
            );
        }
        assert_eq!(
            OrderBy::Json("/a~1b/0".into()).key("", None, br#"{"a/b": {"0": 7}}"#),
            seven
        );
        assert!(
            ["account", "header:", "json:a", "routing_key"]
                .iter()
                .all(|it| OrderBy::from_str(it).is_err())
        );
    }
}
