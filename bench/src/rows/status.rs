//! One status of many work queues, which looks into each lot that holds a message.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lapin::BasicProperties;
use rehop_monitor::Monitor;
use rehop_topology::Topology;

use crate::{
    Bench,
    table::{Table, Target::AtMost, Unit::Milliseconds},
    vhost::{BODY, PATIENCE, publish},
    worker,
};

const WORK_QUEUES: usize = 1_000;

/// The lots are filled once, so the two contenders do not take turns.
pub async fn status(bench: &Bench, table: &mut Table) -> Result<()> {
    let (empty, filled) = ("empty lots", "a message in each lot");
    let queues =
        (0..WORK_QUEUES).map(|number| format!("  q{number}: {{retry: {{delays: [1h]}}}}\n"));
    let topology: Topology = format!("queues:\n{}", String::from_iter(queues)).parse()?;
    let server = &bench.server;
    let vhost = server.empty_vhost().await?;
    let provisioner = rehop_topology::Provisioner::new(server.broker()?);
    provisioner
        .with_management(server.management()?)
        .apply(&topology)
        .await?;
    let monitor = Monitor::new(&server.broker()?, &server.management()?, [topology])?;
    measure(bench, table, empty, &monitor, 0).await?;
    for queue in (0..WORK_QUEUES).map(|number| format!("q{number}")) {
        let properties = BasicProperties::default().with_headers(worker::parked_headers(&queue));
        publish(&vhost.channel, &format!("{queue}.parked"), BODY, properties).await?;
    }
    measure(bench, table, filled, &monitor, 1).await?;
    vhost.close().await?;
    table.compare(Milliseconds, filled, empty, AtMost(3.0))
}

async fn measure(
    bench: &Bench,
    table: &mut Table,
    name: &str,
    monitor: &Monitor,
    depth: u64,
) -> Result<()> {
    let (counting, started) = (monitor.clone().without_scans(), Instant::now());
    while (counting.status().await.queues.iter()).any(|queue| queue.parked != Some(depth)) {
        ensure!(started.elapsed() < PATIENCE, "the statistics did not come");
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    for _ in 0..bench.runs {
        let started = Instant::now();
        let status = monitor.status().await;
        table.record_time(name, started.elapsed());
        let without_age = status
            .queues
            .iter()
            .find(|it| it.oldest_parked_seconds.is_none());
        ensure!(without_age.is_none(), "no age for {without_age:?}");
    }
    Ok(())
}
