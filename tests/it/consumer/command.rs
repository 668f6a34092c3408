//! `rehop consume`.

use std::os::unix::fs::PermissionsExt;

use lapin::types::AMQPValue;
use nix::sys::signal::Signal;
use rehop_tests::{Port, eventually, persistent, table, text, until};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::support::{FILE, Shop, record_of};

fn hook(shop: &Shop, name: &str) -> String {
    let path = shop.write(name, format!("#!/bin/sh\ncat >> {name}.log\n"));
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    path.display().to_string()
}

pub(super) async fn get(port: &Port, path: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(("127.0.0.1", port.number()))
        .await
        .ok()?;
    stream
        .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
        .await
        .ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await.ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
}

#[tokio::test]
async fn the_program_gets_the_message_and_its_exit_code_decides() {
    let shop = Shop::new("retry: {delays: [10ms]}").await;
    let script = r#"body=$(cat)
        echo "$body|$REHOP_ATTEMPT|$REHOP_QUEUE|$REHOP_EXCHANGE|$REHOP_ROUTING_KEY|${REHOP_MESSAGE_ID-none}|$REHOP_HEADER_X_TENANT|$REHOP_HEADERS" >> seen
        case $body in
          invalid) seq 5000 >&2; echo "no such customer" >&2; exit 65;;
          failing) exit 3;;
          slow) sleep 600 & echo $! >> sleepers; wait;;
        esac"#;
    let port = Port::reserve().unwrap();
    let flags = [
        "--timeout",
        "2s",
        "--concurrency",
        "2",
        "--listen",
        &format!("127.0.0.1:{}", port.number()),
        "--on-park",
        &hook(&shop, "parked"),
    ];
    let consumer = shop
        .consume(&flags, script)
        .env("REHOP_MESSAGE_ID", "inherited")
        .spawn();
    let headers = table([
        ("x-tenant", text("$(touch pwned)")),
        ("size", AMQPValue::ShortInt(2)),
    ]);
    shop.order_with(
        "good",
        persistent()
            .with_message_id("m-1".into())
            .with_headers(headers),
    )
    .await;
    for body in ["invalid", "failing", "slow"] {
        shop.order(body).await;
    }

    until("three hook calls", async || {
        shop.lines("parked.log").len() == 3
    })
    .await;
    assert_eq!(
        get(&port, "/healthz").await.unwrap(),
        (200, r#"{"orders":"consuming"}"#.to_owned())
    );
    let metrics = get(&port, "/metrics").await.unwrap().1;
    for line in [
        r#"rehop_consumer_messages_total{queue="orders",outcome="succeeded",error_class=""} 1"#,
        r#"rehop_consumer_messages_total{queue="orders",outcome="retried",error_class="Exit3"} 1"#,
        r#"rehop_consumer_messages_total{queue="orders",outcome="parked",error_class="Timeout"} 1"#,
        r#"rehop_consumer_attempt_bucket{queue="orders",le="1"} 4"#,
        r#"rehop_consumer_handler_seconds_count{queue="orders"} 6"#,
        r#"rehop_consumer_in_flight{queue="orders"} 0"#,
    ] {
        assert!(metrics.contains(line), "{line} is not in\n{metrics}");
    }
    consumer.terminate().await.success();

    let seen = shop.lines("seen");
    assert!(seen.contains(&r#"good|1|orders|events|order.created|m-1|$(touch pwned)|{"size":2,"x-tenant":"$(touch pwned)"}"#.to_owned()), "{seen:?}");
    assert!(
        seen.contains(&"failing|2|orders|events|order.created|none||{}".to_owned()),
        "{seen:?}"
    );
    let parked = shop.drain("orders.parked").await;
    let record = |body: &str| {
        record_of(
            parked
                .iter()
                .find(|delivery| delivery.data == body.as_bytes())
                .unwrap(),
        )
    };
    assert!(
        record("invalid")
            .failure
            .text
            .ends_with("5000\nno such customer")
    );
    assert_eq!(
        ["invalid", "failing", "slow"].map(|body| record(body).attempts),
        [1, 2, 2]
    );
    assert!(
        shop.lines("parked.log")
            .iter()
            .any(|line| serde_json::from_str::<Value>(line).unwrap()["class"] == "Exit65")
    );
    for sleeper in shop.lines("sleepers") {
        let state = || std::fs::read_to_string(format!("/proc/{sleeper}/stat")).unwrap_or_default();
        until("the program's child to be killed", async || {
            !state().contains("(sleep) S")
        })
        .await;
    }
}

#[tokio::test]
async fn a_signal_lets_the_program_finish_its_message() {
    let shop = Shop::new("").await;
    shop.order(vec![b'x'; 1 << 20]).await;
    let consumer = shop
        .consume(
            &[],
            "echo begun > log; until [ -e go ]; do sleep 0.05; done",
        )
        .spawn();
    until("the program", async || !shop.lines("log").is_empty()).await;
    consumer.signal(Signal::SIGINT);
    consumer.wait_for("stopping").await;
    shop.write("go", "");
    consumer.wait().await.success();
    assert_eq!(
        shop.depth("orders").await + shop.depth("orders.parked").await,
        0
    );
}

#[tokio::test]
async fn a_halt_without_probing_exits_1_with_the_reason() {
    let shop = Shop::new("halt: {above: 10%, window: 20}").await;
    shop.number_orders(0..10).await;
    let finished = shop
        .consume(&["--on-halt", &hook(&shop, "halted")], "exit 65")
        .run()
        .await;
    finished
        .exits(1)
        .says("3 of the last 20 messages failed their first attempt, which is above 10%");
    shop.wait_for_depth("orders", 8).await;
    assert_eq!(shop.depth("orders.parked").await, 2);
    assert_eq!(
        serde_json::from_str::<Value>(&shop.lines("halted.log")[0]).unwrap()["failures"],
        json!(3)
    );
}

#[tokio::test]
async fn readiness_and_metrics_show_a_lost_broker() {
    let shop = Shop::new("").await;
    let (proxy, port) = (shop.proxy().await, Port::reserve().unwrap());
    let consumer = shop
        .consume(
            &[
                "--url",
                proxy.url(),
                "--listen",
                &format!("127.0.0.1:{}", port.number()),
            ],
            "true",
        )
        .spawn();
    let health = async |status| {
        eventually("the health", async || {
            get(&port, "/healthz")
                .await
                .filter(|answer| answer.0 == status)
        })
        .await
    };
    health(200).await;
    proxy.refuse();
    assert_eq!(health(503).await.1, r#"{"orders":"reconnecting"}"#);
    proxy.resume();
    health(200).await;
    assert!(
        get(&port, "/metrics")
            .await
            .unwrap()
            .1
            .contains(r#"rehop_consumer_reconnects_total{queue="orders"} 1"#)
    );
    consumer.terminate().await.success();
}

#[tokio::test]
async fn mistakes_are_refused_before_any_message_is_taken() {
    let shop = Shop::new("").await;
    shop.order("one").await;
    let consume = |queue, program| shop.cli(&["consume", queue, "-f", FILE, "--", program]);
    consume("orders", "./missing")
        .run()
        .await
        .exits(2)
        .says("no such program");
    consume("odrers", "true")
        .run()
        .await
        .exits(1)
        .says("it has: orders");
    consume("orders", "true")
        .env_remove("REHOP_URL")
        .run()
        .await
        .exits(2)
        .says("no broker is named");
    assert_eq!(shop.depth("orders").await, 1);
}
