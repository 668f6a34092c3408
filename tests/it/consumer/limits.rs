//! A broker's limits on connections, channels, consumers and queues.

use rehop_broker::{ConnectError, Envelope, PublishError, SendError, Sender};
use rehop_consumer::{Broker, Consumer, Error, State};
use rehop_tests::{PATIENCE, User, eventually, until};
use serde_json::{Value, json};

use super::support::{Calls, Service, Shop, numbers, sorted};

async fn limit(shop: &Shop, user: &User, name: &str, value: u32) {
    let path = format!("user-limits/{}/{name}", user.name);
    shop.management().put(&path, json!({"value": value})).await;
}

#[tokio::test]
async fn a_limit_on_channels_or_connections_is_named_and_two_of_each_are_enough() {
    for (name, kind) in [("max-channels", "quorum"), ("max-connections", "classic")] {
        let shop = Shop::new(&format!("type: {kind}, retry: {{delays: [10ms]}}")).await;
        let user = shop.user("", ".*", ".*", ".*").await;
        let (broker, calls) = (Broker::new(&user.url).unwrap(), Calls::default());
        let serve = || Service::on(broker.clone(), shop.orders(), calls.failing());
        shop.number_orders(0..1).await;

        limit(&shop, &user, name, 0).await;
        let error = serve().error().await;
        assert!(
            matches!(
                error,
                Error::LimitReached { .. } | Error::Connect(ConnectError::LimitReached { .. })
            ),
            "{error:?}"
        );
        let sender =
            Sender::new(broker.clone(), "test").with_timeout(std::time::Duration::from_secs(3));
        let error = sender
            .send(Envelope::new("", "orders", "unsent"))
            .await
            .unwrap_err();
        assert!(
            matches!(
                error,
                SendError::Publish(
                    PublishError::Connect(ConnectError::LimitReached { .. })
                        | PublishError::TimedOut
                )
            ),
            "{error:?}"
        );
        sender.close().await;

        limit(&shop, &user, name, 1).await;
        // The broker takes a moment to forget what has just been closed.
        let consumer = Consumer::new(broker.clone()).wait_for_broker(PATIENCE);
        let service = Service::start(consumer.queue(shop.orders(), calls.failing()));
        service
            .reaches(
                |state| matches!(state, State::Holding(why) if why.contains("raise the limit")),
            )
            .await;
        limit(&shop, &user, name, 2).await;
        shop.number_orders(1..5).await;
        shop.wait_for_depth("orders.parked", 5).await;
        service.stop().await;
        assert_eq!(
            sorted(numbers(&shop.drain("orders.parked").await)),
            Vec::from_iter(0..5)
        );
        assert_eq!(calls.len(), 10, "{name}");
    }
}

#[tokio::test]
async fn a_limit_on_queues_is_named_and_costs_only_the_sign_of_a_halt() {
    let shop = Shop::new("halt: {above: 10%, window: 20, probe_after: 1h}").await;
    shop.management()
        .put("vhost-limits/{vhost}/max-queues", json!({"value": 2}))
        .await;
    shop.number_orders(0..10).await;
    let consumer = shop.consume(&[], "exit 65").spawn();
    consumer.wait_for("queue limit").await;
    until("the rest to go back", async || {
        shop.depth("orders").await == 8
    })
    .await;
    consumer.terminate().await.success();
    assert_eq!(shop.depth("orders.parked").await, 2);
}

#[tokio::test]
async fn refusals_at_the_start_do_not_use_up_a_connection_of_few_channels() {
    let shop = Shop::new("retry: {delays: [1s, 2s, 3s]}").await;
    for rung in 1..=3 {
        let path = format!("queues/{{vhost}}/orders.retry.{rung}.{rung}s");
        shop.management().delete(&path).await;
    }
    let broker = Broker::new(&format!("{}?channel_max=2", shop.url())).unwrap();
    let calls = Calls::default();
    let service = Service::on(broker, shop.orders(), calls.handler(|_| Ok(())));
    shop.number_orders(0..3).await;
    calls.reach(3).await;
    service.stop().await;
}

#[tokio::test]
async fn the_sign_of_a_halt_outlives_an_expires_policy_and_is_not_federated() {
    let shop = Shop::new("halt: {above: 10%, window: 20, probe_after: 1h}").await;
    let api = shop.management();
    let policy = json!({"pattern": "halted|witness", "definition": {"expires": 1_000}});
    api.put("policies/{vhost}/all", policy).await;
    shop.number_orders(0..10).await;
    let consumer = shop.consume(&[], "exit 65").spawn();
    let sign = async || {
        let queues = api.get("queues/{vhost}").await;
        let is_sign = |queue: &&Value| queue["name"].to_string().contains(".halted.");
        queues.as_array()?.iter().find(is_sign).cloned()
    };
    eventually("the sign of the halt", sign).await;
    shop.declare_queue("witness", Default::default()).await;
    until("a younger queue to expire", async || {
        api.find("queues/{vhost}/witness").await.is_none()
    })
    .await;
    let arguments = &sign().await.unwrap()["arguments"];
    assert_eq!(arguments["x-internal-purpose"], "rehop");
    consumer.terminate().await.success();
}
