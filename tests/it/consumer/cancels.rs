//! What the consumer holds when the broker takes its subscription away.

use std::{sync::Arc, time::Duration};

use rehop_consumer::{Consumer, Handler, HandlerError, ParkReason, State, handler};
use rehop_tests::{PrivateBroker, header, text, until};
use tokio::sync::Semaphore;

use super::support::{Calls, Service, Shop, number, numbers, sorted};

/// Each call waits for a permit, and then fails for good.
fn gated(calls: &Calls, gate: &Arc<Semaphore>) -> Handler {
    let (calls, gate) = (calls.clone(), gate.clone());
    handler(move |message| {
        calls.add(&message);
        let gate = gate.clone();
        async move {
            gate.acquire().await.unwrap().forget();
            Err(HandlerError::permanent("invalid"))
        }
    })
}

/// From 4.3 on a timeout is a cancel. Before, it closes the channel, and only a broker that is set
/// to it notices one within a minute.
#[tokio::test]
async fn a_consumer_timeout_duplicates_only_what_was_running_and_never_loops() {
    let broker = PrivateBroker::with_config("consumer_timeout = 2000").await;
    let often = "application:set_env(rabbit, channel_tick_interval, 200).";
    broker.ctl(&["eval", often]).await;
    let shop = Shop::within(broker.vhost().await, "", "").await;
    let (calls, gate) = (Calls::default(), Arc::new(Semaphore::new(1)));
    shop.number_orders(0..12).await;
    let service = shop.serve(shop.orders().prefetch(8), gated(&calls, &gate));
    calls.reach(2).await;
    until("the timeout", async || shop.depth("orders").await == 11).await;
    gate.add_permits(100);
    until("every park", async || {
        shop.depth("orders.parked").await >= 12
    })
    .await;
    service.stop().await;
    let mut parked = sorted(numbers(&shop.drain("orders.parked").await));
    assert!(
        parked.len() <= 13 && calls.len() <= 14,
        "{parked:?} after {} calls",
        calls.len()
    );
    parked.dedup();
    assert_eq!(
        (parked, shop.depth("orders").await),
        (Vec::from_iter(0..12), 0)
    );

    let shop = Shop::within(broker.vhost().await, "delivery_limit: 1", "").await;
    shop.order("endless").await;
    let consumer = Consumer::new(shop.broker()).shutdown_timeout(Duration::from_millis(500));
    let service =
        Service::start(consumer.queue(shop.orders(), handler(|_| std::future::pending())));
    let parked = shop.take("orders.parked").await;
    service.stop().await;
    match shop.at_least(4, 3) {
        true => assert_eq!(
            super::support::record_of(&parked).reason,
            ParkReason::DeliveryLimit
        ),
        false => assert_eq!(
            header(&parked, "x-first-death-reason"),
            Some(&text("delivery_limit"))
        ),
    }
    assert_eq!(
        shop.depth("orders").await + shop.depth("orders.parked").await,
        0
    );
}

#[tokio::test]
async fn what_is_held_of_a_deleted_queue_is_still_handled() {
    let shop = Shop::new("type: classic").await;
    let (calls, gate) = (Calls::default(), Arc::new(Semaphore::new(1)));
    shop.number_orders(0..6).await;
    let service = shop.serve(shop.orders(), gated(&calls, &gate));
    calls.reach(2).await;
    shop.wait_for_depth("orders", 0).await;
    shop.management().delete("queues/{vhost}/orders").await;
    gate.add_permits(100);
    service
        .reaches(|state| matches!(state, State::Reconnecting(_)))
        .await;
    service.stop().await;
    assert_eq!(
        calls.map(|message| number(message.body())),
        Vec::from_iter(0..6)
    );
    assert_eq!(
        sorted(numbers(&shop.drain("orders.parked").await)),
        Vec::from_iter(0..6)
    );
}
