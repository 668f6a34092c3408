use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use lapin::types::AMQPValue;
use rehop::{Envelope, HandlerError, Message, Rehop, State, testing::TestKit};
use rehop_tests::{Port, PrivateBroker, Vhost, persistent, table, text, until};
use serde::Deserialize;
use serde_json::json;

use super::{
    command::get,
    support::{Calls, FILE, Service, Shop},
};

const KEYS: u32 = 7;

#[derive(Deserialize)]
struct Entry {
    number: u32,
}

/// The numbers that have succeeded, in the order in which they did.
#[derive(Clone, Default)]
struct Done(Arc<Mutex<Vec<u32>>>);

impl Done {
    fn all(&self) -> Vec<u32> {
        self.0.lock().unwrap().clone()
    }

    async fn reach(&self, count: usize) {
        until(&format!("{count} successes"), async || {
            self.all().len() >= count
        })
        .await;
    }

    fn assert_ordered(&self) {
        let mut last = BTreeMap::<u32, u32>::new();
        for number in self.all() {
            assert!(
                last.insert(number % KEYS, number) < Some(number),
                "{number} in {:?}",
                self.all()
            );
        }
    }
}

fn body(number: u32, padding: usize) -> String {
    json!({"account": number % KEYS, "number": number, "padding": " ".repeat(padding)}).to_string()
}

async fn publish(shop: &Shop, numbers: impl IntoIterator<Item = u32>, padding: usize) {
    let entry = |number: u32| {
        let headers = table([("account", text(&(number % KEYS).to_string()))]);
        (body(number, padding), persistent().with_headers(headers))
    };
    shop.publish_all("events", "order.created", numbers.into_iter().map(entry))
        .await;
}

async fn flaky(done: Done, entry: Entry, message: Message) -> Result<(), HandlerError> {
    match (entry.number % 5, message.attempt()) {
        (0, 1 | 2) => Err("down".into()),
        (1, 1) => Err(HandlerError::not_before(Duration::from_millis(15), "429")),
        (2, _) if fastrand::bool() => Err(HandlerError::defer(Duration::from_millis(5), "busy")),
        _ => {
            done.0.lock().unwrap().push(entry.number);
            Ok(())
        }
    }
}

async fn flaky_batch(done: Done, batch: Vec<(Entry, Message)>) -> Vec<Result<(), HandlerError>> {
    let each = batch
        .into_iter()
        .map(|(entry, message)| flaky(done.clone(), entry, message));
    futures::future::join_all(each).await
}

#[tokio::test]
async fn each_key_keeps_its_order_through_failures_and_waits() {
    for (by, padding, is_batch) in [
        ("header:account", 0, false),
        ("json:/account", 200_000, false),
        ("json:/account", 0, true),
    ] {
        let shop = Shop::new(&format!(
            "order: {{by: '{by}', window: 64}}, retry: {{delays: [5ms, 10ms]}}"
        ))
        .await;
        publish(&shop, 0..120, padding).await;
        let done = Done::default();
        let (consumer, queue) = (
            shop.rehop().consumer().with_state(done.clone()),
            shop.orders().concurrency(8),
        );
        let service = Service::run(match is_batch {
            true => consumer.batch(queue, 4, Duration::from_millis(5), flaky_batch),
            false => consumer.queue(queue, flaky),
        });
        done.reach(120).await;
        service.stop().await;
        done.assert_ordered();
        assert_eq!(
            (
                done.all().len(),
                shop.depth("orders").await,
                shop.depth("orders.parked").await
            ),
            (120, 0, 0)
        );
    }
}

#[tokio::test]
async fn a_waiting_key_holds_up_no_other_until_it_fills_the_window_which_shows() {
    let (shop, port) = (
        Shop::new("order: {by: 'header:account', window: 4}, retry: {delays: [10m]}").await,
        Port::reserve().unwrap(),
    );
    publish(&shop, [0, 7, 1, 2, 3, 4, 14, 21, 5], 0).await;
    let script = "[ $REHOP_HEADER_ACCOUNT != 0 ] && echo $REHOP_HEADER_ACCOUNT >>done";
    let consumer = shop
        .consume(
            &["--listen", &format!("127.0.0.1:{}", port.number())],
            script,
        )
        .spawn();
    consumer.wait_for("the window is full").await;
    assert_eq!(shop.lines("done"), ["1", "2", "3", "4"]);
    let metrics = get(&port, "/metrics").await.unwrap().1;
    for name in ["window_full", "waiting_keys"] {
        assert!(
            metrics.contains(&format!("rehop_consumer_{name}{{queue=\"orders\"}} 1")),
            "{metrics}"
        );
    }

    let warning = "only rehop's middleware keeps the order of orders";
    let file = std::fs::read_to_string(shop.folder().join(FILE)).unwrap();
    shop.write("smaller.yaml", file.replace("window: 4", "window: 2"));
    assert!(
        !shop
            .cli(&["plan", "--exit-code", FILE])
            .run()
            .await
            .success()
            .says(warning)
            .stdout
            .contains("the window of")
    );
    until("the warning of a smaller window", async || {
        shop.cli(&["plan", "smaller.yaml"])
            .run()
            .await
            .stdout
            .contains("the window of queue orders is 2, and its consumer holds 4")
    })
    .await;
    consumer.terminate().await.success();
    shop.wait_for_depth("orders", 5).await;
}

