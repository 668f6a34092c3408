//! Dramatiq rejects a message into `QUEUE.XQ`. Its body is the one of the last retry, so the
//! traceback is that of the attempt before the last.

use rehop_core::Death;
use serde::Deserialize;
use serde_json::value::to_raw_value;

use super::{
    Format, Report, Source,
    edit::{edit_json, remove_keys},
};

const MARKS: [&str; 4] = ["retries", "traceback", "requeue_timestamp", "eta"];

pub(super) static FORMAT: Format = Format {
    name: "Dramatiq",
    read,
    clear: |_, body, queue| {
        edit_json(body, |message| {
            // A worker acks through the consumer of the queue that the body names.
            let name = to_raw_value(queue).ok();
            message.extend(name.map(|name| ("queue_name".to_owned(), name)));
            remove_keys(message, "options", &MARKS);
            true
        });
    },
};

#[derive(Deserialize)]
struct Body {
    queue_name: String,
    actor_name: String,
    options: Options,
}

#[derive(Deserialize)]
struct Options {
    retries: Option<u32>,
    traceback: Option<String>,
}

fn read(source: &Source<'_>) -> Option<Report> {
    let body: Body = serde_json::from_str(source.json_with("\"actor_name\"")?).ok()?;
    // A delayed message is in `QUEUE.DQ`, and fails there if its actor is unknown.
    let deaths = source
        .message
        .headers()
        .map(Death::read_all)
        .unwrap_or_default();
    let queue = match body.queue_name.strip_suffix(".DQ") {
        Some(queue) if deaths.iter().all(|it| it.queue != body.queue_name) => queue,
        _ => &body.queue_name,
    };
    Some(Report {
        task: Some(body.actor_name),
        stack: body.options.traceback,
        attempts: body.options.retries.unwrap_or(0).checked_add(1),
        queue: Some(queue.to_owned()),
        ..Report::default()
    })
}
