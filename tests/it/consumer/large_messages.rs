//! A backlog of large messages takes a bounded amount of memory.

use std::time::Duration;

use rehop_tests::{Cli, header, persistent, until};

use super::support::Shop;

const LARGE: usize = 15_000_000;
const BOUND: u64 = 200_000_000;

/// It starts with its number on a line, and no two parts of it are alike.
fn large(number: usize) -> Vec<u8> {
    let mut body = vec![b'x'; LARGE];
    for at in (0..LARGE - 100).step_by(10_007) {
        let mark = format!("{}\n", number + at);
        body[at..][..mark.len()].copy_from_slice(mark.as_bytes());
    }
    body
}

/// The handlers of large messages wait until all are prefetched, and then for `stall` more.
async fn large_ones_follow_small_ones(kind: &str, count: usize, stall: Duration) {
    let shop = Shop::new(&format!("type: {kind}")).await;
    let small = (0..40).map(|_| ("small\n", persistent()));
    shop.publish_all("", "orders", small).await;
    for number in 0..count {
        shop.publish("", "orders", large(number)).await;
    }
    let script = r#"read -r first; [ "$first" = small ] && exit 0
        echo "$first" >> begun; until [ -e go ]; do sleep 0.1; done; exit 65"#;
    let consumer = shop
        .consume(&["--concurrency", "16", "--prefetch", "200"], script)
        .spawn();
    shop.wait_for_depth("orders", 0).await;
    until("a large message", async || !shop.lines("begun").is_empty()).await;
    tokio::time::sleep(stall).await;
    shop.write("go", "");
    shop.wait_for_depth("orders.parked", count as u32).await;
    let peak = consumer.peak_kibibytes().unwrap() * 1024;
    let said = consumer.terminate().await.success().stderr;
    assert!(peak < BOUND, "{peak} bytes");
    assert!(!said.contains("reconnecting"), "{said}");
    assert_eq!(shop.lines("begun").len(), count);

    let mut seen = vec![false; count];
    for _ in 0..count {
        let parked = shop.take("orders.parked").await;
        let first = parked.data.split(|byte| *byte == b'\n').next().unwrap();
        let number = super::support::number(first) as usize;
        assert!(parked.data == large(number), "the body of {number} changed");
        assert!(!std::mem::replace(&mut seen[number], true));
    }
}

#[tokio::test]
async fn a_consumer_stays_under_200_mb_when_large_messages_follow_small_ones() {
    large_ones_follow_small_ones("classic", 16, Duration::ZERO).await;
}

/// A broker closes a connection that is not read for 30 seconds.
#[tokio::test]
#[ignore = "scale"]
async fn a_slow_handler_of_60_large_messages_keeps_its_connection() {
    large_ones_follow_small_ones("quorum", 60, Duration::from_secs(70)).await;
}

#[tokio::test]
async fn large_messages_that_wait_at_a_shutdown_go_to_the_back_whole() {
    let shop = Shop::new("delivery_limit: 1").await;
    for number in 0..3 {
        shop.publish("", "orders", large(number)).await;
    }
    let flags = [
        "--concurrency",
        "2",
        "--prefetch",
        "9",
        "--shutdown-timeout",
        "2s",
    ];
    for body in ["a", "b"] {
        shop.publish("", "orders", body).await;
    }
    let consumer = shop.consume(&flags, "sleep 600").spawn();
    shop.wait_for_depth("orders", 0).await;
    consumer.terminate().await.success();
    until("every message", async || shop.depth("orders").await >= 5).await;
    let left = shop.drain("orders").await;
    for number in 0..3 {
        assert!(left.iter().any(|it| it.data == large(number)), "{number}");
    }
    assert!(
        left.iter()
            .all(|it| it.data.len() == LARGE || matches!(&it.data[..], b"a" | b"b"))
    );
    assert!(left.iter().any(|it| header(it, "rehop-queue").is_some()));
}

#[tokio::test]
async fn publishing_stays_under_200_mb_while_the_broker_stalls() {
    let shop = Shop::new("type: classic").await;
    let proxy = shop.proxy().await;
    // Standard input stays open after the last line, so that the peak can be read.
    let script = format!(
        "exec \"$0\" publish --key orders --lines < <(echo small; \
         until [ -e go ]; do sleep 0.1; done; \
         for n in $(seq 16); do head -c {LARGE} /dev/zero; echo; done; cat)"
    );
    let publisher = Cli::program("bash")
        .args(["-c", &script])
        .arg(Cli::binary())
        .current_dir(shop.folder());
    let publisher = publisher.env("REHOP_URL", proxy.url()).open_stdin().spawn();
    shop.wait_for_depth("orders", 1).await;
    proxy.freeze();
    shop.write("go", "");
    tokio::time::sleep(Duration::from_secs(5)).await;
    proxy.resume();
    shop.wait_for_depth("orders", 17).await;
    let peak = publisher.peak_kibibytes().unwrap() * 1024;
    assert!(peak < BOUND, "{peak} bytes");
}
