use std::time::{Duration, SystemTime};

use rehop_parking::{AuditLog, Lot, ParkingLot};
use rehop_tests::{table, text, until};
use rehop_topology::Topology;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::support::{Depot, FILE, LOT, ids, with_id};

const RULES: &str = "triage: [
    {name: test orders, match: {header: {tenant: t0}}, discard: true},
    {name: timeouts, match: {class: Timeout}, replay: {max: 1, after: 1h}},
    {name: by hand, match: {id: o-1}, escalate: {program: [sh, -c, 'cat >> told.jsonl']}}]";

/// Due, done and waiting for each rule, and then for the unmatched messages.
fn counts(report: &Value) -> Value {
    let rules = report["rules"]
        .as_array()
        .unwrap()
        .iter()
        .chain([&report["unmatched"]]);
    rules
        .map(|rule| json!([rule["due"], rule["done"], rule["waiting"]]))
        .collect()
}

#[tokio::test]
async fn rules_replay_discard_and_escalate_once() {
    let depot = Depot::new(RULES).await;
    depot
        .park_as(0..6, 0, SystemTime::now() - Duration::from_secs(7_200))
        .await;
    depot.park(8..9).await;
    let service = depot.serve(|_| false).await;
    let triage = |words: &str| {
        depot
            .rehop(&format!("triage -f rehop.yaml --json {words}"))
            .run()
    };

    let dry = triage("--dry-run").await.success().json();
    assert_eq!(
        counts(&dry),
        json!([[2, 0, 0], [2, 0, 1], [1, 0, 0], [1, 0, 0]])
    );
    triage("").await.exits(1).says("--yes");
    assert_eq!(depot.depth(LOT).await, 7);

    let first = triage("-y").await.success().json();
    assert_eq!(
        counts(&first),
        json!([[2, 2, 0], [2, 2, 1], [1, 1, 0], [1, 1, 0]])
    );
    assert_eq!(service.ids(), ids([2, 4]));
    let second = triage("-y").await.success().json();
    assert_eq!(
        counts(&second),
        json!([[0, 0, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1]])
    );
    assert_eq!(depot.parked_ids().await, ids([1, 5, 8]));

    let told = std::fs::read_to_string(depot.folder().join("told.jsonl")).unwrap();
    let told = told
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let told: Value = told
        .map(|it| json!([it["rule"], it["messages"][0]["id"]]))
        .collect();
    assert_eq!(told, json!([["by hand", "o-1"], ["unmatched", "o-5"]]));
    assert_eq!(
        depot
            .folder()
            .join("rehop/discarded")
            .read_dir()
            .unwrap()
            .count(),
        1
    );
}

