//! `rehop consume --http`, before a service that misbehaves on request.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use rehop_tests::{Cli, Port, Running, eventually, header, persistent, table, text, until};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    command::get,
    support::{FILE, Shop, record_of},
};

const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

struct Setup {
    shop: Shop,
    port: Port,
}

impl Setup {
    async fn new(keys: &str) -> Self {
        Self {
            shop: Shop::new(keys).await,
            port: Port::reserve().unwrap(),
        }
    }

    async fn service(&self) -> Running {
        listening(node(&self.port.number().to_string())).await
    }

    fn rehop(&self, flags: &[&str]) -> Running {
        let url = format!("http://127.0.0.1:{}/on/{{queue}}", self.port.number());
        self.shop
            .cli(&["consume", "orders", "-f", FILE, "--http", &url])
            .args(flags)
            .spawn()
    }

    async fn order(&self, bodies: &[&str]) {
        self.shop
            .publish_all(
                "events",
                "order.created",
                bodies.iter().map(|body| (*body, persistent())),
            )
            .await;
    }

    /// The body, class and attempts of each, once the lot has this many.
    async fn parked(&self, count: u32) -> Vec<String> {
        self.shop.wait_for_depth("orders.parked", count).await;
        let parked = self.shop.drain("orders.parked").await;
        let line = |it: &lapin::message::Delivery| {
            format!(
                "{}: {} {}",
                String::from_utf8_lossy(&it.data),
                record_of(it).failure.class,
                record_of(it).attempts
            )
        };
        BTreeSet::from_iter(parked.iter().map(line))
            .into_iter()
            .collect()
    }
}

fn node(address: &str) -> Cli {
    Cli::program("node").args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/it/consumer/http_service.mjs"),
        address,
    ])
}

async fn listening(node: Cli) -> Running {
    let service = node.spawn();
    service.wait_for("listening").await;
    service
}

async fn calls(service: &Running, count: usize) -> Vec<Value> {
    eventually("the calls", async || {
        let calls = Vec::from_iter(
            service
                .stdout()
                .lines()
                .filter_map(|line| serde_json::from_str(line).ok()),
        );
        (calls.len() >= count).then_some(calls)
    })
    .await
}