#[tokio::test]
async fn with_on_park_halt_nothing_passes_a_message_that_has_failed_for_good() {
    let shop = Shop::new("order: {by: routing-key, on_park: halt}, retry: {delays: [5ms]}").await;
    shop.number_orders(0..4).await;
    let script = "read n; echo $n >>calls; [ $n != 1 ] || [ -e fixed ]";
    shop.consume(&[], script)
        .run()
        .await
        .exits(1)
        .says("`on_park` is `halt`");
    shop.wait_for_depth("orders", 3).await;
    shop.write("fixed", "");
    let consumer = shop.consume(&[], script).spawn();
    until("the rest", async || shop.lines("calls").len() == 6).await;
    consumer.terminate().await.success();
    assert_eq!(
        (
            shop.lines("calls").concat(),
            shop.depth("orders.parked").await
        ),
        ("011123".to_owned(), 0)
    );
}

#[tokio::test]
async fn an_outage_is_probed_with_no_return_and_in_order() {
    let keys = "order: {by: 'header:account'}, retry: {delays: [5ms]}, delivery_limit: 2, halt: {above: 0%, window: 10, probe_after: 5ms}";
    let (shop, calls, done) = (Shop::new(keys).await, Calls::default(), Done::default());
    publish(&shop, 0..50, 0).await;
    let is_down = Arc::new(AtomicBool::new(true));
    let (down, seen) = (is_down.clone(), calls.clone());
    let handle = async move |done: Done, entry: Entry, message: Message| {
        seen.add(&message);
        anyhow::ensure!(!down.load(Ordering::SeqCst), "down");
        done.0.lock().unwrap().push(entry.number);
        Ok(())
    };
    let service = Service::run(
        shop.rehop()
            .consumer()
            .with_state(done.clone())
            .queue(shop.orders().concurrency(4), handle),
    );
    calls.reach(40).await;
    assert!(matches!(
        service.handle.state("orders"),
        Some(State::Halted(_))
    ));
    is_down.store(false, Ordering::SeqCst);
    done.reach(50).await;
    service.ready().await;
    service.stop().await;
    done.assert_ordered();
    assert!(calls.attempts().iter().all(|attempt| *attempt == 1));
}

#[tokio::test]
async fn a_replay_keeps_the_parked_order_of_each_key() {
    let (shop, done) = (
        Shop::new("order: {by: 'json:/account'}").await,
        Done::default(),
    );
    publish(&shop, 0..35, 0).await;
    // Each group's sample is far from the head of its key.
    let failing = async |entry: Entry| {
        Err::<(), _>(HandlerError::from("no").with_class(&format!("Class{}", entry.number / 10)))
    };
    let service = Service::run(shop.rehop().consumer().queue(shop.orders(), failing));
    shop.wait_for_depth("orders.parked", 35).await;
    service.stop().await;

    let succeeding = async |done: Done, entry: Entry| done.0.lock().unwrap().push(entry.number);
    let service = Service::run(
        shop.rehop()
            .consumer()
            .with_state(done.clone())
            .queue(shop.orders().concurrency(8), succeeding),
    );
    service.ready().await;
    shop.cli(&["replay", "orders", "--yes"])
        .run()
        .await
        .success()
        .says("PASS     order");
    done.reach(35).await;
    service.stop().await;
    done.assert_ordered();
}

#[tokio::test]
async fn both_test_kits_keep_the_order() {
    let (vhost, file) = (
        Vhost::new().await,
        "queues: {orders: {order: {by: 'json:/account'}, retry: {delays: [1s, 1m]}}}",
    );
    let on_broker = TestKit::on_broker(vhost.url(), vhost.management_url(), file)
        .await
        .unwrap();
    for kit in [TestKit::in_memory(file).unwrap(), on_broker] {
        for number in 0..30 {
            kit.publish(Envelope::new("", "orders", body(number, 0)))
                .await
                .unwrap();
        }
        let done = Done::default();
        let consumer = kit
            .rehop()
            .consumer()
            .with_state(done.clone())
            .queue(kit.rehop().queue("orders").unwrap(), flaky);
        let report = kit.settle(&consumer).await.unwrap();
        done.assert_ordered();
        assert_eq!(
            (
                done.all().len(),
                report
                    .delays()
                    .iter()
                    .filter(|it| it.as_secs() == 60)
                    .count()
            ),
            (30, 6)
        );
    }
}

