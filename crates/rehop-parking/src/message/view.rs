//! A message as it is shown to people, and as JSON.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use rehop_core::headers;
use serde::Serialize;
use serde_json::Value;

use super::{ParkedBy, ParkedMessage, properties::Properties, timestamp};
use crate::GroupId;

/// One line about a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Its `message_id`, or its fingerprint.
    pub id: String,
    /// The queue where it failed.
    pub queue: Option<String>,
    /// When it was parked.
    pub parked_at: Option<Timestamp>,
    /// Who parked it.
    pub parked_by: ParkedBy,
    /// Why.
    pub reason: String,
    /// Its failed attempts since it was published or replayed.
    pub attempts: Option<u32>,
    /// How often it was replayed.
    pub replays: u32,
    /// The class of its last error.
    pub class: String,
    /// The text of its last error.
    pub error: String,
    /// Its failure group.
    pub group: GroupId,
    /// The exchange that it first came through.
    pub exchange: String,
    /// The routing key that it first came with.
    pub routing_key: String,
    /// The size of its body.
    pub body_bytes: usize,
    /// Whether a replay has changed its body.
    pub edited: bool,
}

/// Everything about a message. Header types are simplified; an archive keeps them.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Details {
    /// The main facts.
    #[serde(flatten)]
    pub summary: Summary,
    /// When its first attempt failed.
    pub first_failed_at: Option<Timestamp>,
    /// The consumer that parked it.
    pub consumer: Option<String>,
    /// The queues that it has left, oldest first.
    pub history: Vec<HistoryEntry>,
    /// Its properties, without the headers.
    pub properties: BTreeMap<String, Value>,
    /// Its headers, without those that the other fields are read from.
    pub headers: BTreeMap<String, Value>,
    /// Its body, as the field `body` or `body_base64`.
    #[serde(flatten)]
    pub body: Body,
    /// The body that its consumer would read, where that is compressed or in a wrapper.
    pub decoded: Option<Decoded>,
    /// The framework that put it in this queue, if that is not rehop.
    pub framework: Option<String>,
    /// The stack trace that the framework recorded.
    pub stack: Option<String>,
    /// Why a replay would leave it, unless that is only because it names no queue.
    pub stays_because: Option<String>,
}

/// A body that was inflated, or taken out of a framework's wrapper.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Decoded {
    /// `gzip`, `deflate`, `zstd`, or the name of the framework.
    pub from: String,
    /// The result, at most 16 MiB if it was inflated.
    #[serde(flatten)]
    pub body: Body,
    /// Why that is not all of it.
    pub problem: Option<String>,
}

/// All the times that a message left one queue for one reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The queue.
    pub queue: String,
    /// The broker's reason.
    pub reason: String,
    /// How often.
    pub count: u64,
    /// The first time, to the second.
    pub first_at: Option<Timestamp>,
}

/// A body in a form that JSON can hold.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Body {
    /// It is UTF-8.
    #[serde(rename = "body")]
    Text(String),
    /// It is not, and this is its Base64.
    #[serde(rename = "body_base64")]
    Base64(String),
}

impl Body {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::Text(text.to_owned()),
            Err(_) => Self::Base64(STANDARD.encode(bytes)),
        }
    }
}

impl ParkedMessage {
    /// The main facts.
    pub fn summary(&self) -> Summary {
        Summary {
            id: self.id().into_owned(),
            queue: self.queue().map(str::to_owned),
            parked_at: self.parked_at(),
            parked_by: self.parked_by(),
            reason: self.reason().to_owned(),
            attempts: match self.report() {
                Some(report) if self.parked_by() == ParkedBy::Publisher => report.attempts,
                report => report
                    .and_then(|it| it.attempts)
                    .max(self.journey.failed_attempts()),
            },
            replays: self.replays(),
            class: self.failure().class.clone(),
            error: self.failure().text.clone(),
            group: self.group(),
            exchange: self.origin().exchange.clone(),
            routing_key: self.origin().routing_key.clone(),
            body_bytes: (self.labels.as_ref()).map_or(self.body().len(), |it| it.body_bytes),
            edited: self.is_edited(),
        }
    }

    /// Everything, with a copy of the body.
    pub fn details(&self) -> Details {
        let mut history: Vec<_> = (self.journey.history().iter())
            .map(|death| HistoryEntry {
                queue: death.queue.clone(),
                reason: death.reason.to_string(),
                count: death.count,
                first_at: death.time.and_then(timestamp),
            })
            .collect();
        // Within one second, a failure comes before the wait that follows it.
        history.sort_by_key(|entry| {
            (
                entry.first_at,
                entry.reason != "rejected",
                entry.queue.clone(),
            )
        });
        let properties = serde_json::to_value(Properties::of(self.properties()));
        let is_own = self
            .raw
            .headers()
            .and_then(|all| headers::text(all, headers::QUEUE));
        let is_own = is_own == self.queue();
        let headers = self.raw.headers().into_iter().flatten();
        Details {
            summary: self.summary(),
            first_failed_at: self.journey.first_failed_at().and_then(timestamp),
            consumer: self.cause.consumer.clone(),
            history,
            properties: properties
                .and_then(serde_json::from_value)
                .unwrap_or_default(),
            headers: headers
                .filter(|(name, _)| !is_shown_elsewhere(name.as_str(), is_own))
                .map(|(name, value)| (name.to_string(), headers::to_json(value, binary)))
                .collect(),
            body: Body::of(self.body()),
            decoded: self.content().map(|content| Decoded {
                from: content.from.to_owned(),
                body: Body::of(&content.bytes),
                problem: content.problem,
            }),
            framework: (self.findings.framed.as_ref()).map(|it| it.format.name.to_owned()),
            stack: self.report().and_then(|report| report.stack.clone()),
            stays_because: self.findings.doubt.as_ref().map(ToString::to_string),
        }
    }

    fn is_edited(&self) -> bool {
        self.own_properties()
            .headers()
            .as_ref()
            .is_some_and(|table| {
                table.contains_key(headers::EDITED)
                    && headers::text(table, headers::QUEUE) == self.queue()
            })
    }

    /// A header's value as it is typed on a command line: text as it is, anything else as JSON.
    pub(crate) fn header_text(&self, name: &str) -> Option<Cow<'_, str>> {
        let tables = [self.properties(), self.own_properties()].map(|it| it.headers().as_ref());
        let value = (tables.into_iter().flatten()).find_map(|table| table.inner().get(name))?;
        let as_json = || match headers::to_json(value, binary) {
            Value::String(text) => text.into(),
            other => other.to_string().into(),
        };
        Some(headers::as_text(value).map_or_else(as_json, Cow::Borrowed))
    }
}

fn is_shown_elsewhere(name: &str, is_own: bool) -> bool {
    let has_no_field = [
        headers::EXPIRATION,
        headers::USER_ID,
        headers::CC,
        headers::EDITED,
    ]
    .contains(&name);
    headers::is_from_broker(name) || (is_own && headers::is_from_rehop(name) && !has_no_field)
}

fn binary(bytes: &[u8]) -> Value {
    match Body::of(bytes) {
        Body::Text(text) => text.into(),
        Body::Base64(text) => format!("base64:{text}").into(),
    }
}
