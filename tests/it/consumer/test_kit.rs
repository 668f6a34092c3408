use std::time::Duration;

use rehop::{
    prelude::*,
    testing::{Report, TestKit},
};
use rehop_tests::Vhost;

const TOPOLOGY: &str = "
vhost: production
exchanges: {events: {external: true}}
queues:
  orders: {bindings: [{exchange: events, key: 'order.*'}], retry: {delays: [1s, 4s, 9s], attempts: 5}}
  reminders: {retry: {delays: [1m]}}
  unread: {bindings: [{exchange: events, key: '#'}]}
delays: {tomorrow: {after: 1d, queue: reminders}}";

/// What a message's body says to do.
async fn obey(script: Vec<u8>, message: Message) -> Result<(), HandlerError> {
    let wait = Duration::from_millis(u64::from(script[0]) * 1500);
    match script[message.attempt() as usize] {
        0 => Ok(()),
        1 => Err(HandlerError::permanent("invalid")),
        2 => Err(HandlerError::discard("a test order")),
        3 => Err(HandlerError::defer(wait + Duration::from_secs(3), "busy")),
        4 => {
            message
                .follow_up_json("tomorrow", "remind", &script[0])
                .await?;
            Ok(())
        }
        5..8 => Err(HandlerError::not_before(wait, "429")),
        _ => Err("down".into()),
    }
}

async fn remind(batch: Vec<u8>) -> Vec<Result<(), &'static str>> {
    batch
        .iter()
        .map(|number| if number % 2 == 0 { Ok(()) } else { Err("odd") })
        .collect()
}

/// All that a test can see, but for times of day and the order between messages.
fn lines(report: &Report) -> Vec<String> {
    let attempts = report.attempts.iter().map(|it| {
        let message = &it.message;
        format!(
            "{:?}",
            (
                message.queue(),
                message.body(),
                (message.exchange(), message.routing_key()),
                message.attempt(),
                &it.failure,
                it.delay
            )
        )
    });
    let parked = report.parked.iter().map(|it| {
        format!(
            "{:?}",
            (&it.queue, &it.reason, &it.failure, it.attempts, &it.origin)
        )
    });
    let published = report
        .published
        .iter()
        .map(|it| format!("{:?}", (&it.exchange, &it.body, &it.queues)));
    let mut lines = Vec::from_iter(attempts.chain(parked).chain(published));
    lines.sort();
    lines
}

async fn run(kit: &TestKit) -> Report {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let mut script = [(); 6].map(|()| random.u8(..16));
        script[0] %= 5;
        kit.publish(Envelope::json("events", "order.placed", &script))
            .await
            .unwrap();
    }
    let rehop = kit.rehop();
    let orders = rehop
        .queue("orders")
        .unwrap()
        .concurrency(4)
        .longest_wait(Duration::from_secs(10));
    let consumer = rehop.consumer().queue(orders, obey);
    let consumer = consumer.batch(
        rehop.queue("reminders").unwrap(),
        5,
        Duration::from_secs(60),
        remind,
    );
    kit.settle(&consumer).await.unwrap()
}

#[tokio::test]
async fn the_kit_in_memory_and_on_a_broker_agree_and_the_vhost_goes() {
    let vhost = Vhost::new().await;
    let kit = TestKit::on_broker(vhost.url(), vhost.management_url(), TOPOLOGY)
        .await
        .unwrap();
    let (real, modelled) = (
        run(&kit).await,
        run(&TestKit::in_memory(TOPOLOGY).unwrap()).await,
    );
    assert_eq!(lines(&real), lines(&modelled));
    assert!(real.parked.len() > 5 && real.published.len() > 2 && real.delays().len() > 40);

    let lot = kit.rehop().parking_lot("orders").unwrap();
    let parked = real.parked.iter().filter(|it| it.queue == "orders").count();
    assert_eq!(lot.list(&Default::default()).await.unwrap().count(), parked);

    let path = format!("vhosts/{}", kit.rehop().broker().vhost());
    assert!(vhost.management().find(&path).await.is_some());
    drop(kit);
    assert!(vhost.management().find(&path).await.is_none());
}
