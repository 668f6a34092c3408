use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rehop::{HandlerError, Message};
use rehop_tests::until;

use super::support::{Service, Shop, number, numbers, sorted};

/// The numbers in each call.
#[derive(Clone, Default)]
struct Batches(Arc<Mutex<Vec<Vec<u32>>>>);

impl Batches {
    fn add(&self, batch: Vec<u32>) {
        self.0.lock().unwrap().push(batch);
    }

    fn all(&self) -> Vec<Vec<u32>> {
        self.0.lock().unwrap().clone()
    }

    fn sizes(&self) -> Vec<usize> {
        self.all().iter().map(Vec::len).collect()
    }

    fn distinct(&self) -> usize {
        std::collections::BTreeSet::from_iter(self.all().concat()).len()
    }

    async fn reach(&self, count: usize) {
        until("the batches", async || self.distinct() >= count).await;
    }
}

async fn record(batches: Batches, batch: Vec<u32>) {
    batches.add(batch);
}

#[tokio::test]
async fn a_batch_goes_when_it_is_full_or_has_waited_and_a_shutdown_takes_the_rest() {
    let (shop, batches) = (Shop::new("").await, Batches::default());
    let consumer = || shop.rehop().consumer().with_state(batches.clone());
    shop.number_orders(0..25).await;
    let service =
        Service::run(consumer().batch(shop.orders(), 10, Duration::from_secs(3600), record));
    batches.reach(20).await;
    shop.wait_for_depth("orders", 0).await;
    assert_eq!(batches.sizes(), [10, 10]);
    service.stop().await;
    assert_eq!(batches.sizes(), [10, 10, 5]);

    let service =
        Service::run(consumer().batch(shop.orders(), 10, Duration::from_millis(50), record));
    shop.number_orders(25..28).await;
    batches.reach(28).await;
    service.stop().await;
    assert_eq!(
        (batches.all().concat(), shop.depth("orders").await),
        (Vec::from_iter(0..28), 0)
    );
}

#[tokio::test]
async fn each_message_of_a_batch_gets_its_own_fate() {
    let (shop, done) = (
        Shop::new("retry: {delays: [10ms]}").await,
        Batches::default(),
    );
    shop.number_orders(0..100).await;
    let judge = async |done: Batches, batch: Vec<(u32, Message)>| {
        assert!(batch.iter().all(|(number, _)| *number != 50), "a bug");
        let judge = |(number, message): &(u32, Message)| match (number % 10, message.attempt()) {
            (3, _) => Err(HandlerError::permanent("invalid")),
            (4, 1) => Err("flaky".into()),
            _ => {
                done.add(vec![*number]);
                Ok(())
            }
        };
        Vec::from_iter(batch.iter().map(judge))
    };
    let consumer = shop.rehop().consumer().with_state(done.clone());
    let service = Service::run(consumer.batch(
        shop.orders().concurrency(2),
        16,
        Duration::from_millis(5),
        judge,
    ));
    shop.wait_for_depth("orders.parked", 11).await;
    done.reach(89).await;
    service.stop().await;
    let (parked, handled): (Vec<_>, Vec<_>) =
        (0..100).partition(|number| number % 10 == 3 || *number == 50);
    assert_eq!(sorted(numbers(&shop.drain("orders.parked").await)), parked);
    assert_eq!(sorted(done.all().concat()), handled);
}

#[tokio::test]
async fn a_crash_in_a_batch_parks_only_its_cause_and_full_batches_return() {
    const KILLER: u32 = 130;
    let (shop, done) = (Shop::new("delivery_limit: 3").await, Batches::default());
    shop.number_orders(0..800).await;
    // A dropped consumer cuts its connection, as a process that dies does.
    while done.distinct() < 799 {
        let crash = tokio_util::sync::CancellationToken::new();
        let insert = async |(done, crash): (Batches, tokio_util::sync::CancellationToken),
                            batch: Vec<Message>| {
            let batch = Vec::from_iter(batch.iter().map(|it| number(it.body())));
            if batch.contains(&KILLER) {
                crash.cancel();
                std::future::pending::<()>().await;
            }
            done.add(batch);
        };
        let consumer = shop
            .rehop()
            .consumer()
            .with_state((done.clone(), crash.clone()));
        let consumer = consumer.batch(shop.orders(), 100, Duration::from_millis(500), insert);
        let ending = crash
            .run_until_cancelled(consumer.run_until(done.reach(799)))
            .await;
        ending.transpose().unwrap();
        until("the old consumer to go", async || {
            shop.consumers("orders").await == 0
        })
        .await;
    }
    shop.wait_for_depth("orders.parked", 1).await;
    assert_eq!(numbers(&shop.drain("orders.parked").await), [KILLER]);
    assert!(
        done.sizes().iter().filter(|size| **size == 100).count() >= 4,
        "{:?}",
        done.sizes()
    );
}
