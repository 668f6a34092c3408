//! The examples in `examples/python`, which use no library of rehop's.

use std::path::PathBuf;

use rehop_core::{Death, DeathReason};
use rehop_tests::{Cli, python};

use super::support::Shop;

const LADDER: &str = "retry: {delays: [50ms, 100ms]}";

fn run(shop: &Shop, arguments: &[&str]) -> Cli {
    let examples = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../examples/python");
    let python = Cli::program(python())
        .current_dir(examples)
        .env("PYTHONDONTWRITEBYTECODE", "1");
    python.env("REHOP_URL", shop.url()).args(arguments)
}

async fn assert_it_climbed_the_ladder(shop: &Shop) {
    let parked = shop.take("orders.parked").await;
    let deaths = Death::read_all(parked.properties.headers().as_ref().unwrap());
    let count = |queue: &str, reason| {
        deaths
            .iter()
            .find(|death| death.queue == queue && death.reason == reason)
            .map(|death| death.count)
    };
    assert_eq!(count("orders", DeathReason::Rejected), Some(3));
    assert_eq!(count("orders.retry.1.50ms", DeathReason::Expired), Some(1));
    assert_eq!(count("orders.retry.2.100ms", DeathReason::Expired), Some(1));
}

#[tokio::test]
async fn a_pika_consumer_that_nacks_gets_the_ladder() {
    let shop = Shop::new(LADDER).await;
    shop.order("{}").await;
    shop.order("not JSON").await;
    let consumer = run(&shop, &["pika_consumer.py"]).spawn();
    assert_it_climbed_the_ladder(&shop).await;
    assert_eq!(consumer.kill().await.stdout, "order.created\n".repeat(4));
}

#[tokio::test]
async fn a_celery_task_that_rejects_gets_the_ladder() {
    let shop = Shop::new(LADDER).await;
    run(
        &shop,
        &[
            "-c",
            "from celery_tasks import ship; ship.delay(7); ship.delay('seven')",
        ],
    )
    .run()
    .await
    .success();
    let worker = [
        "-m",
        "celery",
        "-A",
        "celery_tasks",
        "worker",
        "--pool=solo",
        "--without-gossip",
        "--without-mingle",
    ];
    let worker = run(&shop, &worker).spawn();
    assert_it_climbed_the_ladder(&shop).await;
    worker.kill().await.says("shipping 7");
}

#[test]
fn the_docs_show_the_examples_that_are_run() {
    let page = include_str!("../../../docs/consumer.md");
    assert!(page.contains(include_str!("../../../examples/python/pika_consumer.py")));
    assert!(page.contains(include_str!("../../../examples/python/celery_tasks.py")));
}
