//! An apply that is told to stop, or loses its broker.

use nix::sys::signal::Signal;
use rehop_tests::{Vhost, until};
use serde_json::Value;

use super::support::*;

const BOTH: &str = "{owner: a, queues: {keep: {parking: false}, old: {parking: false}}}";
const ONE: &str = "{owner: a, queues: {keep: {parking: false}}}";

fn audited(vhost: &Vhost) -> Vec<Value> {
    let log = std::fs::read_to_string(vhost.folder().join(".state/rehop/audit.jsonl")).unwrap();
    let lines = log.lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[tokio::test]
async fn a_signal_stops_a_prune_before_its_delete() {
    let vhost = Vhost::new().await;
    apply(&vhost, BOTH).await;
    let pruning = rehop(&vhost, &PRUNE, ONE).spawn();
    pruning.wait_for("waiting for new statistics").await;
    pruning.signal(Signal::SIGINT);
    let stopped = pruning.wait().await.exits(1);
    stopped
        .says("0 of 1 steps were done")
        .says("stopped on request");
    assert_eq!(queue_names(&vhost).await, ["keep", "old"]);
    let log = audited(&vhost);
    assert_eq!(
        log[0]["options"]["steps"][0],
        "- queue old, once it is provably empty"
    );
    assert_eq!(log[1]["outcome"]["error"], "stopped on request");
}

#[tokio::test]
async fn a_signal_stops_a_migration_without_a_duplicate() {
    const BACKLOG: u64 = 10_000;
    let vhost = Vhost::new().await;
    apply(&vhost, "queues: {q: {type: classic, parking: false}}").await;
    publish_numbers(&vhost, "", "q", 0..BACKLOG).await;
    let yaml = "queues: {q: {type: classic, parking: false, message_ttl: 1d}}";
    let migrating = rehop(&vhost, &MIGRATE, yaml).spawn();
    until("the move to begin", async || {
        u64::from(vhost.depth("q").await) < BACKLOG - 1_000
    })
    .await;
    migrating.signal(Signal::SIGTERM);
    let stopped = migrating.wait().await.exits(1);
    stopped.says("q: was moving the backlog to the holding queue");
    let moved = vhost.depth("rehop.migrate.q").await;
    assert!((1..BACKLOG).contains(&moved.into()), "too late: {moved}");
    let outcome = &audited(&vhost)[1]["outcome"];
    assert_eq!(outcome["migrations"]["q"]["moved"], moved);

    rehop(&vhost, &MIGRATE, yaml).run().await.success();
    assert_eq!(numbers(&vhost.drain("q").await), Vec::from_iter(0..BACKLOG));
}

#[tokio::test]
async fn a_prune_that_loses_its_connection_fails_and_finds_nothing() {
    let vhost = Vhost::new().await;
    apply(&vhost, BOTH).await;
    let proxy = vhost.proxy().await;
    let pruning = rehop(&vhost, &PRUNE, ONE)
        .env("REHOP_URL", proxy.url())
        .spawn();
    until("the proof to begin", async || {
        vhost.consumers("old").await > 0
    })
    .await;
    proxy.refuse();
    let failed = pruning.wait().await.exits(1).says("run it again");
    assert!(!failed.stdout.contains("kept:"), "{}", failed.stdout);
    assert_eq!(queue_names(&vhost).await, ["keep", "old"]);
}
