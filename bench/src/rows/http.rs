//! A service in another language behind `rehop consume`, and a consumer that needs no sidecar.

use std::{env, process::Stdio, time::Duration};

use anyhow::{Context, Result};
use lapin::BasicProperties;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    time::timeout,
};

use crate::{
    Bench, machine,
    table::{
        Table,
        Target::{AtLeast, AtMost},
        Unit::{Megabytes, MessagesPerSecond as RATE},
    },
    vhost::PATIENCE,
    worker::{self, PREFETCH, QUEUE},
};

const NODE: &str = "rehop and a Node service";
const PIKA: &str = "a resident pika consumer";
const MESSAGES: u32 = 60_000;
const CONCURRENCY: u16 = 64;
const SERVICES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/services");

/// It is killed when dropped.
struct Process {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

pub async fn http(bench: &Bench, table: &mut Table) -> Result<()> {
    for name in bench.turns(&[NODE, PIKA]) {
        let vhost = bench.server.vhost_with(&worker::topology()?).await?;
        vhost
            .fill(QUEUE, MESSAGES, &BasicProperties::default())
            .await?;
        let seconds = match name {
            NODE => behind_rehop(bench, table).await?,
            _ => {
                let mut pika = Command::new(tool("REHOP_TEST_PYTHON")?);
                pika.args([
                    "pika_consumer.py",
                    QUEUE,
                    &PREFETCH.to_string(),
                    &MESSAGES.to_string(),
                ]);
                Process::start(bench, &mut pika)?.line().await?
            }
        };
        table.record_rate(name, MESSAGES, Duration::from_secs_f64(seconds.parse()?));
        vhost.close().await?;
    }
    table.compare(RATE, NODE, PIKA, AtLeast(1.0))?;
    table.judge(Megabytes, NODE, AtMost(30.0))
}

async fn behind_rehop(bench: &Bench, table: &mut Table) -> Result<String> {
    let mut service = Process::start(
        bench,
        Command::new("node").args(["nothing.mjs", &MESSAGES.to_string()]),
    )?;
    let url = format!("http://127.0.0.1:{}/", service.line().await?);
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, worker::topology_file())?;
    let mut rehop = Command::new(tool("REHOP_BENCH_CLI")?);
    rehop
        .args(["consume", QUEUE, "--http", &url, "--file"])
        .arg(file.path());
    rehop.args([
        format!("--concurrency={CONCURRENCY}"),
        format!("--prefetch={PREFETCH}"),
    ]);
    let rehop = Process::start(bench, rehop.stderr(Stdio::null()))?;
    let seconds = service.line().await?;
    let peak = machine::peak_memory_bytes(rehop.child.id().context("rehop has ended")?)?;
    table.record(NODE, Megabytes, peak as f64 / 1e6);
    Ok(seconds)
}

pub fn tool(name: &str) -> Result<String> {
    env::var(name).with_context(|| format!("{name} is not set: run `cargo xtask bench`"))
}

impl Process {
    fn start(bench: &Bench, command: &mut Command) -> Result<Self> {
        let command = command
            .env("REHOP_URL", bench.server.url())
            .current_dir(SERVICES);
        let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        Ok(Self { child, lines })
    }

    async fn line(&mut self) -> Result<String> {
        timeout(PATIENCE, self.lines.next_line())
            .await??
            .context("a process ended early")
    }
}
