//! Changing bodies on their way back.

use std::collections::BTreeSet;

use rehop_tests::header;
use serde_json::{Value, json};

use super::{
    retry_now::kill_until_done,
    support::{Depot, LOT, id_of, ids, with_id},
};

fn archived(path: &std::path::Path) -> Vec<Value> {
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines
        .filter_map(|mut line| line.get_mut("body").map(Value::take))
        .collect()
}

#[tokio::test]
async fn a_transform_is_shown_archived_marked_and_logged() {
    let depot = Depot::new("retry: false").await;
    let bodies = [r#"{"count":0,"sku":"A"}"#, r#"{"count":2}"#];
    for (number, body) in (0..).zip(bodies) {
        depot
            .publish_with("orders.parking", "k", body, with_id(number))
            .await;
    }
    let replay = |words| {
        depot
            .rehop(words)
            .args(["--transform", "sed s/:0/:1/"])
            .run()
    };
    let dry = replay("replay orders --dry-run").await.success();
    dry.says("-  \"count\": 0,")
        .says("+  \"count\": 1,")
        .says("o-1 would go unchanged");
    assert_eq!(depot.depth(LOT).await, 2);

    let _broken = depot.serve_plainly("orders", |_| false).await;
    let report = replay("replay orders -y --no-sample --settle 200ms --json")
        .await
        .json();
    assert_eq!(report["edited"], 1);
    assert_eq!(
        archived(report["archive"].as_str().unwrap().as_ref()),
        bodies
    );
    let options = &depot.audit_lines()[0]["options"];
    assert_eq!(
        (&options["edited_by"], &options["archive"]),
        (&json!("command"), &report["archive"])
    );

    // The mark outlasts the next failure and the next replay.
    depot.wait_for_depth(LOT, 2).await;
    depot
        .rehop("replay orders -y --no-sample --settle 200ms")
        .run()
        .await;
    depot.wait_for_depth(LOT, 2).await;
    let shown = depot
        .rehop("parked show orders --json")
        .run()
        .await
        .json_lines();
    let edits = Vec::from_iter(shown.iter().map(|it| json!([it["edited"], it["body"]])));
    assert_eq!(
        edits,
        [
            json!([true, r#"{"count":1,"sku":"A"}"#]),
            json!([false, bodies[1]])
        ]
    );
}

#[tokio::test]
async fn a_message_stays_if_its_transform_fails_hangs_or_prints_nothing() {
    let depot = Depot::new("").await;
    depot.park(0..5).await;
    let program = "case $(cat) in 1) echo half; echo no sku >&2; exit 3;; 2) sleep 600 & echo $! > pid; wait;; 3) ;; *) printf new;; esac";
    let replay = depot
        .rehop("replay orders -y --no-sample --rate 0")
        .args(["--transform", program]);
    let finished = replay.run().await.exits(1).says("2 of 5 replayed");
    finished
        .says("3: no sku")
        .says("did not end within 10s")
        .says("it printed nothing");
    assert_eq!(depot.parked_ids().await, ids(1..4));
    let sent = depot.drain("orders").await;
    assert_eq!(Vec::from_iter(sent.iter().map(id_of)), ids([0, 4]));
    assert!(
        sent.iter()
            .all(|it| it.data == b"new" && header(it, "rehop-edited").is_some())
    );
    let pid = std::fs::read_to_string(depot.folder().join("pid")).unwrap();
    let state = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).unwrap_or_default();
    assert!(state.is_empty() || state.contains(") Z "), "{state}");

    depot.park(5..50).await;
    let broken = depot
        .rehop("replay orders -y --no-sample --transform false --json")
        .run()
        .await;
    assert_eq!(broken.exits(1).json()["stopped"]["reason"], "error");
    assert_eq!(depot.depth(LOT).await, 48);
}

#[tokio::test]
async fn nothing_moves_if_the_originals_cannot_be_archived() {
    let depot = Depot::new("").await;
    depot.park(0..2).await;
    depot.write("taken.jsonl", "");
    let replay = depot.rehop("replay orders -y --no-sample --transform rev --archive taken.jsonl");
    replay
        .run()
        .await
        .exits(1)
        .says("never replaces an archive");
    assert_eq!(
        (depot.depth(LOT).await, depot.depth("orders").await),
        (2, 0)
    );
}

#[tokio::test]
async fn a_kill_at_any_moment_loses_no_message_and_no_original() {
    let depot = Depot::new("").await;
    depot.park(0..300).await;
    let words = "replay orders -y --no-sample --rate 100 --wait 30s";
    let replay = || {
        depot
            .rehop(words)
            .args(["--transform", "printf 'new %s' $(cat)"])
    };
    let arrived = kill_until_done(&depot, replay, LOT, 300).await;
    assert_eq!(
        arrived,
        (0..300).map(|n| format!("o-{n} new {n}")).collect()
    );
    let archives = std::fs::read_dir(depot.folder().join("rehop/edited")).unwrap();
    let is_whole = |path: &std::path::PathBuf| {
        std::fs::read_to_string(path)
            .unwrap()
            .ends_with("\"end\":true}\n")
    };
    let originals = archives
        .map(|it| it.unwrap().path())
        .filter(is_whole)
        .flat_map(|it| archived(&it));
    assert_eq!(
        BTreeSet::from_iter(originals.map(|it| it.to_string())).len(),
        300
    );
}
