use std::time::Duration;

use futures::StreamExt;
use lapin::options::BasicNackOptions;
use rehop_tests::{Port, Vhost, eventually, until, within};
use serde_json::json;

use super::shop::{ORDERS, Shop, firing};

#[tokio::test]
async fn many_lots_share_a_connection_unless_they_are_deep_in_use_or_unsafe_to_look_at() {
    let queues = String::from_iter((0..30).map(|number| format!("  q{number}: {{}}\n")));
    let shop = Shop::open(&format!("queues:\n{queues}")).await;
    let (vhost, hours) = (&shop.vhost, Duration::from_hours);
    for number in 0..30 {
        let queue = format!("q{number}");
        shop.park(&queue, "New", if number == 0 { 1_200 } else { 2 }, hours(1))
            .await;
        shop.park(&queue, "Old", 1, hours(2 + number)).await;
    }
    let channel = vhost.channel().await;
    let exclusive = lapin::options::QueueDeclareOptions::exclusive();
    channel
        .queue_declare("q1.parked.lock".into(), exclusive, Default::default())
        .await
        .unwrap();
    let limit = json!({"pattern": "^q2.parked$", "definition": {"delivery-limit": 0}});
    vhost
        .management()
        .put("policies/{vhost}/limit", limit)
        .await;
    let queues = async |status: rehop_tests::Cli| {
        status.arg("--json").run().await.json()["queues"]
            .as_array()
            .unwrap()
            .clone()
    };
    until("every count", async || {
        let listed = vhost.management().get("queues/{vhost}").await;
        let with_size = listed
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["message_bytes"].as_u64() > Some(0));
        if with_size.count() < 30 {
            return false;
        }
        let counted = queues(shop.cli("status").arg("--no-scan")).await;
        counted
            .iter()
            .map(|it| it["parked"].as_u64())
            .sum::<Option<u64>>()
            == Some(1_201 + 29 * 3)
    })
    .await;

    let connections_of_a_status = async || {
        let proxy = vhost.proxy().await;
        for queue in queues(shop.cli("status").env("REHOP_URL", proxy.url())).await {
            let number: u64 = queue["name"].as_str().unwrap()[1..].parse().unwrap();
            let age = queue["oldest_parked_seconds"].as_u64().map(|it| it / 3600);
            let is_refused = [1, 2].contains(&number);
            assert_eq!(age, (!is_refused).then_some(2 + number), "{queue}");
            assert_eq!(queue["scan_error"].is_string(), is_refused, "{queue}");
        }
        proxy.accepted()
    };
    assert!(connections_of_a_status().await < 10);
    // The shared connection takes no lot without its lock, for which there is now no room.
    let full = json!({"value": 1});
    (vhost
        .management()
        .put("vhost-limits/{vhost}/max-queues", full))
    .await;
    assert!(connections_of_a_status().await > 25);
    for lot in ["q1.parked", "q2.parked", "q3.parked"] {
        vhost.wait_for_depth(lot, 3).await;
        let left = vhost.drain(lot).await;
        let ids = left
            .iter()
            .map(|it| it.properties.message_id().as_ref().unwrap().as_str());
        assert!(ids.eq(["New-0", "New-1", "Old-0"]), "{lot}");
        assert_eq!(left[0].redelivered, lot == "q3.parked", "{lot}");
    }
}

