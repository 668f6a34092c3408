//! Consumers that drain a backlog.

use anyhow::Result;
use lapin::BasicProperties;

use crate::{
    Bench,
    table::{
        Table,
        Target::{AtLeast, AtMost},
        Unit::{CpuMicrosPerMessage as CPU, Megabytes, MessagesPerSecond as RATE},
    },
    worker::{self, Contender, Fate, Job, QUEUE, Run},
};

const REHOP: &str = "rehop";
const CONCURRENT: &str = "rehop, 256 handlers at once";
const FUNCTION: &str = "rehop, plain async fn";
const BATCHES: &str = "rehop, batches of 64";
const BATCHED: &str = "lapin, batched acks";
const AWAITED: &str = "lapin, each ack awaited";
const PIPELINED: &str = "lapin, pipelined republish";
const ONE_BY_ONE: &str = "lapin, republish one at a time";
const SHOVE: &str = "shove";
const SHOVE_BATCH: &str = "shove, batch handler";

/// A name, who runs under it, and how many messages keep it busy for about a second.
type Entrant = (&'static str, Contender, u32);

pub async fn success(bench: &Bench, table: &mut Table) -> Result<()> {
    const BACKLOG: u32 = 30_000;
    let entrants = [
        (REHOP, Contender::Rehop, BACKLOG),
        (FUNCTION, Contender::RehopFunction, BACKLOG),
        (BATCHES, Contender::RehopBatch, BACKLOG),
        (CONCURRENT, Contender::RehopConcurrent, BACKLOG),
        (BATCHED, Contender::LapinBatched, BACKLOG),
        (AWAITED, Contender::LapinOneByOne, BACKLOG),
        (SHOVE, Contender::Shove, BACKLOG),
        (SHOVE_BATCH, Contender::ShoveBatch, BACKLOG),
    ];
    race(bench, table, Fate::Succeed, &entrants).await?;
    table.compare(RATE, REHOP, BATCHED, AtLeast(0.95))?;
    table.compare(CPU, REHOP, BATCHED, AtMost(1.3))?;
    table.compare(RATE, FUNCTION, REHOP, AtLeast(0.97))?;
    table.compare(RATE, BATCHES, BATCHED, AtLeast(0.95))?;
    table.compare(RATE, CONCURRENT, BATCHED, None)?;
    table.compare(CPU, CONCURRENT, BATCHED, None)?;
    table.compare(RATE, REHOP, AWAITED, AtLeast(2.0))?;
    table.compare(RATE, REHOP, SHOVE, AtLeast(1.0))?;
    table.compare(RATE, REHOP, SHOVE_BATCH, AtLeast(1.0))
}

pub async fn retry(bench: &Bench, table: &mut Table) -> Result<()> {
    let entrants = [
        (REHOP, Contender::Rehop, 10_000),
        (PIPELINED, Contender::LapinBatched, 10_000),
        (ONE_BY_ONE, Contender::LapinOneByOne, 1_000),
        (SHOVE, Contender::Shove, 1_000),
    ];
    race(bench, table, Fate::Retry, &entrants).await?;
    table.compare(RATE, REHOP, ONE_BY_ONE, AtLeast(6.0))?;
    table.compare(RATE, REHOP, PIPELINED, None)?;
    table.compare(RATE, REHOP, SHOVE, None)
}

pub async fn park(bench: &Bench, table: &mut Table) -> Result<()> {
    let entrants = [
        (REHOP, Contender::Rehop, 10_000),
        (PIPELINED, Contender::LapinBatched, 10_000),
        (ONE_BY_ONE, Contender::LapinOneByOne, 1_000),
    ];
    race(bench, table, Fate::Park, &entrants).await?;
    table.compare(RATE, REHOP, ONE_BY_ONE, AtLeast(10.0))?;
    table.compare(RATE, REHOP, PIPELINED, None)
}

pub async fn memory(bench: &Bench, table: &mut Table) -> Result<()> {
    let (shallow, deep) = ("backlog of 5,000", "backlog of 50,000");
    for (name, messages) in bench.turns(&[(shallow, 5_000), (deep, 50_000)]) {
        let run = drain(bench, Contender::RehopConcurrent, Fate::Succeed, messages).await?;
        table.record(name, Megabytes, run.usage.peak_memory_bytes as f64 / 1e6);
    }
    table.judge(Megabytes, deep, AtMost(30.0))?;
    table.compare(Megabytes, deep, shallow, AtMost(1.1))
}

async fn race(bench: &Bench, table: &mut Table, fate: Fate, entrants: &[Entrant]) -> Result<()> {
    for (name, contender, messages) in bench.turns(entrants) {
        let run = drain(bench, contender, fate, messages).await?;
        table.record_rate(name, run.settled, run.time);
        table.record(
            name,
            CPU,
            run.usage.cpu.as_secs_f64() * 1e6 / f64::from(messages),
        );
    }
    Ok(())
}

async fn drain(bench: &Bench, contender: Contender, fate: Fate, messages: u32) -> Result<Run> {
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
