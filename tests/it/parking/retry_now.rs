//! Sending waiting messages back before their time.

use std::{collections::BTreeSet, time::Duration};

use lapin::types::AMQPValue;
use rehop_consumer::{Consumer, HandlerError, Message, Queue, handler};
use rehop_tests::{Cli, header, until};
use serde_json::json;

use super::support::{Depot, FILE, LOT, ids, with_id};

const LADDER: &str = "retry: {delays: [1h, 2h]}";
const FIRST: &str = "orders.retry.1.1h";
const SECOND: &str = "orders.retry.2.2h";

#[tokio::test]
async fn a_consumer_that_only_nacks_goes_on_up_the_ladder() {
    let depot = Depot::new(LADDER).await;
    depot.reject("events", "orders", FIRST, 0..4).await;
    let plan = depot
        .rehop("retry-now orders --id o-1 --id o-2 --dry-run --json")
        .run()
        .await;
    assert_eq!(plan.success().json()["matched"], 2);

    let _broken = depot.serve_plainly("orders", |_| false).await;
    depot
        .rehop("retry-now orders --id o-1 --id o-2 -y")
        .run()
        .await
        .exits(1)
        .says("2 failed again");
    depot.wait_for_depth(SECOND, 2).await;
    let waiting = depot
        .rehop("parked list orders --waiting --json")
        .run()
        .await;
    let place =
        |it: &serde_json::Value| json!([it["id"], it["rung"], it["attempts"], it["routing_key"]]);
    let expected = [
        ("o-1", SECOND, 2),
        ("o-2", SECOND, 2),
        ("o-0", FIRST, 1),
        ("o-3", FIRST, 1),
    ];
    assert_eq!(
        Vec::from_iter(waiting.success().json_lines().iter().map(place)),
        expected.map(|(id, rung, attempts)| json!([id, rung, attempts, "order.created"]))
    );

    // The limit counts over all rungs, and a message that moves up is not taken again.
    depot
        .rehop("retry-now orders --limit 3 -y")
        .run()
        .await
        .exits(1);
    depot.wait_for_depth(LOT, 2).await;
    depot.wait_for_depth(SECOND, 1).await;
    assert_eq!(depot.listed("orders --waiting").await, ids([0, 3]));
    assert_eq!(depot.audit_lines()[0]["action"], "retry_now");
}

#[tokio::test]
async fn the_middleware_keeps_the_attempts_and_waits_no_longer() {
    let depot = Depot::new(LADDER).await;
    let (sender, mut attempts) = tokio::sync::mpsc::unbounded_channel();
    let handle = handler(move |message: Message| {
        sender
            .send((message.attempt(), message.routing_key().to_owned()))
            .unwrap();
        std::future::ready(match (message.attempt(), message.body()) {
            (1, b"later") => Err(HandlerError::not_before(Duration::from_hours(3), "busy")),
            (1, _) => Err("down".into()),
            _ => Ok(()),
        })
    });
    let queue = Queue::from_file(depot.folder().join(FILE), "orders").unwrap();
    let consumer = Consumer::new(depot.broker()).queue(queue, handle);
    let _running = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(
        consumer.run_until(std::future::pending()),
    ));
    depot.publish("events", "order.created", "later").await;
    depot.publish("events", "order.created", "now").await;
    depot.wait_for_depth(FIRST, 1).await;
    depot.wait_for_depth(SECOND, 1).await;

    let report = depot
        .rehop("retry-now orders -y --json")
        .run()
        .await
        .success()
        .json();
    assert_eq!(
        json!([
            report["retried"],
            report["rungs"][0]["succeeded"],
            report["rungs"][1]["succeeded"]
        ]),
        json!([2, 1, 1])
    );
    let seen = Vec::from_iter(std::iter::from_fn(|| attempts.try_recv().ok()));
    assert_eq!(
        seen,
        [1, 1, 2, 2].map(|attempt| (attempt, "order.created".to_owned()))
    );
}

#[tokio::test]
async fn looks_past_a_rung_s_delivery_limit_send_its_messages_back_and_lose_none() {
    let depot = Depot::new(LADDER).await;
    depot
        .set_policy(r"^orders\.retry\.1", json!({"delivery-limit": 2}))
        .await;
    depot.reject("events", "orders", FIRST, 0..3).await;
    until("the limit", async || {
        depot.listed("orders --waiting").await.is_empty() || depot.at_least(4, 3)
    })
    .await;
    depot.rehop("retry-now orders -y").run().await.success();
    let service = depot.serve(|_| false).await;
    until("the calls", async || service.calls().len() == 3).await;
    assert!(
        service
            .calls()
            .iter()
            .all(|(_, message)| message.attempt() == 2)
    );
}

#[tokio::test]
async fn a_rung_whose_way_back_is_unbound_is_not_looked_at() {
    let depot = Depot::new(LADDER).await;
    depot
        .set_policy(r"^orders\.retry", json!({"delivery-limit": 2}))
        .await;
    depot.reject("events", "orders", FIRST, 0..1).await;
    depot
        .management()
        .delete("bindings/{vhost}/e/orders.return/q/orders/~")
        .await;
    depot
        .rehop("retry-now orders -y")
        .run()
        .await
        .exits(1)
        .says("could delete or hide");
    assert_eq!(depot.depth(FIRST).await, 1);
}

/// Kills the command at ever later moments, until `from` is empty. Gives the ids that have arrived.
pub(super) async fn kill_until_done(
    depot: &Depot,
    command: impl Fn() -> Cli,
    from: &str,
    count: u32,
) -> BTreeSet<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut kills = 0;
    while depot.depth("orders").await < count {
        let goal = depot.depth("orders").await + random.u32(..count / 5);
        let mut running = command().spawn();
        until("a part of the run", async || {
            !running.is_running() || depot.depth("orders").await >= goal
        })
        .await;
        tokio::time::sleep(Duration::from_millis(random.u64(..150))).await;
        kills += u32::from(running.is_running());
        running.kill().await;
    }
    assert!(kills >= 3, "only {kills} kills");
    command().run().await.success();
    assert_eq!(depot.depth(from).await, 0);
    let arrived = depot.drain("orders").await;
    arrived
        .iter()
        .map(|it| {
            format!(
                "{} {}",
                super::support::id_of(it),
                String::from_utf8_lossy(&it.data)
            )
        })
        .collect()
}

#[tokio::test]
async fn a_kill_at_any_moment_loses_nothing() {
    let depot = Depot::new(LADDER).await;
    let orders = (0..1_000).map(|number| ("", with_id(number)));
    depot
        .publish_all("orders.retry.first", "order.created", orders)
        .await;
    let retry_now = || depot.rehop("retry-now orders -y --rate 500 --wait 30s");
    let arrived = kill_until_done(&depot, retry_now, FIRST, 1_000).await;
    assert_eq!(
        arrived,
        ids(0..1_000).into_iter().map(|id| id + " ").collect()
    );
}

#[tokio::test]
async fn it_is_no_replay_to_triage() {
    let depot = Depot::new(LADDER).await;
    depot.reject("events", "orders", FIRST, 0..1).await;
    depot.rehop("retry-now orders -y").run().await.success();
    let copy = depot.take("orders").await;
    assert_eq!(
        (
            header(&copy, "rehop-replays"),
            header(&copy, "rehop-attempts")
        ),
        (None, Some(&AMQPValue::LongLongInt(1)))
    );
}