#[tokio::test]
async fn the_example_spreads_the_keys_over_two_ordered_queues() {
    let broker = PrivateBroker::with_plugins(&["rabbitmq_consistent_hash_exchange"], "").await;
    let (vhost, file) = (
        broker.vhost().await,
        include_str!("../../../topology/ledger.yaml").replace("10s", "10ms"),
    );
    vhost.apply(&file).await;
    for number in 0..70 {
        vhost
            .publish(
                "ledger.entries",
                &format!("account-{}", number % KEYS),
                body(number, 0),
            )
            .await;
    }
    assert!((1..70).contains(&vhost.depth("ledger.1").await));
    let (rehop, done) = (Rehop::new(vhost.url(), &file).unwrap(), Done::default());
    let serve = |queue| {
        Service::run(
            rehop
                .consumer()
                .with_state(done.clone())
                .queue(rehop.queue(queue).unwrap().concurrency(4), flaky),
        )
    };
    let services = ["ledger.1", "ledger.2"].map(serve);
    done.reach(70).await;
    futures::future::join_all(services.map(Service::stop)).await;
    done.assert_ordered();
}

#[tokio::test]
async fn what_cannot_keep_an_order_is_refused() {
    let vhost = Vhost::new().await;
    for (keys, reason) in [
        (
            "type: classic, max_priority: 5",
            "with priorities cannot keep an order",
        ),
        ("type: stream", "`order` needs a parking lot"),
        (
            "single_active_consumer: false",
            "needs a single active consumer",
        ),
        (
            "retry: {delays: [10m, 20m]}",
            "a policy that sets `consumer-timeout`",
        ),
    ] {
        vhost.write(
            FILE,
            format!("queues: {{orders: {{order: {{by: routing-key}}, {keys}}}}}"),
        );
        vhost
            .cli(&["check", FILE])
            .run()
            .await
            .exits(1)
            .says(reason);
    }
}

#[tokio::test]
async fn an_order_that_is_not_applied_yet_is_refused_and_the_plan_names_what_waits_in_the_rungs() {
    for keys in ["message_ttl: 1h, max_length: 9", "type: classic"] {
        let shop = Shop::new(&format!("{keys}, retry: {{delays: [10m]}}")).await;
        shop.order("one").await;
        let consumer = shop.consume(&[], "exit 1").spawn();
        shop.wait_for_depth("orders.retry.1.10m", 1).await;
        consumer.terminate().await.success();

        let file = std::fs::read_to_string(shop.folder().join(FILE)).unwrap();
        shop.write(
            FILE,
            file.replace(keys, &format!("{keys}, order: {{by: routing-key}}")),
        );
        shop.consume(&[], "exit 0")
            .run()
            .await
            .exits(2)
            .says("run `rehop apply --migrate` first");
        shop.cli(&["plan", "--migrate", FILE])
            .run()
            .await
            .says("the rungs of queue orders hold 1 message");
    }
}

#[tokio::test]
async fn with_on_park_halt_a_message_that_comes_with_its_attempts_spent_is_still_tried() {
    let shop = Shop::new("order: {by: 'header:account', on_park: halt}").await;
    let past = table([
        ("rehop-queue", text("orders")),
        ("rehop-attempts", AMQPValue::LongInt(7)),
    ]);
    shop.order_with("one", persistent().with_headers(past))
        .await;
    shop.consume(&[], "echo $REHOP_ATTEMPT >>calls; exit 1")
        .run()
        .await
        .exits(1)
        .says("has no key");
    let consumer = shop.consume(&[], "echo $REHOP_ATTEMPT >>calls").spawn();
    until("a second call", async || shop.lines("calls") == ["8", "8"]).await;
    consumer.terminate().await.success();
    assert_eq!(
        shop.depth("orders").await + shop.depth("orders.parked").await,
        0
    );
}

#[tokio::test]
async fn no_sample_overtakes_a_message_that_the_broker_has_parked() {
    let shop = Shop::new("order: {by: routing-key}").await;
    for number in ["0", "1"] {
        shop.order_with(number, persistent().with_expiration("1".into()))
            .await;
    }
    shop.wait_for_depth("orders.parked", 2).await;
    shop.order("2").await;
    let consumer = shop
        .consume(&[], "[ -e fixed ] && echo $(cat) >>done")
        .spawn();
    shop.wait_for_depth("orders.parked", 3).await;
    shop.write("fixed", "");
    shop.cli(&["replay", "orders", "--yes"])
        .run()
        .await
        .success();
    consumer.terminate().await.success();
    assert_eq!(shop.lines("done"), ["0", "1", "2"]);
}
