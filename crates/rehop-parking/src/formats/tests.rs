//! Messages as each framework's source says that it writes them.

use lapin::BasicProperties;
use rehop_core::{Route, headers};
use serde_json::{Value, json};

use super::json_properties::{plain, table};
use crate::{Details, Lot, ParkedMessage, message::RawMessage};

const DOT_NET: &str = "System.TimeoutException: too slow\r\n   at Shop.Handler.Handle(Order m)";
const AT_FOUR: &str = "2026-03-01T04:00:00Z";

fn in_queue(lot: &str, key: &str, headers: Value, body: &str) -> ParkedMessage {
    let raw = RawMessage {
        route: Route::new(lot, key),
        properties: BasicProperties::default().with_headers(table(&headers, plain).unwrap()),
        body: body.into(),
    };
    ParkedMessage::read(raw, &Lot::foreign(lot))
}

fn rejected_by(queue: &str) -> Value {
    json!([{"queue": queue, "reason": "rejected", "count": 1, "exchange": "", "routing-keys": [queue]}])
}

/// The framework, queue, route, attempts and error, on one line.
fn facts(message: &ParkedMessage) -> String {
    let Details {
        summary: it,
        framework,
        ..
    } = message.details();
    let (framework, queue) = (framework.unwrap_or_default(), it.queue.unwrap_or_default());
    let (route, attempts) = (format!("{}/{}", it.exchange, it.routing_key), it.attempts);
    format!(
        "{framework} {queue} {route} {attempts:?} {}: {}",
        it.class, it.error
    )
}

fn second(message: &ParkedMessage) -> String {
    format!("{:.0}", message.parked_at().unwrap())
}

fn restored(message: ParkedMessage) -> RawMessage {
    assert!(message.target().is_some());
    message.into_restored().0
}

/// The application's headers and the body that a replay sends.
fn replayed(message: ParkedMessage) -> (Value, String) {
    let raw = restored(message);
    let own = headers::of_application(raw.headers().unwrap());
    let own = headers::table_to_json(&own, |_| Value::Null);
    (own.into(), String::from_utf8(raw.body).unwrap())
}

#[test]
fn masstransit() {
    let mut headers = json!({
        "MT-Reason": "fault", "MT-Fault-Address": "rabbitmq://b/faults", "MT-Fault-RetryCount": 3,
        "MT-Fault-ExceptionType": "System.TimeoutException", "MT-Fault-Message": "too slow",
        "MT-Fault-StackTrace": "at Shop.Consumer.Consume(C c)", "MT-Redelivery-Count": 1,
        "MT-Fault-Timestamp": "2026-03-01T04:00:00.1234567Z",
    });
    let body = r#"{"headers":{"MT-Redelivery-Count":1,"a":2},"message":{"n":1.10}}"#;
    let message = in_queue("orders_error", "eu", headers.clone(), body);
    assert_eq!(
        facts(&message),
        "MassTransit orders orders/eu Some(8) System.TimeoutException: too slow"
    );
    assert_eq!(second(&message), AT_FOUR);
    let body = r#"{"headers":{"a":2},"message":{"n":1.10}}"#.into();
    assert_eq!(
        replayed(message),
        (json!({"MT-Fault-Address": "rabbitmq://b/faults"}), body)
    );
    for (address, queue) in [
        ("rabbitmq://b/submit-order?bind=true", "submit-order"),
        (
            "rabbitmqs://b:5671/my%2Fshop/Shop:Submit%20Order",
            "Shop:Submit Order",
        ),
        ("rabbitmq://b/shop/submit?bind=true&queue=other", "other"),
    ] {
        headers["MT-Fault-InputAddress"] = address.into();
        assert_eq!(
            in_queue("errors", "", headers.clone(), "").queue(),
            Some(queue)
        );
    }
    let skipped = in_queue(
        "orders_skipped",
        "",
        json!({"MT-Reason": "dead-letter"}),
        "",
    );
    assert_eq!(
        (skipped.queue(), &*skipped.failure().class),
        (Some("orders"), "skipped")
    );
}

