use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{delete, get, post},
};
use rehop::{Handle, prelude::*};

use crate::{App, EVENTS, Order};

pub fn router(app: Arc<App>, sender: Sender, consumer: Handle) -> Router {
    let orders = Router::new()
        .route("/orders", post(place))
        .route("/orders/{id}", delete(cancel));
    let operations = Router::new()
        .route("/ready", get(ready))
        .route("/queues/{queue}/pause", post(pause))
        .route("/queues/{queue}/resume", post(resume));
    Router::new()
        .route(
            "/ledger",
            get(async move || Json(app.ledger.lock().unwrap().clone())),
        )
        .merge(orders.with_state(sender))
        .merge(operations.with_state(consumer))
}

async fn place(State(sender): State<Sender>, Json(order): Json<Order>) -> StatusCode {
    accept(&sender, Envelope::json(EVENTS, "order.placed", &order)).await
}

async fn cancel(State(sender): State<Sender>, Path(id): Path<u64>) -> StatusCode {
    accept(&sender, Envelope::json(EVENTS, "order.cancelled", &id)).await
}

/// Answers once a queue has the message.
async fn accept(sender: &Sender, envelope: Envelope) -> StatusCode {
    (sender.send(envelope).await).map_or(StatusCode::SERVICE_UNAVAILABLE, |_| StatusCode::ACCEPTED)
}

async fn ready(State(consumer): State<Handle>) -> StatusCode {
    ok_if(consumer.is_ready(), StatusCode::SERVICE_UNAVAILABLE)
}

async fn pause(State(consumer): State<Handle>, Path(queue): Path<String>) -> StatusCode {
    ok_if(consumer.pause(&queue), StatusCode::NOT_FOUND)
}

async fn resume(State(consumer): State<Handle>, Path(queue): Path<String>) -> StatusCode {
    ok_if(consumer.resume(&queue), StatusCode::CONFLICT)
}

fn ok_if(is_ok: bool, otherwise: StatusCode) -> StatusCode {
    if is_ok { StatusCode::OK } else { otherwise }
}
