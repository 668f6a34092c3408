//! An apply's locks, among other people's policies and queues.

use rehop_tests::{Vhost, table, text, until};
use serde_json::json;

use super::support::*;

const ORDERS: &str = "queues: {orders: {retry: {delays: [1s]}}}";

#[tokio::test]
async fn the_lock_outlives_an_expires_policy_and_the_refusals_of_a_plan() {
    for channel_max in [2, 302, 2_000] {
        let vhost = Vhost::new().await;
        set_policy(&vhost, "all", "lock|witness", json!({"expires": 1_000})).await;
        // Without the API, each missing object is a refusal.
        let url = format!("{}?channel_max={channel_max}", vhost.url());
        let provisioner = rehop_topology::Provisioner::new(url.parse().unwrap());
        let file = topology(ORDERS);
        let prepared = provisioner.prepare(&file).await.unwrap();
        let api = vhost.management();
        vhost.declare_queue("witness", table([])).await;
        until("a younger queue to expire", async || {
            api.find("queues/{vhost}/witness").await.is_none()
        })
        .await;
        assert!(api.find("queues/{vhost}/rehop.lock").await.is_some());
        prepared.abandon().await;
        assert!(api.find("queues/{vhost}/rehop.lock").await.is_none());
    }
}

#[tokio::test]
async fn a_queue_with_the_name_of_the_lock_stays_while_it_has_a_consumer() {
    let vhost = Vhost::new().await;
    vhost.declare_queue("rehop.lock", table([])).await;
    let channel = vhost.channel().await;
    let consuming = channel.basic_consume(
        "rehop.lock".into(),
        "".into(),
        Default::default(),
        table([]),
    );
    let _consumer = consuming.await.unwrap();
    let applying = rehop(&vhost, &["apply", "--lock-timeout", "500ms"], ORDERS);
    applying.run().await.exits(1).says("still holds the lock");
    assert_eq!(vhost.consumers("rehop.lock").await, 1);
}

#[tokio::test]
async fn a_migration_deletes_a_federated_copy_of_a_lots_lock_and_no_other_queue_of_that_name() {
    let vhost = Vhost::new().await;
    vhost.declare_queue("orders.parked", table([])).await;
    vhost.declare_queue("orders.parked.lock", table([])).await;
    let migrate = || rehop(&vhost, &MIGRATE, ORDERS).args(["--lock-timeout", "500ms"]);
    migrate().run().await.exits(1).says("still holds the lock");

    let (api, lock) = (vhost.management(), "queues/{vhost}/orders.parked.lock");
    api.delete(lock).await;
    let copy = table([("x-rehop-holder", text("a look of someone@downstream"))]);
    vhost.declare_queue("orders.parked.lock", copy).await;
    migrate().run().await.success();
    assert!(api.find(lock).await.is_none());
    assert_no_drift(&vhost, ORDERS).await;
}
