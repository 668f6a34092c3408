//! Spring AMQP's `RepublishMessageRecoverer`, and Spring Cloud Stream's `republishToDlq`.

use rehop_core::Route;

use super::{Format, Report, Source, edit::remove_headers};

const EXCHANGE: &str = "x-original-exchange";
/// Federation writes `x-original-routing-key`, which says nothing of a failure.
const KEY: &str = "x-original-routingKey";
const TEXT: &str = "x-exception-message";
const STACK: &str = "x-exception-stacktrace";
const RETRIES: &str = "retry-count";

pub(super) static FORMAT: Format = Format {
    name: "Spring AMQP",
    read,
    clear: |table, _, _| {
        remove_headers(table, |name| {
            [EXCHANGE, KEY, TEXT, STACK, RETRIES].contains(&name)
        });
    },
};

fn read(source: &Source<'_>) -> Option<Report> {
    [KEY, TEXT, STACK]
        .into_iter()
        .find_map(|it| source.header(it))?;
    // Spring Cloud Stream sends it to `DLX` with the name of its queue.
    let sent = &source.message.route;
    let group = source.error_queue.strip_suffix(".dlq");
    let is_from_stream =
        sent.exchange.ends_with("DLX") && group.is_some_and(|it| sent.routing_key.starts_with(it));
    let route = source.text(EXCHANGE).zip(source.text(KEY));
    Some(Report {
        text: source.owned(TEXT),
        stack: source.owned(STACK),
        attempts: source.count(RETRIES).filter(|count| *count > 0),
        queue: (is_from_stream && sent.routing_key != source.error_queue)
            .then(|| sent.routing_key.clone()),
        route: route.and_then(|(exchange, key)| Route::checked(exchange, key)),
        ..Report::default()
    })
}
