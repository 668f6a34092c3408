//! A consumer in a process of its own, so that its CPU time and memory are its alone.
//!
//! The worker prints a line when its handler has seen every message, and another, with its usage,
//! when its standard input closes. Then it shuts down.

mod bare;
mod peer;

use std::{
    process::Stdio,
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use lapin::types::FieldTable;
use rehop_consumer::{Broker, Consumer, HandlerError, Message, Queue, handler};
use rehop_core::{Failure, Journey, ParkReason, Route};
use rehop_topology::Topology;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{ChildStdout, Command},
    sync::SetOnce,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::{
    machine,
    vhost::{PATIENCE, Vhost},
};
pub use peer::declare_hold_queue;

pub const PREFETCH: u16 = 256;
/// As many as bare lapin acks at once.
const BATCH: u16 = 64;
pub const QUEUE: &str = "work";
pub const LOT: &str = "work.parked";
const RUNG: &str = "work.retry.1.1h";
const HOUR: Duration = Duration::from_hours(1);
const URL: &str = "REHOP_BENCH_WORKER_URL";

/// No retry comes back while a run lasts.
pub fn topology() -> Result<Topology> {
    Ok(topology_file().parse()?)
}

/// The failure record that the middleware writes.
pub fn parked_headers(queue: &str) -> FieldTable {
    let journey = Journey::read(queue, Route::new("", queue), None);
    let failure = Failure::new("Timeout", "the warehouse did not answer");
    let record = journey.failure_record(
        ParkReason::Exhausted,
        Some(failure),
        "benchmark",
        SystemTime::now(),
    );
    journey.parked_headers(None, &record)
}

pub fn topology_file() -> String {
    format!("queues: {{{QUEUE}: {{retry: {{delays: [1h]}}}}}}")
}

#[derive(Clone, Copy, Args)]
pub struct Job {
    pub contender: Contender,
    pub fate: Fate,
    pub messages: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Contender {
    /// One handler at a time, which is the default.
    Rehop,
    /// As many handlers at once as the prefetch allows.
    RehopConcurrent,
    /// A plain `async fn` with state, one at a time.
    RehopFunction,
    /// A batch handler, with a verdict for each message.
    RehopBatch,
    LapinBatched,
    /// The same, with the failure record on each copy, and through the ladder's exchange.
    LapinRecording,
    LapinOneByOne,
    /// The peer's per-message handler, run concurrently.
    Shove,
    /// The peer's batch handler, which gives one verdict for all of a batch.
    ShoveBatch,
}

/// What the handler makes of every message.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Fate {
    Succeed,
    Retry,
    /// With a time before which it must not come back, which only a copy can carry.
    RetryByCopy,
    Defer,
    Park,
}

/// What one run took.
pub struct Run {
    /// The messages that the broker has finished with in `time`.
    pub settled: u32,
    pub time: Duration,
    pub usage: Usage,
}

#[derive(Serialize, Deserialize)]
pub struct Usage {
    /// Since the first delivery.
    pub cpu: Duration,
    pub peak_memory_bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Deliveries {
    first: SystemTime,
    last: SystemTime,
}

/// Counts the calls of a handler.
struct Tally {
    job: Job,
    seen: AtomicU32,
    first: OnceLock<(SystemTime, Result<Duration>)>,
    last: SetOnce<SystemTime>,
}

impl Job {
    /// Consumes a filled queue in a new process, and makes sure that every message got its fate.
    pub async fn run(self, vhost: &Vhost<'_>) -> Result<Run> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(["worker", &name(&self.contender), &name(&self.fate)])
            .arg(self.messages.to_string())
            .env(URL, vhost.server.url())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        let Deliveries { first, last } = read(&mut lines).await?;
        let (settled, finished) = match self.destination() {
            Some(queue) => {
                vhost.wait_for_depth(queue, self.messages).await?;
                (self.messages, SystemTime::now())
            }
            // An ack has no answer. But the broker sent the last message only once it had
            // applied the acks of all but one prefetch.
            None => (self.messages - u32::from(PREFETCH), last),
        };
        drop(child.stdin.take());
        let usage = read(&mut lines).await?;
        let status = timeout(PATIENCE, child.wait()).await??;
        ensure!(status.success(), "the worker failed ({status})");
        Ok(Run {
            settled,
            time: finished.duration_since(first)?,
            usage,
        })
    }

    fn destination(self) -> Option<&'static str> {
        match (self.fate, self.contender) {
            (Fate::Succeed, _) => None,
            (Fate::Retry, Contender::Shove) => Some(peer::hold_queue()),
            (Fate::Retry | Fate::RetryByCopy | Fate::Defer, _) => Some(RUNG),
            (Fate::Park, _) => Some(LOT),
        }
    }
}

impl Tally {
    fn count(&self) -> u32 {
        self.first
            .get_or_init(|| (SystemTime::now(), machine::cpu_time()));
        let seen = self.seen.fetch_add(1, Ordering::Relaxed) + 1;
        if seen == self.job.messages {
            let _ = self.last.set(SystemTime::now());
        }
        seen
    }

    fn handle(&self) -> Result<(), HandlerError> {
        self.count();
        match self.job.fate {
            Fate::Succeed => Ok(()),
            Fate::Retry => Err("the warehouse did not answer".into()),
            Fate::RetryByCopy => Err(HandlerError::not_before(HOUR, "the warehouse is busy")),
            Fate::Defer => Err(HandlerError::defer(HOUR, "the warehouse is closed")),
            Fate::Park => Err(HandlerError::permanent("there is no such customer")),
        }
    }

    async fn report(&self, stop: CancellationToken) -> Result<()> {
        let last = *self.last.wait().await;
        let Some(&(first, Ok(cpu_before))) = self.first.get() else {
            anyhow::bail!("the CPU time cannot be read");
        };
        println!("{}", serde_json::to_string(&Deliveries { first, last })?);
        BufReader::new(tokio::io::stdin())
            .lines()
            .next_line()
            .await?;
        let usage = Usage {
            cpu: machine::cpu_time()? - cpu_before,
            peak_memory_bytes: machine::peak_memory_bytes(std::process::id())?,
        };
        println!("{}", serde_json::to_string(&usage)?);
        stop.cancel();
        Ok(())
    }
}

/// The worker's side of [`Job::run`].
pub async fn serve(job: Job) -> Result<()> {
    let url = std::env::var(URL)?;
    let tally: &'static Tally = Box::leak(Box::new(Tally {
        job,
        seen: AtomicU32::new(0),
        first: OnceLock::new(),
        last: SetOnce::new(),
    }));
    let stop = CancellationToken::new();
    let reporting = tally.report(stop.clone());
    let consuming = tokio::spawn(async move {
        match job.contender {
            Contender::Rehop => rehop(&url, 1, tally, stop).await,
            Contender::RehopConcurrent => rehop(&url, PREFETCH, tally, stop).await,
            Contender::RehopFunction | Contender::RehopBatch => function(&url, tally, stop).await,
            Contender::LapinBatched | Contender::LapinRecording | Contender::LapinOneByOne => {
                bare::consume(&url, tally, stop).await
            }
            Contender::Shove | Contender::ShoveBatch => peer::consume(&url, tally, stop).await,
        }
    });
    tokio::try_join!(reporting, async { consuming.await? })?;
    let seen = tally.seen.load(Ordering::Relaxed);
    ensure!(
        seen == job.messages,
        "{seen} deliveries of {} messages",
        job.messages
    );
    Ok(())
}

