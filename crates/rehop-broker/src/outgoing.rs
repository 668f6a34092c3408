use std::{collections::BTreeMap, sync::Arc};

use lapin::{
    BasicProperties,
    types::{AMQPValue, FieldTable, MAX_FIELD_NESTING, is_sendable_short_string},
};
use rehop_core::headers;

pub(crate) const PERSISTENT: u8 = 2;

/// A message to publish, and where to.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Outgoing {
    /// The exchange; empty for the default one.
    pub exchange: String,
    /// The routing key.
    pub routing_key: String,
    /// The properties, headers among them.
    pub properties: BasicProperties,
    /// The body, shared so that trying again copies nothing.
    pub body: Arc<Vec<u8>>,
}

impl Outgoing {
    /// A persistent message with no other properties.
    pub fn new(
        exchange: impl Into<String>,
        routing_key: impl Into<String>,
        body: impl Into<Arc<Vec<u8>>>,
    ) -> Self {
        Self {
            exchange: exchange.into(),
            routing_key: routing_key.into(),
            properties: BasicProperties::default().with_delivery_mode(PERSISTENT),
            body: body.into(),
        }
    }

    /// Uses exactly these properties.
    #[must_use]
    pub fn with_properties(self, properties: BasicProperties) -> Self {
        Self { properties, ..self }
    }

    /// Makes it persistent. A classic queue confirms a transient copy at once, and loses it in a
    /// restart.
    #[must_use]
    pub fn persistent(mut self) -> Self {
        self.properties = self.properties.with_delivery_mode(PERSISTENT);
        self
    }

    /// A persistent copy of a delivered message, with these headers: it is about to be the only one.
    #[must_use]
    pub fn as_copy_of(self, original: &BasicProperties, table: FieldTable) -> Self {
        self.with_copied_properties(original, table).persistent()
    }

    /// Uses the properties of a delivered message, with new headers, made safe for a copy.
    ///
    /// `expiration` would expire the copy, another's `user_id` would close the channel, and `CC`
    /// would send more copies elsewhere. Those three move into `rehop-*` headers.
    #[must_use]
    pub fn with_copied_properties(self, original: &BasicProperties, mut table: FieldTable) -> Self {
        if table.contains_key("CC") || table.contains_key("BCC") {
            let mut all: BTreeMap<_, _> = table.inner().clone();
            all.remove("BCC");
            if let Some(keys) = all.remove("CC") {
                all.insert(headers::CC.into(), keys);
            }
            table = all.into();
        }
        for (name, value) in [
            (headers::EXPIRATION, original.expiration()),
            (headers::USER_ID, original.user_id()),
        ] {
            if let Some(value) = value {
                table.insert(name.into(), AMQPValue::LongString(value.as_str().into()));
            }
        }

        let mut copy = BasicProperties::default().with_headers(table);
        macro_rules! keep {
            ($($get:ident => $set:ident),+) => {$(
                if let Some(value) = original.$get() {
                    copy = copy.$set(value.to_owned());
                }
            )+};
        }
        keep!(
            content_type => with_content_type, content_encoding => with_content_encoding,
            delivery_mode => with_delivery_mode, priority => with_priority,
            correlation_id => with_correlation_id, reply_to => with_reply_to,
            message_id => with_message_id, timestamp => with_timestamp, kind => with_type,
            app_id => with_app_id, cluster_id => with_cluster_id
        );
        self.with_properties(copy)
    }

    /// The size of the one frame that must hold all its properties; 0 if they cannot be sent.
    pub fn header_frame_bytes(&self) -> usize {
        self.sendable_frame_bytes().unwrap_or(0)
    }

    /// `None` where lapin will not write it, and would fail all that is in flight with it.
    pub(crate) fn sendable_frame_bytes(&self) -> Option<usize> {
        /// The frame's head and end, the class, the weight, the body's size and the flags.
        const FIXED: usize = 8 + 12 + 2;
        short_bytes(&self.exchange).and(short_bytes(&self.routing_key))?;
        let p = &self.properties;
        let texts = [
            p.content_type(),
            p.content_encoding(),
            p.correlation_id(),
            p.reply_to(),
            p.expiration(),
            p.message_id(),
            p.kind(),
            p.user_id(),
            p.app_id(),
            p.cluster_id(),
        ];
        let texts = (texts.into_iter().flatten()).map(|text| short_bytes(text.as_str()));
        let headers = p.headers().iter().map(|table| table_bytes(table, 0));
        let numbers = usize::from(p.delivery_mode().is_some())
            + usize::from(p.priority().is_some())
            + p.timestamp().map_or(0, |_| 8);
        Some(FIXED + numbers + texts.chain(headers).sum::<Option<usize>>()?)
    }
}