#[tokio::test]
async fn it_shows_each_count_and_exits_1_while_an_alert_fires() {
    let shop =
        Shop::open("queues:\n  orders: {retry: {delays: [1h, 2h]}}\n  mail: {type: classic}\n")
            .await;
    shop.cli("status").run().await.success();
    for _ in 0..7 {
        shop.vhost.publish("", "orders", "order").await;
    }
    let channel = shop.vhost.channel().await;
    channel.basic_qos(2, Default::default()).await.unwrap();
    let consuming = channel.basic_consume(
        "orders".into(),
        "".into(),
        Default::default(),
        Default::default(),
    );
    let mut deliveries = consuming.await.unwrap();
    let first = within("a delivery", deliveries.next())
        .await
        .unwrap()
        .unwrap();
    first.nack(BasicNackOptions::default()).await.unwrap();
    shop.park("orders", "Timeout", 3, Duration::from_hours(30))
        .await;

    let row = "orders 4 2 1 3 30h 0 1h: 1, 2h: 0";
    let shown = eventually(row, async || {
        let shown = shop.cli("status").run().await;
        let words = shown
            .stdout
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        words
            .contains(&format!("mail 0 0 0 0 - 0 - {row}"))
            .then_some(shown)
    });
    let shown = shown
        .await
        .exits(1)
        .says("FIRING orders: the oldest parked message is 1d6h old, above 1d");
    shown.says("pending mail: the queue has no consumer");
    let status = shop.cli("status").arg("--json").run().await.exits(1).json();
    assert_eq!(
        firing(&status),
        ["orders oldest_parked", "orders parked_for"]
    );
    let rung = json!({"number": 1, "delay": "1h", "retired": false, "waiting": 1});
    assert_eq!(status["queues"][1]["rungs"][0], rung);

    let bodies: Vec<_> = shop
        .vhost
        .drain("orders.parked")
        .await
        .into_iter()
        .map(|it| it.data)
        .collect();
    assert_eq!(
        bodies,
        [br#"{"order":0}"#, br#"{"order":1}"#, br#"{"order":2}"#],
        "looking kept the lot as it was"
    );
    shop.cli("status").run().await.success();
    shop.cli("status").arg("--strict").run().await.exits(1);
}

#[tokio::test]
async fn what_cannot_be_counted_is_unknown() {
    let vhost = Vhost::new().await;
    vhost.write("rehop.yaml", ORDERS);
    let status = || vhost.cli(&["status", "-f", "rehop.yaml"]);
    let shown = status()
        .run()
        .await
        .exits(1)
        .says("orders ? ? ? ? ? ? 100ms: ?, 200ms: ?");
    shown
        .says("the broker lacks orders.retry.1.100ms")
        .says("[drift]");

    let closed = Port::reserve().unwrap();
    let astray = || {
        status().env(
            "REHOP_MANAGEMENT_URL",
            format!("http://ann:hush@127.0.0.1:{closed}"),
        )
    };
    let shown = astray()
        .run()
        .await
        .exits(1)
        .says("no management API answers");
    assert!(!shown.stderr.contains("hush"));
    let queue = &astray().arg("--json").run().await.exits(1).json()["queues"][0];
    assert_eq!(
        (&queue["name"], &queue["parked"]),
        (&json!("orders"), &json!(null))
    );
}

#[tokio::test]
async fn a_watch_does_not_disturb_a_running_replay() {
    let shop = Shop::open("queues:\n  orders: {alerts: false}\n").await;
    shop.park("orders", "Timeout", 60, Duration::from_hours(1))
        .await;
    let worker = shop.consume("orders", |_| None).await;
    let watch = shop
        .cli("status")
        .args([
            "--watch",
            "--json",
            "--interval",
            "100ms",
            "--scan-interval",
            "1ms",
        ])
        .spawn();
    watch.wait_for(r#""parked":60"#).await;

    let replay = shop.vhost.cli(&[
        "replay",
        "orders",
        "--rate",
        "20",
        "--yes",
        "--audit-log",
        "audit.jsonl",
    ]);
    replay.run().await.success();
    let expected: Vec<_> = (0..60)
        .map(|number| format!(r#"{{"order":{number}}}"#).into_bytes())
        .collect();
    assert_eq!(*worker.handled.lock().unwrap(), expected);

    until("the watch to see the replay's success", async || {
        let printed = watch.stdout();
        let last = printed.lines().nth_back(1).unwrap_or_default();
        last.contains(r#""replay_success":1.0"#) && last.contains(r#""parked":0,"#)
    })
    .await;
    assert!(watch.terminate().await.success().json_lines().len() > 2);
}

#[tokio::test]
async fn a_server_that_is_stopped_ends_its_runs_in_good_order_and_says_so() {
    let shop = Shop::open(super::shop::ORDERS).await;
    shop.park("orders", "Timeout", 500, Duration::ZERO).await;
    let server = shop.serve(&["--allow-writes"]).await;
    let preview = server
        .post("api/previews", json!({"queue": "orders"}))
        .await;
    let order = json!({"preview": preview["id"], "action": "replay", "rate": 1, "sample": false});
    server.post("api/runs", order).await;
    rehop_tests::until("a move", async || shop.vhost.depth("orders").await > 0).await;
    server
        .process
        .terminate()
        .await
        .exits(1)
        .says("interrupted 1");

    let log = std::fs::read_to_string(shop.vhost.folder().join("audit.jsonl")).unwrap();
    let end: serde_json::Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    let replayed = shop.vhost.depth("orders").await;
    assert_eq!(end["outcome"]["stopped"]["reason"], "interrupted");
    assert_eq!(end["outcome"]["replayed"], replayed);
    assert_eq!(shop.vhost.depth("orders.parked").await, 500 - replayed);
}
