use std::time::Duration;

use rehop_consumer::{DeathReason, HandlerError, ParkReason, handler, json_handler};
use rehop_tests::{Vhost, persistent, table, text};

use super::support::{Calls, Service, Shop};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The broker counts whole milliseconds, so a gap may look one short.
fn assert_at_least(gaps: Vec<u128>, delays: &[u128]) {
    assert_eq!(gaps.len(), delays.len());
    assert!(
        gaps.iter()
            .zip(delays)
            .all(|(gap, delay)| gap + 1 >= *delay),
        "{gaps:?} against {delays:?}"
    );
}

#[tokio::test]
async fn failures_climb_the_ladder_by_nacks_alone_and_are_then_parked() {
    for kind in ["quorum", "classic"] {
        let shop = Shop::new(&format!(
            "type: {kind}, retry: {{delays: [50ms, 150ms, 300ms]}}"
        ))
        .await;
        let calls = Calls::default();
        let service = shop.serve(shop.orders(), calls.failing());
        shop.order_with("one", persistent().with_message_id("order-1".into()))
            .await;

        let (_, record) = shop.parked().await;
        service.stop().await;
        assert_eq!(calls.attempts(), [1, 2, 3, 4]);
        assert_at_least(calls.gaps(), &[50, 150, 300]);
        assert_eq!(
            calls.map(|m| format!("{} {} {:?}", m.exchange(), m.routing_key(), m.id())),
            [r#"events order.created Some("order-1")"#; 4]
        );
        assert_eq!(
            calls.map(|m| m.header("rehop-attempts").is_some()),
            [false; 4],
            "nothing was republished"
        );
        let rejections = calls.map(|m| {
            m.history()
                .iter()
                .filter(|death| death.reason == DeathReason::Rejected)
                .map(|death| death.count)
                .sum::<u64>()
        });
        assert_eq!(rejections, [0, 1, 2, 3]);
        assert_eq!(
            (record.reason, record.attempts, record.failure.text.as_str()),
            (ParkReason::Exhausted, 4, "out of stock")
        );
        assert_eq!(
            (record.origin.routing_key.as_str(), record.consumer.as_str()),
            ("order.created", "test")
        );
        assert_eq!(shop.depth("orders").await, 0);
    }
}

#[tokio::test]
async fn the_last_delay_repeats_until_the_attempts_are_spent() {
    let shop = Shop::new("retry: {delays: [10ms, 60ms], attempts: 6}").await;
    let calls = Calls::default();
    let service = shop.serve(shop.orders(), calls.failing());
    shop.order("one").await;

    assert_eq!(shop.parked().await.1.attempts, 6);
    service.stop().await;
    assert_eq!(calls.attempts(), [1, 2, 3, 4, 5, 6]);
    assert_at_least(calls.gaps(), &[10, 60, 60, 60, 60]);
}

#[tokio::test]
async fn waits_among_plain_failures_spend_one_attempt_each() {
    let shop = Shop::new("retry: {delays: [10ms, 50ms, 150ms], attempts: 7}").await;
    let calls = Calls::default();
    let service = shop.serve(
        shop.orders(),
        calls.handler(|message| {
            Err(match message.attempt() {
                1 => HandlerError::not_before(ms(100), "429"),
                3 => HandlerError::not_before(ms(500), "429, past the longest rung"),
                5 => HandlerError::not_before(ms(1), "429"),
                _ => "plain".into(),
            })
        }),
    );
    shop.order("one").await;

    let (_, record) = shop.parked().await;
    service.stop().await;
    assert_eq!(calls.attempts(), [1, 2, 3, 4, 5, 6, 7]);
    assert_at_least(calls.gaps(), &[100, 50, 500, 150, 10, 150]);
    assert_eq!(
        calls.map(|m| m.routing_key().to_owned()),
        ["order.created"; 7]
    );
    assert_eq!(
        (record.attempts, record.origin.exchange.as_str()),
        (7, "events")
    );
}

#[tokio::test]
async fn each_kind_of_outcome_ends_where_it_should() {
    let shop = Shop::new("retry: {delays: [10ms]}").await;
    let service = shop.serve(
        shop.orders().timeout(ms(100)),
        json_handler(|kind: String, message| async move {
            match kind.as_str() {
                "panic" => panic!("a bug"),
                "hang" => std::future::pending().await,
                "permanent" => {
                    Err(HandlerError::permanent("no such customer").with_class("Customer"))
                }
                "discard" => Err(HandlerError::discard("a test order")),
                "wait a year" => Err(HandlerError::not_before(
                    Duration::from_secs(365 * 86_400),
                    "429",
                )),
                "flaky" if message.attempt() == 1 => Err("once".into()),
                _ => Ok(()),
            }
        }),
    );
    for kind in [
        "good",
        "flaky",
        "discard",
        "panic",
        "hang",
        "permanent",
        "wait a year",
    ] {
        shop.order(format!("\"{kind}\"")).await;
    }
    shop.order("{broken").await;

    shop.wait_for_depth("orders.parked", 5).await;
    service.stop().await;
    let mut parked: Vec<_> = shop
        .drain("orders.parked")
        .await
        .iter()
        .map(|delivery| {
            let record = super::support::record_of(delivery);
            format!(
                "{} {} {} {}",
                String::from_utf8_lossy(&delivery.data),
                record.reason,
                record.failure.class,
                record.attempts
            )
        })
        .collect();
    parked.sort();
    assert_eq!(
        parked,
        [
            "\"hang\" exhausted Timeout 2",
            "\"panic\" exhausted Panic 2",
            "\"permanent\" permanent Customer 1",
            "\"wait a year\" wait_too_long Error 1",
            "{broken undecodable Decode 1",
        ]
    );
    assert_eq!(shop.depth("orders").await, 0);
}

#[tokio::test]
async fn no_more_is_handled_or_held_than_the_limits_allow() {
    let shop = Shop::new("").await;
    shop.number_orders(0..50).await;
    let (calls, gate) = (Calls::default(), tokio_util::sync::CancellationToken::new());
    let (seen, opened) = (calls.clone(), gate.clone());
    let service = shop.serve(
        shop.orders().concurrency(4).prefetch(10),
        handler(move |message| {
            seen.add(&message);
            let opened = opened.clone();
            async move {
                opened.cancelled().await;
                Ok(())
            }
        }),
    );

    // The first message is held beside the prefetch, by the consumer that looked at the head.
    shop.wait_for_depth("orders", 50 - 11).await;
    calls.reach(4).await;
    assert_eq!(calls.len(), 4);
    gate.cancel();
    calls.reach(50).await;
    service.stop().await;
    assert_eq!(calls.sorted_numbers(), Vec::from_iter(0..50));
}

#[tokio::test]
async fn one_process_serves_several_queues_with_ids_from_a_header() {
    let shop = Shop::within(
        Vhost::new().await,
        "single_active_consumer: true",
        "mail: {}",
    )
    .await;
    let (orders, mail) = (Calls::default(), Calls::default());
    let consumer = rehop_consumer::Consumer::new(shop.broker())
        .queue(shop.orders(), orders.succeeding())
        .queue(shop.queue("mail").id_header("mail-id"), mail.succeeding());
    let service = Service::start(consumer);
    shop.number_orders(0..40).await;
    shop.publish_with(
        "",
        "mail",
        "",
        persistent().with_headers(table([("mail-id", text("m-7"))])),
    )
    .await;
    shop.publish_with(
        "",
        "mail",
        "",
        persistent().with_message_id("not the named one".into()),
    )
    .await;

    orders.reach(40).await;
    mail.reach(2).await;
    service.stop().await;
    assert_eq!(
        orders.map(|m| super::support::number(m.body())),
        Vec::from_iter(0..40)
    );
    assert_eq!(orders.map(|m| m.id().is_none()), [true; 40]);
    assert_eq!(
        mail.map(|m| m.id().map(str::to_owned)),
        [Some("m-7".to_owned()), None]
    );
}

#[tokio::test]
async fn a_parked_message_that_is_moved_back_by_hand_gets_its_attempts_again() {
    let (shop, calls) = (
        Shop::new("retry: {delays: [10ms, 20ms]}").await,
        Calls::default(),
    );
    // The first time, the broker parks it: the consumer only nacks.
    shop.order("one").await;
    let channel = shop.channel().await;
    let mut deliveries = channel
        .basic_consume(
            "orders".into(),
            "".into(),
            Default::default(),
            Default::default(),
        )
        .await
        .unwrap();
    for _ in 0..3 {
        let delivery = futures::StreamExt::next(&mut deliveries)
            .await
            .unwrap()
            .unwrap();
        delivery.acker.nack(Default::default()).await.unwrap();
    }
    let mut parked = shop.take("orders.parked").await;
    channel.close(200, "done".into()).await.unwrap();

    let service = shop.serve(shop.orders(), calls.failing());
    for _ in 0..3 {
        shop.publish_with("", "orders", &parked.data, parked.properties)
            .await;
        let record;
        (parked, record) = shop.parked().await;
        assert_eq!(
            (record.attempts, record.origin.routing_key.as_str()),
            (3, "order.created")
        );
    }
    service.stop().await;
    assert_eq!(calls.attempts(), [1, 2, 3].repeat(3));
}