#[tokio::test]
async fn a_message_that_keeps_failing_ends_at_the_webhook() {
    let depot = Depot::new("triage: [{replay: {max: 2, after: 0s}}]").await;
    depot.park(0..1).await;
    let service = depot.serve(|_| true).await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/secret", listener.local_addr().unwrap());
    let triage = depot
        .rehop("triage -f rehop.yaml -y --json --every 1s --escalate-to")
        .arg(url)
        .spawn();

    // The first call is turned down, so the next round must try again.
    for status in ["503 Busy", "204 No Content"] {
        let (mut socket, _) = rehop_tests::within("the webhook", listener.accept())
            .await
            .unwrap();
        let mut request = Vec::new();
        while serde_json::from_slice::<Value>(body_of(&request)).is_err() {
            assert!(socket.read_buf(&mut request).await.unwrap() > 0);
        }
        let payload: Value = serde_json::from_slice(body_of(&request)).unwrap();
        assert_eq!(
            (&payload["count"], &payload["messages"][0]["replays"]),
            (&json!(1), &json!(2))
        );
        let answer = format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n");
        socket.write_all(answer.as_bytes()).await.unwrap();
    }
    until("a round with nothing to do", async || {
        triage.stdout().contains(r#""waiting":1"#)
    })
    .await;
    let output = triage
        .terminate()
        .await
        .success()
        .says("the webhook answered 503");
    assert!(!output.stdout.contains("secret") && !output.stderr.contains("secret"));
    assert_eq!(
        (service.ids(), depot.parked_ids().await),
        (ids([0, 0]), ids([0]))
    );
}

#[tokio::test]
async fn a_mistake_in_one_rule_keeps_every_rule_from_moving_anything() {
    let rules = "triage: [{match: {class: Invalid}, escalate: {program: ['true']}},
        {match: {key: order.created}, discard: {archive: false}}]";
    let depot = Depot::new(rules).await;
    depot.park(0..4).await;
    let file = std::fs::read_to_string(depot.folder().join(FILE)).unwrap();
    for mistake in ["group: '5d41402'", "since: 1d, until: 2d"] {
        depot.write("typo.yaml", file.replace("class: Invalid", mistake));
        depot.rehop("triage -f typo.yaml -y").run().await.exits(1);
    }

    let topology: Topology = file.parse().unwrap();
    let mut rules = topology.work_queue("orders").unwrap().triage().to_vec();
    rules[0].matches.group = Some("5d41402".into());
    let lot = ParkingLot::new(depot.broker(), Lot::of("orders"));
    let audit = AuditLog::new(depot.folder().join("audit"));
    let report = lot
        .triage(&rules, depot.folder(), &audit)
        .run()
        .await
        .unwrap();
    assert!(report.dry_run && !report.passed());
    assert!(
        report.rules[0]
            .problem
            .as_ref()
            .unwrap()
            .contains("not a group's id")
    );
    assert_eq!(depot.parked_ids().await, ids(0..4));
}

#[tokio::test]
async fn max_holds_for_a_message_that_comes_back_without_its_count() {
    let rules = "triage: [{replay: {max: 2}}, {match: {body: '0'}, discard: true}]";
    let depot = Depot::new(rules).await;
    let park_bare = async || {
        (depot.publish_with("orders.parking", "k", "0", with_id(0))).await;
    };
    park_bare().await;
    let _consumer = depot.serve_plainly("orders", |_| true).await;
    let mut rounds = Vec::new();
    for _ in 0..3 {
        let triage = depot.rehop("triage -f rehop.yaml -y --json").run().await;
        rounds.push(counts(&triage.success().json()));
        if depot.depth(LOT).await == 0 {
            park_bare().await;
        }
    }
    let replayed = json!([[1, 1, 0], [0, 0, 0], [0, 0, 0]]);
    let escalated = json!([[0, 0, 0], [0, 0, 0], [1, 1, 0]]);
    assert_eq!(rounds, [replayed.clone(), replayed, escalated]);

    let state = depot.folder().join("rehop/replayed").read_dir().unwrap();
    std::fs::write(state.last().unwrap().unwrap().path(), "").unwrap();
    let triage = depot.rehop("triage -f rehop.yaml -y").run().await;
    triage.exits(1).says("it is damaged");
    assert_eq!(depot.parked_ids().await, ids([0]));
}

#[tokio::test]
async fn max_holds_for_headers_that_leave_no_room_for_a_failure_record() {
    let depot = Depot::new("retry: false, triage: [{replay: {max: 1}}]").await;
    let service = depot.serve(|_| true).await;
    let padded = with_id(0).with_headers(table([("pad", text(&"x".repeat(130_800)))]));
    depot
        .publish_with("events", "order.created", "0", padded)
        .await;
    for _ in 0..3 {
        depot.wait_for_depth(LOT, 1).await;
        depot.rehop("triage -f rehop.yaml -y").run().await;
    }
    depot.wait_for_depth(LOT, 1).await;
    assert_eq!(service.ids(), ids([0, 0]));
}

fn body_of(request: &[u8]) -> &[u8] {
    let head = request.windows(4).position(|bytes| bytes == b"\r\n\r\n");
    head.map_or(&[], |end| &request[end + 4..])
}
