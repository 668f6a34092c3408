//! Import and export, end to end.

use rehop_broker::management::Management;
use rehop_tests::Vhost;
use rehop_topology::{objects::Objects, read_vhost};
use serde_json::{Value, json};

const SHOP: &str = r#"
owner: shop
exchanges:
  events: {type: topic}
queues:
  "orders @ köln/100%":
    bindings: [{exchange: events, keys: [order.*, "eu.#"]}]
    retry: {delays: [5s, 30d]}
    parking: {retention: 90d}
  mail: {type: classic, retry: {delays: [1m], attempts: 3}}
  old: {type: classic, attach: policy}
delays:
  unpaid: {after: 30m, exchange: events, key: order.expired, type: classic}
schedulers:
  reminders: {queue: mail, max: 3s, type: classic}
policies:
  cap: {pattern: "^logs", apply_to: queues, priority: 1, definition: {max-length: 1000}}
"#;

/// What real exports have in them, in one small file.
fn untidy_definitions(vhost: &Vhost) -> Value {
    let apply_to = match vhost.at_least(3, 12) {
        true => "classic_queues",
        false => "queues",
    };
    // 4.3 takes no transient queue.
    let durable = vhost.at_least(4, 3);
    let bind = |source, destination, key, arguments| {
        json!({"source": source, "destination": destination, "destination_type": "queue",
            "routing_key": key, "arguments": arguments})
    };
    json!({
        "//": "a comment",
        "exchanges": [
            {"name": "in", "type": "topic", "durable": true, "arguments": {"x-queue-type": "quorum"}},
            {"name": "by header", "type": "headers", "durable": false, "internal": true,
                "arguments": {"alternate-exchange": "not there"}},
        ],
        "queues": [
            {"name": "a/b @ 100% ö", "durable": true, "description": "30 days",
                "arguments": {"x-message-ttl": 2_592_000_000_u64, "x-dead-letter-exchange": ""}},
            {"name": "${yes}", "durable": true,
                "arguments": {"x-queue-type": "quorum", "x-dead-letter-exchange": "in"}},
            {"name": "123", "durable": durable, "auto_delete": true, "arguments": {"x-mesage-ttl": 5}},
            {"name": "log", "durable": true, "arguments": {"x-queue-type": "stream", "x-max-age": "7D"}},
            {"name": "amq.gen-Zk3", "durable": durable, "arguments": {}},
        ],
        "bindings": [
            bind("in", "log", "#", json!({})),
            bind("in", "log", "#", json!({})),
            bind("amq.direct", "123", "", json!({})),
            bind("by header", "${yes}", "", json!({"x-match": "any", "size": 1})),
            bind("by header", "${yes}", "", json!({"x-match": "any", "size": "1"})),
            {"source": "in", "destination": "amq.fanout", "destination_type": "exchange",
                "routing_key": "*.copy", "arguments": {}},
        ],
        "policies": [
            {"name": "cap", "pattern": "^(?!amq\\.)", "apply-to": apply_to, "priority": 3,
                "definition": {"max-length": 10}},
        ],
    })
}

async fn objects(vhost: &Vhost) -> Objects {
    let management = Management::new(&vhost.broker(), Some(vhost.management_url())).unwrap();
    read_vhost(&management).await.unwrap()
}

/// Exports the vhost, and sees that the file asks for no change there.
async fn export_without_drift(vhost: &Vhost) -> String {
    let exported = vhost.cli(&["export"]).run().await.success().stdout;
    vhost.write("exported.yaml", &exported);
    let before = objects(vhost).await;
    vhost
        .cli(&["plan", "exported.yaml", "--exit-code"])
        .run()
        .await
        .success();
    vhost.cli(&["apply", "exported.yaml"]).run().await.success();
    assert_eq!(objects(vhost).await, before);
    exported
}

#[tokio::test]
async fn importing_and_applying_gives_what_the_brokers_own_import_gives() {
    let (by_broker, by_rehop) = (Vhost::new().await, Vhost::new().await);
    let mut file = untidy_definitions(&by_broker);
    // 3.13 would store an absent flag as "undefined".
    let mut complete = file.clone();
    for list in ["exchanges", "queues"] {
        for entry in complete[list].as_array_mut().unwrap() {
            entry["auto_delete"] = (entry["auto_delete"] == true).into();
        }
    }
    by_broker
        .management()
        .post("definitions/{vhost}", complete)
        .await;

    file["policies"][0]["definition"]["ha-mode"] = "all".into();
    by_rehop.write("definitions.json", format!("\u{feff}{file:#}"));
    let import = by_rehop
        .cli(&["import", "definitions.json"])
        .run()
        .await
        .success();
    by_rehop.write(
        "imported.yaml",
        import.says("no longer has `ha-mode`").stdout,
    );
    by_rehop
        .cli(&["apply", "imported.yaml"])
        .run()
        .await
        .success();

    let expected = objects(&by_broker).await;
    assert_eq!((expected.queues.len(), expected.bindings.len()), (4, 5));
    assert_eq!(objects(&by_rehop).await, expected);
    export_without_drift(&by_broker).await;
}

