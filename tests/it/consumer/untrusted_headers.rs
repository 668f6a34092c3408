use lapin::types::{AMQPValue, FieldTable};
use rehop_broker::{Outgoing, Publisher};
use rehop_consumer::handler;
use rehop_tests::{Vhost, persistent, table, text};

use super::support::{Calls, Shop, record_of};

fn death(queue: &str, reason: &str, count: AMQPValue) -> AMQPValue {
    AMQPValue::FieldTable(table([
        ("queue", text(queue)),
        ("reason", text(reason)),
        ("count", count),
        ("exchange", text("events")),
        ("routing-keys", list([text("order.created")])),
        ("time", AMQPValue::Timestamp(1_700_000_000)),
    ]))
}

fn list<const N: usize>(values: [AMQPValue; N]) -> AMQPValue {
    AMQPValue::FieldArray(values.to_vec().into())
}

#[tokio::test]
async fn forged_and_broken_headers_end_in_the_parking_lot() {
    use AMQPValue::LongLongInt as Long;
    let deaths = |value| table([("x-death", value)]);
    let rejected = |count| deaths(list([death("orders", "rejected", count)]));
    let own = |name, value| table([("rehop-queue", text("orders")), (name, value)]);
    // The headers, the handler's calls, and the reason in the record.
    let mut cases: Vec<(FieldTable, usize, &str)> = vec![
        (deaths(text("not a list")), 4, "exhausted"),
        (deaths(list([])), 4, "exhausted"),
        (
            deaths(list([
                Long(1),
                AMQPValue::FieldTable(FieldTable::default()),
            ])),
            4,
            "exhausted",
        ),
        (
            deaths(list([death("elsewhere", "no such reason", Long(9))])),
            4,
            "exhausted",
        ),
        (
            deaths(list([death("orders.retry.1.10ms", "expired", Long(1))])),
            4,
            "exhausted",
        ),
        (rejected(AMQPValue::ShortInt(1)), 3, "exhausted"),
        (rejected(Long(2)), 2, "exhausted"),
        (rejected(Long(i64::MAX)), 0, "exhausted"),
        (rejected(Long(-1_000_000)), 0, "malformed"),
        (
            deaths(list([death("orders", "delivery_limit", Long(1))])),
            0,
            "delivery_limit",
        ),
        (
            table([("x-last-death-reason", text("expired"))]),
            4,
            "exhausted",
        ),
        (
            table([
                ("x-first-death-reason", text("maxlen")),
                ("x-first-death-queue", text("orders")),
            ]),
            4,
            "exhausted",
        ),
        (own("rehop-attempts", Long(i64::MIN)), 0, "malformed"),
        (
            own("rehop-attempts", AMQPValue::Double(1.5)),
            0,
            "malformed",
        ),
        (
            own("rehop-not-before", Long(99_999_999_999_999)),
            0,
            "malformed",
        ),
        (
            table([
                ("rehop-queue", text("orders")),
                ("rehop-exchange", text("")),
                ("rehop-routing-key", text("a\0b")),
            ]),
            4,
            "exhausted",
        ),
        (own("rehop-history", text("not a list")), 4, "exhausted"),
        (
            table([
                ("rehop-queue", text("orders")),
                ("rehop-exchange", text("")),
                ("rehop-routing-key", text(&"k".repeat(999))),
            ]),
            4,
            "exhausted",
        ),
        (
            table([
                ("rehop-queue", text("elsewhere")),
                ("rehop-attempts", Long(99)),
            ]),
            4,
            "exhausted",
        ),
    ];
    let shop = Shop::new("retry: {delays: [10ms, 20ms], attempts: 4}").await;
    // 3.13 takes this one, and then fails its own channel whenever it tries to deliver it.
    if !shop.version().starts_with("3.13") {
        cases.push((rejected(text("two")), 0, "malformed"));
    }
    let calls = Calls::default();
    let service = shop.serve(shop.orders(), calls.failing());
    let publisher = Publisher::new(shop.broker(), "forger");
    for (headers, expected_calls, reason) in cases {
        let before = calls.len();
        let forged = Outgoing::new("events", "order.created", Vec::new())
            .with_properties(persistent().with_headers(headers.clone()));
        if let Err(error) = publisher.publish(forged).await {
            // 3.13 alone reads a publisher's x-death, and closes the connection over a broken one.
            assert!(
                shop.version().starts_with("3.13") && headers.contains_key("x-death"),
                "{error}"
            );
            continue;
        }
        let (_, record) = shop.parked().await;
        assert_eq!(
            (calls.len() - before, record.reason.name()),
            (expected_calls, reason),
            "{headers:?}"
        );
    }

    let before = calls.len();
    shop.publish(
        "orders.return",
        "orders.after.2",
        "a key that a rung would give",
    )
    .await;
    shop.parked().await;
    assert_eq!(calls.len() - before, 4);
    service.stop().await;
}

#[tokio::test]
async fn a_message_forwarded_with_its_headers_gets_full_attempts_in_the_second_ladder() {
    let billing = "billing: {retry: {delays: [10ms, 20ms]}}";
    let shop = Shop::within(
        Vhost::new().await,
        "retry: {delays: [10ms, 20ms, 30ms]}",
        billing,
    )
    .await;
    let publisher = Publisher::new(shop.broker(), "forwarder");
    let orders = shop.serve(
        shop.orders(),
        handler(move |message| {
            let publisher = publisher.clone();
            async move {
                match message.attempt() {
                    // By the third attempt it carries both rehop's headers and the broker's.
                    1 => {
                        return Err(rehop_consumer::HandlerError::not_before(
                            std::time::Duration::from_millis(1),
                            "later",
                        ));
                    }
                    2 => return Err("again".into()),
                    _ => {}
                }
                assert!(
                    message.header("x-death").is_some()
                        && message.header("rehop-attempts").is_some()
                );
                let copy = Outgoing::new("", "billing", message.body().to_vec())
                    .with_properties(message.properties().clone());
                Ok(publisher.publish(copy).await?)
            }
        }),
    );
    let calls = Calls::default();
    let billing = shop.serve(shop.queue("billing"), calls.failing());
    shop.order("one").await;

    let record = record_of(&shop.take("billing.parked").await);
    orders.stop().await;
    billing.stop().await;
    assert_eq!(calls.attempts(), [1, 2, 3]);
    assert_eq!(
        (
            record.queue.as_str(),
            record.attempts,
            record.origin.routing_key.as_str()
        ),
        ("billing", 3, "billing")
    );
}

#[tokio::test]
async fn a_publishers_count_of_returns_parks_nothing() {
    let (shop, calls) = (
        Shop::new("retry: {delays: [10ms, 10ms]}").await,
        Calls::default(),
    );
    let service = shop.serve(shop.orders(), calls.failing());
    let forged = table([("x-acquired-count", AMQPValue::LongLongInt(50))]);
    shop.order_with("one", persistent().with_headers(forged))
        .await;
    shop.parked().await;
    service.stop().await;
    assert_eq!(calls.attempts(), [1, 2, 3]);
}
