use std::{collections::BTreeSet, time::Duration};

use rehop_broker::Broker;
use rehop_parking::{Error, Filter, Lot, ParkingLot};
use rehop_tests::{PrivateBroker, until};
use serde_json::json;

use super::support::{Depot, LOT, ids};

#[tokio::test]
async fn a_replay_killed_twenty_times_loses_nothing() {
    const PARKED: u32 = 3_000;
    let depot = Depot::new("").await;
    depot.park(0..PARKED).await;
    let mut random = fastrand::Rng::with_seed(4);
    for kill in 0..20 {
        let before = depot.depth("orders").await;
        let replay = depot
            .rehop("replay orders -y --no-sample --rate 100 --wait 1m")
            .spawn();
        // Most kills come while it moves messages, the others while it starts or scans.
        if kill % 4 > 0 {
            until("a move", async || depot.depth("orders").await > before).await;
        }
        tokio::time::sleep(Duration::from_millis(random.u64(0..150))).await;
        assert_eq!(replay.kill().await.code, None, "it ended before the kill");
    }
    assert!(!depot.listed("orders --wait 1m").await.is_empty());
    depot
        .rehop("replay orders -y --no-sample --rate 0 --wait 1m")
        .run()
        .await
        .success();

    let arrived = depot.drained_ids("orders").await;
    // A kill duplicates only what was in flight, which a second's worth of messages covers.
    let duplicates = arrived.len() - PARKED as usize;
    println!("{duplicates} duplicates");
    assert!(duplicates <= 20 * 100, "{duplicates} duplicates");
    let all = BTreeSet::from_iter(ids(0..PARKED));
    assert_eq!(BTreeSet::from_iter(arrived), all);
    assert_eq!(depot.depth(LOT).await, 0);
    let log = depot.audit_lines();
    let logged = log
        .iter()
        .filter_map(|line| line["ids"].as_array())
        .flatten();
    assert_eq!(
        logged
            .map(|id| id.as_str().unwrap().to_owned())
            .collect::<BTreeSet<_>>(),
        all
    );
}

#[tokio::test]
async fn a_replay_at_full_speed_duplicates_nothing() {
    let depot = Depot::new("").await;
    depot.park(0..5_000).await;
    for class in ["Invalid", "Timeout"] {
        let replay = depot.rehop("replay orders -y --no-sample --rate 0 --class");
        replay.arg(class).run().await.success();
    }
    let expected = ids((1..5_000).step_by(2).chain((0..5_000).step_by(2)));
    assert_eq!(depot.drained_ids("orders").await, expected);
    assert_eq!(depot.parked_ids().await, ids([]));
}

#[tokio::test]
async fn a_copy_that_no_queue_takes_stays_parked() {
    let depot = Depot::new("").await;
    depot.park(0..50).await;
    let binding = "bindings/{vhost}/e/orders.return/q/orders/~";
    depot.management().delete(binding).await;
    let replay = depot
        .rehop("replay orders -y --no-sample --rate 0")
        .run()
        .await;
    replay
        .exits(1)
        .says("0 of 50 replayed")
        .says("no queue takes");
    assert_eq!(depot.parked_ids().await, ids(0..50));
}

#[tokio::test]
async fn a_cut_connection_is_reported_and_loses_nothing() {
    let depot = Depot::new("").await;
    depot.park(0..2_000).await;
    let proxy = depot.proxy().await;
    let replay = depot.rehop("replay orders -y --json --no-sample --rate 20");
    let replay = replay.env("REHOP_URL", proxy.url()).spawn();
    until("a move", async || depot.depth("orders").await > 2).await;
    proxy.cut();
    assert_eq!(
        replay.wait().await.exits(1).json()["stopped"]["reason"],
        "error"
    );
    let mut all = depot.listed("orders --wait 1m").await;
    assert!(!all.is_empty(), "it ended before the cut");
    all.extend(depot.drained_ids("orders").await);
    assert!(
        all.len() <= 2_000 + 20,
        "more duplicates than a second's messages"
    );
    assert_eq!(BTreeSet::from_iter(all), BTreeSet::from_iter(ids(0..2_000)));
}

#[tokio::test]
async fn a_replay_outlasts_the_consumer_timeout() {
    let broker = PrivateBroker::with_config("consumer_timeout = 4000").await;
    let check_often = "application:set_env(rabbit, channel_tick_interval, 200).";
    broker.ctl(&["eval", check_often]).await;
    let depot = Depot::within(broker.vhost().await, "").await;
    depot.park(0..200).await;

    let replay = depot.rehop("replay orders -y --json --no-sample --rate 10 --class Timeout");
    let report = replay.run().await.success().says("consumer timeout").json();
    assert_eq!(
        (&report["replayed"], &report["in_doubt"]),
        (&json!(100), &json!(0))
    );
    assert_eq!(depot.drained_ids("orders").await, ids((0..200).step_by(2)));
    assert_eq!(depot.drained_ids(LOT).await, ids((1..200).step_by(2)));
}

#[tokio::test]
async fn a_connection_that_is_lost_in_a_scan_is_an_error_and_no_finding() {
    let depot = Depot::new("").await;
    depot.park(0..100).await;
    let proxy = std::sync::Arc::new(depot.proxy().await);
    let lot = ParkingLot::new(Broker::new(proxy.url()).unwrap(), Lot::of("orders"));
    let cutter = proxy.clone();
    let scanned = lot
        .scan(&Filter::default(), (), move |(), _| cutter.cut())
        .await;
    assert!(matches!(scanned, Err(Error::Lost { .. })), "{scanned:?}");
    assert_eq!(depot.listed("orders --wait 1m").await.len(), 100);
}
