//! Scanning and replaying a parking lot.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use lapin::{
    BasicProperties, Connection, ConnectionProperties, message::Delivery, options::BasicAckOptions,
    types::AMQPValue,
};
use rehop_parking::{Filter, Lot, ParkingLot};
use reqwest::Method;
use serde_json::{Value, json};

use super::{LINEAR, timed};
use crate::{
    Bench,
    table::{
        Table,
        Target::AtLeast,
        Unit::{MessagesPerSecond as RATE, Milliseconds},
    },
    vhost::{Vhost, publish},
    worker::{self, LOT, QUEUE},
};

const DEPTH: u32 = 30_000;
const EVERY_TENTH: [&str; 2] = ["--header", "digit=0"];

/// A scan leaves the lot as it was, so one lot serves all.
pub async fn scan(bench: &Bench, table: &mut Table) -> Result<()> {
    const REHOP: &str = "rehop";
    const BARE: &str = "lapin, taking the same messages";
    let vhost = filled(bench, DEPTH).await?;
    for name in bench.turns(&[REHOP, BARE]) {
        let started = Instant::now();
        match name {
            REHOP => group(bench, DEPTH).await?,
            _ => take_all(bench).await?,
        }
        vhost.wait_for_depth(LOT, DEPTH).await?;
        table.record_rate(name, DEPTH, started.elapsed());
    }
    vhost.close().await?;
    table.compare(RATE, REHOP, BARE, AtLeast(0.9))
}

pub async fn replay(bench: &Bench, table: &mut Table) -> Result<()> {
    const ALL: &str = "rehop replay";
    const SHOVEL: &str = "shovel, on-confirm";
    const TENTH: &str = "rehop replay, of every tenth";
    const SCAN: &str = "rehop parked groups";
    const BARE: &str = "lapin, pipelined republish";
    for name in bench.turns(&[ALL, SHOVEL, TENTH, BARE]) {
        let vhost = filled(bench, DEPTH).await?;
        let time = match name {
            ALL => unlimited_replay(&vhost, &[], DEPTH, DEPTH).await?,
            SHOVEL => shovel(&vhost, DEPTH).await?,
            BARE => timed(republish_all(&vhost)).await?.1,
            _ => {
                // The broker takes longer over a lot's first reading, so neither is that.
                group(bench, DEPTH).await?;
                let (groups, time) = timed(run(&vhost, &["parked", "groups", QUEUE])).await?;
                ensure!(groups["matched"] == DEPTH, "the scan gave {groups}");
                table.record_rate(SCAN, DEPTH, time);
                unlimited_replay(&vhost, &EVERY_TENTH, DEPTH / 10, DEPTH).await?
            }
        };
        table.record_rate(name, DEPTH, time);
        vhost.close().await?;
    }
    table.compare(RATE, ALL, SHOVEL, AtLeast(0.9))?;
    table.compare(RATE, BARE, SHOVEL, None)?;
    table.compare(RATE, TENTH, SCAN, AtLeast(0.8))
}

pub async fn depth(bench: &Bench, table: &mut Table) -> Result<()> {
    let shallow = ("a scan of 3,000", "a replay of 3,000", DEPTH / 10);
    let deep = ("a scan of 30,000", "a replay of 30,000", DEPTH);
    for (scan, replay, depth) in bench.turns(&[shallow, deep]) {
        let vhost = filled(bench, depth).await?;
        table.record_time(scan, timed(group(bench, depth)).await?.1);
        table.record_time(replay, unlimited_replay(&vhost, &[], depth, depth).await?);
        vhost.close().await?;
    }
    table.compare(Milliseconds, deep.0, shallow.0, LINEAR)?;
    table.compare(Milliseconds, deep.1, shallow.1, LINEAR)
}

async fn group(bench: &Bench, depth: u32) -> Result<()> {
    let matched = lot(bench)?.groups(&Filter::default()).await?.matched;
    ensure!(matched == u64::from(depth), "the scan saw {matched}");
    Ok(())
}

/// One consumer with room for the whole lot, which a close hands back.
async fn take_all(bench: &Bench) -> Result<()> {
    let connection =
        Connection::connect(bench.server.url(), ConnectionProperties::default()).await?;
    let channel = connection.create_channel().await?;
    channel
        .basic_qos(DEPTH.try_into()?, Default::default())
        .await?;
    let consuming = channel.basic_consume(
        LOT.into(),
        "".into(),
        Default::default(),
        Default::default(),
    );
    let mut deliveries = consuming.await?;
    for _ in 0..DEPTH {
        deliveries.try_next().await?.context("the consumer ended")?;
    }
    Ok(connection.close(200, "done".into()).await?)
}

