use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use rehop_consumer::{HandlerError, State};
use rehop_tests::{PATIENCE, eventually_within, header, persistent, until};

use super::support::{Calls, Shop, number, numbers, sorted};

/// Three stray bad records, and then a schema change in the middle of the stream.
fn invalid_records(length: u32) -> Arc<BTreeSet<u32>> {
    let strays =
        [5_755u64, 20_161, 48_749].map(|index| (index * u64::from(length) / 100_000) as u32);
    let burst = [
        1, 4, 5, 6, 8, 9, 19, 20, 22, 23, 24, 26, 28, 32, 33, 36, 38, 39, 41, 42, 43,
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let rest = (length / 2 + 44..length).filter(|_| random.f64() < 0.4);
    Arc::new(
        strays
            .into_iter()
            .chain(burst.map(|index| length / 2 + index))
            .chain(rest)
            .collect(),
    )
}

fn validating(calls: &Calls, invalid: Arc<BTreeSet<u32>>) -> rehop_consumer::Handler {
    calls.handler(
        move |message| match invalid.contains(&number(message.body())) {
            true => Err(HandlerError::permanent("invalid")),
            false => Ok(()),
        },
    )
}

async fn halts_at_the_record_that_passes_the_threshold(
    length: u32,
    window: &str,
    concurrency: u16,
) {
    let shop = Shop::new(&format!("retry: {{delays: [1h]}}, halt: {{{window}}}")).await;
    shop.number_orders(0..length).await;
    let (calls, invalid, halts) = (
        Calls::default(),
        invalid_records(length),
        Arc::new(Mutex::new(Vec::new())),
    );
    let hooked = halts.clone();
    let queue = shop
        .orders()
        .concurrency(concurrency)
        .prefetch(256)
        .on_halt(move |halt| hooked.lock().unwrap().push(halt.failures));
    let service = shop.serve(queue, validating(&calls, invalid.clone()));
    eventually_within(PATIENCE * 4, "the halt", async || {
        matches!(service.handle.state("orders"), Some(State::Halted(_))).then_some(())
    })
    .await;
    service.stop().await;

    let tripped_at = length / 2 + 43;
    let failed = calls
        .sorted_numbers()
        .iter()
        .filter(|number| invalid.contains(number))
        .count() as u32;
    let acked = calls.len() as u32 - failed;
    shop.wait_for_depth("orders", length - acked - 23).await;
    assert_eq!(shop.depth("orders.parked").await, 23);
    assert_eq!(*halts.lock().unwrap(), [21]);
    if concurrency == 1 {
        assert_eq!(
            (acked, calls.sorted_numbers().pop()),
            (tripped_at - 23, Some(tripped_at))
        );
        let head = shop.take("orders").await;
        assert_eq!(
            (
                number(&head.data),
                header(&head, "x-death"),
                header(&head, "rehop-attempts")
            ),
            (tripped_at, None, None)
        );
    } else {
        assert!(
            calls.len() as u32 <= tripped_at + 1 + u32::from(concurrency),
            "{} calls",
            calls.len()
        );
    }
}

async fn parks_every_invalid_record_without_a_halt(length: u32) {
    let shop = Shop::new("retry: {delays: [1h]}").await;
    shop.number_orders(0..length).await;
    let (calls, invalid) = (Calls::default(), invalid_records(length));
    let service = shop.serve(
        shop.orders().prefetch(256),
        validating(&calls, invalid.clone()),
    );
    eventually_within(PATIENCE * 4, "every record", async || {
        (calls.len() == length as usize).then_some(())
    })
    .await;
    service.stop().await;
    assert_eq!(
        sorted(numbers(&shop.drain("orders.parked").await)),
        Vec::from_iter(invalid.iter().copied())
    );
    assert_eq!(shop.depth("orders").await, 0);
}

#[tokio::test]
async fn a_schema_change_halts_the_stream_at_the_threshold() {
    halts_at_the_record_that_passes_the_threshold(6_000, "above: 20%, window: 100", 1).await;
    halts_at_the_record_that_passes_the_threshold(6_000, "above: 20%, window: 100", 8).await;
    parks_every_invalid_record_without_a_halt(2_000).await;
}

#[tokio::test]
#[ignore = "scale"]
async fn a_schema_change_halts_a_stream_of_100_000_at_index_50_043() {
    halts_at_the_record_that_passes_the_threshold(100_000, "above: 2%, window: 1000", 1).await;
    halts_at_the_record_that_passes_the_threshold(100_000, "above: 2%, window: 1000", 16).await;
    parks_every_invalid_record_without_a_halt(100_000).await;
}

#[tokio::test]
async fn an_outage_longer_than_the_ladder_parks_at_most_the_share_and_ends_by_probing() {
    let keys = "retry: {delays: [5ms, 10ms]}, delivery_limit: 4, halt: {above: 5%, window: 100, probe_after: 20ms}";
    let shop = Shop::new(keys).await;
    shop.number_orders(0..30).await;
    let (calls, handled, is_down) = (
        Calls::default(),
        Calls::default(),
        Arc::new(AtomicBool::new(true)),
    );
    let (down, done) = (is_down.clone(), handled.clone());
    let service = shop.serve(
        shop.orders(),
        calls.handler(move |message| {
            if down.load(Ordering::SeqCst) {
                return Err("the database is down".into());
            }
            done.add(message);
            Ok(())
        }),
    );

    // Far more probes than the delivery limit and the attempts would allow one message.
    calls.reach(5 * 3 + 1 + 15).await;
    assert!(!service.handle.is_ready());
    is_down.store(false, Ordering::SeqCst);
    service.ready().await;
    until("every message", async || {
        handled.len() as u32 + shop.depth("orders.parked").await == 30
    })
    .await;
    service.stop().await;
    let parked = numbers(&shop.drain("orders.parked").await);
    assert!(parked.len() <= 5, "{parked:?}");
    assert_eq!(
        sorted([parked, handled.sorted_numbers()].concat()),
        Vec::from_iter(0..30)
    );
}

#[tokio::test]
async fn one_bad_message_does_not_keep_a_probing_consumer_halted() {
    let shop = Shop::new("halt: {above: 0%, window: 10, probe_after: 20ms}").await;
    shop.number_orders(0..5).await;
    let calls = Calls::default();
    let service = shop.serve(
        shop.orders(),
        validating(&calls, Arc::new(BTreeSet::from([0]))),
    );
    until("the bad one to be parked", async || {
        shop.order("1").await;
        shop.depth("orders.parked").await == 1
    })
    .await;
    let (parked, record) = shop.parked().await;
    assert_eq!((number(&parked.data), record.attempts), (0, 1));
    shop.order("5").await;
    service.ready().await;
    until("the good ones", async || {
        calls.sorted_numbers().ends_with(&[2, 3, 4, 5])
    })
    .await;
    service.stop().await;
}

#[tokio::test]
async fn counting_only_parks_tolerates_retries_and_a_call_resumes() {
    let shop =
        Shop::new("retry: {delays: [10ms]}, halt: {above: 1%, window: 100, count: parked}").await;
    let calls = Calls::default();
    let service = shop.serve(
        shop.orders(),
        calls.handler(
            |message| match (number(message.body()), message.attempt()) {
                (100.., _) => Err(HandlerError::permanent("invalid")),
                (_, 1) => Err("flaky".into()),
                _ => Ok(()),
            },
        ),
    );
    shop.number_orders(0..10).await;
    calls.reach(20).await;
    assert!(service.handle.is_ready() && !service.handle.resume("orders"));

    shop.number_orders(100..102).await;
    service
        .reaches(|state| matches!(state, State::Halted(_)))
        .await;
    shop.wait_for_depth("orders", 1).await;
    let has_sign = async || {
        shop.management()
            .get("queues/{vhost}")
            .await
            .to_string()
            .contains("\"orders.halted.")
    };
    until("the sign of the halt", async || has_sign().await).await;
    assert!(service.handle.resume("orders"));
    until("the sign to go", async || !has_sign().await).await;
    shop.wait_for_depth("orders.parked", 2).await;
    service.ready().await;
    service.stop().await;
}

#[tokio::test]
async fn probes_of_a_full_queue_park_nothing() {
    let keys =
        "max_length: 10, delivery_limit: 4, halt: {above: 0%, window: 10, probe_after: 10ms}";
    let (shop, calls) = (Shop::new(keys).await, Calls::default());
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let outage = calls.handler(move |_| {
        if down.load(Ordering::SeqCst) {
            Err("down".into())
        } else {
            Ok(())
        }
    });
    let service = shop.serve(shop.orders(), outage);
    let sender = shop
        .rehop()
        .sender("test")
        .with_timeout(std::time::Duration::from_millis(20));
    until("many probes", async || {
        while sender
            .send(rehop::Envelope::new("", "orders", "1"))
            .await
            .is_ok()
        {}
        calls.len() > 60
    })
    .await;
    is_down.store(false, Ordering::SeqCst);
    service.ready().await;
    shop.wait_for_depth("orders", 0).await;
    service.stop().await;
    assert_eq!(shop.depth("orders.parked").await, 0);
}

#[tokio::test]
async fn a_bad_message_of_the_highest_priority_does_not_keep_the_halt_up() {
    for kind in [
        "type: quorum",
        "type: classic, max_priority: 9",
        "single_active_consumer: true",
    ] {
        let shop = Shop::new(&format!(
            "{kind}, halt: {{above: 0%, window: 10, probe_after: 20ms}}"
        ))
        .await;
        shop.order_with("0", persistent().with_priority(9)).await;
        shop.number_orders(1..6).await;
        let calls = Calls::default();
        let service = shop.serve(
            shop.orders(),
            validating(&calls, Arc::new(BTreeSet::from([0]))),
        );
        assert_eq!(number(&shop.parked().await.0.data), 0, "{kind}");
        until("the good ones", async || {
            calls.sorted_numbers().ends_with(&[1, 2, 3, 4, 5])
        })
        .await;
        service.stop().await;
        assert_eq!(shop.depth("orders.parked").await, 0);
    }
}
