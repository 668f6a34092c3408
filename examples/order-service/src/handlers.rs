use std::{sync::Arc, time::Duration};

use anyhow::Context;
use rehop::prelude::*;
use tower::ServiceBuilder;

use crate::{App, EVENTS, Order, Payment, payments::PaymentError};

/// `main` runs this, and the tests give it to the test kit.
pub fn consumer(rehop: &Rehop, app: Arc<App>) -> Result<Consumer<Arc<App>>, rehop::Error> {
    let orders = rehop
        .queue("orders")?
        .concurrency(16)
        .rate_limit(50)
        .classify::<PaymentError>();
    let provider_limits = ServiceBuilder::new()
        .concurrency_limit(4)
        .timeout(Duration::from_secs(10));
    let routes = Routes::new()
        .on("order.placed", placed.layer(provider_limits))
        .on("order.cancelled", cancelled);
    Ok(rehop
        .consumer()
        .with_state(app)
        .queue(orders, routes)
        .batch(
            rehop.queue("ledger")?,
            100,
            Duration::from_millis(500),
            insert_rows,
        ))
}

async fn placed(app: Arc<App>, order: Order, message: Message) -> anyhow::Result<()> {
    let payment = app.payments.charge(&order).await.context("charging")?;
    message
        .follow_up_json(EVENTS, "payment.captured", &payment)
        .await?;
    Ok(())
}

async fn cancelled(app: Arc<App>, id: u64) {
    app.cancelled.lock().unwrap().insert(id);
}

async fn insert_rows(app: Arc<App>, payments: Vec<Payment>) -> Vec<Result<(), HandlerError>> {
    let mut ledger = app.ledger.lock().unwrap();
    let insert = |payment: Payment| {
        if payment.cents < 0 {
            return Err(HandlerError::permanent("the amount is negative").with_class("Amount"));
        }
        ledger.insert(payment.order, payment.cents);
        Ok(())
    };
    payments.into_iter().map(insert).collect()
}
