//! The layer on an application's own channel, and a retry loop that rehop did not make.

use std::time::Duration;

use futures::StreamExt;
use lapin::{
    ExchangeKind,
    options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueBindOptions},
    types::{AMQPValue, FieldTable},
};
use rehop_consumer::{Action, Error, HandWritten, HandlerError, Queue, RetryLayer};
use rehop_tests::{Vhost, table, text, within};
use tower::{Layer, ServiceExt};

use super::support::{Calls, Service, Shop, record_of};

#[tokio::test]
async fn the_layer_settles_deliveries_of_the_applications_own_channel() {
    let shop = Shop::new("retry: {delays: [10ms, 20ms]}, halt: {above: 10%, window: 10}").await;
    let layer = RetryLayer::connect(&shop.broker(), shop.orders())
        .await
        .unwrap();
    let service = layer.layer(Calls::default().handler(|m| {
        if m.body() == b"good" {
            Ok(())
        } else {
            Err("bad".into())
        }
    }));
    let channel = shop.channel().await;
    let consuming = channel.basic_consume(
        "orders".into(),
        "".into(),
        BasicConsumeOptions::default(),
        FieldTable::default(),
    );
    let mut deliveries = consuming.await.unwrap();
    let mut next = async || {
        service
            .clone()
            .oneshot(
                within("a delivery", deliveries.next())
                    .await
                    .unwrap()
                    .unwrap(),
            )
            .await
    };

    shop.order("good").await;
    assert_eq!(next().await.unwrap(), Action::Ack);
    shop.order("bad").await;
    assert_eq!(
        next().await.unwrap(),
        Action::Retry(Duration::from_millis(10))
    );
    assert_eq!(
        next().await.unwrap(),
        Action::Retry(Duration::from_millis(20))
    );
    assert!(matches!(next().await.unwrap(), Action::Park(record) if record.attempts == 3));
    shop.order("bad").await;
    assert!(matches!(next().await, Err(Error::Halted(_))));
    assert!(layer.handle().resume("orders"));
    shop.order("good").await;
    assert_eq!(next().await.unwrap(), Action::Ack);

    channel.close(200, "done".into()).await.unwrap();
    shop.wait_for_depth("orders", 1).await;
    assert_eq!(shop.depth("orders.parked").await, 1);
}

#[tokio::test]
async fn a_hand_written_loop_is_counted_and_ended() {
    let vhost = Vhost::new().await;
    let channel = vhost.channel().await;
    let wait = [
        ("x-dead-letter-exchange", text("work")),
        ("x-message-ttl", AMQPValue::LongInt(40)),
    ];
    for (name, arguments) in [
        ("work", table([("x-dead-letter-exchange", text("wait"))])),
        ("wait", table(wait)),
        ("dead", FieldTable::default()),
    ] {
        channel
            .exchange_declare(
                name.into(),
                ExchangeKind::Direct,
                ExchangeDeclareOptions::default(),
                FieldTable::default(),
            )
            .await
            .unwrap();
        vhost.declare_queue(name, arguments).await;
        channel
            .queue_bind(
                name.into(),
                name.into(),
                "job".into(),
                QueueBindOptions::default(),
                FieldTable::default(),
            )
            .await
            .unwrap();
    }
    let retry_loop = HandWritten::new("wait", Duration::from_millis(40), 5, "dead")
        .unwrap()
        .retry_queue("wait");
    let calls = Calls::default();
    let handler = calls.handler(|message| match message.attempt() {
        2 => Err(HandlerError::not_before(Duration::from_millis(200), "429")),
        _ => Err("plain".into()),
    });

    let circular = Queue::hand_written(
        "work",
        HandWritten::new("wait", Duration::from_millis(40), 5, "").unwrap(),
    );
    assert!(matches!(
        Service::on(vhost.broker(), circular, handler.clone())
            .error()
            .await,
        Error::Setting { .. }
    ));
    let astray = Queue::hand_written("work", retry_loop.clone().parked_queue("daed"));
    assert!(matches!(
        Service::on(vhost.broker(), astray, handler.clone())
            .error()
            .await,
        Error::Missing { .. }
    ));

    let service = Service::on(
        vhost.broker(),
        Queue::hand_written("work", retry_loop.parked_queue("dead")),
        handler,
    );
    vhost.publish("work", "job", "one").await;
    let record = record_of(&vhost.take("dead").await);
    service.stop().await;
    assert_eq!(calls.attempts(), [1, 2, 3, 4, 5]);
    assert!(calls.gaps()[1] >= 199, "{:?}", calls.gaps());
    assert_eq!(
        (record.attempts, record.origin.exchange.as_str()),
        (5, "work")
    );
}

#[tokio::test]
async fn a_hand_written_loop_on_the_default_exchange_goes_by_its_keys() {
    let vhost = Vhost::new().await;
    let to = |queue| {
        [
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(queue)),
        ]
    };
    let mut wait = table(to("work"));
    wait.insert("x-message-ttl".into(), AMQPValue::LongInt(40));
    vhost.declare_queue("work", table(to("wait"))).await;
    vhost.declare_queue("wait", wait).await;
    vhost.declare_queue("dead", FieldTable::default()).await;
    let retry_loop = HandWritten::new("", Duration::from_millis(40), 3, "").unwrap();
    let queue = Queue::hand_written("work", retry_loop.retry_key("wait").parking_key("dead"));
    let calls = Calls::default();
    let handler = calls.handler(|message| match message.attempt() {
        1 => Err(HandlerError::not_before(Duration::from_millis(40), "429")),
        _ => Err("plain".into()),
    });

    let service = Service::on(vhost.broker(), queue, handler);
    vhost.publish("", "work", "one").await;
    let record = record_of(&vhost.take("dead").await);
    service.stop().await;
    assert_eq!(calls.attempts(), [1, 2, 3]);
    assert_eq!(record.origin.routing_key, "work");
}
