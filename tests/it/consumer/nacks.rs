//! A retry is a nack only where that is known to reach the ladder.

use std::time::Duration;

use futures::StreamExt;
use lapin::{BasicProperties, message::Delivery, types::AMQPValue};
use rehop_consumer::{Broker, HandWritten, Queue, RetryLayer, RetryPolicy, State};
use rehop_core::headers;
use rehop_tests::{Vhost, header, persistent, table, text, until, within};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};

use super::support::{Calls, Service, Shop};

const RUNG: &str = "orders.retry.1.1h";

fn was_nacked(delivery: &Delivery) -> bool {
    header(delivery, headers::ATTEMPTS).is_none() && header(delivery, "x-death").is_some()
}

async fn set_policy(shop: &Shop, definition: Value) {
    let policy = json!({"pattern": "^orders$", "apply-to": "queues", "priority": 200, "definition": definition});
    shop.management()
        .put("policies/{vhost}/theirs", policy)
        .await;
    until("the policy to apply", async || {
        shop.management().get("queues/{vhost}/orders").await["policy"] == "theirs"
    })
    .await;
}

async fn unbind(shop: &Shop, exchange: &str, queue: &str) {
    let path = format!("bindings/{{vhost}}/e/{exchange}/q/{queue}");
    let bindings = shop.management().get(&path).await;
    let key = rehop_tests::Management::encode(bindings[0]["properties_key"].as_str().unwrap());
    shop.management().delete(&format!("{path}/{key}")).await;
}

#[tokio::test]
async fn only_a_queue_whose_arguments_name_its_ladder_is_nacked() {
    let many = "message_ttl: 1d, max_length: 99, arguments: {x-single-active-consumer: true}";
    for (keys, is_nacked) in [
        ("type: quorum", true),
        (many, true),
        ("max_length: 99, overflow: drop-head", true),
        ("type: classic", true),
        ("type: classic, message_ttl: 1d", true),
        ("attach: policy", false),
    ] {
        let shop = Shop::new(&format!("retry: {{delays: [1h]}}, {keys}")).await;
        let in_code = Queue::new(
            "orders",
            RetryPolicy::new([Duration::from_secs(3600)]).unwrap(),
        );
        for queue in [shop.orders(), in_code] {
            let service = shop.serve(queue, Calls::default().failing());
            shop.order("one").await;
            assert_eq!(was_nacked(&shop.take(RUNG).await), is_nacked, "{keys}");
            service.stop().await;
        }
    }
}

#[tokio::test]
async fn a_policy_that_outranks_the_ladders_drops_no_failure() {
    for kind in ["classic", "quorum"] {
        let shop = Shop::new(&format!(
            "type: {kind}, attach: policy, retry: {{delays: [1h]}}"
        ))
        .await;
        let service = shop.serve(shop.orders(), Calls::default().failing());
        shop.order("before").await;
        shop.wait_for_depth(RUNG, 1).await;
        set_policy(&shop, json!({"max-length": 100_000})).await;
        shop.number_orders(0..5).await;
        shop.wait_for_depth(RUNG, 6).await;
        service.stop().await;
    }
}

#[tokio::test]
async fn a_policys_dead_letter_key_does_not_keep_a_message_from_its_lot() {
    let shop = Shop::new("retry: {delays: [10ms, 20ms, 30ms]}").await;
    set_policy(&shop, json!({"dead-letter-routing-key": "elsewhere"})).await;
    let calls = Calls::default();
    let service = shop.serve(shop.orders(), calls.failing());
    shop.order("one").await;
    assert_eq!(shop.parked().await.1.attempts, 4);
    service.stop().await;
    assert_eq!(calls.attempts(), [1, 2, 3, 4]);
}

#[tokio::test]
async fn a_user_who_may_not_ask_drops_no_failure_without_the_dead_letter_exchange() {
    for kind in ["classic", "quorum"] {
        let shop = Shop::new(&format!("type: {kind}, retry: {{delays: [10ms]}}")).await;
        let broker = Broker::new(&shop.least_user().await).unwrap();
        let service = Service::on(broker, shop.orders(), Calls::default().failing());
        shop.order("before").await;
        shop.wait_for_depth("orders.parked", 1).await;
        shop.management()
            .delete("exchanges/{vhost}/orders.dlx")
            .await;
        shop.number_orders(0..5).await;
        shop.wait_for_depth("orders.parked", 6).await;
        service.stop().await;
    }
}

#[tokio::test]
async fn a_classic_queue_trusts_no_look_from_before_the_failure() {
    let shop = Shop::new("type: classic, retry: {delays: [1h]}").await;
    let dlx = "exchanges/{vhost}/orders.dlx";
    for is_declared_again in [false, true] {
        shop.apply_again().await;
        let service = shop.serve(shop.orders().prefetch(1), Calls::default().failing());
        shop.order("before").await;
        assert!(was_nacked(&shop.take(RUNG).await));
        shop.management().delete(dlx).await;
        if is_declared_again {
            shop.management()
                .put(dlx, json!({"type": "headers", "durable": true}))
                .await;
        }
        shop.order("after").await;
        assert!(!was_nacked(&shop.take(RUNG).await));
        service.stop().await;
    }
}

