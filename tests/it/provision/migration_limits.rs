//! A migration stays within the limits of its queues, and of its own memory.

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use futures::StreamExt;
use lapin::options::{BasicNackOptions, BasicQosOptions};
use rehop_tests::{Vhost, eventually, persistent, until};
use rehop_topology::MigrationPhase;

use super::support::*;

fn limited(kind: &str, limit: &str) -> String {
    let bound = "parking: false, bindings: [{exchange: amq.fanout}]";
    format!("queues: {{q: {{type: {kind}, {limit}, {bound}}}}}")
}

/// Acks messages one by one, a little faster than [`Traffic`] sends them, and never ends.
async fn consume_slowly(vhost: &Vhost, seen: &Mutex<BTreeSet<u64>>) {
    loop {
        let channel = vhost.channel().await;
        channel
            .basic_qos(5, BasicQosOptions::default())
            .await
            .unwrap();
        let (options, arguments) = Default::default();
        let consuming = channel.basic_consume("q".into(), "".into(), options, arguments);
        if let Ok(mut consumer) = consuming.await {
            while let Some(Ok(delivery)) = consumer.next().await {
                seen.lock().unwrap().insert(number(&delivery.data));
                let _ = delivery.ack(Default::default()).await;
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        }
        let _ = channel.close(200, "again".into()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_far_over_the_limit_comes_back_without_overflowing() {
    let limits = [
        "max_length: 100, overflow: drop-head",
        "max_length_bytes: 600, overflow: drop-head",
        "max_length: 100, overflow: reject-publish",
    ];
    let each = limits.map(async |limit| {
        let vhost = Vhost::new().await;
        apply(&vhost, &limited("classic", limit)).await;
        let yaml = limited("quorum", limit);
        stop_migration_at(&vhost, &yaml, MigrationPhase::ProveOldEmpty).await;
        publish_numbers(&vhost, "amq.fanout", "", 0..400).await;

        let seen = Mutex::new(BTreeSet::new());
        let migrating = async {
            let traffic = Traffic::start(&vhost, "amq.fanout", "", 400);
            let running = rehop(&vhost, &MIGRATE, &yaml).spawn();
            running
                .wait_within(Duration::from_secs(300))
                .await
                .success();
            let confirmed: BTreeSet<_> = traffic.stop().await.into_iter().chain(0..400).collect();
            let last = u64::MAX;
            vhost.publish("", "q", last.to_string()).await;
            until("the last message", async || {
                seen.lock().unwrap().contains(&last)
            })
            .await;
            let lost = &confirmed - &seen.lock().unwrap();
            assert!(lost.is_empty(), "{limit}: {lost:?}");
        };
        tokio::select! {
            () = migrating => {}
            () = consume_slowly(&vhost, &seen) => {}
        }
        assert_no_drift(&vhost, &yaml).await;
    });
    futures::future::join_all(each).await;
}

#[tokio::test]
async fn a_queue_that_would_drop_what_a_kill_returns_is_refused_until_it_has_a_lot() {
    let vhost = Vhost::new().await;
    apply(&vhost, "queues: {q: {parking: false, delivery_limit: 2}}").await;
    publish_numbers(&vhost, "", "q", 0..3).await;
    let yaml = "queues: {q: {retry: false, delivery_limit: 2}}";
    let refused = rehop(&vhost, &MIGRATE, yaml).run().await.exits(1);
    refused
        .says("returned more than 2 times")
        .says("attach: policy");

    let attached = "queues: {q: {retry: false, delivery_limit: 2, attach: policy}}";
    apply(&vhost, attached).await;
    rehop(&vhost, &MIGRATE, yaml).run().await.success();
    assert_eq!(numbers(&vhost.drain("q").await), [0, 1, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resumed_move_takes_one_at_a_time_only_until_it_is_past_what_was_returned() {
    let vhost = Vhost::new().await;
    apply(&vhost, "queues: {q: {parking: false, delivery_limit: 2}}").await;
    let attached = "queues: {q: {retry: false, delivery_limit: 2, attach: policy}}";
    apply(&vhost, attached).await;
    publish_numbers(&vhost, "", "q", 0..3_000).await;
    let yaml = "queues: {q: {retry: false, delivery_limit: 2}}";
    stop_migration_at(&vhost, yaml, MigrationPhase::MoveOut).await;
    let channel = vhost.channel().await;
    channel.basic_qos(50, Default::default()).await.unwrap();
    let (options, arguments) = Default::default();
    let consuming = channel.basic_consume("q".into(), "".into(), options, arguments);
    let _consumer = consuming.await.unwrap();
    vhost.wait_for_depth("q", 2_950).await;
    channel.close(200, "killed".into()).await.unwrap();
    vhost.wait_for_depth("q", 3_000).await;

    // The management API lists a consumer late, but the proof of emptiness waits for it too.
    let widening = until("a consumer with the whole window", async || {
        let queue = vhost.management().find("queues/{vhost}/q").await;
        let queue = queue.unwrap_or_default();
        let consumers = queue["consumer_details"].as_array();
        consumers.is_some_and(|all| all.iter().any(|it| it["prefetch_count"] == 256))
    });
    let (migrated, ()) = tokio::join!(rehop(&vhost, &MIGRATE, yaml).run(), widening);
    migrated.success();
    assert_eq!(numbers(&vhost.drain("q").await), Vec::from_iter(0..3_000));
}

#[tokio::test]
async fn messages_in_the_brokers_delayed_retry_keep_their_queue() {
    let vhost = Vhost::new().await;
    let delayed = "x-delayed-retry-type: all, x-delayed-retry-min: 600000";
    let jobs = format!("{{parking: false, arguments: {{{delayed}}}}}");
    apply(&vhost, &format!("{{owner: a, queues: {{jobs: {jobs}}}}}")).await;
    let (pruning, file) = (
        provisioner(&vhost).with_prune(true),
        "{owner: a, queues: {b: {}}}",
    );
    let file = topology(file);
    let planned_while_empty = pruning.prepare(&file).await.unwrap();
    vhost.publish("", "jobs", "m").await;
    let channel = vhost.channel().await;
    let got = channel.basic_get("jobs".into(), Default::default()).await;
    let requeue = BasicNackOptions {
        requeue: true,
        ..Default::default()
    };
    got.unwrap().unwrap().nack(requeue).await.unwrap();
    // Older brokers ignore the arguments, and have the message ready.
    let is_hidden = vhost.at_least(4, 3);
    vhost.wait_for_depth("jobs", (!is_hidden).into()).await;

    planned_while_empty.apply().await.unwrap();
    let total = eventually("the queue's total", async || {
        let queue = api(&vhost).queue("jobs").await.unwrap().unwrap();
        queue.total.filter(|total| *total > 0)
    });
    assert_eq!(total.await, 1);
    let yaml = "{owner: a, queues: {jobs: {type: classic, parking: false}}}";
    let migration = rehop(&vhost, &["plan", "--migrate"], yaml).run().await;
    match is_hidden {
        true => migration.exits(1).says("delayed retry keeps 1 message"),
        false => migration.success(),
    };
}

/// Many small messages come first, so that nothing announces the large ones.
async fn assert_memory_is_bounded(queues: &[&str], small: u64, large: usize) {
    const MOST_KILOBYTES: u64 = 200_000;
    let vhost = Vhost::new().await;
    let yaml = |settings: &str| {
        let queue = |name| format!("{name}: {{type: classic, parking: false{settings}}}");
        let each: Vec<_> = queues.iter().map(queue).collect();
        format!("queues: {{{}}}", each.join(", "))
    };
    apply(&vhost, &yaml("")).await;
    for queue in queues {
        publish_numbers(&vhost, "", queue, 0..small).await;
        for _ in 0..large {
            vhost
                .publish_with("", queue, vec![b'x'; 15_000_000], persistent())
                .await;
        }
    }
    let mut running = rehop(&vhost, &MIGRATE, &yaml(", message_ttl: 1d")).spawn();
    let mut peak = 0;
    rehop_tests::eventually_within(Duration::from_secs(600), "the migration", async || {
        peak = running.peak_kibibytes().unwrap_or(peak);
        (!running.is_running()).then_some(())
    })
    .await;
    running.wait().await.success();
    println!("{}: peak of {peak} kB", vhost.version());
    assert!((15_000..MOST_KILOBYTES).contains(&peak), "{peak} kB");
    for queue in queues {
        until("the whole backlog", async || {
            vhost.depth(queue).await as usize == small as usize + large
        })
        .await;
    }
}

#[tokio::test]
async fn large_messages_move_in_bounded_memory() {
    assert_memory_is_bounded(&["q"], 2_000, 14).await;
}

#[tokio::test]
#[ignore = "scale"]
async fn gigabytes_of_large_messages_move_in_bounded_memory() {
    assert_memory_is_bounded(&["a", "b", "c"], 50_000, 40).await;
}

#[tokio::test]
async fn a_backlog_that_the_statistics_do_not_show_yet_must_fit_too() {
    let vhost = Vhost::new().await;
    apply(&vhost, &limited("classic", "max_length: 1000")).await;
    let file = topology(&limited("classic", "max_length_bytes: 100"));
    let migrating = provisioner(&vhost).with_migrate(true);
    let planned_while_empty = migrating.prepare(&file).await.unwrap();
    publish_numbers(&vhost, "", "q", 100..200).await;

    let refused = planned_while_empty.apply().await.unwrap_err();
    let refused = rehop_broker::Chain(&refused).to_string();
    assert!(
        refused.contains("nothing was changed: cannot carry over a backlog of 300 bytes"),
        "{refused}"
    );
    assert_eq!(queue_names(&vhost).await, ["q"]);
}
