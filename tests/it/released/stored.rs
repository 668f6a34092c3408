//! Files, broker objects and messages that the release wrote.

use base64::{Engine, prelude::BASE64_STANDARD};
use lapin::{BasicProperties, protocol::basic::parse_properties};
use rehop_parking::AuditLog;
use rehop_tests::{Finished, Vhost, eventually};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{applied, path, read};

/// A message as the broker delivered it.
struct Stored {
    exchange: String,
    key: String,
    properties: BasicProperties,
    body: Vec<u8>,
}

fn lines(name: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap();
    read(name).lines().map(parse).collect()
}

/// The properties are in AMQP's own encoding, so that no reader of rehop's is involved.
fn messages(name: &str) -> Vec<Stored> {
    let message = |line: Value| {
        let text = |field: &str| line[field].as_str().unwrap().to_owned();
        let bytes = |field| BASE64_STANDARD.decode(text(field)).unwrap();
        Stored {
            exchange: text("exchange"),
            key: text("routing_key"),
            properties: parse_properties(&bytes("properties")[..]).unwrap().1,
            body: bytes("body"),
        }
    };
    lines(name).into_iter().map(message).collect()
}

async fn with_parked_orders() -> Vhost {
    let vhost = applied("ladders").await;
    for it in messages("parked.jsonl") {
        let publishing = vhost.publish_with(&it.exchange, &it.key, it.body, it.properties);
        publishing.await;
    }
    vhost
}

async fn run(vhost: &Vhost, arguments: &str) -> Finished {
    let arguments: Vec<_> = arguments.split(' ').collect();
    vhost.cli(&arguments).run().await
}

/// The lot's own order depends on how the broker's version treats priorities.
fn by_id(mut lines: Vec<Value>) -> Value {
    lines.sort_by_key(|line| line.get("about").unwrap_or(line)["id"].to_string());
    lines.into()
}

/// Fields may be added, but each released one keeps its value.
#[track_caller]
fn assert_keeps(now: &Value, released: &Value) {
    match (now, released) {
        (Value::Object(now), Value::Object(released)) => {
            for (name, value) in released {
                assert!(now.contains_key(name), "`{name}` is not in {now:?}");
                assert_keeps(&now[name], value);
            }
        }
        (Value::Array(now), Value::Array(released)) => {
            assert_eq!(now.len(), released.len(), "{now:?} was {released:?}");
            for (now, released) in now.iter().zip(released) {
                assert_keeps(now, released);
            }
        }
        _ => assert_eq!(now, released),
    }
}

#[tokio::test]
async fn applied_files_plan_no_change() {
    for topology in ["ladders", "kinds"] {
        let vhost = applied(topology).await;
        run(&vhost, "plan rehop.yaml --exit-code").await.success();
        let pruning = "plan rehop.yaml --prune --exit-code";
        run(&vhost, pruning).await.success();
    }
}

#[tokio::test]
async fn an_archive_imports_with_every_type_and_byte() {
    let vhost = applied("ladders").await;
    vhost.write("archive.jsonl", read("archive.jsonl"));
    let import = "parked import orders archive.jsonl";
    run(&vhost, import).await.success();

    let mut imported = vhost.drain("orders.parked").await;
    let mut parked = messages("parked.jsonl");
    imported.sort_by_key(|it| it.data.clone());
    parked.sort_by_key(|it| it.body.clone());
    assert_eq!(imported.len(), parked.len());
    for (imported, parked) in imported.iter().zip(parked) {
        assert_eq!(imported.routing_key.as_str(), parked.key);
        assert_eq!(imported.data, parked.body);
        assert_eq!(undelivered(&imported.properties), parked.properties);
    }
}

/// Without what a quorum queue adds to a delivery.
fn undelivered(properties: &BasicProperties) -> BasicProperties {
    let mut headers = properties.headers().clone().unwrap().inner().clone();
    headers.retain(|name, _| !matches!(name.as_str(), "x-delivery-count" | "x-acquired-count"));
    properties.clone().with_headers(headers.into())
}

#[tokio::test]
async fn parked_messages_show_and_export_as_they_did() {
    let vhost = with_parked_orders().await;
    let shown = lines("shown.jsonl");
    let ids: Vec<_> = shown.iter().map(|it| it["id"].as_str().unwrap()).collect();
    let show = format!("parked show orders --json {}", ids.join(" "));
    let now = run(&vhost, &show).await.success().json_lines();
    assert_keeps(&by_id(now), &by_id(shown));

    let exported = run(&vhost, "parked export orders").await.success();
    let archive = lines("archive.jsonl");
    assert_keeps(&by_id(exported.json_lines()), &by_id(archive));
}

#[tokio::test]
async fn retrying_messages_keep_their_attempts_and_route() {
    let vhost = applied("ladders").await;
    // As the second rung hands them back, an hour later.
    for it in messages("retrying.jsonl") {
        let publishing = vhost.publish_with("invoices.return", &it.key, it.body, it.properties);
        publishing.await;
    }
    let script = r#"echo "$(cat) $REHOP_ATTEMPT $REHOP_EXCHANGE $REHOP_ROUTING_KEY" >> seen"#;
    let consume = vhost.cli(&["consume", "invoices", "-f", "rehop.yaml"]);
    let consumer = consume.args(["--", "sh", "-c", script]).spawn();
    let seen = eventually("two handler calls", async || {
        let seen = std::fs::read_to_string(vhost.folder().join("seen")).ok()?;
        (seen.matches('\n').count() == 2).then_some(seen)
    });
    let seen = seen.await;
    consumer.terminate().await.success();
    let mut seen: Vec<_> = seen.lines().collect();
    seen.sort_unstable();
    let expected = ["fresh", "replayed"].map(|body| format!("{body} 3 events invoice.sent"));
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn what_was_escalated_is_not_escalated_again() {
    let vhost = with_parked_orders().await;
    let cluster = vhost.management().get("cluster-name").await;
    // The release names the file after the lot's place.
    let cluster = cluster["name"].as_str().unwrap();
    let mut digest = Sha256::new();
    for part in [cluster, vhost.name(), "orders.parked"] {
        digest.update((part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    let name = u128::from_be_bytes(digest.finalize()[..16].try_into().unwrap());
    let due = async || {
        let triage = "triage -f rehop.yaml --state state --dry-run --json";
        run(&vhost, triage).await.success().json()["rules"][0]["due"].take()
    };
    assert_eq!(due().await, 5);
    vhost.write(&format!("state/escalated/{name:032x}"), read("escalated"));
    assert_eq!(due().await, 0);
}

#[test]
fn an_audit_log_gives_every_run_with_its_outcome() {
    let runs = AuditLog::new(path("audit.jsonl")).recent(10).unwrap();
    let lines = lines("audit.jsonl");
    // Each run has a `start`, an `ids` and an `end` line.
    let released = lines.rchunks(3).map(|run| {
        let mut start = run[0].clone();
        start["outcome"] = run[2]["outcome"].clone();
        start
    });
    assert_eq!(runs.len(), 3);
    assert_keeps(&serde_json::to_value(runs).unwrap(), &released.collect());
}
