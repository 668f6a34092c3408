use lapin::options::QueueDeleteOptions;
use rehop_broker::ConnectError;
use rehop_consumer::{Broker, Consumer, Error, HandlerError, Queue, RetryPolicy, State};
use rehop_tests::{PrivateBroker, eventually, table, text, until};

use super::support::{Calls, Service, Shop, number, numbers, sorted};

fn is_reconnecting(state: &State) -> bool {
    matches!(state, State::Reconnecting(_))
}

async fn has_seen(calls: &Calls, count: u32) {
    until("every message", async || {
        let mut seen = calls.sorted_numbers();
        seen.dedup();
        seen == Vec::from_iter(0..count)
    })
    .await;
}

#[tokio::test]
async fn acks_go_on_in_an_alarm_and_the_consumer_outlives_the_broker() {
    let broker = PrivateBroker::start().await;
    let shop = Shop::within(broker.vhost().await, "retry: {delays: [3s]}", "mail: {}").await;
    let (orders, mail) = (Calls::default(), Calls::default());
    let handler = orders.handler(
        |message| match (number(message.body()), message.attempt()) {
            (0, _) => Err(HandlerError::permanent("invalid")),
            (_, 1) => Err("once".into()),
            _ => Ok(()),
        },
    );
    shop.number_orders(0..1).await;
    shop.publish_all(
        "",
        "mail",
        (0..200).map(|n| (n.to_string(), rehop_tests::persistent())),
    )
    .await;

    broker.raise_alarm().await;
    let consumer = Consumer::new(shop.broker())
        .queue(shop.orders(), handler)
        .queue(shop.queue("mail").prefetch(5), mail.succeeding());
    let service = Service::start(consumer);
    service
        .reaches(|state| matches!(state, State::Holding(_)))
        .await;
    // With a prefetch of 5, the 200th message comes only if the broker has read the acks.
    has_seen(&mail, 200).await;
    broker.clear_alarm().await;
    service.ready().await;
    shop.wait_for_depth("orders.parked", 1).await;

    shop.number_orders(1..300).await;
    broker.kill().await;
    let successes = || {
        orders
            .attempts()
            .iter()
            .filter(|attempt| **attempt > 1)
            .count()
    };
    assert!(successes() < 299, "the kill came too late");
    service.reaches(is_reconnecting).await;
    broker.boot().await;
    service.ready().await;
    shop.number_orders(300..310).await;
    until("a success or a park for each", async || {
        let retried = orders.map(|m| (m.attempt() > 1).then(|| number(m.body())));
        (1..310).all(|n| retried.contains(&Some(n)))
    })
    .await;
    service.stop().await;
    assert_eq!(numbers(&shop.drain("orders.parked").await), [0]);
    // One kill repeats each step of a message's way at most once.
    assert!(successes() <= 2 * 299 + 10, "{} successes", successes());
}

#[tokio::test]
async fn a_frozen_connection_is_given_up_and_a_dead_node_passed_over() {
    let shop = Shop::new("").await;
    let (first, second) = (shop.proxy().await, shop.proxy().await);
    let broker = Broker::new(&format!(
        "{0}?heartbeat=2,{1}?heartbeat=2",
        first.url(),
        second.url()
    ))
    .unwrap();
    let calls = Calls::default();
    let service = Service::on(broker, shop.orders(), calls.succeeding());
    shop.number_orders(0..5).await;
    has_seen(&calls, 5).await;

    first.freeze_open();
    shop.number_orders(5..50).await;
    until("a new connection", async || {
        first.accepted() + second.accepted() > 1
    })
    .await;
    // The broker keeps what it sent into the frozen connection until that is closed.
    first.refuse();
    has_seen(&calls, 50).await;
    until("the second node", async || second.accepted() > 0).await;
    service.stop().await;
    assert_eq!(shop.depth("orders.parked").await, 0);
}

