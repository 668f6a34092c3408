//! Messages that reach the work queue through a wait queue, a shovel or federation.

use rehop_tests::{Vhost, table, text, until};
use serde_json::json;

use super::support::{FILE, Shop};

/// Checks the route at each attempt, in the lot, and at each attempt after a replay.
async fn keeps_its_route(shop: &Shop, exchange: &str, key: &str) {
    let script = r#"echo "$REHOP_EXCHANGE $REHOP_ROUTING_KEY" >> seen; exit 1"#;
    let consumer = shop
        .cli(&["consume", "orders", "-f", FILE, "--", "sh", "-c", script])
        .spawn();
    let seen = || std::fs::read_to_string(shop.folder().join("seen")).unwrap_or_default();
    shop.wait_for_depth("orders.parked", 1).await;
    let list = shop
        .cli(&["parked", "list", "orders", "--json", "--key", key])
        .run()
        .await;
    assert_eq!(list.success().json()["exchange"], exchange);
    shop.cli(&["replay", "orders", "-y"]).run().await.exits(1);
    until("the attempts", async || seen().lines().count() == 4).await;
    assert_eq!(seen(), format!("{exchange} {key}\n").repeat(4));
    consumer.terminate().await.success();
}

async fn shop() -> Shop {
    Shop::new("retry: {delays: [50ms]}").await
}

#[tokio::test]
async fn a_retry_is_no_detour() {
    let shop = shop().await;
    shop.publish("", "orders", "").await;
    keeps_its_route(&shop, "", "orders").await;
}

#[tokio::test]
async fn through_a_hand_written_wait_queue() {
    let shop = shop().await;
    let wait = table([
        ("x-message-ttl", 10.into()),
        ("x-dead-letter-exchange", text("")),
        ("x-dead-letter-routing-key", text("orders")),
    ]);
    shop.declare_queue("wait", wait).await;
    let binding = "bindings/{vhost}/e/amq.topic/q/wait";
    shop.management()
        .post(binding, json!({"routing_key": "#"}))
        .await;
    shop.publish("amq.topic", "order.late", "").await;
    keeps_its_route(&shop, "amq.topic", "order.late").await;
}

#[tokio::test]
async fn through_a_shovel() {
    let shop = shop().await;
    let uri = format!("amqp:///{}", shop.name());
    let shovel = json!({"value": {
        "src-uri": uri, "src-exchange": "amq.direct", "src-exchange-key": "order.moved",
        "dest-uri": uri, "dest-queue": "orders", "dest-add-forward-headers": true,
    }});
    shop.management()
        .put("parameters/shovel/{vhost}/in", shovel)
        .await;
    let bindings = "exchanges/{vhost}/amq.direct/bindings/source";
    until("the shovel", async || {
        shop.management().get(bindings).await != json!([])
    })
    .await;
    shop.publish("amq.direct", "order.moved", "").await;
    keeps_its_route(&shop, "amq.direct", "order.moved").await;
}

#[tokio::test]
async fn through_a_federated_queue() {
    let (shop, upstream) = (shop().await, Vhost::new().await);
    upstream.declare_queue("orders", table([])).await;
    let binding = "bindings/{vhost}/e/amq.topic/q/orders";
    upstream
        .management()
        .post(binding, json!({"routing_key": "#"}))
        .await;
    upstream.publish("amq.topic", "order.far", "").await;
    let uri = json!({"value": {"uri": format!("amqp:///{}", upstream.name())}});
    shop.management()
        .put("parameters/federation-upstream/{vhost}/up", uri)
        .await;
    let policy = json!({"pattern": "^orders$", "definition": {"federation-upstream": "up"}, "apply-to": "queues"});
    shop.management()
        .put("policies/{vhost}/federate", policy)
        .await;
    keeps_its_route(&shop, "amq.topic", "order.far").await;
}
