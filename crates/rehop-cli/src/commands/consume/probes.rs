//! `/healthz` and `/metrics`, for `--listen`. Neither shows anything of a message.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use axum::{Json, Router, http::StatusCode, routing::get};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};
use rehop_consumer::{Handle, State};
use tokio::net::TcpListener;

use crate::exit::{Error, Result};

const SECONDS: [f64; 12] = [
    0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 180.0, 600.0,
];
const ATTEMPTS: [f64; 8] = [1.0, 2.0, 3.0, 4.0, 5.0, 10.0, 20.0, 50.0];

pub(super) async fn serve(address: SocketAddr, handle: Handle) -> Result<()> {
    let listener = TcpListener::bind(address).await.map_err(|error| {
        Error::new(format!("cannot listen on {address}: {error}"))
            .help("choose another address with --listen")
    })?;
    let metrics = PrometheusBuilder::new()
        .set_buckets(&ATTEMPTS)?
        .set_buckets_for_metric(Matcher::Suffix("_seconds".to_owned()), &SECONDS)?
        .install_recorder()?;
    let upkeep = metrics.clone();
    // Samples pile up until they are folded into buckets, also where nobody scrapes.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });
    let routes = Router::new()
        .route("/metrics", get(async move || metrics.render()))
        .route("/healthz", get(async move || health(&handle)));
    tracing::info!(
        "serving /healthz and /metrics on http://{}",
        listener.local_addr()?
    );
    tokio::spawn(axum::serve(rehop_monitor::BoundedListener::new(listener), routes).into_future());
    Ok(())
}

fn health(handle: &Handle) -> (StatusCode, Json<BTreeMap<String, &'static str>>) {
    let name = |state| match state {
        State::Starting => "starting",
        State::Consuming => "consuming",
        State::Reconnecting(_) => "reconnecting",
        State::Holding(_) => "holding",
        State::Halted(_) => "halted",
        State::Probing(_) => "probing",
        State::Standby => "standby",
        State::Paused => "paused",
        _ => "stopped",
    };
    let status = if handle.is_ready() {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    (
        status,
        Json(
            handle
                .states()
                .into_iter()
                .map(|(queue, state)| (queue, name(state)))
                .collect(),
        ),
    )
}
