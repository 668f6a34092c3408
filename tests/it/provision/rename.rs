//! `renamed_from`, and a changed `ladder_prefix`.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use rehop_core::{Journey, Route};
use rehop_tests::Vhost;
use rehop_topology::{ApplyProgress, MigrationPhase};

use super::support::*;

fn file(queue: &str, keys: &str) -> String {
    format!(
        "owner: billing
exchanges: {{events: {{type: topic}}}}
queues:
  {queue}: {{retry: {{delays: [1h]}}, bindings: [{{exchange: events, key: bill}}], {keys}}}"
    )
}

/// `invoices`, with message 0 waiting for a retry, 1 in the lot, and 2 to 9 ready.
async fn busy_queue(keys: &str) -> Vhost {
    let vhost = Vhost::new().await;
    apply(&vhost, &file("invoices", keys)).await;
    publish_numbers(&vhost, "events", "bill", 0..1).await;
    let mut consumer = Plain::on(&vhost, "invoices").await;
    consumer.reject_next().await;
    vhost.wait_for_depth("invoices.retry.1.1h", 1).await;
    // With this key, a rejection is the last attempt's.
    publish_numbers(&vhost, "invoices.return", "invoices.after.1", 1..2).await;
    consumer.reject_next().await;
    vhost.wait_for_depth("invoices.parked", 1).await;
    consumer.close().await;
    publish_numbers(&vhost, "events", "bill", 2..10).await;
    vhost
}

/// Only the new file's objects are left, and each message is where it was, under the new names.
async fn assert_moved(vhost: &Vhost, new: &str, queue: &str, prefix: &str, sent: BTreeSet<u64>) {
    assert_eq!(&objects(vhost).await, topology(new).objects());
    assert_no_drift(vhost, new).await;
    let ready = BTreeSet::from_iter(numbers(&vhost.drain(queue).await));
    assert_eq!(ready, (2..10).chain(sent).collect());
    for (end, expected) in [("retry.1.1h", 0), ("parked", 1)] {
        let found = vhost.drain(&format!("{prefix}.{end}")).await;
        assert_eq!(
            BTreeSet::from_iter(numbers(&found)),
            [expected].into(),
            "{end}"
        );
        let route = Route::new(found[0].exchange.as_str(), found[0].routing_key.as_str());
        let journey = Journey::read(queue, route, found[0].properties.headers().as_ref());
        assert_eq!(journey.failed_attempts(), Some(1), "{end}");
        assert!(expected == 1 || *journey.origin() == Route::new("events", "bill"));
    }
}

#[tokio::test]
async fn a_queue_is_renamed_under_traffic_with_its_backlog_its_retries_and_its_lot() {
    let (vhost, new) = (
        busy_queue("").await,
        file("bills", "renamed_from: invoices"),
    );
    rehop(&vhost, &["apply"], &new)
        .run()
        .await
        .exits(1)
        .says("--migrate");
    without_api(&vhost, &["apply"], &new)
        .await
        .exits(1)
        .says("is to become queue bills");
    let traffic = Traffic::start(&vhost, "events", "bill", 10);
    rehop(&vhost, &MIGRATE, &new).run().await.success();
    assert_moved(&vhost, &new, "bills", "bills", traffic.stop().await).await;
}

#[tokio::test]
async fn a_backlog_under_a_low_delivery_limit_is_renamed() {
    let vhost = busy_queue("delivery_limit: 10").await;
    let new = file("bills", "delivery_limit: 10, renamed_from: invoices");
    rehop(&vhost, &MIGRATE, &new).run().await.success();
    assert_moved(&vhost, &new, "bills", "bills", BTreeSet::new()).await;
}

#[tokio::test]
async fn a_ladder_moves_to_another_prefix() {
    let vhost = busy_queue("type: classic").await;
    let new = file("invoices", "type: classic, ladder_prefix: v2");
    rehop(&vhost, &MIGRATE, &new).run().await.success();
    assert_moved(&vhost, &new, "invoices", "v2", BTreeSet::new()).await;
}

