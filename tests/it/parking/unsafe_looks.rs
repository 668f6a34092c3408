//! Queues that a look could empty or hide, or would see only part of.

use lapin::{
    options::{BasicGetOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use rehop_tests::{table, text, until};
use serde_json::json;

use super::support::{Depot, LOT, ids, with_id};

#[tokio::test]
async fn a_look_leaves_an_auto_delete_queue_with_and_without_the_api() {
    let depot = Depot::new("").await;
    let (channel, proxy) = (depot.channel().await, depot.proxy().await);
    let options = QueueDeclareOptions {
        auto_delete: true,
        ..QueueDeclareOptions::durable()
    };
    let declaring = channel.queue_declare("old.parked".into(), options, FieldTable::default());
    declaring.await.unwrap();
    let messages = (0..40).map(|n| ("", with_id(n)));
    depot.publish_all("", "old.parked", messages).await;

    for command in [
        depot.rehop("parked groups --from old.parked"),
        depot.rehop("parked groups old"),
        depot.rehop_without_api(&proxy, "parked groups old"),
        depot.rehop_without_api(
            &proxy,
            "parked groups --from old.parked --accept-unsafe-look",
        ),
    ] {
        command.run().await.success().says("40 of 40");
    }
    let discard = depot.rehop("parked discard --from old.parked -y --id o-7");
    discard.run().await.success();
    assert_eq!(
        depot.drained_ids("old.parked").await,
        ids((0..7).chain(8..40))
    );
}

#[tokio::test]
async fn a_named_api_must_answer_and_without_one_the_look_says_what_it_did_not_check() {
    let depot = Depot::new("").await;
    depot.park(0..100).await;
    let api = rehop_tests::Proxy::to(depot.management_url()).await;
    api.refuse();
    let outdated = depot.user("", ".*", ".*", ".*").await.management_url;
    for url in [api.url(), &outdated] {
        let look = depot
            .rehop("parked groups orders")
            .env("REHOP_MANAGEMENT_URL", url);
        look.run().await.exits(1).says("cannot be known");
    }
    assert!(!depot.take(LOT).await.redelivered);

    let proxy = depot.proxy().await;
    let discard = depot.rehop_without_api(&proxy, "parked discard orders -y --id o-1");
    let said = discard.run().await.success().stderr;
    assert_eq!(said.matches("was not checked").count(), 1, "{said}");
    assert_eq!(depot.drained_ids(LOT).await, ids(2..100));
}

#[tokio::test]
async fn a_stream_is_refused_with_and_without_the_api() {
    let depot = Depot::new("").await;
    (depot.declare_queue("log.parked", table([("x-queue-type", text("stream"))]))).await;
    let (proxy, words) = (depot.proxy().await, "parked list log");
    for look in [depot.rehop(words), depot.rehop_without_api(&proxy, words)] {
        look.run()
            .await
            .exits(1)
            .says("not a quorum or classic queue");
    }
}

#[tokio::test]
async fn a_lot_whose_migration_is_unfinished_is_not_read_as_empty() {
    let depot = Depot::new("triage: [{replay: {max: 1}}]").await;
    let holding = rehop_core::Names::of(LOT).holding_queue();
    depot.declare_queue(&holding, FieldTable::default()).await;
    depot.publish("", &holding, "moved out").await;
    let (proxy, operator) = (depot.proxy().await, super::operator::operator(&depot).await);
    for command in [
        depot.rehop("parked export orders"),
        depot.rehop("replay orders -y"),
        depot.rehop("triage -f rehop.yaml -y"),
        depot.rehop_without_api(&proxy, "parked list orders"),
        depot.rehop_as(&operator, "parked discard orders -y"),
    ] {
        command.run().await.exits(1).says("is being migrated");
    }
    until("the status to count it", async || {
        let status = depot.rehop("status -f rehop.yaml --json").run().await;
        status.json()["queues"][0]["parked"] == 1
    })
    .await;

    (depot
        .management()
        .delete(&format!("queues/{{vhost}}/{LOT}")))
    .await;
    let look = depot.rehop("parked list orders").run().await;
    look.exits(1).says("is being migrated");
}

#[tokio::test]
async fn what_another_client_holds_without_a_consumer_is_not_read_as_empty() {
    let depot = Depot::new("type: classic").await;
    depot.park(0..1).await;
    let channel = depot.channel().await;
    let got = channel.basic_get(LOT.into(), BasicGetOptions::default());
    assert!(got.await.unwrap().is_some());
    wait_for_statistic(&depot, LOT, "messages_unacknowledged", 1).await;
    let look = depot.rehop("parked list orders").run().await;
    look.exits(1).says("1 message(s) that a look cannot see");

    depot.park(1..2).await;
    wait_for_statistic(&depot, LOT, "messages", 2).await;
    let look = depot.rehop("parked list orders").run().await;
    look.success().says("another client may hold 1 more");
}

/// Before RabbitMQ 4.3 the arguments are accepted and mean nothing.
#[tokio::test]
async fn a_look_never_hides_a_lot_in_delayed_retry_nor_takes_a_hidden_one_for_empty() {
    let depot = Depot::new("").await;
    for kind in ["failed", "returned", "all"] {
        let arguments = table([
            ("x-queue-type", text("quorum")),
            ("x-delivery-limit", AMQPValue::LongInt(i32::MAX)),
            ("x-delayed-retry-type", text(kind)),
            ("x-delayed-retry-min", AMQPValue::LongInt(3_600_000)),
        ]);
        depot.declare_queue(kind, arguments).await;
        (depot.publish_all("", kind, (0..40).map(|n| ("", with_id(n))))).await;
    }
    for queue in ["failed", "returned", "failed", "returned"] {
        assert_eq!(depot.listed(&format!("--from {queue}")).await, ids(0..40));
    }
    let look = depot.rehop("parked list --from all").run().await;
    if !depot.at_least(4, 3) {
        look.success().says("40 of 40");
        return;
    }
    look.exits(1).says("would hide");
    assert_eq!(depot.depth("all").await, 40);

    depot.park(0..1).await;
    let delay = json!({"delayed-retry-type": "failed", "delayed-retry-min": 3_600_000});
    depot.set_policy("parked$", delay).await;
    until("a close to hide it", async || {
        let channel = depot.channel().await;
        let got = channel
            .basic_get(LOT.into(), BasicGetOptions::default())
            .await;
        channel.close(200, "crashed".into()).await.unwrap();
        let queue = depot
            .management()
            .get(&format!("queues/{{vhost}}/{LOT}"))
            .await;
        got.unwrap().is_none() && queue["messages_delayed"] == 1
    })
    .await;
    let look = depot.rehop("parked list orders").run().await;
    look.exits(1).says("1 message(s) that a look cannot see");
    let status = depot.rehop("status -f rehop.yaml --json").run().await;
    assert_eq!(status.json()["queues"][0]["parked"], 1);
}

async fn wait_for_statistic(depot: &Depot, queue: &str, name: &str, count: u64) {
    let path = format!("queues/{{vhost}}/{queue}");
    until(name, async || {
        depot.management().get(&path).await[name] == count
    })
    .await;
}