#[test]
fn nservicebus() {
    let headers = json!({
        "NServiceBus.MessageId": "m", "NServiceBus.FailedQ": "Sales",
        "NServiceBus.ExceptionInfo.ExceptionType": "Shop.JobException",
        "NServiceBus.ExceptionInfo.Message": "it failed",
        "NServiceBus.ExceptionInfo.StackTrace": format!("Shop.JobException: it failed\r\n ---> {DOT_NET}"),
        "NServiceBus.TimeOfFailure": "2026-03-01 04:00:00:123456 Z", "NServiceBus.Retries.Timestamp": "",
    });
    let message = in_queue("error", "", headers, "{}");
    let error = "Shop.JobException: it failed\nCaused by: System.TimeoutException: too slow";
    assert_eq!(
        facts(&message),
        format!("NServiceBus Sales /Sales None {error}")
    );
    assert_eq!(second(&message), AT_FOUR);
    assert_eq!(replayed(message).0, json!({"NServiceBus.MessageId": "m"}));
}

#[test]
fn rebus() {
    let first = "System.FormatException: earlier\r\n   at A.B()\r\n\r\n";
    for details in [
        format!(
            "2 unhandled exceptions: 03/01/2026 04:00:00 +00:00: {first}03/01/2026 04:00:01 +00:00: {DOT_NET}"
        ),
        "2 unhandled exceptions: 3/1/2026 4:00:00 AM -05:00: System.TimeoutException: too slow"
            .into(),
        "2 unhandled exceptions: System.TimeoutException: too slow".into(),
    ] {
        let headers = json!({"rbs2-msg-id": "m", "rbs2-source-queue": "sales", "rbs2-error-details": details, "rbs2-delivery-count": "9"});
        let message = in_queue("error", "error", headers, "{}");
        assert_eq!(
            facts(&message),
            "Rebus sales /sales Some(2) System.TimeoutException: too slow"
        );
        assert_eq!(replayed(message).0, json!({"rbs2-msg-id": "m"}));
    }
}

#[test]
fn spring() {
    let stack = "a.ListenerExecutionFailedException: threw\n\tat a.B.c(B.java:1)\nCaused by: java.lang.IllegalStateException: too slow\n\t... 12 more";
    let headers = json!({
        "__TypeId__": "shop.Order", "x-original-exchange": "orders", "x-original-routingKey": "order.created",
        "x-exception-message": "too slow", "x-exception-stacktrace": stack, "retry-count": 1,
    });
    let mut raw = in_queue("", "", headers.clone(), "").raw;
    raw.route = Route::new("DLX", "orders.billing");
    let from_stream = ParkedMessage::read(raw, &Lot::foreign("orders.billing.dlq"));
    let expected = "Spring AMQP orders.billing orders/order.created Some(1) java.lang.IllegalStateException: too slow";
    assert_eq!(facts(&from_stream), expected);
    assert_eq!(replayed(from_stream).0, json!({"__TypeId__": "shop.Order"}));

    let unresolved = in_queue("failed", "error.order.created", headers, "");
    assert!(unresolved.findings.depends_on_routes && unresolved.target().is_none());
    let federated = json!({"x-original-exchange": "orders", "x-original-routing-key": "k"});
    assert_eq!(
        in_queue("failed", "", federated, "").details().framework,
        None
    );
}

#[test]
fn rascal() {
    let kept = json!({"originalQueue": "a.b", "originalExchange": "events", "originalRoutingKey": "order.created"});
    let mut own = kept.clone();
    own["error"] = json!({"message": "too slow", "code": "ETIMEDOUT"});
    own["recovery"] = json!({"a.b": {"republished": 3, "immediateNack": true}});
    let message = in_queue(
        "dead",
        "a.b",
        json!({"rascal": own, "x-death": rejected_by("a.b")}),
        "",
    );
    assert_eq!(
        facts(&message),
        "Rascal a.b events/order.created Some(4) ETIMEDOUT: too slow"
    );
    // The queue's dead letters are known to be kept with this key.
    assert_eq!(message.journey.origin().routing_key, "a.b");
    assert_eq!(replayed(message).0, json!({"rascal": kept}));
}

