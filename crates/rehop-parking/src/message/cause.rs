//! Why and when a message was parked, from the middleware's record, `x-death` or a framework's report.

use std::time::{Duration, SystemTime};

use lapin::types::FieldTable;
use rehop_core::{
    Death, DeathReason, Failure, FailureRecord, Journey, MAX_NAME_BYTES, headers, text::truncate,
    trace::Exception,
};

use super::{ParkedBy, RawMessage};
use crate::{
    Lot,
    formats::{Framed, Report},
    group::Wording,
    origin::is_failure,
};

/// The headers of MassTransit and Spring AMQP that the group ids of 0.1.0 rest on.
const FOREIGN_CLASS: &str = "MT-Fault-ExceptionType";
const FOREIGN_TEXTS: [&str; 2] = ["MT-Fault-Message", "x-exception-message"];

#[derive(Clone)]
pub(super) struct Cause {
    pub(super) parked_by: ParkedBy,
    pub(super) parked_at: Option<SystemTime>,
    pub(super) reason: String,
    pub(super) failure: Failure,
    pub(super) wording: Wording,
    pub(super) consumer: Option<String>,
}

impl Cause {
    pub(super) fn read(raw: &RawMessage, journey: &Journey) -> Self {
        let empty = FieldTable::default();
        let table = raw.headers().unwrap_or(&empty);
        // A copy has no `x-death`, so a death in the work queue is newer than any record.
        if let Some(death) = fatal_death(table, journey) {
            let fallback = || Failure::new(death.reason.name(), &describe(&death.reason));
            let recorded = recorded_failure(table, journey);
            let recorded = recorded.filter(|_| death.reason == DeathReason::Rejected);
            return Self {
                parked_by: ParkedBy::Broker,
                parked_at: journey.deaths().iter().filter_map(|death| death.time).max(),
                reason: truncate(death.reason.name(), MAX_NAME_BYTES).into(),
                wording: wording(&recorded),
                failure: recorded.unwrap_or_else(fallback),
                consumer: None,
            };
        }
        if let Some(record) = FailureRecord::read(table).filter(|it| it.queue == journey.queue()) {
            return Self {
                parked_by: ParkedBy::Middleware,
                parked_at: Some(record.parked_at),
                reason: truncate(record.reason.name(), MAX_NAME_BYTES).into(),
                failure: record.failure,
                wording: Wording::Application,
                consumer: Some(record.consumer),
            };
        }
        let published_at = raw.properties.timestamp().map(Duration::from_secs);
        let recorded = recorded_failure(table, journey);
        Self {
            parked_by: ParkedBy::Publisher,
            parked_at: published_at.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since)),
            reason: "unknown".to_owned(),
            wording: wording(&recorded),
            failure: recorded
                .unwrap_or_else(|| Failure::new("unknown", "its headers name no failure")),
            consumer: None,
        }
    }

    pub(super) fn with_report(mut self, Framed { format, report }: &Framed) -> Self {
        if self.parked_by == ParkedBy::Publisher {
            self.parked_at = report
                .time
                .and_then(|it| it.try_into().ok())
                .or(self.parked_at);
        } else if self.reason != DeathReason::Rejected.name() {
            // The broker's reason is newer than any error.
            return self;
        }
        if let Some(failure) = reported_failure(report) {
            (self.failure, self.wording) = (failure, Wording::Application);
        } else if let Some(task) = report
            .task
            .as_ref()
            .filter(|_| self.wording == Wording::Rehop)
        {
            let text = format!(
                "task {task} failed, and {} left no error on it",
                format.name
            );
            self.failure = Failure::new(&self.failure.class, &text);
        }
        self
    }
}

fn wording(recorded: &Option<Failure>) -> Wording {
    recorded
        .as_ref()
        .map_or(Wording::Rehop, |_| Wording::Application)
}

/// The reported class and text, followed by the exception that caused them if that is another.
fn reported_failure(report: &Report) -> Option<Failure> {
    let stack = report.stack.as_deref().unwrap_or_default();
    let first_line = stack
        .lines()
        .next()
        .filter(|it| !it.starts_with("Traceback"));
    let Some(root) = Exception::find(stack) else {
        let text = report
            .text
            .as_deref()
            .or(first_line.filter(|_| report.class.is_none()));
        let class = report.class.as_deref().or(text.and(Some("error")))?;
        return Some(Failure::new(class, text.unwrap_or_default()));
    };
    let class = report.class.as_deref().unwrap_or(root.class);
    let context = root
        .context
        .map(|class| format!(" (while handling {class})"));
    let message = format!("{}{}", root.message, context.unwrap_or_default());
    let outer = report
        .text
        .as_deref()
        .or(first_line.filter(|it| !it.contains(root.class)));
    let text = match outer {
        Some(text) if class == root.class && text.lines().next() == Some(&message) => {
            text.to_owned()
        }
        None if class == root.class => message,
        outer => {
            let outer = truncate(outer.unwrap_or_default(), Failure::MAX_TEXT_BYTES / 2);
            format!("{outer}\nCaused by: {}: {message}", root.class)
        }
    };
    Some(Failure::new(class, text.trim()))
}

/// The queue where a message of a foreign dead-letter queue failed.
///
/// A retry loop leaves entries for its wait queues too, so a consumer's failure counts before an
/// expiry, and the latest before an earlier one.
pub(super) fn failed_queue(table: &FieldTable, lot: &Lot) -> Option<String> {
    let last = headers::text(table, "x-last-death-queue");
    let death = Death::read_all(table)
        .into_iter()
        .filter(|death| death.queue != lot.queue())
        .max_by_key(|death| (is_failure(death), last == Some(&death.queue), death.time));
    let recorded = FailureRecord::read(table).map(|record| record.queue);
    let queue = match death {
        Some(death) if is_failure(&death) => Some(death.queue),
        other => recorded.or(other.map(|death| death.queue)),
    };
    queue.filter(|queue| queue.len() <= MAX_NAME_BYTES)
}

/// The way in which the message last left its work queue.
fn fatal_death<'a>(table: &FieldTable, journey: &'a Journey) -> Option<&'a Death> {
    let last = headers::text(table, "x-last-death-reason")
        .filter(|_| headers::text(table, "x-last-death-queue") == Some(journey.queue()));
    let deaths = journey.deaths().iter();
    deaths
        .filter(|death| death.queue == journey.queue())
        .max_by_key(|death| {
            let is_last = last == Some(death.reason.name());
            (is_last, death.time, death.reason != DeathReason::Rejected)
        })
}

fn recorded_failure(table: &FieldTable, journey: &Journey) -> Option<Failure> {
    let text = |name| headers::text(table, name);
    if text(headers::QUEUE) == Some(journey.queue())
        && let Some(class) = text(headers::ERROR_CLASS)
    {
        return Some(Failure::new(class, text(headers::ERROR).unwrap_or("")));
    }
    let error = FOREIGN_TEXTS.into_iter().find_map(text)?;
    Some(Failure::new(text(FOREIGN_CLASS).unwrap_or("error"), error))
}

fn describe(reason: &DeathReason) -> String {
    match reason {
        DeathReason::Rejected => "a consumer rejected it, and left no error".to_owned(),
        DeathReason::Expired => "it expired before a consumer handled it".to_owned(),
        DeathReason::MaxLength => "it was pushed out of a full queue".to_owned(),
        DeathReason::DeliveryLimit => {
            "it passed the delivery limit, so it may crash consumers".to_owned()
        }
        other => format!("the broker dead-lettered it as {other}"),
    }
}
