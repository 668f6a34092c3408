//! The console's answers from one scan, through a real `rehop serve`.

use std::{env, process::Stdio, time::SystemTime};

use anyhow::{Context, Result, ensure};
use lapin::BasicProperties;
use rehop_core::{Failure, Journey, ParkReason, Route};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::timeout,
};

use super::{LINEAR, http::tool, timed};
use crate::{
    Bench, machine,
    table::{
        Table,
        Target::AtMost,
        Unit::{Megabytes, Milliseconds},
    },
    vhost::{PATIENCE, Vhost},
    worker::{self, LOT, QUEUE},
};

const DEPTH: u32 = 100_000;
const SCAN: &str = "a scan";
const ANSWERS: [&str; 3] = ["a group", "a search", "a page"];
const SERVER: &str = "the server";

pub async fn console(bench: &Bench, table: &mut Table) -> Result<()> {
    let (vhost, depth) = (
        bench.server.vhost_with(&worker::topology()?).await?,
        depth()?,
    );
    fill(&vhost, 0, depth).await?;
    for _ in 0..bench.runs {
        measure(&vhost, depth, table, str::to_owned).await?;
    }
    vhost.close().await?;
    for answer in ANSWERS {
        table.compare(Milliseconds, answer, SCAN, AtMost(0.1))?;
    }
    table.judge(Megabytes, SERVER, AtMost(150.0))
}

pub async fn million(bench: &Bench, table: &mut Table) -> Result<()> {
    let vhost = bench.server.vhost_with(&worker::topology()?).await?;
    let (shallow, deep) = (depth()?, 10 * depth()?);
    let name = |what: &str, depth| format!("{what}, {depth} messages");
    for (before, depth) in [(0, shallow), (shallow, deep)] {
        fill(&vhost, before, depth).await?;
        for _ in 0..bench.runs {
            measure(&vhost, depth, table, |what| name(what, depth)).await?;
        }
    }
    vhost.close().await?;
    for what in [SCAN].into_iter().chain(ANSWERS) {
        table.compare(
            Milliseconds,
            &name(what, deep),
            &name(what, shallow),
            LINEAR,
        )?;
    }
    table.compare(
        Megabytes,
        &name(SERVER, deep),
        &name(SERVER, shallow),
        AtMost(10.0),
    )
}

/// The variable is for trying the rows out.
fn depth() -> Result<u32> {
    env::var("REHOP_BENCH_CONSOLE_DEPTH").map_or(Ok(DEPTH), |text| {
        text.parse()
            .context("REHOP_BENCH_CONSOLE_DEPTH must be a number")
    })
}

/// Grows the lot to this depth. A tenth of the messages are in a second group.
async fn fill(vhost: &Vhost<'_>, before: u32, depth: u32) -> Result<()> {
    let middle = depth - (depth - before) / 10;
    for (numbers, class) in [(before..middle, "Timeout"), (middle..depth, "Invalid")] {
        let journey = Journey::read(QUEUE, Route::new("", QUEUE), None);
        let failure = Some(Failure::new(class, "the warehouse did not take it"));
        let record = journey.failure_record(
            ParkReason::Exhausted,
            failure,
            "benchmark",
            SystemTime::now(),
        );
        let properties =
            BasicProperties::default().with_headers(journey.parked_headers(None, &record));
        vhost.add(LOT, numbers, |_| properties.clone()).await?;
    }
    Ok(())
}

/// One new server: a scan, three answers from it, and the server's peak.
async fn measure(
    vhost: &Vhost<'_>,
    depth: u32,
    table: &mut Table,
    name: impl Fn(&str) -> String,
) -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("rehop.yaml"), worker::topology_file())?;
    let mut server = Command::new(tool("REHOP_BENCH_CLI")?)
        // With its own scan for ages, the measured one would first wait for that.
        .args([
            "serve",
            "--file=rehop.yaml",
            "--listen=127.0.0.1:0",
            "--no-scan",
            "--audit-log=audit.jsonl",
        ])
        .env("REHOP_URL", vhost.server.url())
        .env("REHOP_MANAGEMENT_URL", tool("REHOP_TEST_MANAGEMENT_URL")?)
        .env_remove("REHOP_TOKEN")
        .env_remove("REHOP_WEBHOOK")
        .current_dir(folder.path())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut lines = BufReader::new(server.stderr.take().context("no output")?).lines();
    let mut line = String::new();
    while !line.starts_with("serving the console") {
        let next = timeout(PATIENCE, lines.next_line()).await??;
        line = next.with_context(|| format!("rehop serve has ended: {line}"))?;
    }
    let root = line.rsplit(' ').next().unwrap_or_default();
    let client = reqwest::Client::builder()
        .no_proxy()
        .timeout(10 * PATIENCE)
        .build()?;
    let get = async |path: &str| {
        let answer = client.get(format!("{root}api/{path}")).send().await?;
        let (status, answer) = (answer.status(), answer.json::<Value>().await?);
        ensure!(status.is_success(), "{path}: {answer}");
        Ok(answer)
    };

    get("status").await?;
    let (scan, time) = timed(get(&format!("groups?queue={QUEUE}"))).await?;
    ensure!(scan["matched"] == depth, "the scan saw {}", scan["matched"]);
    table.record_time(&name(SCAN), time);
    let largest = &scan["groups"][0];
    let questions = [
        (
            format!("group={}", largest["id"].as_str().context("no group")?),
            largest["count"].clone(),
        ),
        // The last id, so the search reads every body and finds one message.
        (format!("search={}", depth - 1), 1.into()),
        (format!("offset={}", depth / 2), depth.into()),
    ];
    for (what, (question, matched)) in ANSWERS.into_iter().zip(questions) {
        let (page, time) =
            timed(get(&format!("messages?queue={QUEUE}&kept=true&{question}"))).await?;
        ensure!(
            page["matched"] == matched,
            "{what} found {}",
            page["matched"]
        );
        ensure!(
            page["scanned_at"] == scan["scanned_at"],
            "{what} took another scan"
        );
        table.record_time(&name(what), time);
    }
    let peak = machine::peak_memory_bytes(server.id().context("rehop has ended")?)?;
    table.record(&name(SERVER), Megabytes, peak as f64 / 1e6);
    vhost.wait_for_depth(LOT, depth).await?;
    Ok(server.kill().await?)
}
