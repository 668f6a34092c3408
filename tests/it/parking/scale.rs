use std::time::{Duration, Instant, SystemTime};

use rehop_tests::{Cli, Finished, eventually_within};
use serde_json::json;

use super::support::{Depot, LOT, ids};

/// Runs the command, and fails if its resident memory ever passes the limit.
async fn within_memory(limit_mb: u64, label: &str, command: Cli) -> Finished {
    let started = Instant::now();
    let mut running = command.spawn();
    let mut peak_kb = 0;
    eventually_within(Duration::from_secs(900), label, async || {
        peak_kb = running.peak_kibibytes().unwrap_or(peak_kb);
        (!running.is_running()).then_some(())
    })
    .await;
    println!("{label}: {} MB, {:.1?}", peak_kb / 1_000, started.elapsed());
    assert!(
        (1..limit_mb * 1_000).contains(&peak_kb),
        "{label} took {peak_kb} kB"
    );
    running.wait().await.success()
}

#[tokio::test]
#[ignore = "scale"]
async fn groups_and_a_filtered_replay_see_150_000_messages_in_150_mb() {
    const PARKED: u32 = 150_000;
    let depot = Depot::new("").await;
    depot.park_as(0..PARKED, 1_024, SystemTime::now()).await;

    let groups = within_memory(150, "groups", depot.rehop("parked groups orders --json"))
        .await
        .json();
    assert_eq!(
        (&groups["depth"], &groups["groups"][1]["count"]),
        (&json!(PARKED), &json!(PARKED / 2))
    );
    let replay = depot.rehop("replay orders -y --json --no-sample --rate 0 --class Invalid");
    let report = within_memory(150, "replay", replay).await.json();
    assert_eq!(report["depth_after"], PARKED / 2);
    assert!(depot.drained_ids("orders").await == ids((1..PARKED).step_by(2)));
    assert!(depot.drained_ids(LOT).await == ids((0..PARKED).step_by(2)));
}

/// Small messages open the window wide, and the large ones then all fit in it.
async fn large_bodies_after_small_ones(large: u32, body: Vec<u8>, commands: &[&str]) {
    const SMALL: u32 = 300;
    let depot = Depot::new("triage: [{match: {class: Invalid}, discard: true}]").await;
    depot.park(0..SMALL).await;
    for number in SMALL..SMALL + large {
        let properties = super::support::parked(number, SystemTime::now());
        (depot.publish_with("orders.parking", "k", &body, properties)).await;
    }
    for words in commands {
        within_memory(200, words, depot.rehop(words)).await;
    }
    assert_eq!(depot.depth(LOT).await, 0);
}

#[tokio::test]
async fn a_scan_reads_no_faster_than_it_works() {
    let commands = ["parked discard orders -y --no-archive"];
    large_bodies_after_small_ones(16, vec![b' '; 15_000_000], &commands).await;
}

#[tokio::test]
#[ignore = "scale"]
async fn every_command_handles_15_mb_messages_in_200_mb() {
    let commands = [
        "parked groups orders --body x",
        "parked list orders",
        "parked export orders -o all.jsonl",
        "triage -f rehop.yaml -y",
        "parked discard orders -y",
        "parked import orders all.jsonl",
        "replay orders -y --no-sample --rate 0",
    ];
    // Archived as it is, with an escape for each byte, and as Base64.
    for byte in [b' ', b'"', 0] {
        println!("bodies of byte {byte}");
        large_bodies_after_small_ones(16, vec![byte; 15_000_000], &commands).await;
    }
}

#[tokio::test]
#[ignore = "scale"]
async fn the_handler_sees_the_rate_that_was_asked_for() {
    for (rate, flag) in [(10, ""), (100, "--rate 100")] {
        let depot = Depot::new("").await;
        depot.park(0..rate * 6).await;
        let service = depot.serve(|_| false).await;
        depot
            .rehop(&format!("replay orders -y {flag}"))
            .run()
            .await
            .success();
        let calls = &service.calls()[2..];
        let measured =
            (calls.len() - 1) as f64 / (calls[calls.len() - 1].0 - calls[0].0).as_secs_f64();
        println!("asked for {rate} a second, measured {measured:.1}");
        assert!((measured / f64::from(rate) - 1.0).abs() < 0.1);
    }
}
