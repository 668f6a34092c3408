//! Each kind of handler, in memory.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Context;
use rehop::{
    ParkReason, Queue,
    prelude::*,
    testing::{Report, TestKit},
};
use tower::{ServiceBuilder, limit::RateLimitLayer, timeout::TimeoutLayer};

const TOPOLOGY: &str = "
exchanges: {events: {type: topic}}
queues: {orders: {bindings: [{exchange: events, key: 'order.*'}], retry: {delays: [5s, 30s, 5m]}}}";

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

#[derive(Debug, thiserror::Error)]
enum PaymentError {
    #[error("declined")]
    Declined,
}

impl Classify for PaymentError {
    fn treatment(&self) -> Treatment {
        Treatment::Park
    }
}

impl Log {
    fn add(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

fn seconds<const N: usize>(all: [u64; N]) -> [Duration; N] {
    all.map(Duration::from_secs)
}

fn order(body: &str) -> Envelope {
    Envelope::new("events", "order.placed", body)
}

async fn run(
    messages: impl IntoIterator<Item = Envelope>,
    add: impl FnOnce(Consumer<Log>, Queue) -> Consumer<Log>,
) -> (Report, Vec<String>) {
    let (kit, log) = (TestKit::in_memory(TOPOLOGY).unwrap(), Log::default());
    let queue = kit
        .rehop()
        .queue("orders")
        .unwrap()
        .classify::<PaymentError>();
    let consumer = add(kit.rehop().consumer().with_state(log.clone()), queue);
    for message in messages {
        kit.publish(message).await.unwrap();
    }
    (kit.settle(&consumer).await.unwrap(), log.lines())
}

async fn run_one<Arguments>(handler: impl Handler<Log, Arguments>) -> Report {
    run([order("7")], |consumer, queue| {
        consumer.queue(queue, handler)
    })
    .await
    .0
}

fn classes(report: &Report) -> Vec<&str> {
    report
        .parked
        .iter()
        .map(|it| it.failure.class.as_str())
        .collect()
}

#[tokio::test]
async fn a_function_takes_any_of_the_state_the_body_and_the_message() {
    let reports = [
        run_one(async || {}).await,
        run_one(async |_: Log| {}).await,
        run_one(async |number: u32| assert_eq!(number, 7)).await,
        run_one(async |message: Message| assert_eq!(message.body(), b"7")).await,
        run_one(async |_: Log, _: u32| Ok::<_, std::io::Error>(())).await,
        run_one(async |_: Log, _: Message| Ok::<_, HandlerError>(())).await,
        run_one(async |_: u32, _: Message| anyhow::Ok(())).await,
        run_one(async |_: Log, _: u32, _: Message| Ok::<_, tower::BoxError>(())).await,
        run_one(tower::service_fn(async |_: Message| anyhow::Ok(()))).await,
    ];
    for report in reports {
        assert_eq!(
            Vec::from_iter(report.attempts.into_iter().map(|it| it.failure)),
            [None]
        );
    }
    assert_eq!(
        run_one(async |_: bool| {}).await.parked[0].reason,
        ParkReason::Undecodable
    );
}

#[tokio::test(start_paused = true)]
async fn an_errors_treatment_passes_through_anyhow_and_layers() {
    async fn pay(_: u32) -> anyhow::Result<()> {
        Err(PaymentError::Declined).context("paying")
    }
    async fn refuse(_: u32) -> anyhow::Result<()> {
        Ok("x".parse::<u8>().map(drop).permanent()?)
    }
    let second = Duration::from_secs(1);
    let stack = || {
        ServiceBuilder::new()
            .buffer(8)
            .concurrency_limit(2)
            .rate_limit(1, second)
            .timeout(second)
    };
    for (report, class) in [
        (run_one(pay).await, "PaymentError::Declined"),
        (run_one(pay.layer(stack())).await, "PaymentError::Declined"),
        (
            run_one(Routes::new().otherwise(pay.layer(stack())).layer(stack())).await,
            "PaymentError::Declined",
        ),
        (run_one(refuse.layer(stack())).await, "ParseIntError"),
    ] {
        assert_eq!((report.attempts.len(), classes(&report)), (1, vec![class]));
    }
    let hanging = (async || std::future::pending::<()>().await).layer(TimeoutLayer::new(second));
    assert_eq!(classes(&run_one(hanging).await), ["Elapsed"]);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_limiter_is_not_handler_time() {
    let limited = || (async || {}).layer(RateLimitLayer::new(1, Duration::from_secs(60)));
    let (report, _) = run(["1", "2", "3"].map(order), |consumer, queue| {
        consumer.queue(
            queue.timeout(Duration::from_secs(1)),
            Routes::new().on("order.placed", limited()),
        )
    })
    .await;
    assert_eq!((report.attempts.len(), report.delays()), (3, vec![]));
}

#[tokio::test]
async fn a_route_is_picked_by_type_and_then_by_key() {
    let routes = Routes::new()
        .on("order.placed", async |log: Log, number: u32| {
            log.add(format!("placed {number}"))
        })
        .on("Refund", async |log: Log, why: String, message: Message| {
            log.add(format!("refund {why}"));
            if message.attempt() == 1 {
                Err("once")
            } else {
                Ok(())
            }
        });
    let messages = [
        order("1"),
        order("\"broken\"").with_type("Refund"),
        order("2").with_type("Other"),
        Envelope::new("events", "order.lost", "3"),
    ];
    let (report, log) = run(messages, |consumer, queue| consumer.queue(queue, routes)).await;
    assert_eq!(
        log,
        ["placed 1", "refund broken", "placed 2", "refund broken"]
    );
    assert_eq!(
        (classes(&report), report.parked[0].attempts),
        (vec!["NoRoute"], 1)
    );
}

#[tokio::test]
async fn a_wait_is_never_shorter_than_its_rung_nor_longer_than_need_be() {
    let waiting = |wait| {
        async move || Err::<(), _>(HandlerError::not_before(Duration::from_secs(wait), "429"))
    };
    assert_eq!(run_one(waiting(1)).await.delays(), seconds([5, 30, 300]));
    assert_eq!(run_one(waiting(31)).await.delays(), seconds([35, 35, 300]));
}

#[tokio::test]
async fn deferring_spends_no_attempt_and_ends_at_the_longest_wait() {
    let deferring = async || Err::<(), _>(HandlerError::defer(Duration::from_secs(41), "busy"));
    let (report, _) = run([order("1")], |consumer, queue| {
        consumer.queue(queue.longest_wait(Duration::from_secs(420)), deferring)
    })
    .await;
    assert_eq!(report.delays(), seconds([45; 10]));
    assert!(report.attempts.iter().all(|it| it.message.attempt() == 1));
    assert_eq!(report.parked[0].reason, ParkReason::WaitTooLong);
}

#[tokio::test]
async fn a_batch_that_fails_as_a_whole_spends_only_the_attempts_of_its_cause() {
    let insert = async |log: Log, rows: Vec<u32>| {
        assert!(!rows.contains(&3), "a bug");
        rows.iter().for_each(|row| log.add(row));
    };
    let messages = ["1", "2", "3", "{", "5", "6", "7"].map(order);
    let (report, log) = run(messages, |consumer, queue| {
        consumer.batch(queue, 5, Duration::ZERO, insert)
    })
    .await;
    assert_eq!(log, ["1", "2", "5", "6", "7"]);
    assert_eq!(
        (classes(&report), report.delays()),
        (vec!["Decode", "Panic"], seconds([5, 30, 300]).into())
    );
}

#[tokio::test]
async fn a_batch_has_a_verdict_for_each_message_or_none_is_acked() {
    let judge = async |rows: Vec<(u32, Message)>| {
        anyhow::Ok(Vec::from_iter(rows.iter().map(|(row, _)| {
            if *row == 2 {
                Err(PaymentError::Declined)
            } else {
                Ok(())
            }
        })))
    };
    let messages = || ["x", "1", "2", "3"].map(order);
    let (report, _) = run(messages(), |consumer, queue| {
        consumer.batch(queue, 9, Duration::ZERO, judge)
    })
    .await;
    let failed = report.attempts.iter().filter(|it| it.failure.is_some());
    assert_eq!(
        Vec::from_iter(failed.map(|it| it.message.body())),
        [b"x", b"2"]
    );

    let too_few = async |_: Vec<Message>| Vec::<anyhow::Result<()>>::new();
    let (report, _) = run(messages(), |consumer, queue| {
        consumer.batch(queue, 9, Duration::ZERO, too_few)
    })
    .await;
    assert_eq!(classes(&report), ["BatchLength"; 4]);
}

#[tokio::test]
async fn one_messages_wait_parks_none_of_its_batch() {
    let (hour, year) = (Duration::from_secs(3600), Duration::from_secs(365 * 86_400));
    for error in [
        HandlerError::not_before(hour, "429"),
        HandlerError::defer(year, "busy"),
    ] {
        let insert = async move |rows: Vec<u32>| {
            if rows.contains(&2) {
                Err(error)
            } else {
                Ok(())
            }
        };
        let (report, _) = run(["1", "2", "3"].map(order), |consumer, queue| {
            consumer.batch(queue, 9, Duration::ZERO, insert)
        })
        .await;
        assert_eq!(report.parked.len(), 1);
    }
}

#[tokio::test]
async fn a_loop_of_follow_ups_is_an_error_and_a_missing_exchange_a_failure() {
    let astray = async |message: Message| message.follow_up_json("evnets", "a", &1).await.map(drop);
    assert!(
        run_one(astray).await.parked[0]
            .failure
            .text
            .contains("no exchange 'evnets'")
    );

    let kit = TestKit::in_memory(TOPOLOGY).unwrap();
    let again = async |message: Message| message.follow_up(order("1")).await.map(drop);
    let consumer = kit
        .rehop()
        .consumer()
        .queue(kit.rehop().queue("orders").unwrap(), again);
    kit.publish(order("1")).await.unwrap();
    assert!(matches!(
        kit.settle(&consumer).await,
        Err(rehop::Error::Unsettled(_))
    ));
    assert!(
        kit.publish(Envelope::new("events", "nowhere", ""))
            .await
            .is_err()
    );
}
