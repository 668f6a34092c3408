//! Recognising a message by its content, since its position in the queue proves nothing.

use lapin::{
    BasicProperties,
    types::{AMQPValue, FieldTable},
};
use rehop_core::headers;
use sha2::{Digest, Sha256};

use super::{ParkedMessage, RawMessage};

/// Equal for two deliveries exactly when they are the same parked message, or perfect twins. A
/// message that was replayed and parked again has a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Identity(pub(crate) u128);

/// Equal for a message and its copy that was replayed and parked again, with or without rehop's
/// headers. Another message with the same id and body has it too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Lineage(pub(crate) u128);

impl ParkedMessage {
    pub(crate) fn lineage(&self) -> Lineage {
        let mut hasher = Hasher::default();
        hasher.digest.update(&self.raw.body);
        hasher.part(self.id().as_bytes());
        Lineage(hasher.finish())
    }
}

impl RawMessage {
    pub(crate) fn identity(&self) -> Identity {
        let mut hasher = Hasher::default();
        hasher.part(self.route.exchange.as_bytes());
        hasher.part(self.route.routing_key.as_bytes());
        hasher.content(self, |name| !headers::changes_with_looks(name));
        let properties = &self.properties;
        for text in [properties.expiration(), properties.user_id()] {
            hasher.part(text.as_ref().map_or(b"", |text| text.as_str().as_bytes()));
        }
        Identity(hasher.finish())
    }
}

/// Covers only what parking and replaying leave alone. Users keep these, so it never changes.
pub(super) fn fingerprint(message: &ParkedMessage) -> String {
    let mut hasher = Hasher::default();
    hasher.part(message.plain().0.origin().routing_key.as_bytes());
    hasher.content(&message.raw, |name| {
        !headers::is_from_broker(name) && !headers::is_from_rehop(name) && name != "CC"
    });
    format!("fp-{:016x}", hasher.finish() >> 64)
}

/// A hash of these texts that is the same in every process.
pub(crate) fn hash(parts: &[&str]) -> u128 {
    let mut hasher = Hasher::default();
    parts.iter().for_each(|part| hasher.part(part.as_bytes()));
    hasher.finish()
}

/// Gathers the small parts, since each call into the digest has a cost.
#[derive(Default)]
struct Hasher {
    digest: Sha256,
    parts: Vec<u8>,
}

impl Hasher {
    fn part(&mut self, bytes: &[u8]) {
        self.parts
            .extend_from_slice(&(bytes.len() as u64).to_be_bytes());
        self.parts.extend_from_slice(bytes);
    }

    fn content(&mut self, message: &RawMessage, counts: impl Fn(&str) -> bool) {
        self.digest.update(&message.body);
        self.part(&(message.body.len() as u64).to_be_bytes());
        self.properties(&message.properties);
        if let Some(table) = message.headers() {
            self.table(table, &counts);
        }
    }

    fn properties(&mut self, all: &BasicProperties) {
        for text in [
            all.content_type(),
            all.content_encoding(),
            all.correlation_id(),
            all.reply_to(),
            all.message_id(),
            all.kind(),
            all.app_id(),
        ] {
            self.part(text.as_ref().map_or(b"", |text| text.as_str().as_bytes()));
        }
        self.part(&all.timestamp().unwrap_or(0).to_be_bytes());
        self.part(&[all.priority().unwrap_or(0)]);
    }

    fn table(&mut self, table: &FieldTable, counts: &dyn Fn(&str) -> bool) {
        for (name, value) in table {
            if counts(name.as_str()) {
                self.part(name.as_str().as_bytes());
                self.value(value);
            }
        }
    }

    fn value(&mut self, value: &AMQPValue) {
        self.parts.push(value.get_type().get_id() as u8);
        match value {
            AMQPValue::FieldTable(table) => {
                self.part(&(table.inner().len() as u64).to_be_bytes());
                self.table(table, &|_| true);
            }
            AMQPValue::FieldArray(values) => {
                self.part(&(values.len() as u64).to_be_bytes());
                values.into_iter().for_each(|value| self.value(value));
            }
            AMQPValue::LongString(text) => self.part(text.as_bytes()),
            AMQPValue::ShortString(text) => self.part(text.as_str().as_bytes()),
            AMQPValue::ByteArray(bytes) => self.part(bytes.as_slice()),
            AMQPValue::Boolean(flag) => self.part(&[u8::from(*flag)]),
            AMQPValue::Float(number) => self.part(&number.to_be_bytes()),
            AMQPValue::Double(number) => self.part(&number.to_be_bytes()),
            AMQPValue::Timestamp(seconds) => self.part(&seconds.to_be_bytes()),
            AMQPValue::DecimalValue(number) => {
                self.part(&[number.scale]);
                self.part(&number.value.to_be_bytes());
            }
            other => self.part(&headers::as_integer(other).unwrap_or(0).to_be_bytes()),
        }
    }

    fn finish(mut self) -> u128 {
        self.digest.update(&self.parts);
        let digest: [u8; 32] = self.digest.finalize().into();
        digest.first_chunk().copied().map_or(0, u128::from_be_bytes)
    }
}

#[cfg(test)]
mod tests {
    use rehop_core::ReplayMark;

    use super::*;
    use crate::{Lot, message::fixture::parked};

    fn with_headers(message: &ParkedMessage, table: FieldTable) -> ParkedMessage {
        let mut raw = message.raw.clone();
        raw.properties = raw.properties.with_headers(table);
        ParkedMessage::read(raw, &Lot::of("orders"))
    }

    #[test]
    fn a_look_changes_neither_and_a_replay_only_the_identity() {
        let first = parked("", "Timeout", "slow", 1);
        let mut table = first.raw.headers().unwrap().clone();
        table.insert("x-delivery-count".into(), AMQPValue::LongLongInt(3));
        table.insert("x-acquired-count".into(), AMQPValue::LongLongInt(4));
        let looked_at = with_headers(&first, table);
        assert_eq!(looked_at.raw.identity(), first.raw.identity());

        let mark = ReplayMark::new("run", 0);
        let table = first.journey.replay_headers(first.raw.headers(), &mark);
        let replayed = with_headers(&first, table);
        assert_ne!(replayed.raw.identity(), first.raw.identity());
        assert!(first.id().starts_with("fp-"));
        assert_eq!((looked_at.id(), replayed.id()), (first.id(), first.id()));

        assert_eq!(looked_at.group(), first.group());
        assert_eq!(replayed.lineage(), first.lineage());

        let mut other = first.clone();
        other.raw.body.push(b' ');
        assert_ne!(other.id(), first.id());
    }
}
