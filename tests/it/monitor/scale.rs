//! Many queues and a deep lot. With `--nocapture`, each step prints how long it took.

use std::time::{Duration, Instant};

use rehop_tests::{PrivateBroker, Vhost, until};

use super::{
    browser::Browser,
    shop::{Serving, Shop},
};

#[tokio::test]
async fn the_overview_pages_and_filters_its_queues() {
    many_queues(Vhost::new().await, 51, "{type: classic}").await;
}

#[tokio::test]
#[ignore = "scale"]
async fn the_console_is_usable_with_500_work_queues() {
    let broker = PrivateBroker::start().await;
    many_queues(
        broker.vhost().await,
        500,
        "{type: classic, retry: {delays: [5s]}}",
    )
    .await;
}

#[tokio::test]
#[ignore = "scale"]
async fn the_console_is_usable_with_100000_parked_messages() {
    let broker = PrivateBroker::start().await;
    deep_lot(broker.vhost().await, 100).await;
}

#[tokio::test]
async fn one_scan_serves_every_page_of_a_lot() {
    deep_lot(Vhost::new().await, 2).await;
}

async fn deep_lot(vhost: Vhost, thousands: usize) {
    let (depth, timeouts) = (thousands * 1_000, format!("{},990", thousands - 1));
    let (first_page, last) = (format!("1 to 50 of {timeouts}"), depth - 11);
    let shop = Shop::on(vhost, super::shop::ORDERS).await;
    shop.park("orders", "Timeout", depth - 10, Duration::from_hours(1))
        .await;
    shop.park("orders", "Invalid", 10, Duration::from_hours(1))
        .await;
    let server = Serving::start(shop.cli("serve")).await;
    let browser = Browser::start().await;
    until("a first scan", async || {
        server.get("api/status").await["queues"][0]["scanned_at"].is_string()
    })
    .await;

    timed(
        "the overview",
        browser.visit(server.url()),
        browser.sees(&format!("{thousands},000")),
    )
    .await;
    timed(
        "the groups, with the one scan",
        browser.click("orders"),
        async {
            // A short scan is over before the page asks how far it is.
            if thousands == 100 {
                browser.sees(" of 100,000 messages").await;
                browser.photograph("scanning").await;
            }
            browser.sees("order # was not taken").await;
        },
    )
    .await;
    let scanned_at =
        async || server.get("api/groups?queue=orders&kept=true").await["scanned_at"].take();
    let scan = scanned_at().await;
    timed(
        "a group",
        browser.click("Timeout"),
        browser.sees(&first_page),
    )
    .await;
    timed(
        "its next page",
        browser.click("Next"),
        browser.sees("51 to 100 of"),
    )
    .await;
    timed(
        "a message",
        browser.click("Timeout-77"),
        browser.sees("order 77 was not taken\nAttempts"),
    )
    .await;
    timed(
        "back to the group",
        browser.click("Timeout"),
        browser.sees(&first_page),
    )
    .await;
    browser.press("/").await;
    browser.write(&format!("order {last} ")).await;
    timed(
        "a search",
        browser.press("Enter"),
        browser.sees(&format!("Timeout-{last}")),
    )
    .await;
    assert_eq!(scanned_at().await, scan, "no click took another scan");
    browser.close().await;
    println!("peak of {} kB", server.process.peak_kibibytes().unwrap());
    shop.vhost
        .wait_for_depth("orders.parked", depth as u32)
        .await;
}

async fn many_queues(vhost: Vhost, count: usize, queue: &str) {
    let queues: String = (1..=count)
        .map(|number| format!("  q{number:03}: {queue}\n"))
        .collect();
    let shop = Shop::on(vhost, &format!("queues:\n{queues}")).await;
    let last = format!("q{count:03}");
    shop.park(&last, "Timeout", 5, Duration::from_hours(1))
        .await;
    let server = Serving::start(shop.cli("serve")).await;
    until("counts, an age and a comparison", async || {
        let status = server.get("api/status").await;
        status["alerts"][0]["kind"] == "parked_for" && status["vhosts"][0]["drift"] == 0
    })
    .await;
    let browser = Browser::start().await;

    let first_page = format!("1 to 50 of {count}");
    timed(
        "the overview",
        browser.visit(server.url()),
        browser.sees(&first_page),
    )
    .await;
    assert_eq!(
        browser
            .eval("document.querySelector('a.row').innerText")
            .await,
        last,
        "trouble comes first"
    );
    browser.photograph("many").await;
    timed(
        "its next page",
        browser.click("Next"),
        browser.sees("51 to "),
    )
    .await;
    browser.press("/").await;
    timed("a filter", browser.write(&last), async {}).await;
    assert_eq!(
        browser
            .eval("document.querySelectorAll('a.row').length")
            .await,
        1
    );
    timed(
        "a queue",
        browser.click(&last),
        browser.sees("order # was not taken"),
    )
    .await;
    timed("a scrape", async {}, server.text("metrics")).await;
    browser.close().await;
}

async fn timed<T>(what: &str, action: impl Future<Output = ()>, result: impl Future<Output = T>) {
    let start = Instant::now();
    action.await;
    result.await;
    println!("{what}: {:.2?}", start.elapsed());
}
