//! NServiceBus copies a message to one error queue for all endpoints. It records no attempts there.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::{Format, Report, Source, edit::remove_headers};

/// The starts of their names. A `Retries.Timestamp` of a day ago would rule out delayed retries.
const MARKS: [&str; 6] = [
    "NServiceBus.ExceptionInfo.",
    "NServiceBus.FailedQ",
    "NServiceBus.FLRetries",
    "NServiceBus.Retries",
    "NServiceBus.TimeOfFailure",
    "NServiceBus.Timeout.Expire",
];

pub(super) static FORMAT: Format = Format {
    name: "NServiceBus",
    read,
    clear: |table, _, _| remove_headers(table, |name| MARKS.iter().any(|it| name.starts_with(it))),
};

fn read(source: &Source<'_>) -> Option<Report> {
    Some(Report {
        queue: Some(source.owned("NServiceBus.FailedQ")?),
        class: source.owned("NServiceBus.ExceptionInfo.ExceptionType"),
        text: source.owned("NServiceBus.ExceptionInfo.Message"),
        stack: source.owned("NServiceBus.ExceptionInfo.StackTrace"),
        time: source.text("NServiceBus.TimeOfFailure").and_then(time),
        ..Report::default()
    })
}

fn time(text: &str) -> Option<Timestamp> {
    let time = DateTime::strptime("%Y-%m-%d %H:%M:%S:%f Z", text).ok()?;
    TimeZone::UTC.to_timestamp(time).ok()
}
