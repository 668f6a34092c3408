//! The `Maxretry` handler of Sneakers and Kicks. It moves the properties into the header
//! `retry_info`, or before version 3 wraps the whole message in JSON.

use base64::{Engine, engine::general_purpose::STANDARD};
use lapin::BasicProperties;
use rehop_core::{Death, DeathReason, Route};
use serde_json::Value;

use super::{
    Format, Report, Source,
    edit::remove_headers,
    json_properties::{plain, properties},
};

const HEADER: &str = "retry_info";
const DAMAGED: &str = "what Sneakers kept of the message cannot be read";

pub(super) static FORMAT: Format = Format {
    name: "Sneakers",
    read,
    clear: |table, _, _| remove_headers(table, |name| name == HEADER),
};

fn read(source: &Source<'_>) -> Option<Report> {
    let header = source.text(HEADER);
    let written = header.or_else(|| source.json_with("\"num_attempts\""))?;
    let info = match serde_json::from_str(written).ok()? {
        // The latest failure is first.
        Value::Array(all) => all.into_iter().next()?,
        info => info,
    };
    let text = |name: &str| info.get(name)?.as_str();
    let payload = match header {
        Some(_) => None,
        None => Some(text("failed_at").and(text("payload"))?),
    };
    let stack = match &info["backtrace"] {
        Value::Array(frames) => {
            Some(Vec::from_iter(frames.iter().filter_map(Value::as_str)).join("\n"))
        }
        joined => joined.as_str().map(|frames| frames.replace("', ", "'\n")),
    };
    let written = info.get("properties").filter(|it| !it.is_null());
    let (properties, body) = (written.map(read_properties), payload.map(decode));
    let is_damaged = matches!(properties, Some(None)) || matches!(body, Some(None));
    let properties = properties.flatten();
    let table = properties.as_ref().and_then(|it| it.headers().as_ref());
    let deaths = table.map(Death::read_all).unwrap_or_default();
    let rejection = deaths.iter().find(|it| it.reason == DeathReason::Rejected);
    let queue = rejection.map(|death| death.queue.as_str());
    Some(Report {
        class: text("error_class").map(str::to_owned),
        text: text("error_message").or(text("error")).map(str::to_owned),
        stack,
        time: text("failed_at").and_then(|time| time.parse().ok()),
        attempts: info["num_attempts"]
            .as_u64()
            .and_then(|it| it.try_into().ok()),
        queue: queue
            .or(source.error_queue.strip_suffix("-error"))
            .map(str::to_owned),
        // The move keeps the key.
        route: rejection
            .and_then(Death::route)
            .or(Route::checked("", &source.message.route.routing_key)),
        properties,
        body: body.flatten(),
        obstacle: is_damaged.then_some(DAMAGED),
        ..Report::default()
    })
}

/// An object, or in a wrapper that object as text, which may be Base64.
fn read_properties(written: &Value) -> Option<BasicProperties> {
    let Some(text) = written.as_str() else {
        return properties(written.as_object()?, plain);
    };
    let json = decode(text).unwrap_or_else(|| text.into());
    properties(&serde_json::from_slice(&json).ok()?, plain)
}

/// Ruby breaks Base64 into lines.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text.replace('\n', "")).ok()
}
