//! Symfony Messenger sends a message to its failure transport with stamps: in JSON headers, or by
//! default inside a body that PHP has serialised.

mod envelope;
mod php;

use jiff::Timestamp;
use serde_json::Value;

use self::envelope::Envelope;
use super::{Format, Report, Source, edit::remove_headers};

const HEADER_PREFIX: &str = "X-Message-Stamp-";
const ERROR: &str = "Symfony\\Component\\Messenger\\Stamp\\ErrorDetailsStamp";
const REDELIVERY: &str = "Symfony\\Component\\Messenger\\Stamp\\RedeliveryStamp";
/// With this one, a message that fails again is not sent to the failure transport, and is lost.
const SENT_TO_FAILURE: &str = "Symfony\\Component\\Messenger\\Stamp\\SentToFailureTransportStamp";
const DELAY: &str = "Symfony\\Component\\Messenger\\Stamp\\DelayStamp";
const MARKS: [&str; 4] = [ERROR, REDELIVERY, SENT_TO_FAILURE, DELAY];
const STUCK: &str =
    "its Symfony envelope cannot be rewritten, and with its stamps a second failure would lose it";

pub(super) static FORMAT: Format = Format {
    name: "Symfony Messenger",
    read,
    clear: |table, body, _| {
        remove_headers(table, |name| {
            (name.strip_prefix(HEADER_PREFIX)).is_some_and(|stamp| MARKS.contains(&stamp))
        });
        if let Some(cleared) = Envelope::read(body).and_then(|it| it.without(&MARKS)) {
            *body = cleared;
        }
    },
};

fn read(source: &Source<'_>) -> Option<Report> {
    if let Some(envelope) = Envelope::read(&source.message.body) {
        let stamps = envelope.stamps([ERROR, REDELIVERY, SENT_TO_FAILURE]);
        return Some(Report {
            obstacle: envelope.without(&MARKS).is_none().then_some(STUCK),
            ..report(source, &stamps)
        });
    }
    let table = source.message.headers()?.inner();
    table
        .keys()
        .find(|name| name.as_str().starts_with(HEADER_PREFIX))?;
    let stamps = [ERROR, REDELIVERY, SENT_TO_FAILURE].map(|stamp| {
        let json = source.text(&format!("{HEADER_PREFIX}{stamp}"));
        json.and_then(|it| serde_json::from_str(it).ok())
            .unwrap_or_default()
    });
    Some(report(source, &stamps))
}

/// Each list has its oldest stamp first.
fn report(source: &Source<'_>, [errors, redeliveries, sent]: &[Vec<Value>; 3]) -> Report {
    let error = errors.last().unwrap_or(&Value::Null);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let trace = ["trace_as_string", "traceAsString"].map(|it| text(&error["flattenException"][it]));
    let retries = redeliveries
        .iter()
        .filter_map(|it| it["retryCount"].as_u64());
    // The stamp names a transport, not a queue. The sender gives the queue as the routing key.
    let key = &source.message.route.routing_key;
    let names_queue = !sent.is_empty() && !key.is_empty() && key != source.error_queue;
    Report {
        class: text(&error["exceptionClass"]),
        text: text(&error["exceptionMessage"]),
        stack: trace.into_iter().flatten().next(),
        time: redeliveries
            .last()
            .and_then(|it| time(&it["redeliveredAt"])),
        attempts: retries
            .max()
            .and_then(|it| u32::try_from(it).ok()?.checked_add(1)),
        polls: true,
        queue: names_queue.then(|| key.clone()),
        ..Report::default()
    }
}

/// Text, or the fields of a `DateTimeImmutable`.
fn time(value: &Value) -> Option<Timestamp> {
    if let Some(text) = value.as_str() {
        return text.parse().ok();
    }
    let (date, zone) = (value["date"].as_str()?, value["timezone"].as_str()?);
    let in_zone = || {
        Some(
            date.parse::<jiff::civil::DateTime>()
                .ok()?
                .in_tz(zone)
                .ok()?
                .timestamp(),
        )
    };
    format!("{date}{zone}").parse().ok().or_else(in_zone)
}