#[tokio::test]
async fn an_export_folds_ladders_and_timers_and_changes_nothing() {
    let vhost = Vhost::new().await;
    vhost.write("shop.yaml", SHOP);
    vhost.cli(&["apply", "shop.yaml"]).run().await.success();

    let exported = export_without_drift(&vhost).await;
    for folded in [
        "owner: shop",
        "retry: {delays: [5s, 30d]}",
        "attach: policy",
        "unpaid: {after: 30m",
        "max: 3s",
    ] {
        assert!(exported.contains(folded), "no `{folded}` in\n{exported}");
    }
    assert!(!exported.contains(".parked"), "{exported}");
}

#[tokio::test]
async fn a_ladder_that_was_shortened_is_exported_as_it_is_now() {
    let vhost = Vhost::new().await;
    for delays in ["[1h, 2h, 3h]", "[4h]"] {
        vhost.write(
            "t.yaml",
            format!("queues: {{q: {{type: classic, retry: {{delays: {delays}}}}}}}"),
        );
        vhost.cli(&["apply", "t.yaml"]).run().await.success();
    }
    let export = vhost.cli(&["export"]).run().await.success();
    let expected = "queues:\n  q: {type: classic, retry: {delays: [4h]}}\n";
    assert!(
        export.stdout.ends_with(expected),
        "{}{}",
        export.stdout,
        export.stderr
    );
}

#[tokio::test]
async fn a_broker_that_loads_the_written_definitions_needs_no_apply() {
    let vhost = Vhost::new().await;
    vhost.write("shop.yaml", SHOP);
    let export = vhost.cli(&[
        "export",
        "--definitions",
        "-f",
        "shop.yaml",
        "--vhost",
        vhost.name(),
    ]);
    let written = export.run().await.success().json();
    vhost
        .management()
        .post("definitions", written.clone())
        .await;

    vhost
        .cli(&["plan", "shop.yaml", "--exit-code"])
        .run()
        .await
        .success();
    assert_eq!(
        vhost
            .cli(&["export", "--definitions"])
            .run()
            .await
            .success()
            .json(),
        written
    );
}

#[tokio::test]
async fn the_type_field_is_ignored_as_the_broker_ignores_it() {
    let vhost = Vhost::new().await;
    let file = json!({"queues": [
        {"name": "jobs", "type": "quorum", "durable": true, "auto_delete": false, "arguments": {}},
    ]});
    vhost.write("d.json", file.to_string());
    vhost.management().post("definitions/{vhost}", file).await;

    let run = async |arguments| vhost.cli(arguments).run().await.success();
    run(&["check", "d.json"]).await.says("ignored-queue-type");
    let import = run(&["import", "d.json"]).await.says("x-queue-type");
    vhost.write("imported.yaml", import.stdout);
    run(&["plan", "imported.yaml", "--exit-code"]).await;
}

#[tokio::test]
async fn an_export_leaves_out_and_names_what_processes_declare() {
    let vhost = Vhost::new().await;
    vhost.write("shop.yaml", SHOP);
    vhost.cli(&["apply", "shop.yaml"]).run().await.success();
    let before = export_without_drift(&vhost).await;

    let temporary = [
        "celery@web-1.celery.pidbox",
        "celeryev.3f1c9a52-7b0e-4d6a-9c21-5e8f0a1b2c3d",
        "spring.gen-Kx0a",
        "springCloudBus.anonymous.b1Qk",
        "mqtt-subscription-pumpqos1",
    ];
    let api = vhost.management();
    for name in temporary.map(rehop_tests::Management::encode) {
        let queue = json!({"durable": true, "auto_delete": true});
        api.put(&format!("queues/{{vhost}}/{name}"), queue).await;
        let binding = format!("bindings/{{vhost}}/e/events/q/{name}");
        api.post(&binding, json!({"routing_key": "#"})).await;
    }
    let exclusive = lapin::options::QueueDeclareOptions {
        exclusive: true,
        ..Default::default()
    };
    let channel = vhost.channel().await;
    let lock = channel.queue_declare("mail.parked.lock".into(), exclusive, Default::default());
    lock.await.unwrap();

    for arguments in [&["export"][..], &["export", "--definitions"]] {
        let export = vhost.cli(arguments).run().await.success();
        for name in temporary.into_iter().chain(["mail.parked.lock"]) {
            assert!(export.stderr.contains(name), "{name}: {}", export.stderr);
            assert!(!export.stdout.contains(name), "{}", export.stdout);
        }
    }
    assert_eq!(export_without_drift(&vhost).await, before);
}

#[tokio::test]
async fn a_restored_vhost_keeps_its_audit_log_and_what_its_owner_may_prune() {
    let (vhost, restored) = (Vhost::new().await, Vhost::new().await);
    vhost.write("shop.yaml", format!("audit: true{SHOP}"));
    vhost.cli(&["apply", "shop.yaml"]).run().await.success();
    let exported = export_without_drift(&vhost).await;
    assert!(
        exported.contains("owner: shop\naudit: true\n"),
        "{exported}"
    );

    let backup = vhost
        .cli(&["export", "--definitions"])
        .run()
        .await
        .success();
    let backup = backup.stdout.replace(vhost.name(), restored.name());
    let api = restored.management();
    api.post("definitions", backup.parse().unwrap()).await;
    let (smaller, _) = SHOP.split_once("policies:").unwrap();
    restored.write("shop.yaml", format!("audit: true{smaller}"));
    let prune = restored.cli(&["apply", "shop.yaml", "--prune", "--yes"]);
    prune.run().await.success();
    assert_eq!(api.find("policies/{vhost}/cap").await, None);
}
