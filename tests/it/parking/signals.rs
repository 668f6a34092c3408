//! Stopping at every phase. In the library's tests the work shares the test's one thread, so a stop
//! comes exactly between two of its steps.

use nix::sys::signal::Signal;
use rehop_parking::{AuditLog, Error, Filter, Keep, Lot, ParkingLot};
use rehop_tests::{until, within};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::support::{Depot, LOT, ids};

/// A lot that is told to stop as soon as the audit log has a line of this event.
fn stopping_at(depot: &Depot, event: &'static str) -> (ParkingLot, AuditLog) {
    let path = depot.folder().join("rehop/audit.jsonl");
    let _ = std::fs::remove_file(&path);
    let (audit, stop) = (AuditLog::new(&path), CancellationToken::new());
    let lot = ParkingLot::new(depot.broker(), Lot::of("orders")).stop_on(stop.clone());
    tokio::spawn(async move {
        let mark = format!(r#""event":"{event}""#);
        while !std::fs::read_to_string(&path).is_ok_and(|log| log.contains(&mark)) {
            tokio::task::yield_now().await;
        }
        stop.cancel();
    });
    (lot, audit)
}

fn done_before_stop<T: std::fmt::Debug>(outcome: Result<T, Error>) -> u32 {
    match outcome {
        Err(Error::Interrupted { done, .. }) => done as u32,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_discard_and_an_import_stop_between_steps_and_record_how_far_they_came() {
    let depot = Depot::new("").await;
    depot.park(0..2_000).await;
    let (all, archive) = (Filter::default(), depot.folder().join("kept.jsonl"));
    let outcome = || depot.audit_lines().pop().unwrap()["outcome"].take();

    let (lot, audit) = stopping_at(&depot, "start");
    let discarding = lot.discard(&all, Keep::File(archive.clone()), &audit);
    assert_eq!(done_before_stop(within("a discard", discarding).await), 0);
    assert!(!archive.exists() && outcome()["discarded"] == 0);

    let (lot, audit) = stopping_at(&depot, "ids");
    let discarding = lot.discard(&all, Keep::File(archive.clone()), &audit);
    let discarded = done_before_stop(within("a discard", discarding).await);
    assert!((1..2_000).contains(&discarded));
    assert_eq!(outcome()["discarded"], discarded);
    assert_eq!(depot.drained_ids(LOT).await, ids(discarded..2_000));

    let (lot, audit) = stopping_at(&depot, "ids");
    let importing = lot
        .import(&audit)
        .run(std::fs::File::open(archive).unwrap());
    let imported = done_before_stop(within("an import", importing).await);
    assert!((1..2_000).contains(&imported));
    assert_eq!(outcome()["imported"], imported);
    assert_eq!(depot.drained_ids(LOT).await, ids(0..imported));
}

#[tokio::test]
async fn triage_applies_no_further_rule() {
    let rules = "triage: [{match: {class: Invalid}, discard: true}, {match: {class: Timeout}, discard: true}]";
    let depot = Depot::new(rules).await;
    depot.park(0..4).await;
    let file = std::fs::read_to_string(depot.folder().join("rehop.yaml")).unwrap();
    let topology: rehop_topology::Topology = file.parse().unwrap();
    let (lot, audit) = stopping_at(&depot, "ids");
    let rules = topology.work_queue("orders").unwrap().triage();
    let report = lot
        .triage(rules, depot.folder(), &audit)
        .run()
        .await
        .unwrap();
    let [first, second] = [0, 1].map(|index| &report.rules[index]);
    assert_eq!(
        json!([first.done, second.done, second.problem]),
        json!([2, 0, "it was interrupted"])
    );
    assert_eq!(depot.parked_ids().await, ids([0, 2]));
}

#[tokio::test]
async fn ctrl_c_while_a_discard_reads_the_lot_deletes_nothing() {
    let depot = Depot::new("").await;
    depot.park(0..8_000).await;
    let proxy = depot.proxy().await;
    let discard = depot.rehop("parked discard orders -y --no-archive");
    let discard = discard.env("REHOP_URL", proxy.url()).spawn();
    let log = depot.folder().join("rehop/audit.jsonl");
    let starting = async {
        while !log.metadata().is_ok_and(|file| file.len() > 0) {
            tokio::task::yield_now().await;
        }
    };
    within("its start", starting).await;
    proxy.freeze();
    assert_eq!(depot.audit_lines().len(), 1, "it has begun to delete");
    discard.signal(Signal::SIGINT);
    discard.wait_for("stopping").await;
    proxy.resume();
    discard.wait().await.exits(1).says("nothing was changed");
    assert_eq!(depot.audit_lines()[1]["outcome"]["discarded"], 0);
    assert_eq!(depot.depth(LOT).await, 8_000);
}

#[tokio::test]
async fn a_signal_ends_the_wait_for_the_lot() {
    let depot = Depot::new("triage: [{match: {class: Invalid}, discard: true}]").await;
    depot.park(0..500).await;
    let holder = depot.rehop("replay orders -y --no-sample --rate 1").spawn();
    holder.wait_for("go to queue orders").await;
    for (words, connections) in [
        ("parked export orders", 1),
        ("parked discard orders -y", 2),
        ("replay orders -y", 2),
        ("triage -f rehop.yaml -y", 3),
    ] {
        let proxy = depot.proxy().await;
        let waiting = depot.rehop(words).args(["--wait", "1h"]);
        let waiting = waiting.env("REHOP_URL", proxy.url()).spawn();
        until("its session", async || proxy.accepted() == connections).await;
        (waiting.terminate().await.exits(1)).says("interrupted; nothing was changed");
    }
    holder.terminate().await.exits(1);
}
