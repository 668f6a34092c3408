use std::{fmt, time::SystemTime};

use amq_protocol_types::{AMQPValue, FieldTable};

use crate::{Route, headers};

/// One entry of `x-death`: all the times that a message left one queue for one reason.
///
/// The broker keeps one entry for each queue and reason, in an order that differs by version.
/// `time`, `exchange` and `routing_keys` are those of the first such event.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Death {
    /// The queue that it left.
    pub queue: String,
    /// Why it left.
    pub reason: DeathReason,
    /// How often.
    pub count: u64,
    /// When it first did, to the second.
    pub time: Option<SystemTime>,
    /// The exchange that had brought it to the queue.
    pub exchange: Option<String>,
    /// Its routing key at that time, followed by any `CC` keys.
    pub routing_keys: Vec<String>,
    /// Its `expiration` property, which the broker removes as it dead-letters.
    pub original_expiration: Option<String>,
}

/// Why the broker dead-lettered a message.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeathReason {
    /// A consumer nacked or rejected it.
    Rejected,
    /// Its TTL ran out.
    Expired,
    /// It was pushed out of a full queue.
    MaxLength,
    /// It was delivered too often without being settled.
    DeliveryLimit,
    /// A reason that rehop does not know.
    Other(String),
}

impl Death {
    /// The readable entries of a message's `x-death` header.
    pub fn read_all(headers: &FieldTable) -> Vec<Self> {
        read_list(headers, headers::DEATH)
    }

    fn read(entry: &FieldTable) -> Option<Self> {
        let text = |name| headers::text(entry, name);
        let keys = entry
            .inner()
            .get("routing-keys")
            .and_then(AMQPValue::as_array);
        let seconds = entry.inner().get("time").and_then(AMQPValue::as_timestamp);
        // What expires while its queue is migrated has died in that queue.
        let queue = text("queue")?;
        Some(Self {
            queue: (queue
                .strip_prefix(crate::Names::HOLDING_PREFIX)
                .unwrap_or(queue))
            .to_owned(),
            reason: DeathReason::from_name(text("reason")?),
            count: headers::count(entry, "count")?,
            time: seconds.and_then(|seconds| headers::time_from_millis(seconds.checked_mul(1000)?)),
            exchange: text("exchange").map(str::to_owned),
            routing_keys: keys
                .into_iter()
                .flatten()
                .filter_map(headers::as_text)
                .map(str::to_owned)
                .collect(),
            original_expiration: text("original-expiration").map(str::to_owned),
        })
    }

    /// The route that had brought the message to the queue.
    #[doc(hidden)]
    pub fn route(&self) -> Option<Route> {
        Route::checked(self.exchange.as_ref()?, self.routing_keys.first()?)
    }

    /// The entry as it is kept in `rehop-history`: what happened, and this route if one is given.
    pub(crate) fn summary(&self, route: Option<&Route>) -> AMQPValue {
        let mut entry = FieldTable::default();
        if let Some(route) = route {
            let keys = vec![AMQPValue::LongString(route.routing_key.as_str().into())];
            headers::put_text(&mut entry, "exchange", &route.exchange);
            headers::put(
                &mut entry,
                "routing-keys",
                AMQPValue::FieldArray(keys.into()),
            );
        }
        let short = |text| crate::text::truncate(text, crate::MAX_NAME_BYTES);
        headers::put_text(&mut entry, "queue", &short(&self.queue));
        headers::put_text(&mut entry, "reason", &short(self.reason.name()));
        headers::put_count(&mut entry, "count", self.count);
        if let Some(time) = self.time {
            headers::put(
                &mut entry,
                "time",
                AMQPValue::Timestamp(headers::since_epoch(time).as_secs()),
            );
        }
        AMQPValue::FieldTable(entry)
    }
}

impl DeathReason {
    /// The reason with this name in `x-death`.
    pub fn from_name(name: &str) -> Self {
        match name {
            "rejected" => Self::Rejected,
            "expired" => Self::Expired,
            "maxlen" => Self::MaxLength,
            "delivery_limit" => Self::DeliveryLimit,
            other => Self::Other(other.to_owned()),
        }
    }

    /// Its name in `x-death`.
    pub fn name(&self) -> &str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
            Self::Other(name) => name,
        }
    }
}

impl fmt::Display for DeathReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

pub(crate) fn read_list(headers: &FieldTable, name: &str) -> Vec<Death> {
    headers::tables(headers, name)
        .filter_map(Death::read)
        .collect()
}

/// How often `queue` rejected the message; `None` if a count is negative or no integer.
pub(crate) fn rejections(headers: &FieldTable, queue: &str) -> Option<u64> {
    headers::tables(headers, headers::DEATH)
        .filter(|entry| headers::text(entry, "queue") == Some(queue))
        .filter(|entry| headers::text(entry, "reason") == Some("rejected"))
        .try_fold(0u64, |sum, entry| {
            Some(sum.saturating_add(headers::count(entry, "count")?))
        })
}

/// Whether `x-death` is absent or shaped as the broker writes it. A 3.x broker goes on counting
/// in the header that it is given, so only this shape is safe to hand back with a nack.
pub(crate) fn is_regular(headers: &FieldTable, read: &[Death]) -> bool {
    /// More than any ladder and scheduler together produce.
    const MAX_ENTRIES: usize = 128;
    let Some(value) = headers.inner().get(headers::DEATH) else {
        return true;
    };
    let is_whole = |(index, death): (usize, &Death)| {
        death.time.is_some()
            && death.exchange.is_some()
            && !death.routing_keys.is_empty()
            && (1..=u32::MAX.into()).contains(&death.count)
            && !matches!(death.reason, DeathReason::Other(_))
            && !read[..index]
                .iter()
                .any(|other| other.queue == death.queue && other.reason == death.reason)
    };
    let has_broker_types = |entry: &FieldTable| {
        let field = |name| entry.inner().get(name);
        let is_text = |value| headers::as_text(value).is_some();
        matches!(field("count"), Some(AMQPValue::LongLongInt(_)))
            && field("routing-keys")
                .and_then(AMQPValue::as_array)
                .is_some_and(|keys| keys.into_iter().all(is_text))
            && field("original-expiration").is_none_or(|ttl| {
                headers::as_text(ttl).is_some_and(|ttl| ttl.parse::<u64>().is_ok())
            })
    };
    (1..=MAX_ENTRIES).contains(&read.len())
        && value.as_array().is_some_and(|all| all.len() == read.len())
        && read.iter().enumerate().all(is_whole)
        && headers::tables(headers, headers::DEATH).all(has_broker_types)
}
