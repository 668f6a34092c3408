//! A replay's rate, as its handler sees it.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rehop_consumer::{Consumer, Queue, handler};
use rehop_parking::{AuditLog, Filter};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::parking::{filled, lot};
use crate::{
    Bench,
    table::{Table, Target::AtMost, Unit::Percent},
    worker::{self, PREFETCH, QUEUE},
};

const RATES: [u32; 4] = [10, 100, 1_000, 5_000];
const SECONDS: u32 = 4;

pub async fn rate(bench: &Bench, table: &mut Table) -> Result<()> {
    let name = |rate| format!("off {rate} a second");
    for rate in bench.turns(&RATES) {
        let share = handled_per_second(bench, rate).await? / f64::from(rate);
        table.record(&name(rate), Percent, (share - 1.0).abs() * 100.0);
    }
    (RATES.into_iter()).try_for_each(|rate| table.judge(Percent, &name(rate), AtMost(2.0)))
}

/// From the handler's first call to its last.
async fn handled_per_second(bench: &Bench, rate: u32) -> Result<f64> {
    let depth = rate * SECONDS;
    let vhost = filled(bench, depth).await?;
    let (called, mut calls) = mpsc::unbounded_channel();
    let note = handler(move |_| {
        let _ = called.send(Instant::now());
        std::future::ready(Ok(()))
    });
    let queue = Queue::from_topologies(&[worker::topology()?], QUEUE)?.prefetch(PREFETCH);
    let consumer = Consumer::new(bench.server.broker()?).queue(queue, note);
    let stop = CancellationToken::new();
    let consuming = tokio::spawn(consumer.run_until(stop.clone().cancelled_owned()));

    let folder = tempfile::tempdir()?;
    let audit = AuditLog::new(folder.path().join("audit.jsonl"));
    let replay = lot(bench)?.replay(&Filter::default(), &audit);
    let report = replay.rate(rate).sample(false).run().await?;
    stop.cancel();
    consuming.await??;
    vhost.close().await?;
    let times = Vec::from_iter(std::iter::from_fn(|| calls.try_recv().ok()));
    ensure!(times.len() == depth as usize, "the replay gave {report:?}");
    let (first, last) = times.first().zip(times.last()).context("no call")?;
    Ok(f64::from(depth - 1) / (*last - *first).as_secs_f64())
}
