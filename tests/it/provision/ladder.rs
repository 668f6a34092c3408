//! What the broker does with a ladder by itself, for a consumer that only nacks.

use std::time::{Duration, Instant};

use lapin::options::{BasicGetOptions, BasicRejectOptions};
use rehop_tests::{Vhost, eventually, persistent};

use super::support::*;

const KINDS: [&str; 2] = ["quorum", "classic"];

async fn orders(settings: &str) -> Vhost {
    let vhost = Vhost::new().await;
    apply(&vhost, &format!("queues: {{orders: {{{settings}}}}}")).await;
    vhost
}

/// Requeues the queue's one message until it is parked, and says how often it was delivered.
async fn crash_until_parked(vhost: &Vhost) -> u32 {
    let channel = vhost.channel().await;
    let mut deliveries = 0;
    eventually("the message to be parked", async || {
        if let Some(message) = channel
            .basic_get("orders".into(), BasicGetOptions::default())
            .await
            .unwrap()
        {
            deliveries += 1;
            // From 4.3 a nack does not count as a failed delivery.
            let requeue = BasicRejectOptions { requeue: true };
            message.reject(requeue).await.unwrap();
        }
        (vhost.depth("orders.parked").await == 1).then_some(deliveries)
    })
    .await
}

#[tokio::test]
async fn a_rejected_message_comes_back_after_each_delay_and_is_then_parked() {
    for kind in KINDS {
        let vhost = Vhost::new().await;
        let yaml = format!(
            "
            exchanges: {{events: {{type: topic}}}}
            queues:
              orders:
                type: {kind}
                bindings: [{{exchange: events, key: order.*}}]
                retry: {{delays: [200ms, 400ms, 800ms]}}
              audit: {{type: {kind}, bindings: [{{exchange: events, key: '#'}}]}}"
        );
        apply(&vhost, &yaml).await;
        let mut consumer = Plain::on(&vhost, "orders").await;
        vhost.publish("events", "order.created", "one").await;

        let mut delivery = consumer.next().await;
        for (rung, delay) in [(1, 200), (2, 400), (3, 800)] {
            let rejected = Instant::now();
            reject(&delivery).await;
            delivery = consumer.next().await;
            // The broker's clock counts whole milliseconds.
            assert!(
                rejected.elapsed() >= Duration::from_millis(delay - 2),
                "{kind}, rung {rung}"
            );
            assert_eq!(
                delivery.routing_key.as_str(),
                format!("orders.after.{rung}")
            );
        }
        reject(&delivery).await;

        assert_eq!(vhost.take("orders.parked").await.data, b"one");
        assert_eq!(vhost.drain("audit").await.len(), 1, "{kind}");
        for queue in queue_names(&vhost).await {
            vhost.wait_for_depth(&queue, 0).await;
        }
    }
}

#[tokio::test]
async fn without_a_retry_policy_a_rejection_is_parked_at_once() {
    for kind in KINDS {
        let vhost = orders(&format!("type: {kind}")).await;
        vhost.publish("", "orders", "one").await;
        Plain::on(&vhost, "orders").await.reject_next().await;
        assert_eq!(vhost.take("orders.parked").await.data, b"one");
    }
}

#[tokio::test]
async fn the_last_rung_repeats_and_the_plan_says_so() {
    let vhost = Vhost::new().await;
    let yaml = "queues: {orders: {retry: {delays: [20ms, 40ms], attempts: 9}}}";
    rehop(&vhost, &["apply"], yaml)
        .run()
        .await
        .success()
        .says("the last rung of orders repeats");
    let mut consumer = Plain::on(&vhost, "orders").await;
    vhost.publish("", "orders", "one").await;
    for key in [
        "orders",
        "orders.after.1",
        "orders.after.2",
        "orders.after.2",
        "orders.after.2",
    ] {
        assert_eq!(consumer.reject_next().await.routing_key.as_str(), key);
    }
}

#[tokio::test]
async fn a_message_that_expires_is_parked() {
    for kind in KINDS {
        let by_queue = orders(&format!(
            "type: {kind}, message_ttl: 50ms, retry: {{delays: [50ms]}}"
        ))
        .await;
        by_queue.publish("", "orders", "stale").await;
        assert_eq!(by_queue.take("orders.parked").await.data, b"stale");

        let by_itself = orders(&format!("type: {kind}, retry: {{delays: [50ms]}}")).await;
        let properties = persistent().with_expiration("50".into());
        by_itself
            .publish_with("", "orders", "stale", properties)
            .await;
        assert_eq!(by_itself.take("orders.parked").await.data, b"stale");
    }
}

#[tokio::test]
async fn what_overflows_a_drop_head_queue_is_parked() {
    for kind in KINDS {
        let settings =
            format!("type: {kind}, max_length: 2, overflow: drop-head, retry: {{delays: [50ms]}}");
        let vhost = orders(&settings).await;
        publish_numbers(&vhost, "", "orders", 0..50).await;
        vhost.wait_for_depth("orders.parked", 48).await;
        assert_eq!(numbers(&vhost.drain("orders").await), [48, 49], "{kind}");
    }
}

#[tokio::test]
async fn a_message_that_passes_the_delivery_limit_is_parked() {
    let vhost = orders("delivery_limit: 2, retry: {delays: [50ms]}").await;
    vhost.publish("", "orders", "poison").await;
    assert_eq!(crash_until_parked(&vhost).await, 3);
}

#[tokio::test]
async fn a_retried_message_that_then_crashes_its_consumer_is_parked_or_the_plan_warns() {
    let vhost = Vhost::new().await;
    let report = apply(
        &vhost,
        "queues: {orders: {delivery_limit: 2, retry: {delays: [50ms, 60ms]}}}",
    )
    .await;
    let warns = report
        .plan()
        .notes()
        .iter()
        .any(|note| note.rule == Some("ladder-on-old-broker"));
    assert_eq!(warns, !vhost.at_least(3, 13), "{}", report.plan());
    if warns {
        return;
    }
    vhost.publish("", "orders", "poison").await;
    let mut consumer = Plain::on(&vhost, "orders").await;
    let delivery = consumer.next().await;
    reject(&delivery).await;
    assert_eq!(consumer.next().await.routing_key.as_str(), "orders.after.1");
    consumer.close().await;
    crash_until_parked(&vhost).await;
}
