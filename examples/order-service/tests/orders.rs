use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{Request, StatusCode},
};
use order_service::{App, EVENTS, Order, Payment, TOPOLOGY, handlers::consumer, http::router};
use rehop::{prelude::*, testing::TestKit};
use tower::ServiceExt;

fn order(id: u64, card: &str, cents: i64) -> Envelope {
    let card = card.to_owned();
    Envelope::json(EVENTS, "order.placed", &Order { id, card, cents })
}

async fn on_broker() -> anyhow::Result<TestKit> {
    let variable = |name| {
        std::env::var(name).unwrap_or_else(|_| panic!("set {name}, or run `cargo xtask test`"))
    };
    let (url, management_url) = (
        variable("REHOP_TEST_URL"),
        variable("REHOP_TEST_MANAGEMENT_URL"),
    );
    Ok(TestKit::on_broker(&url, &management_url, TOPOLOGY).await?)
}

#[tokio::test]
async fn an_outage_is_retried_three_times_and_then_parked() -> anyhow::Result<()> {
    for kit in [TestKit::in_memory(TOPOLOGY)?, on_broker().await?] {
        kit.publish(order(1, "down", 500)).await?;
        let report = kit.settle(&consumer(kit.rehop(), Arc::default())?).await?;
        assert_eq!(report.delays(), [5, 30, 300].map(Duration::from_secs));
        assert_eq!(report.parked[0].failure.class, "PaymentError::Unavailable");
    }
    Ok(())
}

#[tokio::test]
async fn a_busy_provider_costs_time_but_no_attempt() -> anyhow::Result<()> {
    let kit = TestKit::in_memory(TOPOLOGY)?;
    let id = kit.publish(order(1, "busy", 500)).await?;
    let report = kit.settle(&consumer(kit.rehop(), Arc::default())?).await?;
    assert_eq!(report.delays(), [Duration::from_secs(35)]);
    assert!(report.attempts.iter().all(|it| it.message.attempt() == 1));
    let captured = &report.published[0];
    assert_eq!(
        captured.json::<Payment>()?,
        Payment {
            order: 1,
            cents: 500
        }
    );
    assert_eq!(captured.properties.correlation_id(), &Some(id.into()));
    Ok(())
}

#[tokio::test]
async fn only_the_bad_orders_are_parked() -> anyhow::Result<()> {
    let (kit, app) = (TestKit::in_memory(TOPOLOGY)?, Arc::new(App::default()));
    for order in [
        order(1, "good", 500),
        order(2, "declined", 9),
        order(3, "good", -1),
    ] {
        kit.publish(order).await?;
    }
    let report = kit.settle(&consumer(kit.rehop(), app.clone())?).await?;
    let parked = report
        .parked
        .iter()
        .map(|it| (&*it.queue, &*it.failure.class, it.attempts));
    assert_eq!(
        Vec::from_iter(parked),
        [
            ("orders", "PaymentError::Declined", 1),
            ("ledger", "Amount", 1)
        ]
    );
    assert_eq!(*app.ledger.lock().unwrap(), [(1, 500)].into());
    Ok(())
}

#[tokio::test]
async fn what_is_posted_reaches_its_handler() -> anyhow::Result<()> {
    let (kit, app) = (on_broker().await?, Arc::new(App::default()));
    let consumer = consumer(kit.rehop(), app.clone())?;
    let router = router(app.clone(), kit.rehop().sender("test"), consumer.handle());
    for (request, body, status) in [
        (
            Request::post("/orders"),
            r#"{"id": 1, "card": "good", "cents": 500}"#,
            StatusCode::ACCEPTED,
        ),
        (Request::delete("/orders/2"), "", StatusCode::ACCEPTED),
        (Request::post("/queues/orders/pause"), "", StatusCode::OK),
        (Request::post("/queues/orders/resume"), "", StatusCode::OK),
    ] {
        let request = request
            .header("content-type", "application/json")
            .body(Body::from(body))?;
        assert_eq!(router.clone().oneshot(request).await?.status(), status);
    }
    kit.settle(&consumer).await?;
    assert_eq!(*app.ledger.lock().unwrap(), [(1, 500)].into());
    assert_eq!(*app.cancelled.lock().unwrap(), [2].into());
    Ok(())
}
