//! The examples in `examples/python` and `examples/node`, which use no library of rehop's.

use rehop_core::{Death, DeathReason};
use rehop_tests::{Cli, Port, Running, persistent, python, until};

use super::support::{FILE, Shop};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/python");
const LADDER: &str = "retry: {delays: [50ms, 100ms]}";

fn run(shop: &Shop, arguments: &[&str]) -> Cli {
    let python = Cli::program(python())
        .current_dir(EXAMPLES)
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

async fn order(shop: &Shop, id: &str, item: &str) {
    let properties = persistent()
        .with_message_id(id.into())
        .with_content_type("application/json".into());
    shop.order_with(format!(r#"{{"item": {item}}}"#), properties)
        .await;
}

async fn serves_through_every_outcome(start: impl Fn(&Shop, u16) -> Running) {
    let shop =
        Shop::new("retry: {delays: [50ms]}, halt: {above: 30%, window: 10, probe_after: 100ms}")
            .await;
    let port = Port::reserve().unwrap();
    shop.write("stock.txt", "tea");
    let service = start(&shop, port.number());
    let url = format!("http://127.0.0.1:{}/{{queue}}", port.number());
    let rehop = shop
        .cli(&["consume", "orders", "-f", FILE, "--http", &url])
        .env("REHOP_LOG", "info,rehop_consumer=debug")
        .spawn();
    order(&shop, "good", "\"tea\"").await;
    service.wait_for("shipped good at attempt 1").await;

    order(&shop, "invalid", "7").await;
    let (_, record) = shop.parked().await;
    assert_eq!((&*record.failure.class, record.attempts), ("Http422", 1));
    order(&shop, "lacking", "\"coffee\"").await;
    shop.wait_for_depth("orders.parked", 1).await;

    let closed = shop.write("closed", "");
    order(&shop, "early", "\"tea\"").await;
    rehop.wait_for("the handler asks for a pause").await;
    std::fs::remove_file(closed).unwrap();
    service.wait_for("shipped early at attempt 1").await;

    service.terminate().await;
    let outages = rehop.stderr().matches("cannot be reached").count();
    order(&shop, "deployed", "\"tea\"").await;
    until("the outage", async || {
        rehop.stderr().matches("cannot be reached").count() > outages
    })
    .await;
    let service = start(&shop, port.number());
    service.wait_for("shipped deployed at attempt 1").await;

    shop.write("stock.txt", "");
    for number in 0..6 {
        order(&shop, &format!("held-{number}"), "\"tea\"").await;
    }
    rehop.wait_for("halted on queue").await;
    shop.write("stock.txt", "tea coffee");
    rehop.wait_for("the halt has ended").await;

    let parked = shop
        .cli(&["parked", "groups", "orders"])
        .run()
        .await
        .success()
        .says("OutOfStock")
        .says("no coffee");
    let replay = shop
        .cli(&[
            "replay",
            "orders",
            "--yes",
            "--order-by=routing-key",
            "--max-p95=10s",
        ])
        .run()
        .await
        .success();
    assert_eq!(
        replay.stdout.matches("PASS").count(),
        7,
        "{}{}",
        parked.stdout,
        replay.stdout
    );
    until("all the rest", async || {
        service.stdout().matches("shipped ").count() == 8
    })
    .await;
    rehop.terminate().await.success();
}

#[tokio::test]
async fn a_fastapi_service_gets_the_whole_middleware() {
    serves_through_every_outcome(|shop, port| {
        let arguments = [
            "-m",
            "uvicorn",
            "fastapi_service:app",
            "--app-dir",
            EXAMPLES,
            "--port",
            &port.to_string(),
        ];
        run(shop, &arguments).current_dir(shop.folder()).spawn()
    })
    .await;
}

#[tokio::test]
async fn a_node_service_gets_the_whole_middleware() {
    serves_through_every_outcome(|shop, port| {
        let node = Cli::program("node").arg(format!("{EXAMPLES}/../node/service.mjs"));
        node.env("PORT", port.to_string())
            .current_dir(shop.folder())
            .spawn()
    })
    .await;
}

#[tokio::test]
async fn the_typed_python_passes_ruff_and_mypy() {
    let cache = tempfile::tempdir().unwrap();
    let mypy = [
        "mypy",
        "--strict",
        "--ignore-missing-imports",
        "--cache-dir",
        cache.path().to_str().unwrap(),
    ];
    for tool in [
        &["ruff", "check", "--no-cache"][..],
        &["ruff", "format", "--check", "--no-cache"],
        &mypy,
    ] {
        let files = [
            "fastapi_service.py",
            "../../tests/workers/celery_worker.py",
            "../../tests/workers/dramatiq_worker.py",
            "../../bench/services/pika_consumer.py",
        ];
        let python = Cli::program(python())
            .arg("-m")
            .args(tool)
            .args(files)
            .current_dir(EXAMPLES);
        python
            .spawn()
            .wait_within(std::time::Duration::from_secs(300))
            .await
            .success();
    }
}

#[test]
fn the_docs_show_the_examples_that_are_run() {
    let page = include_str!("../../../docs/other-languages.md");
    assert!(page.contains(include_str!("../../../examples/python/pika_consumer.py")));
    assert!(page.contains(include_str!("../../../examples/python/celery_tasks.py")));
    assert!(page.contains(include_str!("../../../examples/python/fastapi_service.py")));
    assert!(page.contains(include_str!("../../../examples/node/service.mjs")));
}
