//! What an application needs to start, and what it declares then.

use std::time::Duration;

use rehop::{HandlerError, Rehop};
use rehop_tests::{Vhost, until, within};
use serde_json::Value;

use super::support::{Calls, FILE, Shop};

const OLD: &str = "
owner: shop
exchanges: {events: {type: topic}}
queues:
  orders: {bindings: [{exchange: events, key: a}], retry: {delays: [1s, 2s, 3s]}}
  mail: {type: classic}
delays: {later: {after: 1s, queue: orders}}";

const NEW: &str = "
owner: shop
exchanges: {events: {type: topic}}
queues:
  orders: {bindings: [{exchange: events, key: a}], retry: {delays: [5s]}}
  mail: {}
  refunds: {}
delays: {later: {after: 1s, queue: refunds}}";

async fn definitions(vhost: &Vhost) -> Vec<String> {
    let all = vhost.management().get("definitions/{vhost}").await;
    let lists =
        ["queues", "exchanges", "bindings"].map(|kind| all[kind].as_array().unwrap().clone());
    let mut all = Vec::from_iter(lists.concat().iter().map(Value::to_string));
    all.sort();
    all
}

#[tokio::test]
async fn replicas_that_start_together_wait_for_the_broker_and_declare_everything() {
    let vhost = Vhost::new().await;
    let proxy = vhost.proxy().await;
    proxy.refuse();
    let rehop = Rehop::new(proxy.url(), NEW).unwrap();
    assert!(rehop.apply_missing(Duration::ZERO).await.is_err());
    let starting = futures::future::try_join_all(
        [(); 3].map(|()| rehop.apply_missing(Duration::from_secs(60))),
    );
    let coming_up = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        proxy.resume();
    };
    within("the start-ups", async { tokio::join!(starting, coming_up) })
        .await
        .0
        .unwrap();
    vhost.write(FILE, NEW);
    vhost
        .cli(&["plan", "--exit-code", FILE])
        .run()
        .await
        .success();
}

#[tokio::test]
async fn an_old_version_that_starts_reverts_nothing() {
    let vhost = Vhost::new().await;
    vhost.apply(NEW).await;
    let before = definitions(&vhost).await;
    let old = Rehop::new(vhost.url(), OLD).unwrap();
    for rehop in [old.clone(), old.with_management_url(vhost.management_url())] {
        let report = within("a start-up", rehop.apply_missing(Duration::ZERO))
            .await
            .unwrap();
        let notes =
            Vec::from_iter(report.plan().notes().iter().map(ToString::to_string)).join("\n");
        assert!(
            notes.contains("orders differs from the file")
                && notes.contains("queue mail exists, and differs"),
            "{notes}"
        );
        assert_eq!(definitions(&vhost).await, before);
    }
}

#[tokio::test]
async fn a_consumer_needs_no_variable_of_another_queue() {
    let shop = Shop::new("").await;
    let file = "queues:\n  orders: {}\n  invoices: {retry: {delays: ['${REHOP_UNSET}']}, triage: [{escalate: {webhook: '${REHOP_UNSET}'}}]}";
    shop.write(FILE, file);
    shop.orders();
    shop.order("one\n").await;
    let consumer = shop.consume(&[], "cat >>done").spawn();
    until("the message", async || shop.lines("done") == ["one"]).await;
    consumer.terminate().await.success();
}

#[tokio::test]
async fn a_vhost_in_the_file_and_another_in_the_url_are_refused_or_warned_of() {
    let (vhost, other) = (Vhost::new().await, Vhost::new().await);
    let file = vhost.write(
        FILE,
        format!("vhost: {}\nqueues: {{orders: {{}}}}", vhost.name()),
    );
    let is_refusal = |error| matches!(error, rehop::Error::OtherVhost { .. });
    assert!(is_refusal(
        Rehop::from_file(other.url(), &file).unwrap_err()
    ));
    let foreign = rehop::Queue::from_file(&file, "orders").unwrap();
    let consumer = Rehop::new(other.url(), "queues: {}")
        .unwrap()
        .consumer()
        .queue(foreign, async || {});
    assert!(is_refusal(consumer.run_until(async {}).await.unwrap_err()));

    let in_other = |arguments| vhost.cli(arguments).env("REHOP_URL", other.url());
    in_other(&["apply", FILE])
        .run()
        .await
        .success()
        .says("different vhosts");
    let consumer = in_other(&["consume", "orders", "-f", FILE, "--", "true"]).spawn();
    consumer.wait_for("different vhosts").await;
    consumer.terminate().await.success();
}

#[tokio::test]
async fn a_new_version_on_an_old_ladder_has_its_own_attempts_and_waits() {
    let (shop, calls) = (Shop::new("retry: {delays: [20ms]}").await, Calls::default());
    let new = Rehop::new(
        shop.url(),
        "queues: {orders: {retry: {delays: [20ms, 100ms, 150ms]}}}",
    )
    .unwrap();
    let seen = calls.clone();
    let handler = calls.handler(move |_| match seen.len() {
        1 => Err(HandlerError::defer(Duration::from_millis(100), "busy")),
        _ => Err("down".into()),
    });
    let service = shop.serve(new.queue("orders").unwrap(), handler);
    shop.order("one").await;
    let (_, record) = shop.parked().await;
    service.stop().await;
    assert_eq!(
        (calls.attempts(), &*record.failure.text),
        (vec![1, 1, 2, 3, 4], "down")
    );
    assert!(
        calls
            .gaps()
            .iter()
            .zip([100, 20, 100, 150])
            .all(|(gap, least)| gap + 1 >= least),
        "{:?}",
        calls.gaps()
    );
}
