//! Groups by cause, and bodies that must be inflated to be read.

use std::io::Read;

use flate2::{Compression, read::GzEncoder};
use rehop_tests::{table, text};
use serde_json::{Value, json};

use super::support::{Depot, FILE, LOT, with_id};

/// The Go trace has its exception above more stack than an error's text holds.
const PROGRAM: &str = r#"read name
case $name in
  go) printf 'panic: no stock\n\ngoroutine 1 [running]:\n'; yes 'main.take(0x1)' | head -2000 ;;
  *) printf 'Traceback (most recent call last):\n  File "a.py", line 1, in f\nLookupError: no customer named %s here\n' $name ;;
esac >&2; exit 1"#;

#[tokio::test]
async fn a_merged_group_is_listed_selected_and_sampled_as_one() {
    let depot = Depot::new("retry: false").await;
    let consume = depot.cli(&["consume", "orders", "-f", FILE, "--", "sh", "-c", PROGRAM]);
    let consumer = consume.spawn();
    for name in ["Berg", "Ito", "Kay", "Lund", "Moss", "Nair", "Orr", "go"] {
        depot.publish("events", "order.created", name).await;
    }
    depot.wait_for_depth(LOT, 8).await;
    consumer.terminate().await.success();

    let json = async |words: &str| depot.rehop(words).arg("--json").run().await.success();
    let groups = json("parked groups orders").await.json()["groups"].take();
    let shown = |group: &Value| json!([group["title"], group["count"]]);
    assert_eq!(
        json!([shown(&groups[0]), shown(&groups[1])]),
        json!([
            ["LookupError: no customer named * here", 7],
            ["panic: no stock", 1]
        ])
    );
    let id = groups[0]["id"].as_str().unwrap();
    assert_eq!(depot.listed(&format!("orders --group {id}")).await.len(), 7);
    assert_eq!(
        json("parked show orders --body Berg").await.json()["group"],
        id
    );

    let _fixed = depot.serve_plainly("orders", |_| true).await;
    let replay = json("replay orders -y --rate 0 --outcome-timeout 500ms --settle 500ms").await;
    assert_eq!(replay.json()["samples"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_group_id_of_the_first_release_selects_the_same_messages() {
    let depot = Depot::new("").await;
    depot
        .declare_queue("failed", table([("x-queue-type", text("classic"))]))
        .await;
    let errors = [
        "HTTP 429 from the gateway",
        "HTTP 503 from the gateway",
        "no such sku",
    ];
    for (number, error) in (0..).zip(errors) {
        let stack = format!("java.io.IOException: {error}\n\tat shop.Pay.run(Pay.java:1)");
        let headers = table([
            ("x-exception-message", text(error)),
            ("x-exception-stacktrace", text(&stack)),
        ]);
        depot
            .publish_with("", "failed", "", with_id(number).with_headers(headers))
            .await;
    }
    let groups = depot
        .rehop("parked groups --from failed --json")
        .run()
        .await;
    assert_eq!(
        groups.success().json()["groups"].as_array().unwrap().len(),
        3
    );
    // 0.1.0 printed this id for `error: HTTP # from the gateway`.
    assert_eq!(
        depot.listed("--from failed --group d54bf58e").await,
        ["o-0", "o-1"]
    );
}

#[tokio::test]
async fn a_compressed_body_is_shown_searched_and_replayed_as_it_is() {
    let depot = Depot::new("").await;
    let mut bodies = Vec::new();
    for (number, sku) in (0..).zip(["walnut-desk", "oak-shelf"]) {
        let json = json!({"lines": [{"sku": sku, "count": number}]}).to_string();
        let mut body = Vec::new();
        GzEncoder::new(json.as_bytes(), Compression::best())
            .read_to_end(&mut body)
            .unwrap();
        let properties = with_id(number).with_content_encoding("gzip".into());
        depot
            .publish_with("orders.parking", "k", &body, properties)
            .await;
        bodies.push(body);
    }
    assert_eq!(depot.listed("orders --body walnut").await, ["o-0"]);
    assert_eq!(
        depot.listed("orders --json-field /lines/0/count=1").await,
        ["o-1"]
    );
    let show = || depot.rehop("parked show orders o-0");
    show()
        .run()
        .await
        .success()
        .says("decoded from gzip")
        .says(r#""sku": "walnut-desk""#);
    let shown = show().arg("--json").run().await.json();
    assert!(shown["body_base64"].is_string() && shown["decoded"]["body"].is_string());
    let dotted = depot
        .rehop("parked list orders --json-field lines.sku=a")
        .run()
        .await;
    dotted.exits(2).says("/customer/id");

    depot
        .rehop("replay orders -y --no-sample")
        .run()
        .await
        .success();
    let replayed = depot.drain("orders").await;
    assert_eq!(
        Vec::from_iter(replayed.into_iter().map(|it| it.data)),
        bodies
    );
}
