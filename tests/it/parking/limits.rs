//! A hosted broker's limits must not lock out the commands that get a user back under them.

use rehop_tests::PrivateBroker;
use serde_json::json;

use super::support::{Depot, LOT, ids};

/// Looks, exports, discards and replays as the user of this URL. The lot keeps its order.
async fn empty_most_of_the_lot(depot: &Depot, url: &str) {
    depot.park(0..400).await;
    for words in [
        "parked groups orders",
        "parked export orders -o all.jsonl",
        "parked discard orders -y --class Invalid",
        "replay orders -y --no-sample --rate 0 --limit 150",
    ] {
        let command = depot.rehop(words).env("REHOP_URL", url);
        command.run().await.success();
    }
    assert_eq!(depot.drained_ids("orders").await, ids((0..300).step_by(2)));
    assert_eq!(depot.drained_ids(LOT).await, ids((300..400).step_by(2)));
}

#[tokio::test]
async fn a_vhost_at_its_limit_of_queues() {
    let depot = Depot::new("").await;
    let limit = "vhost-limits/{vhost}/max-queues";
    depot.management().put(limit, json!({"value": 1})).await;
    empty_most_of_the_lot(&depot, depot.url()).await;
}

#[tokio::test]
async fn few_channels_on_a_connection() {
    for (most, queues) in [(2, 100), (2, 1), (4, 100), (4, 1)] {
        let depot = Depot::new("").await;
        let limit = "vhost-limits/{vhost}/max-queues";
        depot
            .management()
            .put(limit, json!({"value": queues}))
            .await;
        empty_most_of_the_lot(&depot, &format!("{}?channel_max={most}", depot.url())).await;
    }
}

#[tokio::test]
async fn four_channels_for_the_user() {
    let depot = Depot::new("").await;
    let user = depot.user("", ".*", ".*", ".*").await;
    let limit = format!("user-limits/{}/max-channels", user.name);
    depot.management().put(&limit, json!({"value": 4})).await;
    empty_most_of_the_lot(&depot, &user.url).await;
}

/// Brokers before 3.13 have no such limit, and ignore it.
#[tokio::test]
async fn two_consumers_on_a_channel() {
    let broker = PrivateBroker::start().await;
    let limit = "application:set_env(rabbit, consumer_max_per_channel, 2).";
    broker.ctl(&["eval", limit]).await;
    let depot = Depot::within(broker.vhost().await, "").await;
    empty_most_of_the_lot(&depot, depot.url()).await;
}
