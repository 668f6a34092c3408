//! Other things that a migration changes, and what it refuses.

use lapin::types::AMQPValue;
use rehop_tests::{Vhost, header, persistent, table, text};
use rehop_topology::{MigrationPhase, ProvisionError};
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn an_old_queue_gets_a_ladder_and_its_messages_stay_as_they_were() {
    let vhost = Vhost::new().await;
    vhost.declare_queue("orders", Default::default()).await;
    let properties = persistent()
        .with_message_id("id".into())
        .with_expiration("3600000".into())
        .with_headers(table([("n", AMQPValue::ShortInt(1))]));
    vhost
        .publish_with("", "orders", [0xff, 0], properties)
        .await;
    vhost.publish("", "orders", "second").await;

    let yaml = "queues: {orders: {retry: {delays: [50ms]}}}";
    let asked = rehop(&vhost, &["apply", "--migrate"], yaml)
        .run()
        .await
        .exits(1);
    asked
        .says("at stake: 2 messages ready")
        .says("default exchange")
        .says("duplicates")
        .says("--yes");
    assert_eq!(queue_names(&vhost).await, ["orders"]);
    rehop(&vhost, &MIGRATE, yaml).run().await.success();
    assert_eq!(&objects(&vhost).await, topology(yaml).objects());

    let mut consumer = Plain::on(&vhost, "orders").await;
    let (first, second) = (consumer.next().await, consumer.next().await);
    assert_eq!(first.data, [0xff, 0]);
    assert_eq!(first.properties.message_id(), &Some("id".into()));
    assert_eq!(first.properties.expiration(), &Some("3600000".into()));
    assert_eq!(header(&first, "n"), Some(&AMQPValue::ShortInt(1)));
    reject(&second).await;
    assert_eq!(consumer.next().await.routing_key.as_str(), "orders.after.1");
}

#[tokio::test]
async fn a_placeholder_that_a_killed_apply_left_does_not_become_the_holding_queue() {
    let cases = [
        ("orders", "queues: {orders: {delivery_limit: 7}}"),
        ("sales", "queues: {sales: {renamed_from: orders}}"),
        ("orders", "queues: {orders: {}}"),
    ];
    let cases = cases.map(async |(queue, yaml)| {
        let (vhost, yaml) = (Vhost::new().await, &format!("owner: a\n{yaml}"));
        apply(&vhost, "owner: a\nqueues: {orders: {}}").await;
        publish_numbers(&vhost, "", "orders", 0..20).await;
        let placeholder = table([
            ("x-queue-type", text("quorum")),
            ("x-quorum-initial-group-size", AMQPValue::LongLongInt(255)),
            ("x-max-length", AMQPValue::LongLongInt(0)),
            ("x-overflow", text("reject-publish")),
            ("x-internal-purpose", text("rehop")),
        ]);
        let holding = format!("rehop.migrate.{queue}");
        vhost.declare_queue(&holding, placeholder).await;

        let migrating = rehop(&vhost, &MIGRATE, yaml).spawn();
        let migrated = migrating.wait_within(rehop_tests::PATIENCE * 2).await;
        migrated.success();
        assert!(!queue_names(&vhost).await.contains(&holding));
        assert!(plan(&vhost, yaml).await.steps().is_empty());
        vhost.wait_for_depth(queue, 20).await;
    });
    futures::future::join_all(cases).await;
}

#[tokio::test]
async fn a_parking_lots_retention_changes_and_nothing_else_is_touched() {
    let vhost = Vhost::new().await;
    apply(&vhost, "queues: {orders: {}}").await;
    publish_numbers(&vhost, "orders.parking", "key", 0..600).await;
    let _undisturbed = Plain::on(&vhost, "orders").await;

    let yaml = "queues: {orders: {parking: {retention: 30d}}}";
    rehop(&vhost, &MIGRATE, yaml)
        .run()
        .await
        .success()
        .says("Applied 1 change");
    assert_eq!(&objects(&vhost).await, topology(yaml).objects());
    assert_eq!(
        numbers(&vhost.drain("orders.parked").await),
        (0..600).collect::<Vec<_>>()
    );
    assert_eq!(vhost.consumers("orders").await, 1);
}

#[tokio::test]
async fn the_old_queue_is_not_deleted_under_a_consumer_that_holds_a_message() {
    let vhost = Vhost::new().await;
    apply(&vhost, "queues: {orders: {}}").await;
    vhost.publish("", "orders", "slow").await;
    let mut consumer = Plain::on(&vhost, "orders").await;
    consumer.next().await;

    let running = rehop(&vhost, &MIGRATE, "queues: {orders: {message_ttl: 1d}}").spawn();
    let shown = async |consumers| {
        rehop_tests::until("the statistics to show the consumers", async || {
            let queue = api(&vhost).queue("orders").await.unwrap().unwrap();
            queue.consumers >= Some(consumers)
        })
        .await
    };
    // A proof takes two samples. The first has the test's, the mover's and the prover's consumer.
    // The prover does not always add another, so the test adds one to see the second.
    shown(3).await;
    let marker = Plain::on(&vhost, "orders").await;
    shown(4).await;
    marker.close().await;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert!(
        !running.stderr().contains("deleting"),
        "{}",
        running.stderr()
    );
    consumer.close().await;
    running.wait().await.success();
    assert_eq!(vhost.take("orders").await.data, b"slow");
}