#[tokio::test]
async fn a_request_describes_its_message_and_the_connection_is_kept() {
    let setup = Setup::new("").await;
    let (shop, service) = (&setup.shop, setup.service().await);
    let headers = table([
        ("traceparent", text(TRACE)),
        ("authorization", text("Bearer ö")),
    ]);
    let properties = (persistent()
        .with_headers(headers)
        .with_content_type("text/plain".into())
        .with_content_encoding("identity".into()))
    .with_message_id("m\r\nX: 1".into())
    .with_correlation_id("c".into())
    .with_type("Placed".into())
    .with_reply_to("r".into());
    shop.order_with("ok", properties).await;
    shop.order("ok").await;
    shop.write("token", "\u{feff}first\r\n");
    let rehop = setup.rehop(&["--http-token-file", "token"]);
    let seen = calls(&service, 2).await;
    assert_eq!(
        (&seen[0]["url"], &seen[0]["port"]),
        (&json!("/on/orders"), &seen[1]["port"])
    );
    let expected = json!({
        "host": format!("127.0.0.1:{}", setup.port.number()), "authorization": "Bearer first", "content-length": "2",
        "content-type": "text/plain", "content-encoding": "identity", "traceparent": TRACE,
        "rehop-queue": "orders", "rehop-attempt": "1", "rehop-last-attempt": "true",
        "rehop-exchange": "events", "rehop-routing-key": "order.created", "rehop-message-id": "m%0D%0AX:%201",
        "rehop-correlation-id": "c", "rehop-type": "Placed", "rehop-reply-to": "r",
        "rehop-headers": format!(r#"{{"authorization":"Bearer \u00f6","traceparent":"{TRACE}"}}"#),
    });
    assert_eq!(seen[0]["headers"], expected);

    shop.write("token", "second");
    until("the new token", async || {
        shop.order("ok").await;
        service.stdout().contains("Bearer second")
    })
    .await;
    shop.write("token", "");
    until("a word on the empty file", async || {
        shop.order("ok").await;
        rehop.stderr().contains("cannot read a token")
    })
    .await;
    assert!(!rehop.terminate().await.success().stderr.contains("first"));
}

#[tokio::test]
async fn a_service_can_be_behind_tls_or_a_unix_socket() {
    let Setup { shop, port } = &Setup::new("").await;
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    shop.write("ca.pem", own.cert.pem());
    let secure = node(&port.number().to_string())
        .env("KEY", own.signing_key.serialize_pem())
        .env("CERT", own.cert.pem());
    let (secure, local) = (
        listening(secure).await,
        listening(node("app.sock").current_dir(shop.folder())).await,
    );
    let https = format!("https://127.0.0.1:{}", port.number());
    let consume = |url: &str| shop.cli(&["consume", "orders", "-f", FILE, "--http", url]);

    shop.order("ok").await;
    let distrusting = consume(&https).spawn();
    distrusting.wait_for("invalid peer certificate").await;
    distrusting.terminate().await.success();
    for (service, url, path) in [
        (&secure, &*https, "/"),
        (&local, "unix:app.sock:/{queue}", "/orders"),
    ] {
        let rehop = consume(url).args(["--tls-ca", "ca.pem"]).spawn();
        assert_eq!(calls(service, 1).await[0]["url"], path);
        rehop.terminate().await.success();
        shop.order("ok").await;
    }
    let refused = consume("http://app:secret@127.0.0.1/")
        .run()
        .await
        .exits(2)
        .says("--http-token-file");
    assert!(!refused.stderr.contains("secret"));
}

#[tokio::test]
async fn no_answer_costs_unbounded_time_or_memory() {
    let setup = Setup::new("").await;
    let service = setup.service().await;
    setup
        .order(&[
            "flood 200",
            "flood 500",
            "stall 200",
            "stall 500",
            "sleep 600000",
            "redirect",
            "hang-up",
            "ok",
        ])
        .await;
    let rehop = setup.rehop(&["--timeout=1s"]);
    let expected = [
        "flood 500: Http500 1",
        "hang-up: ConnectionLost 1",
        "redirect: Http307 1",
        "sleep 600000: Timeout 1",
        "stall 500: Http500 1",
    ];
    assert_eq!(setup.parked(5).await, expected);
    assert_eq!(calls(&service, 8).await.len(), 8);
    rehop.terminate().await.success();
    assert_eq!(setup.shop.depth("orders").await, 0);
}

#[tokio::test]
async fn retry_after_holds_back_the_whole_queue_and_spends_no_attempt() {
    let setup = Setup::new("retry: {delays: [100ms]}").await;
    let service = setup.service().await;
    setup.order(&["busy 1", "ok", "ok"]).await;
    let rehop = setup.rehop(&[]);
    let seen = calls(&service, 4).await;
    rehop.terminate().await.success();
    assert!(seen[1]["at"].as_u64().unwrap() >= seen[0]["at"].as_u64().unwrap() + 990);
    assert!(
        seen.iter()
            .all(|call| call["headers"]["rehop-attempt"] == "1")
    );
}

#[tokio::test]
async fn a_service_that_is_away_costs_no_attempt_and_shows_in_the_health() {
    let (setup, probes) = (Setup::new("").await, Port::reserve().unwrap());
    setup.order(&["ok"; 20]).await;
    let flags = [
        "--concurrency=4",
        "--listen",
        &format!("127.0.0.1:{}", probes.number()),
    ];
    let rehop = setup.rehop(&flags);
    let unhealthy = Some((503, r#"{"orders":"holding"}"#.to_owned()));
    until("the health to fail", async || {
        get(&probes, "/healthz").await == unhealthy
    })
    .await;
    rehop.terminate().await.success();
    setup.shop.wait_for_depth("orders", 20).await;

    // As a port forwarder does while nothing is behind it.
    let forwarder = TcpListener::bind(("127.0.0.1", setup.port.number()))
        .await
        .unwrap();
    let rehop = setup.rehop(&flags);
    for _ in 0..5 {
        drop(forwarder.accept().await.unwrap());
    }
    drop(forwarder);
    let service = setup.service().await;
    calls(&service, 20).await;
    until("the health to return", async || {
        get(&probes, "/healthz").await.unwrap().0 == 200
    })
    .await;
    rehop.terminate().await.success();
    assert_eq!(
        setup.shop.depth("orders").await + setup.shop.depth("orders.parked").await,
        0
    );
}

#[tokio::test]
async fn a_message_that_kills_the_service_is_parked_alone() {
    let setup = Setup::new("retry: {delays: [10ms]}").await;
    let mut service = setup.service().await;
    setup
        .order(&[&["sleep 300"; 3][..], &["crash"], &["sleep 300"; 4]].concat())
        .await;
    let rehop = setup.rehop(&["--concurrency=8"]);
    until("the killer to be parked", async || {
        if !service.is_running() {
            service = setup.service().await;
        }
        setup.shop.depth("orders.parked").await > 0
    })
    .await;
    if !service.is_running() {
        service = setup.service().await;
    }
    setup.order(&["last"]).await;
    service.wait_for("last").await;
    rehop.terminate().await.success();
    assert_eq!(setup.parked(1).await, ["crash: ConnectionLost 2"]);
    assert!(
        setup
            .shop
            .drain("orders")
            .await
            .iter()
            .all(|it| header(it, "x-death").is_none())
    );
}

#[tokio::test]
async fn with_order_nothing_overtakes_a_message_that_is_retried() {
    let setup = Setup::new("order: {by: routing-key}, retry: {delays: [50ms]}").await;
    let service = setup.service().await;
    setup.order(&["busy 0", "redirect", "ok"]).await;
    let rehop = setup.rehop(&["--concurrency=4"]);
    let seen = calls(&service, 5).await;
    rehop.terminate().await.success();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|call| &call["body"])),
        ["busy 0", "busy 0", "redirect", "redirect", "ok"]
    );
}

