//! Rascal keeps its past in the table `rascal`, and republishes or forwards a message with it.

use lapin::types::{AMQPValue, FieldTable};
use rehop_core::{Route, headers};

use super::{Format, Report, Source, edit::remove_headers};

const HEADER: &str = "rascal";

pub(super) static FORMAT: Format = Format {
    name: "Rascal",
    read,
    // `recovery` may say to reject the message unseen. The consumer needs the other entries.
    clear: |table, _, _| {
        if let Some(mut own) = inner(table, HEADER).cloned() {
            remove_headers(&mut own, |name| ["recovery", "error"].contains(&name));
            table.insert(HEADER.into(), AMQPValue::FieldTable(own));
        }
    },
};

fn read(source: &Source<'_>) -> Option<Report> {
    let own = source.header(HEADER)?.as_field_table()?;
    let (error, queue) = (inner(own, "error"), headers::text(own, "originalQueue"));
    let code = error.and_then(|error| error.inner().get("code"));
    let code = code.and_then(|code| match headers::as_integer(code) {
        Some(number) => Some(number.to_string()),
        None => headers::as_text(code).map(str::to_owned),
    });
    let recovery = (inner(own, "recovery").zip(queue)).and_then(|(all, queue)| inner(all, queue));
    let counts = ["republished", "forwarded"].map(|name| headers::count(recovery?, name));
    let route =
        headers::text(own, "originalExchange").zip(headers::text(own, "originalRoutingKey"));
    Some(Report {
        class: code,
        text: error
            .and_then(|it| headers::text(it, "message"))
            .map(str::to_owned),
        attempts: (counts.into_iter().flatten().reduce(u64::saturating_add))
            .and_then(|retries| u32::try_from(retries).ok()?.checked_add(1)),
        queue: queue.map(str::to_owned),
        route: route.and_then(|(exchange, key)| Route::checked(exchange, key)),
        ..Report::default()
    })
}

fn inner<'a>(table: &'a FieldTable, name: &str) -> Option<&'a FieldTable> {
    table.inner().get(name)?.as_field_table()
}
