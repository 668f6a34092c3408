//! Celery rejects a task, and writes no error on it.

use lapin::types::AMQPValue;

use super::{Format, Report, Source};

pub(super) static FORMAT: Format = Format {
    name: "Celery",
    read,
    clear: |table, _, _| {
        table.insert("retries".into(), AMQPValue::LongInt(0));
        // A worker acks an expired task without running it.
        table.insert("expires".into(), AMQPValue::Void);
        table.insert("eta".into(), AMQPValue::Void);
    },
};

fn read(source: &Source<'_>) -> Option<Report> {
    source.header("id").and(source.header("lang"))?;
    Some(Report {
        task: Some(source.owned("task")?),
        attempts: source.count("retries").unwrap_or(0).checked_add(1),
        retries_by_route: true,
        ..Report::default()
    })
}