#[tokio::test]
async fn going_back_to_the_old_file_undoes_half_a_migration() {
    let vhost = Vhost::new().await;
    let yaml = |kind| {
        format!(
            "queues: {{logs: {{type: {kind}, parking: false, bindings: [{{exchange: amq.topic, key: a}}]}}}}"
        )
    };
    apply(&vhost, &yaml("classic")).await;
    publish_numbers(&vhost, "amq.topic", "a", 0..50).await;
    stop_migration_at(&vhost, &yaml("quorum"), MigrationPhase::ProveOldEmpty).await;

    without_api(&vhost, &["apply"], &yaml("classic"))
        .await
        .exits(1)
        .says("is unfinished");
    rehop(&vhost, &MIGRATE, &yaml("classic"))
        .run()
        .await
        .success();
    assert_eq!(&objects(&vhost).await, topology(&yaml("classic")).objects());
    assert_eq!(
        numbers(&vhost.drain("logs").await),
        (0..50).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn what_could_lose_messages_is_refused_before_anything_moves() {
    let vhost = Vhost::new().await;
    for queue in ["full", "fed", "capped", "fine"] {
        vhost.declare_queue(queue, Default::default()).await;
        publish_numbers(&vhost, "", queue, 0..3).await;
    }
    vhost
        .declare_queue("log", table([("x-queue-type", text("stream"))]))
        .await;
    let to_fed = [
        ("x-dead-letter-exchange", text("")),
        ("x-dead-letter-routing-key", text("fed")),
    ];
    vhost.declare_queue("feeder", table(to_fed)).await;
    let _may_reject = Plain::on(&vhost, "feeder").await;
    set_policy(&vhost, "short", "capped", json!({"message-ttl": 3_600_000})).await;
    let before = objects(&vhost).await;

    for (queue, reason) in [
        (
            "full: {max_length: 2, overflow: drop-head",
            "it has 3 messages, and the new queue would hold 2",
        ),
        (
            "fed: {type: quorum",
            "queue feeder dead-letters to it through the default exchange",
        ),
        (
            "capped: {type: quorum",
            "would put a limit on its holding queue",
        ),
        ("log: {type: quorum", "a stream cannot be emptied"),
    ] {
        let yaml = format!("queues: {{{queue}, parking: false}}}}");
        rehop(&vhost, &MIGRATE, &yaml)
            .run()
            .await
            .exits(1)
            .says("cannot be migrated")
            .says(reason);
    }
    let invalid = "queues: {fine: {parking: false, arguments: {x-max-length: -1}, allow: [suspect-argument]}}";
    let refused = provisioner(&vhost)
        .with_migrate(true)
        .apply(&topology(invalid))
        .await;
    assert!(
        matches!(refused, Err(ProvisionError::Migration { .. })),
        "{refused:?}"
    );
    assert_eq!(objects(&vhost).await, before);
    assert_eq!(vhost.depth("fine").await, 3);
}

#[tokio::test]
async fn a_queue_with_a_single_active_consumer_is_migrated_and_pruned() {
    let vhost = Vhost::new().await;
    let single = "parking: false, single_active_consumer: true";
    apply(
        &vhost,
        &format!("{{owner: a, queues: {{q: {{{single}}}, old: {{{single}}}}}}}"),
    )
    .await;
    publish_numbers(&vhost, "", "q", 0..3).await;
    let yaml = format!("{{owner: a, queues: {{q: {{{single}, message_ttl: 1d}}}}}}");
    rehop(&vhost, &MIGRATE, &yaml)
        .arg("--prune")
        .run()
        .await
        .success();
    assert_eq!(&objects(&vhost).await, topology(&yaml).objects());
    assert_eq!(numbers(&vhost.drain("q").await), [0, 1, 2]);
}

#[tokio::test]
async fn an_exclusive_consumer_undoes_the_migration() {
    let vhost = Vhost::new().await;
    vhost.declare_queue("q", Default::default()).await;
    let exclusive = lapin::options::BasicConsumeOptions {
        exclusive: true,
        ..Default::default()
    };
    let channel = vhost.channel().await;
    let consuming = channel.basic_consume("q".into(), "".into(), exclusive, Default::default());
    let _consumer = consuming.await.unwrap();
    let before = objects(&vhost).await;
    let undone = rehop(&vhost, &MIGRATE, "queues: {q: {parking: false}}")
        .run()
        .await;
    undone.exits(1).says("was undone").says("exclusive use");
    assert_eq!(objects(&vhost).await, before);
}
