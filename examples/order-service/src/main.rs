use std::{env, sync::Arc, time::Duration};

use anyhow::Context;
use order_service::{App, TOPOLOGY, handlers, http};
use rehop::prelude::*;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let rehop = Rehop::new(&env::var("REHOP_URL").context("REHOP_URL")?, TOPOLOGY)?;
    rehop.apply_missing(Duration::from_secs(60)).await?;

    let app = Arc::new(App::default());
    let consumer = handlers::consumer(&rehop, app.clone())?;
    let router = http::router(app, rehop.sender("order-service"), consumer.handle());
    let address = env::var("LISTEN").unwrap_or("127.0.0.1:8080".to_owned());
    let listener = tokio::net::TcpListener::bind(address).await?;
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(consumer.run().await?)
}
