//! Queues that would confirm a replayed or imported message, and lose it or another.

use lapin::{BasicProperties, types::AMQPValue};
use rehop_tests::{table, text};
use serde_json::json;

use super::support::{Depot, LOT, ids};

#[tokio::test]
async fn a_replay_is_refused_where_a_limit_or_a_ttl_would_drop_messages() {
    let depot = Depot::new("").await;
    depot.park(0..5).await;
    let replay = |words: &str| {
        let words = format!("replay --from {LOT} -y --no-sample --rate 0 --to {words}");
        depot.rehop(&words).run()
    };
    for (queue, argument, value, why) in [
        ("short", "x-max-length", 3, "has room for 3, not 5"),
        ("small", "x-max-length-bytes", 3, "past 3 bytes"),
        ("hasty", "x-message-ttl", 60_000, "drops a message after 1m"),
    ] {
        (depot.declare_queue(queue, table([(argument, AMQPValue::LongInt(value))]))).await;
        replay(queue).await.exits(1).says(why);
        assert_eq!(depot.depth(queue).await, 0);
    }
    replay("short --limit 2").await.success();
    replay("short").await.exits(1).says("has room for 1, not 3");

    let kept = table([
        ("x-max-length", AMQPValue::LongInt(1)),
        ("x-dead-letter-exchange", text("events")),
    ]);
    depot.declare_queue("spilling", kept).await;
    replay("spilling").await.success();
    depot.wait_for_depth("audit", 2).await;
}

#[tokio::test]
async fn an_import_does_not_push_parked_messages_out() {
    let depot = Depot::new("").await;
    depot.park(0..3).await;
    depot
        .rehop("parked export orders -o all.jsonl")
        .run()
        .await
        .success();
    depot.set_policy("parked$", json!({"max-length": 5})).await;
    let import = depot.rehop("parked import orders all.jsonl").run().await;
    import.exits(1).says("drops its oldest past 5");
    assert_eq!(depot.parked_ids().await, ids(0..3));
}

#[tokio::test]
async fn an_import_that_fills_the_lot_says_how_many_went_in() {
    let depot = Depot::new("type: classic").await;
    depot.park(0..5).await;
    let export = depot.rehop("parked export orders -o all.jsonl");
    export.run().await.success();
    let limit = json!({"max-length": 7, "overflow": "reject-publish"});
    depot.set_policy("parked$", limit).await;
    let import = depot.rehop("parked import orders all.jsonl").run().await;
    import.exits(1).says("2 of 5 message(s) were imported");
    assert_eq!(depot.depth(LOT).await, 7);
}

#[tokio::test]
async fn an_alternate_exchange_does_not_pass_for_the_queue() {
    let depot = Depot::new("").await;
    depot.park(0..3).await;
    depot
        .rehop("parked export orders -o all.jsonl")
        .run()
        .await
        .success();
    let astray = json!({"alternate-exchange": "events"});
    depot.set_policy(r"\.(return|parking)$", astray).await;
    for (binding, words) in [
        ("orders.return/q/orders", "replay orders -y --no-sample"),
        (
            "orders.parking/q/orders.parked",
            "parked import orders all.jsonl",
        ),
    ] {
        (depot
            .management()
            .delete(&format!("bindings/{{vhost}}/e/{binding}/~")))
        .await;
        depot
            .rehop(words)
            .run()
            .await
            .exits(1)
            .says("would send them to \"events\"");
    }
    assert_eq!((depot.depth("audit").await, depot.depth(LOT).await), (0, 3));
}

#[tokio::test]
async fn copies_of_a_transient_message_are_persistent() {
    let depot = Depot::new("type: classic").await;
    let transient = BasicProperties::default().with_delivery_mode(1);
    depot
        .publish_with("orders.parking", "k", "", transient)
        .await;
    for words in [
        "parked export orders -o all.jsonl",
        "replay orders -y --no-sample",
        "parked import orders all.jsonl",
    ] {
        depot.rehop(words).run().await.success();
    }
    for queue in ["orders", LOT] {
        assert_eq!(*depot.take(queue).await.properties.delivery_mode(), Some(2));
    }
}
