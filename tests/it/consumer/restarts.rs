//! Graceful restarts, crashes and kills.

use std::{collections::BTreeSet, time::Duration};

use rehop_consumer::{Consumer, handler};
use rehop_tests::{Cli, header, text, until, within};

use super::support::{Calls, FILE, Service, Shop, numbers, sorted};

#[tokio::test]
async fn thirty_graceful_restarts_handle_each_message_once() {
    let shop = Shop::new("retry: {delays: [1h]}").await;
    let (calls, mut published) = (Calls::default(), 0);
    for _ in 0..30 {
        // Keeps a backlog behind every restart, however quickly messages are handled.
        let target = calls.len() as u32 + 400;
        shop.number_orders(published..target).await;
        published = target;
        let (seen, before) = (calls.clone(), calls.len());
        let service = shop.serve(
            shop.orders().concurrency(4).prefetch(50),
            handler(move |message| {
                seen.add(&message);
                async {
                    tokio::time::sleep(Duration::from_millis(2)).await;
                    Ok(())
                }
            }),
        );
        calls.reach(before + 10).await;
        service.stop().await;
    }
    let left = numbers(&shop.drain("orders").await);
    assert_eq!(
        sorted([calls.sorted_numbers(), left].concat()),
        Vec::from_iter(0..published)
    );
    assert!(calls.attempts().iter().all(|attempt| *attempt == 1));
    assert_eq!(
        shop.depth("orders.parked").await + shop.depth("orders.retry.1.1h").await,
        0
    );
}

#[tokio::test]
async fn restarts_that_miss_their_deadline_drive_no_waiting_message_to_the_limit() {
    let shop = Shop::new("delivery_limit: 2").await;
    let calls = Calls::default();
    shop.number_orders(0..10).await;
    for round in 1..=6 {
        let seen = calls.clone();
        let stuck = handler(move |message| {
            seen.add(&message);
            std::future::pending()
        });
        let service = Service::start(
            Consumer::new(shop.broker())
                .shutdown_timeout(Duration::from_millis(50))
                .queue(shop.orders().concurrency(2), stuck),
        );
        calls.reach(round).await;
        service.ready().await;
        service.stop().await;
    }
    shop.wait_for_depth("orders", 10).await;
    assert_eq!(shop.depth("orders.parked").await, 0);
}

#[tokio::test]
async fn a_message_that_kills_the_process_is_parked_without_its_neighbours() {
    let shop = Shop::new("retry: {delays: [1h]}").await;
    shop.number_orders(0..200).await;
    let script = r#"n=$(cat); if [ "$n" = 30 ]; then kill -9 $PPID; else echo "$n" >> handled; fi"#;
    let handled = || {
        shop.lines("handled")
            .iter()
            .map(|line| line.parse().unwrap())
            .collect::<BTreeSet<u32>>()
    };
    let mut crashes = 0;
    loop {
        let mut consumer = shop.consume(&["--prefetch", "100"], script).spawn();
        let is_done = async || handled().len() == 199 && shop.depth("orders.parked").await > 0;
        until("a crash, or the end", async || {
            !consumer.is_running() || is_done().await
        })
        .await;
        if consumer.is_running() {
            consumer.terminate().await;
            break;
        }
        crashes += 1;
        assert!(crashes <= 21, "it is never parked");
    }
    let parked = shop.drain("orders.parked").await;
    assert_eq!(numbers(&parked), [30]);
    assert_eq!(
        header(&parked[0], "x-first-death-reason"),
        Some(&text("delivery_limit"))
    );
    assert!(crashes > 0);
    // The first crash can lose the acks of the 30 before it; each later one, a single ack.
    assert!(
        shop.lines("handled").len() <= 199 + 30 + crashes,
        "{crashes} crashes"
    );
    assert_eq!(handled(), (0..200).filter(|number| *number != 30).collect());
}

async fn kills_add_no_duplicate_to_the_rungs(messages: u32, kills: u32) {
    let shop = Shop::new("retry: {delays: [1h]}").await;
    let rung = "orders.retry.1.1h";
    let start = || {
        Cli::program(env!("CARGO_BIN_EXE_failing-consumer"))
            .arg(shop.url())
            .arg(shop.folder().join(FILE))
            .spawn()
    };
    let share = messages / kills;
    let (mut published, mut kills_in_time) = (0, 0);
    // A kill after the last failure proves nothing, and is made again.
    while kills_in_time < kills {
        assert!(published < messages * 4, "the kills keep coming too late");
        let before = shop.depth(rung).await;
        shop.number_orders(published..published + share).await;
        published += share;
        let consumer = start();
        within("a failure", async {
            while shop.depth(rung).await == before {}
        })
        .await;
        assert_eq!(consumer.kill().await.code, None);
        until("the broker to notice", async || {
            shop.consumers("orders").await == 0
        })
        .await;
        kills_in_time += u32::from(shop.depth("orders").await > 0);
    }
    let consumer = start();
    until("every failure", async || {
        shop.depth(rung).await >= published
    })
    .await;
    consumer.terminate().await.success();
    assert_eq!(
        sorted(numbers(&shop.drain(rung).await)),
        Vec::from_iter(0..published)
    );
    assert_eq!(
        shop.depth("orders").await + shop.depth("orders.parked").await,
        0
    );
}

#[tokio::test]
async fn killing_a_failing_consumer_adds_no_duplicate_to_the_rungs() {
    kills_add_no_duplicate_to_the_rungs(3_000, 3).await;
}

#[tokio::test]
#[ignore = "scale"]
async fn fifteen_kills_among_40_000_failures_add_no_duplicate_to_the_rungs() {
    kills_add_no_duplicate_to_the_rungs(40_000, 15).await;
}