#[tokio::test]
async fn a_shutdown_does_not_wait_for_a_frozen_broker() {
    let shop = Shop::new("").await;
    let proxy = shop.proxy().await;
    let broker = Broker::new(&format!("{}?heartbeat=600", proxy.url())).unwrap();
    let consumer = Consumer::new(broker).shutdown_timeout(std::time::Duration::ZERO);
    let service = Service::start(consumer.queue(shop.orders(), Calls::default().succeeding()));
    service.ready().await;
    proxy.freeze();
    let handle = service.handle.clone();
    service.stop().await;
    assert_eq!(handle.state("orders"), Some(State::Stopped));
}

#[tokio::test]
async fn a_queue_that_is_deleted_and_made_again_is_consumed_again() {
    let shop = Shop::new("retry: {delays: [10ms]}").await;
    let calls = Calls::default();
    let service = shop.serve(shop.orders(), calls.failing());
    service.ready().await;

    shop.channel()
        .await
        .queue_delete("orders".into(), QueueDeleteOptions::default())
        .await
        .unwrap();
    service
        .reaches(|state| format!("{state:?}").contains("does not exist"))
        .await;
    shop.apply_again().await;
    shop.number_orders(0..20).await;
    shop.wait_for_depth("orders.parked", 20).await;
    service.stop().await;
    assert_eq!(
        sorted(numbers(&shop.drain("orders.parked").await)),
        Vec::from_iter(0..20)
    );
    assert_eq!(calls.len(), 40);
}

#[tokio::test]
async fn a_queue_that_is_replaced_in_an_instant_is_consumed_again() {
    let shop = Shop::new("").await;
    let (calls, channel) = (Calls::default(), shop.channel().await);
    let service = shop.serve(shop.orders(), calls.succeeding());
    for round in 0..2 {
        shop.publish("", "orders", round.to_string()).await;
        has_seen(&calls, round + 1).await;
        channel
            .queue_delete("orders".into(), QueueDeleteOptions::default())
            .await
            .unwrap();
        shop.declare_queue("orders", table([("x-queue-type", text("quorum"))]))
            .await;
    }
    service.stop().await;
}

#[tokio::test]
async fn mistakes_at_the_start_are_errors_at_once() {
    let shop = Shop::new("").await;
    let start = async |url: &str, queue| {
        Service::on(
            Broker::new(url).unwrap(),
            queue,
            Calls::default().succeeding(),
        )
        .error()
        .await
    };
    let mut url = url::Url::parse(shop.url()).unwrap();
    url.set_password(Some("not-the-password")).unwrap();

    let error = start(url.as_str(), shop.orders()).await;
    assert!(
        matches!(error, Error::Connect(ConnectError::LoginRefused { .. })),
        "{error}"
    );
    assert!(!format!("{error} {error:?}").contains("not-the-password"));
    let error = start(&format!("{}-missing", shop.url()), shop.orders()).await;
    assert!(
        matches!(error, Error::Connect(ConnectError::VhostRefused { .. })),
        "{error}"
    );
    let error = start(shop.url(), Queue::new("odrers", RetryPolicy::none())).await;
    assert!(
        error
            .to_string()
            .starts_with("the work queue \"odrers\" does not exist"),
        "{error}"
    );
    let error = start(&shop.user("", "", "", "").await.url, shop.orders()).await;
    assert!(matches!(error, Error::NotPermitted { .. }), "{error}");
    let error = start(shop.url(), shop.orders().concurrency(8).prefetch(2)).await;
    assert!(matches!(error, Error::Setting { .. }), "{error}");
}

#[tokio::test]
async fn it_can_wait_for_a_late_broker_and_names_its_connection() {
    let shop = Shop::new("").await;
    let proxy = shop.proxy().await;
    proxy.refuse();
    let consumer = Consumer::new(Broker::new(proxy.url()).unwrap())
        .name("shipping")
        .wait_for_broker(rehop_tests::PATIENCE);
    let service = Service::start(consumer.queue(shop.orders(), Calls::default().succeeding()));
    until("two tries", async || proxy.accepted() >= 2).await;
    proxy.resume();
    service.ready().await;

    eventually("the named connection", async || {
        let connections = shop.management().get("vhosts/{vhost}/connections").await;
        connections
            .as_array()?
            .iter()
            .any(|connection| connection["user_provided_name"] == "shipping consumes orders")
            .then_some(())
    })
    .await;
    service.stop().await;
}