/// What a client can do at best: each message as it is, with the shovel's prefetch, and no checks.
async fn republish_all(vhost: &Vhost<'_>) -> Result<()> {
    const PREFETCH: u16 = 1_000;
    let connection =
        Connection::connect(vhost.server.url(), ConnectionProperties::default()).await?;
    let channel = connection.create_channel().await?;
    channel.basic_qos(PREFETCH, Default::default()).await?;
    let consuming = channel.basic_consume(
        LOT.into(),
        "".into(),
        Default::default(),
        Default::default(),
    );
    let copy = |delivery: lapin::Result<Delivery>| async move {
        let delivery = delivery?;
        publish(&vhost.channel, QUEUE, &delivery.data, delivery.properties).await?;
        anyhow::Ok(delivery.acker)
    };
    let copies = consuming
        .await?
        .take(DEPTH as usize)
        .map(copy)
        .buffered(PREFETCH.into());
    let mut runs = copies.try_ready_chunks(PREFETCH.into());
    while let Some(run) = runs.try_next().await.map_err(|error| error.1)? {
        if let Some(last) = run.last() {
            last.ack(BasicAckOptions { multiple: true }).await?;
        }
    }
    vhost.wait_for_depth(QUEUE, DEPTH).await?;
    Ok(connection.close(200, "done".into()).await?)
}

/// The time from the command's start to its exit.
async fn unlimited_replay(
    vhost: &Vhost<'_>,
    filter: &[&str],
    selected: u32,
    depth: u32,
) -> Result<Duration> {
    let replay = ["replay", QUEUE, "--yes", "--no-sample", "--rate=0"];
    let (report, time) = timed(run(vhost, &[&replay, filter].concat())).await?;
    ensure!(report["replayed"] == selected, "the replay gave {report}");
    vhost.wait_for_depth(QUEUE, selected).await?;
    vhost.wait_for_depth(LOT, depth - selected).await?;
    Ok(time)
}

async fn run(vhost: &Vhost<'_>, arguments: &[&str]) -> Result<Value> {
    let state = tempfile::tempdir()?;
    let mut command = vhost.server.cli(arguments)?;
    let output = command
        .arg("--json")
        .env("XDG_STATE_HOME", state.path())
        .output()
        .await?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`rehop {}` failed: {said}",
        arguments[0]
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// A shovel with the plugin's default prefetch of 1,000.
async fn shovel(vhost: &Vhost<'_>, depth: u32) -> Result<Duration> {
    let this_broker = format!("amqp:///{}", vhost.server.vhost());
    let shovel = json!({"value": {
        "src-uri": this_broker,
        "src-queue": LOT,
        "dest-uri": this_broker,
        "dest-queue": QUEUE,
        "ack-mode": "on-confirm",
    }});
    let path = "parameters/shovel/{vhost}/replay";
    let started = Instant::now();
    vhost
        .server
        .send(Method::PUT, path, shovel.to_string())
        .await?;
    vhost.wait_for_depth(QUEUE, depth).await?;
    let time = started.elapsed();
    vhost
        .server
        .send(Method::DELETE, path, String::new())
        .await?;
    vhost.wait_for_depth(LOT, 0).await?;
    Ok(time)
}

pub fn lot(bench: &Bench) -> Result<ParkingLot> {
    let lot = ParkingLot::new(bench.server.broker()?, Lot::of(QUEUE));
    Ok(lot.with_management(bench.server.management()?))
}

/// A lot of messages with the failure record that the middleware writes.
pub async fn filled(bench: &Bench, depth: u32) -> Result<Vhost<'_>> {
    let record = worker::parked_headers(QUEUE);
    let properties = |number: u32| {
        let mut headers = record.clone();
        headers.insert("digit".into(), AMQPValue::LongUInt(number % 10));
        BasicProperties::default().with_headers(headers)
    };
    let vhost = bench.server.vhost_with(&worker::topology()?).await?;
    vhost.add(LOT, 0..depth, properties).await?;
    Ok(vhost)
}
