//! The publisher, which enters each confirmed message in the ledger.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use rehop_broker::{Broker, Outgoing, Publisher};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;

use crate::EXCHANGE;
use crate::fate::Order;
use crate::run::Run;

const BATCHES_A_SECOND: u32 = 10;
/// It pauses while this many seconds of traffic wait for the consumers.
const BACKLOG_SECONDS: u64 = 5;

/// Publishes until the faults are over and enough is confirmed.
///
/// A message in doubt is never sent again, so every duplicate is the broker's or rehop's.
pub(crate) async fn publish(run: &Run<'_>, faults_over: &CancellationToken) -> Result<()> {
    let options = run.options;
    let broker = Broker::new(&run.stage.urls())?;
    let publisher = Publisher::new(broker, "chaos publisher").with_timeout(Duration::from_secs(10));
    let mut pace = interval(Duration::from_secs(1) / BATCHES_A_SECOND);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut progressed = Instant::now();
    while !faults_over.is_cancelled() || run.ledger().confirmed() < options.messages {
        pace.tick().await;
        let idle = progressed.elapsed();
        ensure!(
            idle < options.patience + options.hold,
            "traffic stood still for {idle:.0?}"
        );
        if run.ledger().backlog() > BACKLOG_SECONDS * u64::from(options.rate) {
            continue;
        }
        let mut batch = Vec::new();
        for _ in 0..options.rate.div_ceil(BATCHES_A_SECOND) {
            let id = run.ledger().issue();
            let body = serde_json::to_vec(&Order::new(id, options))?;
            let key = (id % options.keys.unwrap_or(1)).to_string();
            let pending = publisher.send(Outgoing::new(EXCHANGE, key, body)).await;
            batch.push(async move { pending.await.map(|()| run.ledger().confirm(id)) });
        }
        if join_all(batch).await.iter().any(Result::is_ok) {
            progressed = Instant::now();
        } else {
            sleep(Duration::from_millis(500)).await;
        }
    }
    publisher.close().await;
    Ok(())
}
