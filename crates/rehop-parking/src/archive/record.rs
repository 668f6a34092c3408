//! One line of an archive.

use std::io;

use base64::{Engine, engine::general_purpose::STANDARD};
use lapin::types::ShortString;
use rehop_core::{Route, headers::changes_with_looks};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::value;
use crate::{
    ParkedMessage,
    message::{Properties, RawMessage, sendable},
};

pub(super) const VERSION: u64 = 1;
/// Escapes can make text six times as long, and the record must stay short enough to be read back.
pub(super) const MAX_TEXT_BYTES: usize = super::read::MAX_RECORD_BYTES / 8;

/// More control characters than this go as Base64, which takes far less memory than their escapes.
const MAX_ESCAPES: usize = 1 << 20;

/// Every line carries the version, so that an archive can be cut up and joined with line tools.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Record {
    version: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) end: bool,
    /// For people and `jq`. An import reads these facts from the headers.
    #[serde(skip_serializing_if = "Option::is_none")]
    about: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exchange: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    routing_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    properties: Option<Properties>,
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

fn is_plain(text: &str) -> bool {
    let escapes = || {
        text.chars()
            .filter(|c| c.is_control() && !matches!(c, '\n' | '\r' | '\t'))
    };
    text.len() <= MAX_ESCAPES
        || text.len() <= MAX_TEXT_BYTES && escapes().nth(MAX_ESCAPES).is_none()
}

impl Record {
    pub(super) fn has_body(&self) -> bool {
        self.body.is_some() || self.body_base64.is_some()
    }

    pub(super) fn of(message: &ParkedMessage) -> io::Result<Self> {
        let raw = &message.raw;
        let mut headers = raw
            .headers()
            .map(|all| value::of_table(all, 0))
            .transpose()?;
        if let Some(headers) = &mut headers {
            headers.retain(|name, _| !changes_with_looks(name));
        }
        let (body, body_base64) = match str::from_utf8(&raw.body) {
            Ok(text) if is_plain(text) => (Some(text.to_owned()), None),
            _ => (None, Some(STANDARD.encode(&raw.body))),
        };
        Ok(Self {
            version: VERSION,
            end: false,
            about: Some(json!({
                "id": message.id(),
                "queue": message.queue(),
                "parked_at": message.parked_at(),
                "reason": message.reason(),
                "class": message.failure().class,
            })),
            exchange: Some(raw.route.exchange.clone()),
            routing_key: Some(raw.route.routing_key.clone()),
            properties: Some(Properties::of(&raw.properties)),
            headers,
            body,
            body_base64,
        })
    }

    pub(super) fn end() -> Self {
        Self {
            version: VERSION,
            end: true,
            ..Self::default()
        }
    }

    pub(super) fn into_message(self) -> Result<RawMessage, String> {
        let body = match (self.body, self.body_base64) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(text)) => (STANDARD.decode(text))
                .map_err(|error| format!("`body_base64` is not Base64: {error}"))?,
            _ => return Err("a message needs one of `body` and `body_base64`".to_owned()),
        };
        let mut properties = self.properties.unwrap_or_default().restore()?;
        if let Some(headers) = &self.headers {
            properties = properties.with_headers(value::to_table(headers, 0)?);
        }
        // An import sends the key, but not the exchange.
        let exchange = ShortString::try_new(self.exchange.unwrap_or_default())
            .map_err(|_| "`exchange` is longer than 255 bytes")?;
        let routing_key = sendable(&self.routing_key.unwrap_or_default())
            .map_err(|why| format!("`routing_key` {why}"))?;
        Ok(RawMessage {
            route: Route::new(exchange, routing_key),
            properties,
            body,
        })
    }
}