/// Leaves out the body and the headers, which may be large or private.
impl std::fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Outgoing")
            .field("exchange", &self.exchange)
            .field("routing_key", &self.routing_key)
            .field("message_id", self.properties.message_id())
            .finish_non_exhaustive()
    }
}

fn short_bytes(text: &str) -> Option<usize> {
    is_sendable_short_string(text).then_some(1 + text.len())
}

fn table_bytes(table: &FieldTable, depth: usize) -> Option<usize> {
    table.into_iter().try_fold(4, |sum, (name, value)| {
        Some(sum + short_bytes(name.as_str())? + value_bytes(value, depth + 1)?)
    })
}

fn value_bytes(value: &AMQPValue, depth: usize) -> Option<usize> {
    use AMQPValue::*;
    let bytes = match value {
        Void => 0,
        Boolean(_) | ShortShortInt(_) | ShortShortUInt(_) => 1,
        ShortInt(_) | ShortUInt(_) => 2,
        LongInt(_) | LongUInt(_) | Float(_) => 4,
        DecimalValue(_) => 5,
        LongLongInt(_) | Double(_) | Timestamp(_) => 8,
        ShortString(text) => 4 + text.len(),
        LongString(text) => 4 + text.len(),
        ByteArray(bytes) => 4 + bytes.len(),
        FieldArray(_) | FieldTable(_) if depth >= MAX_FIELD_NESTING => return None,
        FieldArray(values) => (values.into_iter())
            .try_fold(4, |sum, value| Some(sum + value_bytes(value, depth + 1)?))?,
        FieldTable(table) => table_bytes(table, depth)?,
    };
    Some(1 + bytes)
}

#[cfg(test)]
mod tests {
    use lapin::{
        protocol::basic::gen_properties,
        types::{DecimalValue, ShortString},
    };

    use super::*;

    #[test]
    fn the_measured_frame_is_as_long_as_the_encoded_one() {
        let mut table = FieldTable::default();
        let values = vec![
            AMQPValue::Void,
            AMQPValue::Boolean(true),
            AMQPValue::ShortInt(1),
            AMQPValue::Float(1.0),
            AMQPValue::DecimalValue(DecimalValue { scale: 1, value: 2 }),
            AMQPValue::Timestamp(3),
            AMQPValue::LongString("text".into()),
            AMQPValue::ByteArray(vec![1, 2].into()),
            AMQPValue::FieldTable(FieldTable::default()),
        ];
        table.insert("all".into(), AMQPValue::FieldArray(values.into()));
        let properties = BasicProperties::default()
            .with_headers(table)
            .with_message_id("id".into())
            .with_priority(1)
            .with_timestamp(9);
        let (encoded, _) = gen_properties(&properties)(Vec::new().into())
            .unwrap()
            .into_inner();
        let message = Outgoing::new("", "", Vec::new()).with_properties(properties.clone());
        assert_eq!(message.header_frame_bytes(), encoded.len() + 20);
    }

    #[test]
    fn a_copy_cannot_expire_or_go_astray() {
        let mut table = FieldTable::default();
        table.insert(
            "CC".into(),
            AMQPValue::FieldArray(vec![AMQPValue::LongString("audit".into())].into()),
        );
        let original = BasicProperties::default()
            .with_expiration("100".into())
            .with_user_id("billing".into())
            .with_reply_to("answers".into());
        let copy = Outgoing::new("", "", Vec::new())
            .with_copied_properties(&original, table)
            .properties;
        let table = copy.headers().as_ref().unwrap();
        assert_eq!((copy.expiration(), copy.user_id()), (&None, &None));
        assert_eq!(copy.reply_to(), original.reply_to());
        let names: Vec<_> = table.inner().keys().map(ShortString::as_str).collect();
        assert_eq!(names, [headers::CC, headers::EXPIRATION, headers::USER_ID]);
    }
}
