use std::time::Duration;

use rehop_consumer::{Message, State, handler};
use rehop_tests::{Vhost, until};

use super::support::{Calls, Service, Shop, number, numbers};

fn slowly(calls: &Calls) -> rehop_consumer::Handler {
    let calls = calls.clone();
    handler(move |message| {
        calls.add(&message);
        async {
            tokio::time::sleep(Duration::from_millis(10)).await;
            Ok(())
        }
    })
}

#[tokio::test]
async fn a_rolling_restart_keeps_the_order_and_a_standby_says_what_it_is() {
    for kind in ["quorum", "classic"] {
        let (shop, calls) = (
            Shop::new(&format!("type: {kind}, single_active_consumer: true")).await,
            Calls::default(),
        );
        let mut active = shop.serve(shop.orders(), slowly(&calls));
        active.ready().await;
        shop.number_orders(0..200).await;
        for _ in 0..4 {
            let next = shop.serve(shop.orders(), slowly(&calls));
            next.reaches(|state| *state == State::Standby).await;
            assert!(next.handle.is_ready());
            std::mem::replace(&mut active, next).stop().await;
            if calls.len() < 200 {
                active.reaches(|state| *state == State::Consuming).await;
            }
        }
        calls.reach(200).await;
        active.stop().await;
        assert_eq!(
            calls.map(|it| number(it.body())),
            Vec::from_iter(0..200),
            "{kind}"
        );
    }
}

#[tokio::test]
async fn a_message_that_kills_the_process_is_parked_alone() {
    for (keys, killers) in [
        ("single_active_consumer: true, delivery_limit: 6", 7..8),
        ("order: {by: 'json:/none'}, delivery_limit: 6", 7..8),
        ("order: {by: routing-key}, delivery_limit: 6", 7..8),
        ("order: {by: routing-key}", 7..16),
    ] {
        let shop = Shop::within(Vhost::new().await, keys, "").await;
        shop.number_orders(0..40).await;
        let done = Calls::default();
        let is_done = async || {
            std::collections::BTreeSet::from_iter(done.sorted_numbers()).len() == 40 - killers.len()
                && shop.depth("orders.parked").await as usize >= killers.len()
        };
        // A dropped consumer cuts its connection, as a process that dies does.
        while !is_done().await {
            let crash = tokio_util::sync::CancellationToken::new();
            let (crashing, done, killers) = (crash.clone(), done.clone(), killers.clone());
            let handle = async move |number: u32, message: Message| {
                if killers.contains(&number) {
                    crashing.cancel();
                    std::future::pending::<()>().await;
                }
                done.add(&message);
            };
            let consumer = shop
                .rehop()
                .consumer()
                .queue(shop.orders().concurrency(4), handle);
            let running = consumer.run_until(until("all the others", is_done));
            crash
                .run_until_cancelled(running)
                .await
                .transpose()
                .unwrap();
            until("the old consumer to go", async || {
                shop.consumers("orders").await == 0
            })
            .await;
        }
        assert_eq!(
            numbers(&shop.drain("orders.parked").await),
            Vec::from_iter(killers),
            "{keys}"
        );
    }
}

#[tokio::test]
async fn restarts_that_add_up_are_logged_before_anything_is_parked() {
    let shop =
        Shop::new("order: {by: routing-key}, retry: {delays: [10m]}, delivery_limit: 4").await;
    shop.number_orders(0..3).await;
    for start in 0..3 {
        let consumer = shop.consume(&[], "exit 1").spawn();
        consumer.wait_for("attempt failed").await;
        let log = consumer.terminate().await.success().stderr;
        assert_eq!(log.contains("keeps coming back"), start == 2, "{log}");
        shop.wait_for_depth("orders", 3).await;
    }
    let calls = Calls::default();
    let service = Service::on(shop.broker(), shop.orders(), calls.succeeding());
    calls.reach(2).await;
    service.stop().await;
    let (parked, record) = shop.parked().await;
    assert_eq!(
        (
            number(&parked.data),
            record.reason.name(),
            calls.sorted_numbers()
        ),
        (0, "delivery_limit", vec![1, 2])
    );
}