#[tokio::test]
async fn a_shutdown_waits_for_the_calls_in_flight() {
    let setup = Setup::new("").await;
    let service = setup.service().await;
    setup.order(&["sleep 700"; 4]).await;
    let rehop = setup.rehop(&["--concurrency=4"]);
    calls(&service, 4).await;
    rehop.signal(Signal::SIGTERM);
    rehop.wait().await.success();
    assert_eq!(
        setup.shop.depth("orders").await + setup.shop.depth("orders.parked").await,
        0
    );
}

#[tokio::test]
async fn an_answer_counts_although_the_body_was_not_read() {
    let setup = Setup::new("").await;
    let _service = setup.service().await;
    for _ in 0..4 {
        setup.shop.order(vec![b'x'; 12_000_000]).await;
    }
    let rehop = setup.rehop(&[]);
    setup.shop.wait_for_depth("orders.parked", 4).await;
    rehop.terminate().await.success();
    for parked in setup.shop.drain("orders.parked").await {
        assert_eq!(record_of(&parked).failure.class, "Http413");
    }
}

#[tokio::test]
async fn a_long_pause_shows_in_the_health_and_one_that_is_too_long_is_not_made() {
    let (setup, probes) = (
        Setup::new("retry: {delays: [1m]}").await,
        Port::reserve().unwrap(),
    );
    let service = setup.service().await;
    setup.order(&["busy 1798587401", "ok"]).await;
    let rehop = setup.rehop(&["--listen", &format!("127.0.0.1:{}", probes.number())]);
    calls(&service, 2).await;
    assert_eq!(setup.parked(1).await, ["busy 1798587401: Http429 1"]);

    service.kill().await;
    let _service = setup.service().await;
    setup.order(&["busy 3600", "ok"]).await;
    rehop.wait_for("it has asked for a pause").await;
    assert_eq!(get(&probes, "/healthz").await.unwrap().0, 503);
    rehop.terminate().await.success();
}

#[tokio::test]
async fn a_replay_waits_for_a_sample_that_is_deferred() {
    let setup = Setup::new("retry: {delays: [10ms]}").await;
    setup.order(&["busy 0", "ok"]).await;
    let failing = setup.shop.consume(&[], "exit 65").spawn();
    setup.shop.wait_for_depth("orders.parked", 2).await;
    failing.terminate().await.success();
    let (_service, rehop) = (setup.service().await, setup.rehop(&[]));
    rehop.wait_for("consuming").await;
    setup
        .shop
        .cli(&["replay", "orders", "--yes"])
        .run()
        .await
        .success()
        .says("2 succeeded");
    rehop.terminate().await.success();
}
