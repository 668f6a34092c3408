//! Real workers of other frameworks fail jobs, which rehop then finds, groups and replays.

use rehop_tests::{Cli, Vhost, python, until};
use serde_json::Value;

const WORKERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workers");
const TIMED_OUT: &str = "stock service timed out for order #";
const INVALID: &str = "order # has no valid address";

/// `worker` runs a program of `workers/`, whose jobs get two attempts and then end in `errors`.
async fn fails_and_succeeds(worker: impl Fn() -> Cli, errors: &str, titles: &[&str]) {
    let vhost = Vhost::new().await;
    let worker = |words: &str| {
        (worker().args(words.split(' ')).current_dir(WORKERS))
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .env("AMQP_URL", vhost.url())
            .env("STATE", vhost.folder())
    };
    let rehop = async |words: &str| {
        let words: Vec<_> = words.split(' ').collect();
        let command = vhost.cli(&words).args(["--from", errors, "--json"]);
        command.run().await
    };
    worker("send a1 a2 timeout").run().await.success();
    worker("send b1 invalid").run().await.success();
    let running = worker("work").spawn();
    let has_failed = async |attempts: usize| {
        let seen = || {
            (running.stdout() + &running.stderr())
                .matches("attempt ")
                .count()
        };
        until("the attempts", async || seen() >= attempts).await;
        vhost.wait_for_depth(errors, 3).await;
        assert_eq!(seen(), attempts);
        let groups = rehop("parked groups").await.success().json()["groups"].take();
        let groups = groups.as_array().unwrap().iter();
        assert_eq!(Vec::from_iter(groups.map(|it| &it["title"])), titles);
        for message in rehop("parked list").await.success().json_lines() {
            assert_eq!(
                (&message["queue"], &message["attempts"]),
                (&"orders".into(), &2.into())
            );
            assert_ne!(message["parked_at"], Value::Null);
        }
    };
    has_failed(6).await;

    // Each gets all its attempts again, and comes back: a mark that stayed would cost one or lose it.
    let unfixed = rehop("replay -y --no-sample --max-failures 100% --settle 100ms").await;
    assert_eq!(unfixed.json()["replayed"], 3);
    has_failed(12).await;

    vhost.write("fixed", "");
    let fixed = rehop("replay -y --settle 1s").await.success();
    assert_eq!(fixed.json()["replayed"], 3);
    let is_done = |order: &&str| vhost.folder().join("done").join(order).exists();
    until("the jobs", async || ["a1", "a2", "b1"].iter().all(is_done)).await;
    assert_eq!(vhost.depth(errors).await, 0);
    running.kill().await;
}

#[tokio::test]
async fn celery() {
    let title = "rejected: task shop.place_order failed, and Celery left no error on it";
    let worker = || Cli::program(python()).arg("celery_worker.py");
    fails_and_succeeds(worker, "orders.dead", &[title]).await;
}

#[tokio::test]
async fn dramatiq() {
    let titles = [
        &*format!("TimeoutError: {TIMED_OUT}"),
        &format!("ValueError: {INVALID}"),
    ];
    let worker = || Cli::program(python()).arg("dramatiq_worker.py");
    fails_and_succeeds(worker, "orders.XQ", &titles).await;
}

#[tokio::test]
async fn symfony_messenger_with_either_serializer() {
    let titles = [
        &*format!("RuntimeException: {TIMED_OUT}"),
        &format!("InvalidArgumentException: {INVALID}"),
    ];
    let run = |serializer: &'static str| {
        let worker = move || {
            Cli::program("php")
                .arg("symfony_worker.php")
                .env("SERIALIZER", serializer)
        };
        fails_and_succeeds(worker, "failed", &titles)
    };
    tokio::join!(run("php"), run("json"));
}