#[test]
fn wolverine() {
    let headers = json!({
        "source": "Shop", "attempts": "3", "exception-type": "System.TimeoutException", "exception-message": "too slow",
        "failed-at": "1772337600123", "original-destination": "rabbitmq://queue/orders", "deliver-by": "",
    });
    let message = in_queue("dead", "", headers, "");
    assert_eq!(
        facts(&message),
        "Wolverine orders /orders Some(3) System.TimeoutException: too slow"
    );
    assert_eq!(second(&message), AT_FOUR);
    assert_eq!(replayed(message).0, json!({"source": "Shop"}));
    let rejected = json!({"attempts": "3", "sent-at": "", "x-death": rejected_by("orders")});
    assert_eq!(
        replayed(in_queue("dead", "", rejected, "")).0,
        json!({"sent-at": ""})
    );
}

#[test]
fn easynetq() {
    let wrapper = |message: &str, properties: &Value| {
        let wrapper = json!({
            "RoutingKey": "order.created", "Exchange": "Shop.Order", "Queue": "orders", "Exception": DOT_NET,
            "Message": message, "DateTime": "2026-03-01T04:00:00.1234567Z", "BasicProperties": properties,
        });
        in_queue("errors", "", json!({}), &wrapper.to_string())
    };
    let old = json!({"Type": "Shop.Order", "TypePresent": true, "Priority": 0, "PriorityPresent": false, "AppId": null, "Headers": {"tenant": "acme"}});
    let new =
        json!({"Type": "Shop.Order", "Headers": {"tenant": {"Type": 14, "Value": "YWNtZQ=="}}});
    let properties = BasicProperties::default()
        .with_type("Shop.Order".into())
        .with_headers(table(&json!({"tenant": "acme"}), plain).unwrap());
    for message in [wrapper(r#"{"Id":1}"#, &old), wrapper("eyJJZCI6MX0=", &new)] {
        assert_eq!(
            facts(&message),
            "EasyNetQ orders Shop.Order/order.created None System.TimeoutException: too slow"
        );
        assert_eq!(second(&message), AT_FOUR);
        assert_eq!(message.header_text("tenant").unwrap(), "acme");
        let raw = restored(message);
        assert_eq!(
            (&*raw.body, &raw.properties),
            (&br#"{"Id":1}"#[..], &properties)
        );
    }
    for unusable in [
        wrapper("\u{1f}\u{fffd}", &new),
        wrapper("{}", &json!({"Type": 7})),
    ] {
        assert_eq!(
            (unusable.queue(), unusable.target()),
            (Some("orders"), None)
        );
    }
}

#[test]
fn sneakers() {
    let death = json!([{"queue": "orders", "reason": "rejected", "count": 5, "exchange": "sneakers", "routing-keys": ["o"]}]);
    let mut info = json!({
        "error": "too slow", "error_class": "Timeout::Error", "error_message": "too slow", "num_attempts": 6,
        "failed_at": "2026-03-01T05:00:00+01:00", "backtrace": ["/app/worker.rb:9:in 'work'"],
        "properties": {"content_type": "application/json", "headers": {"tenant": 7, "x-death": death}},
    });
    let new = in_queue("shared", "o", json!({"retry_info": info.to_string()}), "{}");
    info["payload"] = "e3\n0=\n".into();
    for message in [new, in_queue("shared", "o", json!({}), &info.to_string())] {
        assert_eq!(
            facts(&message),
            "Sneakers orders sneakers/o Some(6) Timeout::Error: too slow"
        );
        assert_eq!(second(&message), AT_FOUR);
        assert!(
            restored(message.clone())
                .properties
                .content_type()
                .is_some()
        );
        assert_eq!(replayed(message), (json!({"tenant": 7}), "{}".into()));
    }
    let bare = in_queue(
        "mail-error",
        "o",
        json!({"retry_info": r#"[{"error":"reject"}]"#}),
        "",
    );
    assert_eq!(facts(&bare), "Sneakers mail /o None error: reject");
}

#[test]
fn dramatiq_keeps_every_digit_and_names_the_queue_that_it_goes_to() {
    let body = r#"{"queue_name":"a","actor_name":"ship","args":[1.10,123456789012345678901234],"options":{"retries":3,"max_age":9}}"#;
    let raw = in_queue("", "", json!({"x-death": rejected_by("a")}), body).raw;
    let message = ParkedMessage::read(raw, &Lot::foreign_of("a.XQ", "b"));
    assert_eq!(message.findings.overridden_queue.as_deref(), Some("a"));
    let expected = r#"{"actor_name":"ship","args":[1.10,123456789012345678901234],"options":{"max_age":9},"queue_name":"b"}"#;
    assert_eq!(replayed(message).1, expected);
}

#[test]
fn a_symfony_envelope_loses_its_stamps_and_keeps_its_references() {
    let text = |text: &str| format!("s:{}:\"{text}\";", text.len());
    let envelope = |stamps: &str, message: &str| {
        let class = "Symfony\\Component\\Messenger\\Envelope";
        let [stamps_key, message_key] =
            ["stamps", "message"].map(|it| text(&format!("\0{class}\0{it}")));
        let plain = format!("O:36:\"{class}\":2:{{{stamps_key}{stamps}{message_key}{message}}}");
        plain
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\0', "\\0")
    };
    let sent = text("Symfony\\Component\\Messenger\\Stamp\\SentToFailureTransportStamp");
    // The envelope is value 1 and its stamps 2, this stamp 3 to 5, and the message 6.
    let stamps = format!("a:1:{{{sent}a:1:{{i:0;O:1:\"S\":1:{{s:1:\"n\";s:5:\"async\";}}}}}}");
    let order = |number| format!("O:1:\"M\":2:{{s:1:\"a\";O:1:\"C\":0:{{}}s:1:\"b\";r:{number};}}");
    let failed =
        |message: &str| in_queue("failed", "orders", json!({}), &envelope(&stamps, message));
    assert_eq!(replayed(failed(&order(7))).1, envelope("a:0:{}", &order(4)));
    for unusable in [&*order(4), "C:1:\"M\":4:{r:7;}", "O:1:\"M\":9:{"] {
        assert!(
            failed(unusable)
                .details()
                .stays_because
                .unwrap()
                .contains("Symfony envelope")
        );
    }
}

#[test]
fn of_two_frameworks_the_later_failure_holds_and_without_times_neither() {
    let mut headers = json!({
        "MT-Reason": "fault", "MT-Fault-InputAddress": "queue:old", "MT-Fault-Timestamp": AT_FOUR,
        "NServiceBus.FailedQ": "new",
    });
    let why = in_queue("error", "", headers.clone(), "")
        .details()
        .stays_because;
    assert!(why.unwrap().contains(r#"["new", "old"]"#));
    for (hour, queue) in [("05", "new"), ("03", "old")] {
        headers["NServiceBus.TimeOfFailure"] = format!("2026-03-01 {hour}:00:00:000000 Z").into();
        assert_eq!(
            in_queue("error", "", headers.clone(), "").target(),
            Some(queue)
        );
    }
}

#[test]
fn a_stale_name_or_the_error_queue_s_own_is_no_target() {
    let skipped = json!({"MT-Reason": "dead-letter", "MT-Fault-InputAddress": "queue:old"});
    assert_eq!(
        in_queue("new_skipped", "", skipped, "").target(),
        Some("new")
    );
    let own = json!({"NServiceBus.FailedQ": "error"});
    assert_eq!(in_queue("error", "", own, "").target(), None);
}

#[test]
fn the_cause_is_where_it_failed_whichever_queue_the_user_names() {
    let message = in_queue("dead", "", json!({"x-death": rejected_by("a")}), "");
    let elsewhere = ParkedMessage::read(message.raw.clone(), &Lot::foreign_of("dead", "b"));
    assert_eq!(
        (elsewhere.target(), elsewhere.failure()),
        (Some("b"), message.failure())
    );
}

#[test]
fn another_service_s_error_message_is_left_as_it_is_in_a_parking_lot() {
    let headers = json!({"NServiceBus.FailedQ": "Sales", "x-death": rejected_by("error")});
    let message = ParkedMessage::read(in_queue("", "", headers, "").raw, &Lot::of("error"));
    assert_eq!(
        (message.target(), message.details().framework),
        (Some("error"), None)
    );
}
