//! What a program under `rehop consume` learns and can say, and troubles that are not its message's.

use std::{os::unix::fs::PermissionsExt, time::Instant};

use rehop_tests::{Cli, Port, persistent, until};
use tokio::net::TcpStream;

use super::{
    command::get,
    support::{FILE, Shop},
};

/// `rehop consume`, started by a shell after `before`, and with `after` behind it.
fn in_shell(shop: &Shop, before: &str, flags: &str, script: &str, after: &str) -> Cli {
    let line = format!(
        "{before} exec \"$0\" consume orders -f {FILE} {flags} -- sh -c '{script}' {after}"
    );
    Cli::program("sh")
        .args(["-c", &line])
        .arg(Cli::binary())
        .env("REHOP_URL", shop.url())
        .current_dir(shop.folder())
}

#[tokio::test]
async fn a_program_gets_the_properties_and_answers_in_its_result_file() {
    let shop = Shop::new("retry: {delays: [10ms]}").await;
    let script = r#"echo "$REHOP_TYPE|${REHOP_REPLY_TO-none}|$REHOP_CONTENT_TYPE|$REHOP_CORRELATION_ID|$REHOP_ATTEMPT $REHOP_LAST_ATTEMPT" >>seen
        [ $REHOP_TYPE = later ] && [ -e deferred ] && exit
        [ $REHOP_TYPE = later ] && touch deferred
        cat >"$REHOP_RESULT""#;
    let rehop = shop
        .consume(&[], script)
        .env("REHOP_REPLY_TO", "inherited")
        .spawn();
    for (kind, result) in [
        ("drop", r#"{"outcome": "discard"}"#),
        ("later", r#"{"outcome": "defer", "after": "30ms"}"#),
        (
            "fail",
            r#"{"outcome": "retry", "class": "Stock", "error": "no tea"}"#,
        ),
    ] {
        let properties = persistent()
            .with_type(kind.into())
            .with_content_type("a/b".into())
            .with_correlation_id("c".into());
        shop.order_with(result, properties).await;
    }
    let (_, record) = shop.parked().await;
    until("five calls", async || shop.lines("seen").len() == 5).await;
    rehop.terminate().await.success();
    let mut seen = shop.lines("seen");
    seen.sort();
    let expected = [
        ("drop", "1 false"),
        ("fail", "1 false"),
        ("fail", "2 true"),
        ("later", "1 false"),
        ("later", "1 false"),
    ];
    assert_eq!(
        seen,
        expected.map(|(kind, attempt)| format!("{kind}|none|a/b|c|{attempt}"))
    );
    assert_eq!(
        (&*record.failure.class, &*record.failure.text),
        ("Stock", "no tea")
    );
    assert_eq!(shop.depth("orders.parked").await, 0);
}

#[tokio::test]
async fn a_program_has_the_whole_body_from_its_start_and_ends_with_rehop() {
    let shop = Shop::new("").await;
    shop.order(vec![b'x'; 1_000_000]).await;
    let rehop = shop
        .consume(
            &[],
            "stat -L -c %s /dev/stdin >size; sleep 600 & echo $! >child; wait",
        )
        .spawn();
    until("the program", async || !shop.lines("child").is_empty()).await;
    assert_eq!(shop.lines("size"), ["1000000"]);
    rehop.kill().await;
    let state = || {
        std::fs::read_to_string(format!("/proc/{}/stat", shop.lines("child")[0]))
            .unwrap_or_default()
    };
    until("the program's child to be killed", async || {
        !state().contains("(sleep) S")
    })
    .await;
    shop.wait_for_depth("orders", 1).await;
}

#[tokio::test]
async fn a_full_closed_or_unread_log_stops_nothing() {
    for (before, after) in [
        ("", "2>/dev/full"),
        ("", "2>&-"),
        ("mkfifo unread;", "2<>unread"),
    ] {
        let shop = Shop::new("").await;
        let script = "head -c 9000000 /dev/zero >&2; [ $(cat) = good ] && echo >>done";
        let rehop = in_shell(&shop, before, "", script, after).spawn();
        for body in ["bad", "good", "good"] {
            shop.order(body).await;
        }
        until("the good ones", async || shop.lines("done").len() == 2).await;
        rehop.terminate().await.success();
        assert_eq!(shop.depth("orders.parked").await, 1, "{after}");
    }
}

#[tokio::test]
async fn idle_connections_take_neither_the_programs_descriptors_nor_the_probe() {
    let (shop, port) = (Shop::new("").await, Port::reserve().unwrap());
    let flags = format!("--listen 127.0.0.1:{}", port.number());
    let rehop = in_shell(&shop, "ulimit -n 128;", &flags, "echo >>done", "").spawn();
    rehop.wait_for("consuming").await;
    let mut idle = Vec::new();
    for _ in 0..200 {
        idle.push(
            TcpStream::connect(("127.0.0.1", port.number()))
                .await
                .unwrap(),
        );
    }
    shop.number_orders(0..20).await;
    until("every message", async || shop.lines("done").len() == 20).await;
    assert_eq!(get(&port, "/healthz").await.unwrap().0, 200);
    rehop.terminate().await.success();
}

#[tokio::test]
async fn a_program_that_cannot_be_started_fails_no_message() {
    let shop = Shop::new("").await;
    let path = shop.write(
        "ship",
        "#!/bin/sh\necho $REHOP_ATTEMPT ${REHOP_RESULT-none} >>done\n",
    );
    let set_mode = |mode| std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
    set_mode(0o755);
    let rehop = shop
        .cli(&["consume", "orders", "-f", FILE, "--", "./ship"])
        .env("TMPDIR", "/proc/none")
        .spawn();
    rehop.wait_for("consuming").await;
    set_mode(0o644);
    shop.order("one").await;
    rehop.wait_for("cannot run ./ship").await;
    set_mode(0o755);
    until("the message", async || shop.lines("done") == ["1 none"]).await;
    rehop.terminate().await.success();
}

#[tokio::test]
async fn a_rate_spaces_the_programs() {
    let shop = Shop::new("").await;
    shop.number_orders(0..6).await;
    let (started, rehop) = (
        Instant::now(),
        shop.consume(&["--rate=5", "--concurrency=6"], "echo >>done")
            .spawn(),
    );
    until("every message", async || shop.lines("done").len() == 6).await;
    assert!(started.elapsed().as_millis() >= 990);
    rehop.terminate().await.success();
}
