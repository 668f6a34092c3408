//! Other frameworks' error messages. The input is the headers as one line of JSON, and then the body.
#![no_main]

use rehop_broker::lapin::BasicProperties;
use rehop_core::Route;
use rehop_parking::{Filter, Lot, fuzzing};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    let headers = serde_json::from_slice(parts.next().unwrap_or_default());
    let table = headers.ok().and_then(|json| fuzzing::table(&json));
    let properties = BasicProperties::default().with_headers(table.unwrap_or_default());
    let (lot, body) = (
        Lot::foreign("orders_error"),
        parts.next().unwrap_or_default(),
    );
    let message = fuzzing::message(
        Route::new("errors", "orders"),
        properties,
        body.into(),
        &lot,
    );

    let details = message.details();
    serde_json::to_string(&details).expect("a message can be shown");
    let mut filter = Filter::default();
    (filter.group, filter.class) = (Some(message.group()), Some(details.summary.class));
    assert!(filter.matches(&message));

    let Some(restored) = fuzzing::restored(message, &lot) else {
        return;
    };
    // A mark that stayed would cost the message its attempts, or with Symfony lose it.
    let again = restored.details();
    let is_wrapper = matches!(again.framework.as_deref(), Some("EasyNetQ" | "Sneakers"));
    if again.framework == details.framework && !is_wrapper {
        assert!(again.stack.is_none() && again.summary.attempts.is_none_or(|count| count <= 1));
    }
});
