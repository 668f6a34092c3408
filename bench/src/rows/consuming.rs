//! Consumers that drain a backlog.

use std::time::Duration;

use anyhow::{Context, Result};
use lapin::BasicProperties;
use serde_json::Value;

use crate::{
    Bench,
    table::{
        Table,
        Target::{AtLeast, AtMost},
        Unit::{CpuMicrosPerMessage as CPU, Megabytes, MessagesPerSecond as RATE},
    },
    worker::{self, Contender, Fate, Job, QUEUE, Run},
};

/// A name, who runs under it, what becomes of each message, and how many there are.
type Entrant = (&'static str, Contender, Fate, u32);

const SUCCESSES: u32 = 30_000;
const MOVES: u32 = 10_000;
const REHOP: Entrant = ("rehop", Contender::Rehop, Fate::Succeed, SUCCESSES);
const BATCHED: Entrant = (
    "lapin, batched acks",
    Contender::LapinBatched,
    Fate::Succeed,
    SUCCESSES,
);
const NACK: Entrant = ("rehop, retry by nack", Contender::Rehop, Fate::Retry, MOVES);
const PARK: Entrant = ("rehop, park", Contender::Rehop, Fate::Park, MOVES);
const PIPELINED: Entrant = (
    "lapin, pipelined republish",
    Contender::LapinBatched,
    Fate::Park,
    MOVES,
);

pub async fn success(bench: &Bench, table: &mut Table) -> Result<()> {
    let concurrent = (
        "rehop, 256 handlers at once",
        Contender::RehopConcurrent,
        Fate::Succeed,
        SUCCESSES,
    );
    race(bench, table, &[REHOP, BATCHED, concurrent]).await?;
    for (name, ..) in [REHOP, concurrent] {
        table.compare(RATE, name, BATCHED.0, AtLeast(0.95))?;
        table.compare(CPU, name, BATCHED.0, AtMost(1.15))?;
    }
    Ok(())
}

pub async fn peers(bench: &Bench, table: &mut Table) -> Result<()> {
    let others = [
        ("rehop, plain async fn", Contender::RehopFunction),
        ("rehop, batches of 64", Contender::RehopBatch),
        ("lapin, each ack awaited", Contender::LapinOneByOne),
        ("shove", Contender::Shove),
        ("shove, batch handler", Contender::ShoveBatch),
    ];
    let others = others.map(|(name, contender)| (name, contender, Fate::Succeed, SUCCESSES));
    let one_by_one = (
        "lapin, republish one at a time",
        Contender::LapinOneByOne,
        Fate::Retry,
        1_000,
    );
    let shove = ("shove, retry", Contender::Shove, Fate::Retry, 1_000);
    race(
        bench,
        table,
        &[&[REHOP][..], &others, &[NACK, one_by_one, shove, PARK]].concat(),
    )
    .await?;
    let [function, batches, awaited, peer, peer_batches] = others.map(|(name, ..)| name);
    table.compare(RATE, function, REHOP.0, None)?;
    table.compare(RATE, batches, REHOP.0, None)?;
    table.compare(RATE, REHOP.0, awaited, AtLeast(2.0))?;
    table.compare(RATE, REHOP.0, peer, AtLeast(1.0))?;
    table.compare(RATE, REHOP.0, peer_batches, AtLeast(1.0))?;
    table.compare(RATE, NACK.0, one_by_one.0, AtLeast(6.0))?;
    table.compare(RATE, NACK.0, shove.0, None)?;
    table.compare(RATE, PARK.0, one_by_one.0, AtLeast(10.0))
}

pub async fn retry(bench: &Bench, table: &mut Table) -> Result<()> {
    race(bench, table, &[NACK, PIPELINED]).await?;
    table.compare(RATE, NACK.0, PIPELINED.0, None)?;
    // Asking costs the broker time, so these runs are not timed.
    for _ in 0..bench.runs.min(5) {
        let mut peak = 0;
        tokio::select! {
            run = drain(bench, NACK) => run.map(|_| ())?,
            Err(error) = sample_broker_memory(bench, &mut peak) => return Err(error),
        }
        table.record("the broker's peak", Megabytes, peak as f64 / 1e6);
    }
    Ok(())
}

pub async fn copy(bench: &Bench, table: &mut Table) -> Result<()> {
    let defer = ("rehop, defer", Contender::Rehop, Fate::Defer, MOVES);
    let retry = (
        "rehop, retry by copy",
        Contender::Rehop,
        Fate::RetryByCopy,
        MOVES,
    );
    let recording = (
        "lapin, the same with rehop's headers",
        Contender::LapinRecording,
        Fate::Park,
        MOVES,
    );
    race(bench, table, &[PARK, PIPELINED, defer, recording, retry]).await?;
    for (name, ..) in [PARK, defer, retry] {
        table.compare(RATE, name, PIPELINED.0, AtLeast(0.9))?;
        table.compare(RATE, name, recording.0, None)?;
    }
    table.compare(CPU, PARK.0, PIPELINED.0, None)
}

pub async fn memory(bench: &Bench, table: &mut Table) -> Result<()> {
    let (shallow, deep) = ("backlog of 5,000", "backlog of 50,000");
    for (name, messages) in bench.turns(&[(shallow, 5_000), (deep, 50_000)]) {
        let run = drain(
            bench,
            (name, Contender::RehopConcurrent, Fate::Succeed, messages),
        )
        .await?;
        table.record(name, Megabytes, run.usage.peak_memory_bytes as f64 / 1e6);
    }
    table.judge(Megabytes, deep, AtMost(30.0))?;
    table.compare(Megabytes, deep, shallow, AtMost(1.1))
}

async fn race(bench: &Bench, table: &mut Table, entrants: &[Entrant]) -> Result<()> {
    for entrant @ (name, .., messages) in bench.turns(entrants) {
        let run = drain(bench, entrant).await?;
        table.record_rate(name, run.settled, run.time);
        table.record(
            name,
            CPU,
            run.usage.cpu.as_secs_f64() * 1e6 / f64::from(messages),
        );
    }
    Ok(())
}

/// Raises `peak` to what Erlang has in use, until it is dropped.
async fn sample_broker_memory(bench: &Bench, peak: &mut u64) -> Result<()> {
    let json = async |path: &str| {
        anyhow::Ok(serde_json::from_slice::<Value>(
            &bench.server.get(path).await?,
        )?)
    };
    let overview = json("overview").await?;
    let node = overview["node"]
        .as_str()
        .context("the broker names no node")?;
    loop {
        let memory = json(&format!("nodes/{node}/memory")).await?;
        let used = memory["memory"]["total"]["erlang"].as_u64();
        *peak = used
            .context("the broker does not give its memory")?
            .max(*peak);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn drain(bench: &Bench, (_, contender, fate, messages): Entrant) -> Result<Run> {
    let vhost = bench.server.vhost_with(&worker::topology()?).await?;
    if (contender, fate) == (Contender::Shove, Fate::Retry) {
        worker::declare_hold_queue(&vhost.channel).await?;
    }
    vhost
        .fill(QUEUE, messages, &BasicProperties::default())
        .await?;
    let job = Job {
        contender,
        fate,
        messages,
    };
    let run = job.run(&vhost).await?;
    vhost.close().await?;
    Ok(run)
}
