//! With `--http`, the service that a consumer posts to.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use clap::Args;

use crate::consumer::{end_with_the_run, handle};
use crate::fate::Outcome;
use crate::ledger::Journal;

#[derive(Args)]
pub(crate) struct Arguments {
    #[arg(long)]
    port: u16,
    /// Where to record each call
    #[arg(long)]
    journal: PathBuf,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    end_with_the_run();
    let journal = Arc::new(Journal::open(&arguments.journal)?);
    let router = Router::new().fallback(async move |headers, body| {
        answer(&journal, &headers, &body)
            .map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
    });
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", arguments.port)).await?;
    Ok(axum::serve(listener, router).await?)
}

/// A service is not told of replays, so what is broken stays so.
fn answer(journal: &Journal, headers: &HeaderMap, body: &Bytes) -> Result<Response> {
    let attempt = headers["rehop-attempt"].to_str()?.parse()?;
    Ok(
        match handle(journal, serde_json::from_slice(body)?, attempt, 0)? {
            Outcome::Handled => StatusCode::NO_CONTENT.into_response(),
            Outcome::Refused => StatusCode::UNPROCESSABLE_ENTITY.into_response(),
            // A deferral spends no attempt, so only some may ask for it.
            Outcome::Deferred if fastrand::bool() => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response()
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        },
    )
}
