//! MassTransit moves a message to `QUEUE_error`, or to `QUEUE_skipped` if no consumer takes its type.

use percent_encoding::percent_decode_str;
use rehop_core::Route;

use super::{
    Format, Report, Source,
    edit::{edit_json, remove_headers, remove_keys},
};

const REDELIVERIES: &str = "MT-Redelivery-Count";

pub(super) static FORMAT: Format = Format {
    name: "MassTransit",
    read,
    clear: |table, body, _| {
        // `MT-Fault-Address` is the sender's, and says where faults go.
        remove_headers(table, |name| {
            name.starts_with("MT-Fault-") && name != "MT-Fault-Address"
                || [REDELIVERIES, "MT-Reason"].contains(&name)
        });
        // The consumer reads the count from the envelope.
        edit_json(body, |it| remove_keys(it, "headers", &[REDELIVERIES]));
    },
};

fn read(source: &Source<'_>) -> Option<Report> {
    let class = source.owned("MT-Fault-ExceptionType");
    let text = source.owned("MT-Fault-Message");
    let reason = source.text("MT-Reason");
    if class.is_none() && text.is_none() && reason.is_none() {
        return None;
    }
    let is_skipped = reason == Some("dead-letter");
    let by_name = ["_error", "_skipped"].map(|end| source.error_queue.strip_suffix(end));
    let by_name = by_name.into_iter().flatten().next();
    let (vhost, queue) = source
        .text("MT-Fault-InputAddress")
        // A skip writes none, so it would be that of an earlier fault.
        .filter(|_| !is_skipped)
        .and_then(address)
        .unzip();
    let queue = queue.or(by_name.map(str::to_owned));
    let retries = ["MT-Fault-RetryCount", REDELIVERIES].map(|name| source.count(name).unwrap_or(0));
    let mut report = Report {
        time: source
            .text("MT-Fault-Timestamp")
            .and_then(|it| it.parse().ok()),
        stack: source.owned("MT-Fault-StackTrace"),
        attempts: Some(
            retries[0]
                .saturating_add(1)
                .saturating_mul(retries[1].saturating_add(1)),
        ),
        // The endpoint's own error queue is beside it, whatever the address calls the vhost.
        vhost: vhost.flatten().filter(|_| queue.as_deref() != by_name),
        // Each endpoint has an exchange of its name, and the move keeps the key.
        route: (queue.as_ref())
            .and_then(|it| Route::checked(it, &source.message.route.routing_key)),
        class,
        text,
        queue,
        ..Report::default()
    };
    if is_skipped {
        report.class = Some("skipped".to_owned());
        report.text = Some("its endpoint has no consumer for its type".to_owned());
    }
    Some(report)
}

/// The vhost and the queue of `rabbitmq://host/vhost/name?queue=other`.
fn address(text: &str) -> Option<(Option<String>, String)> {
    let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let (path, query) = text.split_once('?').unwrap_or((text, ""));
    let path = match path.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?.1,
        None => path.split_once(':')?.1,
    };
    let (vhost, name) = path.rsplit_once('/').unwrap_or(("", path));
    let queue = query
        .split('&')
        .find_map(|pair| pair.strip_prefix("queue="));
    let vhost = Some(vhost).filter(|it| !it.is_empty());
    Some((vhost.map(decode), decode(queue.unwrap_or(name))))
}
