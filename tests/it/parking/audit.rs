//! The audit log that everyone shares, and erasing a person's messages.

use rehop_tests::{Finished, Vhost};
use serde_json::{Value, json};

use super::support::{Depot, FILE, ids};

async fn with_audit() -> Depot {
    let depot = Depot::new("").await;
    let file = std::fs::read_to_string(depot.folder().join(FILE)).unwrap();
    depot.write(
        FILE,
        format!("owner: shop\naudit: {{retention: 400d}}\n{file}"),
    );
    depot.rehop("apply rehop.yaml -y").run().await.success();
    depot
}

/// With a local log that nobody else has.
async fn on_laptop(depot: &Depot, person: &str, words: &str) -> Finished {
    let command = depot.rehop(words).env("SUDO_USER", person);
    command
        .env("XDG_STATE_HOME", depot.folder().join(person))
        .run()
        .await
}

#[tokio::test]
async fn runs_from_every_laptop_are_listed_with_the_person() {
    let depot = with_audit().await;
    assert_eq!(
        on_laptop(&depot, "cy", "audit --json")
            .await
            .success()
            .stdout,
        ""
    );
    depot.park(0..4).await;
    on_laptop(
        &depot,
        "ann",
        "replay orders -y --no-sample --error slow --note none",
    )
    .await
    .success();
    on_laptop(
        &depot,
        "ann",
        "replay orders -y --no-sample --class Timeout",
    )
    .await
    .success();
    on_laptop(&depot, "bo", "parked discard orders -y --id o-1")
        .await
        .success();
    depot.publish("rehop.audit", "", "\u{1b}[2J not JSON").await;

    for person in ["ann", "cy"] {
        let runs = on_laptop(&depot, person, "audit orders --json")
            .await
            .success()
            .json_lines();
        let who = |run: &Value| {
            run["who"]
                .as_str()
                .unwrap()
                .split('@')
                .next()
                .unwrap()
                .to_owned()
        };
        let runs = Vec::from_iter(
            runs.iter()
                .map(|it| json!([who(it), it["action"], it["filter"]])),
        );
        let expected = [
            json!(["bo", "discard", {"ids": ["o-1"]}]),
            json!(["ann", "replay", {"class": "Timeout"}]),
            json!(["ann", "replay", {"error": "[withheld]"}]),
        ];
        assert_eq!(runs, expected);
    }
    on_laptop(&depot, "cy", "audit --since 1h")
        .await
        .success()
        .says("2 sent")
        .says("3 run(s)");
    on_laptop(&depot, "cy", "audit --since 2100-01-01")
        .await
        .success()
        .says("0 run(s)");
    let local = std::fs::read_to_string(depot.folder().join("ann/rehop/audit.jsonl")).unwrap();
    assert!(local.contains(r#""filter":{"error":"slow"}"#));

    depot
        .rehop("plan rehop.yaml --exit-code")
        .run()
        .await
        .success();
    depot.write(FILE, "owner: shop\nqueues: {other: {}}");
    depot.rehop("apply rehop.yaml -y --prune").run().await;
    let stream = depot.management().get("queues/{vhost}/rehop.audit").await;
    assert_eq!(stream["arguments"]["x-max-age"], "400D");
}

#[tokio::test]
async fn a_user_who_may_not_write_there_is_warned_and_can_still_work() {
    let depot = with_audit().await;
    depot.park(0..1).await;
    let user = depot
        .user("management", "^orders", "^orders", "^orders")
        .await;
    let discard = depot
        .rehop_as(&user, "parked discard orders -y")
        .run()
        .await;
    discard
        .success()
        .says("recorded in the local audit log only");
}

#[tokio::test]
async fn without_the_stream_it_lists_this_machine_s_runs_in_this_vhost() {
    let (depot, other) = (Depot::new("").await, Vhost::new().await);
    depot.park(0..1).await;
    depot
        .rehop("parked discard orders -y")
        .run()
        .await
        .success();
    depot
        .rehop("audit")
        .run()
        .await
        .success()
        .says("1 discarded")
        .says("add `audit: true`");
    depot
        .rehop("audit")
        .env("REHOP_URL", other.url())
        .run()
        .await
        .says("0 run(s)");
}

#[tokio::test]
async fn erasing_leaves_no_copy_of_the_messages_or_of_what_found_them() {
    let depot = with_audit().await;
    depot.park(0..2).await;
    depot
        .publish("orders.parking", "k", r#"{"email":"ann@example.com"}"#)
        .await;
    let erase = "parked discard orders --json-field /email=ann@example.com --no-archive -y";
    on_laptop(&depot, "bo", erase)
        .await
        .success()
        .says("discarded 1 message(s)");
    assert_eq!(depot.parked_ids().await, ids(0..2));
    let files = Vec::from_iter(std::fs::read_dir(depot.folder().join("bo/rehop")).unwrap());
    let local = std::fs::read_to_string(depot.folder().join("bo/rehop/audit.jsonl")).unwrap();
    let shared = on_laptop(&depot, "cy", "audit --json").await.stdout;
    assert_eq!(files.len(), 1);
    for log in [local, shared] {
        assert!(log.contains("/email") && !log.contains("ann@"), "{log}");
    }
}
