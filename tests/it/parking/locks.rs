//! The lock on a lot, under other people's policies.

use rehop_tests::{PrivateBroker, table, text, until};
use serde_json::json;

use super::support::{Depot, ids};

const LOCK: &str = "queues/{vhost}/orders.parked.lock";

#[tokio::test]
async fn the_lock_outlives_an_expires_policy() {
    let depot = Depot::new("").await;
    depot.park(0..500).await;
    depot
        .set_policy(r"\.(lock|witness)$", json!({"expires": 2_000}))
        .await;
    let replay = depot.rehop("replay orders -y --no-sample --rate 1").spawn();
    replay.wait_for("go to queue orders").await;
    depot.declare_queue("a.witness", table([])).await;
    until("a younger queue to expire", async || {
        let witness = depot.management().find("queues/{vhost}/a.witness");
        witness.await.is_none()
    })
    .await;
    assert_eq!(depot.management().get(LOCK).await["exclusive"], true);
    replay.terminate().await.exits(1);
}

#[tokio::test]
async fn federation_copies_no_lock_and_pulls_no_parked_message() {
    let broker = PrivateBroker::with_plugins(&["rabbitmq_federation"], "").await;
    let up = Depot::within(broker.vhost().await, "").await;
    let down = Depot::within(broker.vhost().await, "").await;
    up.park(1_000..1_003).await;
    down.park(0..500).await;
    let upstream = json!({"value": {"uri": up.url()}});
    let path = "parameters/federation-upstream/{vhost}/up";
    down.management().put(path, upstream).await;
    let federate = json!({"federation-upstream-set": "all"});
    down.set_policy(r"^(orders\.parked|witness)", federate)
        .await;
    let replay = down.rehop("replay orders -y --no-sample --rate 1").spawn();
    replay.wait_for("go to queue orders").await;
    until("a move", async || down.depth("orders").await > 0).await;
    down.declare_queue("witness", table([])).await;
    until("a younger queue to be copied", async || {
        up.management()
            .find("queues/{vhost}/witness")
            .await
            .is_some()
    })
    .await;
    replay.terminate().await.exits(1);

    let queues = up.management().get("queues/{vhost}?columns=name").await;
    assert!(!queues.to_string().contains("orders.parked."), "{queues}");
    assert_eq!(up.parked_ids().await, ids(1_000..1_003));
}

#[tokio::test]
async fn a_federated_copy_of_a_lock_is_deleted_and_no_other_queue_of_that_name() {
    let depot = Depot::new("").await;
    depot.park(0..2).await;
    let look = async || depot.rehop("parked list orders --wait 0s").run().await;
    depot.declare_queue("orders.parked.lock", table([])).await;
    look().await.exits(1).says("has the name of its lock");
    depot.management().delete(LOCK).await;

    let copy = table([("x-rehop-holder", text("a look of someone@downstream"))]);
    depot.declare_queue("orders.parked.lock", copy).await;
    depot.publish("", "orders.parked.lock", "kept").await;
    look().await.exits(1).says("has the name of its lock");
    depot.take("orders.parked.lock").await;
    look().await.success().says("2 of 2");
}