async fn rehop(
    url: &str,
    concurrency: u16,
    tally: &'static Tally,
    stop: CancellationToken,
) -> Result<()> {
    let queue = Queue::from_topologies(&[topology()?], QUEUE)?;
    let handle = handler(move |_| async move { tally.handle() });
    let consumer = Consumer::new(Broker::new(url)?)
        .queue(queue.prefetch(PREFETCH).concurrency(concurrency), handle);
    Ok(consumer.run_until(stop.cancelled()).await?)
}

async fn function(url: &str, tally: &'static Tally, stop: CancellationToken) -> Result<()> {
    async fn one(tally: &'static Tally, _: Message) -> Result<()> {
        Ok(tally.handle()?)
    }
    async fn several(tally: &'static Tally, batch: Vec<Message>) -> Vec<Result<(), HandlerError>> {
        batch.iter().map(|_| tally.handle()).collect()
    }
    let rehop = rehop::Rehop::new(url, &topology_file())?;
    let queue = rehop.queue(QUEUE)?.prefetch(PREFETCH);
    let consumer = rehop.consumer().with_state(tally);
    let consumer = match tally.job.contender {
        Contender::RehopBatch => consumer.batch(queue, BATCH, Duration::from_millis(5), several),
        _ => consumer.queue(queue, one),
    };
    Ok(consumer.run_until(stop.cancelled()).await?)
}

async fn read<T: DeserializeOwned>(lines: &mut Lines<BufReader<ChildStdout>>) -> Result<T> {
    let line = timeout(PATIENCE, lines.next_line())
        .await
        .context("the worker is stuck")??;
    Ok(serde_json::from_str(
        &line.context("the worker ended early")?,
    )?)
}

/// A value as the command line spells it.
pub fn name(value: &impl ValueEnum) -> String {
    let value = value.to_possible_value();
    value
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}