#[tokio::test]
async fn a_failure_record_counts_under_the_new_name() {
    let vhost = Vhost::new().await;
    let file = |name, keys| file(name, keys).replace("1h", "100ms");
    let old = vhost.write("old.yaml", file("invoices", "type: classic"));
    vhost.cli(&["apply"]).arg(&old).run().await.success();
    vhost.publish("events", "bill", "fails").await;
    let consume = vhost.cli(&["consume", "invoices", "-f"]).arg(&old);
    let consumer = consume.args(["--", "false"]).spawn();
    vhost.wait_for_depth("invoices.parked", 1).await;
    consumer.terminate().await;
    let listed = async |queue| {
        let listed = vhost.cli(&["parked", "list", queue, "--json"]).run().await;
        listed.success().json_lines().remove(0)
    };
    let before = listed("invoices").await;

    let new = file("bills", "type: classic, renamed_from: invoices");
    rehop(&vhost, &MIGRATE, &new).run().await.success();
    let after = listed("bills").await;
    assert_eq!(after["queue"], "bills");
    for field in ["attempts", "reason", "error", "parked_at", "routing_key"] {
        assert!(
            !before[field].is_null() && after[field] == before[field],
            "{field}: {after}"
        );
    }
}

/// Each run is killed at the first point that no earlier run has reached: the start of each phase
/// of each queue, and the end of each step.
#[tokio::test]
async fn a_rename_that_is_killed_at_each_point_goes_on_and_loses_nothing() {
    let vhost = busy_queue("type: classic").await;
    let new = file("bills", "type: classic, renamed_from: invoices");
    let traffic = Traffic::start(&vhost, "events", "bill", 10);
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let mut kills = 0;
    loop {
        let seen = seen.clone();
        let killing = provisioner(&vhost)
            .with_migrate(true)
            .with_progress(move |progress| {
                let point = match progress {
                    ApplyProgress::Migrating {
                        phase: MigrationPhase::DeclareHolding,
                        ..
                    } => return,
                    ApplyProgress::Migrating { queue, phase, .. } => format!("{queue} {phase}"),
                    ApplyProgress::Finished { step, .. } if step.object().is_some() => {
                        step.to_string()
                    }
                    _ => return,
                };
                let is_new = seen.lock().unwrap().insert(point);
                if is_new {
                    std::panic::resume_unwind(Box::new(()));
                }
            });
        let file = topology(&new);
        match tokio::spawn(async move { killing.apply(&file).await }).await {
            Ok(report) => break drop(report.unwrap()),
            Err(_) => kills += 1,
        };
    }
    assert!(kills >= 24, "{seen:?}");
    assert_moved(&vhost, &new, "bills", "bills", traffic.stop().await).await;
}

#[tokio::test]
async fn a_retry_that_comes_due_during_a_rename_keeps_its_attempt() {
    let vhost = Vhost::new().await;
    let file = |name, keys| file(name, keys).replace("[1h]", "[3s, 1h]");
    apply(&vhost, &file("invoices", "type: classic")).await;
    let new = file("bills", "type: classic, renamed_from: invoices");
    let mut consumer = Plain::on(&vhost, "invoices").await;
    vhost.publish("events", "bill", "0").await;
    let held = consumer.next().await;
    stop_migration_at(&vhost, &new, MigrationPhase::ProveOldEmpty).await;
    reject(&held).await;
    vhost.wait_for_depth("rehop.migrate.bills", 1).await;

    rehop(&vhost, &MIGRATE, &new).run().await.success();
    let moved = vhost.take("bills").await;
    assert_eq!(moved.routing_key.as_str(), "bills.after.1");
    let route = Route::new(moved.exchange.as_str(), "bills.after.1");
    let journey = Journey::read("bills", route, moved.properties.headers().as_ref());
    assert_eq!(
        (journey.failed_attempts(), journey.origin()),
        (Some(1), &Route::new("events", "bill"))
    );
}

#[tokio::test]
async fn a_rename_that_cannot_empty_the_old_queue_is_undone() {
    let vhost = Vhost::new().await;
    apply(&vhost, &file("invoices", "type: classic")).await;
    let before = objects(&vhost).await;
    let channel = vhost.channel().await;
    let exclusive = lapin::options::BasicConsumeOptions {
        exclusive: true,
        ..Default::default()
    };
    let consuming =
        channel.basic_consume("invoices".into(), "".into(), exclusive, Default::default());
    let _consumer = consuming.await.unwrap();

    let new = file("bills", "type: classic, renamed_from: invoices");
    rehop(&vhost, &MIGRATE, &new).run().await.exits(1);
    let mut after = objects(&vhost).await;
    assert!(!after.queues.contains_key("rehop.migrate.bills"));
    after.bindings.retain(|it| !it.source.starts_with("bills."));
    assert_eq!(after.bindings, before.bindings);
}
