//! Deferrals, rate limits and pauses.

use std::time::{Duration, Instant};

use rehop_consumer::{HandlerError, ParkReason, State};
use rehop_tests::until;

use super::support::{Calls, Shop};

#[tokio::test]
async fn deferrals_spend_no_attempt_trip_no_halt_and_end_at_the_longest_wait() {
    let (calls, wait) = (Calls::default(), Duration::from_millis(90));
    let deferring = calls.handler(move |_| Err(HandlerError::defer(wait, "busy")));
    let shop = Shop::new("retry: {delays: [20ms, 50ms]}, halt: {above: 0%, window: 10}").await;
    let service = shop.serve(shop.orders().longest_wait(wait * 5), deferring);
    shop.order("one").await;
    let (_, record) = shop.parked().await;
    assert!(service.handle.is_ready());
    service.stop().await;
    assert_eq!(
        (calls.attempts(), record.reason),
        (vec![1; 6], ParkReason::WaitTooLong)
    );
    assert!(
        calls.gaps().iter().all(|gap| *gap >= 89),
        "{:?}",
        calls.gaps()
    );
}

#[tokio::test]
async fn a_short_not_before_waits_for_the_attempts_own_rung() {
    let (shop, calls) = (
        Shop::new("retry: {delays: [10ms, 1h]}").await,
        Calls::default(),
    );
    let service = shop.serve(
        shop.orders(),
        calls.handler(|_| Err(HandlerError::not_before(Duration::from_millis(1), "429"))),
    );
    shop.number_orders(0..50).await;
    shop.wait_for_depth("orders.retry.2.1h", 50).await;
    service.stop().await;
    assert_eq!((calls.len(), shop.depth("orders.parked").await), (100, 0));
}

#[tokio::test]
async fn a_rate_limit_holds_for_all_handlers_and_is_no_handler_time() {
    let (shop, calls) = (Shop::new("").await, Calls::default());
    shop.number_orders(0..21).await;
    let started = Instant::now();
    let queue = shop
        .orders()
        .concurrency(16)
        .rate_limit(20)
        .timeout(Duration::from_millis(200));
    let service = shop.serve(queue, calls.succeeding());
    calls.reach(21).await;
    service.stop().await;
    assert!(started.elapsed() >= Duration::from_millis(990));
    assert_eq!((calls.len(), shop.depth("orders.parked").await), (21, 0));
}

#[tokio::test]
async fn pauses_give_back_what_is_held_and_park_nothing() {
    let (shop, calls) = (Shop::new("delivery_limit: 4").await, Calls::default());
    shop.number_orders(0..40).await;
    let service = shop.serve(shop.orders().rate_limit(20), calls.succeeding());
    for _ in 0..10 {
        calls.reach(calls.len() + 1).await;
        assert!(service.handle.pause("orders") && !service.handle.is_ready());
        assert_eq!(service.handle.state("orders"), Some(State::Paused));
        until("the messages to go back", async || {
            shop.consumers("orders").await == 0
                && shop.depth("orders").await as usize == 40 - calls.len()
        })
        .await;
        assert!(service.handle.resume("orders"));
    }
    calls.reach(40).await;
    service.stop().await;
    assert_eq!(
        (calls.sorted_numbers(), shop.depth("orders.parked").await),
        (Vec::from_iter(0..40), 0)
    );
}
