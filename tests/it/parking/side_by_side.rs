//! Several people on one lot.

use futures::future::join_all;
use rehop_broker::management::Management;
use rehop_parking::{Filter, Lot, ParkingLot};
use rehop_tests::until;
use serde_json::json;

use super::support::{Depot, LOT, ids};

#[tokio::test]
async fn a_replay_gives_way_to_looks_and_goes_on_and_another_replay_is_told_how_far_it_is() {
    let depot = Depot::new("").await;
    depot.park(0..400).await;
    let mut replay = depot
        .rehop("replay orders -y --no-sample --rate 20 --json")
        .spawn();
    until("a move", async || depot.depth("orders").await > 0).await;

    // With no API, the look and the replay must find each other over AMQP.
    let proxy = depot.proxy().await;
    let blind = depot
        .rehop_without_api(&proxy, "parked groups orders")
        .run();
    let (listed, blind) = tokio::join!(depot.parked_ids(), blind);
    blind.success();
    assert_eq!(listed, ids(400 - listed.len() as u32..400));
    let another = depot
        .rehop("replay orders -y --wait 3s")
        .run()
        .await
        .exits(1);
    another
        .says("is in use by a replay of")
        .says(" of 400 moved, about ");
    assert!(replay.is_running());

    let report = replay.wait().await.success().json();
    assert!(report["passes"].as_u64() > Some(1));
    assert_eq!(depot.drained_ids("orders").await, ids(0..400));
    assert_eq!(depot.depth(LOT).await, 0);
}

#[tokio::test]
async fn looks_that_ask_a_replay_at_the_same_moment_all_get_their_turn() {
    let depot = Depot::new("").await;
    depot.park(0..400).await;
    let replay = depot.rehop("replay orders -y --no-sample --rate 2").spawn();
    until("a move", async || depot.depth("orders").await > 0).await;

    let api = Management::new(&depot.broker(), Some(depot.management_url())).unwrap();
    let lot = ParkingLot::new(depot.broker(), Lot::of("orders")).with_management(api);
    let all = Filter::default();
    for look in join_all((0..6).map(|_| lot.groups(&all))).await {
        assert!(!look.unwrap().groups.is_empty());
    }
    replay.terminate().await.exits(1);
}

#[tokio::test]
async fn a_replay_without_the_api_gives_way_too() {
    let depot = Depot::new("type: classic").await;
    depot.park(0..2_000).await;
    let proxy = depot.proxy().await;
    let replay = depot
        .rehop_without_api(&proxy, "replay orders -y --no-sample")
        .spawn();
    until("a move", async || depot.depth("orders").await > 0).await;
    depot.rehop("parked groups orders").run().await.success();
    let moved = depot.depth("orders").await;
    until("more moves", async || {
        depot.depth("orders").await > moved + 3
    })
    .await;
    replay.terminate().await.exits(1);
    assert_eq!(depot.depth("orders").await + depot.depth(LOT).await, 2_000);
}

#[tokio::test]
async fn a_limited_look_reads_little_of_a_classic_lot_and_keeps_its_order() {
    let depot = Depot::new("type: classic").await;
    depot.park(0..3_000).await;
    let look = depot
        .rehop("parked list orders --class Invalid --limit 2")
        .run()
        .await;
    look.success().says("o-3 ").says("2 of 3000 parked");
    let all = depot.drain(LOT).await;
    assert!(all.iter().filter(|it| it.redelivered).count() <= 16);
    assert_eq!(
        Vec::from_iter(all.iter().map(super::support::id_of)),
        ids(0..3_000)
    );
}

#[tokio::test]
async fn a_snapshot_answers_as_a_scan_would() {
    let depot = Depot::new("").await;
    depot.park(0..300).await;
    let api = Management::new(&depot.broker(), Some(depot.management_url()));
    let lot = ParkingLot::new(depot.broker(), Lot::of("orders")).with_management(api.unwrap());
    let snapshot = lot.snapshot().await.unwrap();
    let group = lot.groups(&Filter::default()).await.unwrap().groups[0].id;
    for filter in [
        json!({}),
        json!({"group": group}),
        json!({"group": "00000000"}),
        json!({"search": "ORDER 1", "limit": 70}),
        json!({"search": "12", "group": group, "headers": {"tenant": "t0"}}),
        json!({"ids": ["o-7", "o-299", "none"]}),
    ] {
        let filter: Filter = serde_json::from_value(filter).unwrap();
        assert_eq!(
            snapshot.groups(&filter).unwrap(),
            lot.groups(&filter).await.unwrap()
        );
        assert_eq!(
            json!(snapshot.preview(&filter).unwrap()),
            json!(lot.preview(&filter).await.unwrap())
        );
        let listed = lot
            .list(&filter)
            .await
            .unwrap()
            .map(|it| it.unwrap().details());
        let page = snapshot.page(&filter, 1, 50).unwrap().messages;
        assert!(
            page.iter()
                .map(|it| it.details())
                .eq(listed.skip(1).take(50)),
            "{filter:?}"
        );
    }
}
