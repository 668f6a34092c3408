//! Wolverine rejects a message, or in its interop mode copies it with the exception.

use jiff::Timestamp;
use percent_encoding::percent_decode_str;

use super::{Format, Report, Source, edit::remove_headers};

/// `attempts` picks the next retry rule, and the consumer drops a message past its `deliver-by`.
const MARKS: [&str; 7] = [
    "attempts",
    "deliver-by",
    "exception-message",
    "exception-stack",
    "exception-type",
    "failed-at",
    "original-destination",
];

pub(super) static FORMAT: Format = Format {
    name: "Wolverine",
    read,
    clear: |table, _, _| remove_headers(table, |name| MARKS.contains(&name)),
};

fn read(source: &Source<'_>) -> Option<Report> {
    // Anyone could choose one of these names.
    let pairs = [
        ["exception-type", "exception-message"],
        ["attempts", "sent-at"],
    ];
    (pairs.iter()).find(|pair| pair.iter().all(|name| source.header(name).is_some()))?;
    let destination = source.text("original-destination");
    let queue = destination.and_then(|uri| Some(uri.split_once("://queue/")?.1));
    let millis = source.text("failed-at").and_then(|text| text.parse().ok());
    Some(Report {
        class: source.owned("exception-type"),
        text: source.owned("exception-message"),
        stack: source.owned("exception-stack"),
        time: millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()),
        attempts: source.count("attempts").filter(|count| *count > 0),
        queue: queue.map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned()),
        ..Report::default()
    })
}