#[tokio::test]
async fn an_unbound_rung_parks_and_with_the_lot_unbound_too_a_failure_is_held() {
    let shop = Shop::new("type: classic, retry: {delays: [1h]}").await;
    let service = shop.serve(shop.orders(), Calls::default().failing());
    unbind(&shop, "orders.retry.first", RUNG).await;
    shop.order("unbound").await;
    shop.wait_for_depth("orders.parked", 1).await;

    shop.management()
        .delete(&format!("queues/{{vhost}}/{RUNG}"))
        .await;
    unbind(&shop, "orders.parking", "orders.parked").await;
    shop.order("deleted").await;
    service
        .reaches(|state| matches!(state, State::Holding(_)))
        .await;
    shop.apply_again().await;
    until("the held message to move", async || {
        shop.depth(RUNG).await + shop.depth("orders.parked").await == 2
    })
    .await;
    service.stop().await;
}

#[tokio::test]
async fn a_failure_is_held_while_the_rungs_have_no_way_back() {
    let shop = Shop::new("type: classic, retry: {delays: [10ms]}").await;
    let service = shop.serve(shop.orders(), Calls::default().failing());
    service.ready().await;
    shop.management()
        .delete("exchanges/{vhost}/orders.return")
        .await;
    shop.order("one").await;
    service
        .reaches(|state| format!("{state:?}").contains("orders.return"))
        .await;
    shop.apply_again().await;
    assert_eq!(shop.parked().await.1.attempts, 2);
    service.stop().await;
}

#[tokio::test]
async fn the_layer_drops_no_failure_of_a_queue_that_was_replaced_since_its_last_look() {
    let shop = Shop::new("retry: {delays: [1h]}").await;
    let layer = RetryLayer::connect(&shop.broker(), shop.orders()).await;
    let service = layer.unwrap().layer(Calls::default().failing());
    let fail_one = async || {
        let channel = shop.channel().await;
        shop.publish("", "orders", "one").await;
        let consuming = channel.basic_consume(
            "orders".into(),
            "".into(),
            Default::default(),
            Default::default(),
        );
        let mut deliveries = consuming.await.unwrap();
        let delivery = within("a delivery", deliveries.next()).await;
        service
            .clone()
            .oneshot(delivery.unwrap().unwrap())
            .await
            .unwrap();
        shop.take(RUNG).await
    };
    assert!(was_nacked(&fail_one().await));
    shop.management().delete("queues/{vhost}/orders").await;
    shop.declare_queue("orders", table([])).await;
    assert!(!was_nacked(&fail_one().await));
}

#[tokio::test]
async fn a_hand_written_loop_whose_queue_dead_letters_nowhere_drops_no_failure() {
    let vhost = Vhost::new().await;
    let back = [
        ("x-dead-letter-exchange", text("")),
        ("x-dead-letter-routing-key", text("work")),
        ("x-message-ttl", AMQPValue::LongInt(10)),
    ];
    vhost.declare_queue("work", table([])).await;
    vhost.declare_queue("wait", table(back)).await;
    vhost.declare_queue("dead", table([])).await;
    let retry_loop = HandWritten::new("", Duration::from_millis(10), 3, "").unwrap();
    let queue = Queue::hand_written("work", retry_loop.retry_key("wait").parking_key("dead"));
    let calls = Calls::default();
    let service = Service::on(vhost.broker(), queue, calls.failing());
    vhost.publish("", "work", "one").await;
    vhost.take("dead").await;
    service.stop().await;
    assert_eq!(calls.attempts(), [1, 2, 3]);
}

#[tokio::test]
async fn copies_of_a_transient_message_are_persistent() {
    for (retry, queue) in [("false", "orders.parked"), ("{delays: [1h]}", RUNG)] {
        let shop = Shop::new(&format!("type: classic, attach: policy, retry: {retry}")).await;
        let service = shop.serve(shop.orders(), Calls::default().failing());
        let unset = BasicProperties::default();
        for properties in [unset.clone(), unset.with_delivery_mode(1)] {
            shop.order_with("one", properties).await;
            assert_eq!(*shop.take(queue).await.properties.delivery_mode(), Some(2));
        }
        service.stop().await;
    }
}

#[tokio::test]
async fn a_message_with_no_room_for_its_count_is_parked_where_it_cannot_be_nacked() {
    let shop = Shop::new("attach: policy, retry: {delays: [1h]}").await;
    let service = shop.serve(shop.orders(), Calls::default().failing());
    let full = table([("padding", text(&"x".repeat(131_000)))]);
    shop.order_with("one", persistent().with_headers(full.clone()))
        .await;
    assert_eq!(
        *shop.take("orders.parked").await.properties.headers(),
        Some(full)
    );
    service.stop().await;
}
