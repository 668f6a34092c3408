//! Measures rehop beside its baselines on one broker. `cargo xtask bench` builds and runs this.

mod machine;
mod rows;
mod table;
mod vhost;
mod worker;

use std::{num::NonZeroUsize, time::Instant};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, ValueEnum};
use serde::Serialize;

use machine::Machine;
use rows::Row;
use table::Table;
use vhost::Server;

/// Measures rehop beside its baselines on one broker
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", args_conflicts_with_subcommands = true)]
struct Arguments {
    /// The rows to measure; all but console-million by default
    rows: Vec<Row>,
    /// How often each contender runs; each row has its own default
    #[arg(long)]
    runs: Option<NonZeroUsize>,
    /// Print every sample, as JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    inner: Option<Inner>,
}

#[derive(Subcommand)]
enum Inner {
    #[command(hide = true)]
    Worker(worker::Job),
}

#[derive(Serialize)]
struct Report {
    machine: Machine,
    rabbitmq: String,
    seconds: u64,
    rows: Vec<Table>,
}

/// What every row is given.
struct Bench {
    server: Server,
    runs: usize,
}

impl Bench {
    /// Each contender once a round, with another going first each time.
    fn turns<T: Copy>(&self, contenders: &[T]) -> impl Iterator<Item = T> {
        (0..self.runs).flat_map(move |round| {
            let order = contenders.iter().copied().cycle();
            order.skip(round).take(contenders.len())
        })
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some(Inner::Worker(job)) = arguments.inner {
        return worker::serve(job).await;
    }
    let mut bench = Bench {
        server: Server::from_environment()?,
        runs: 0,
    };
    let started = Instant::now();
    let mut report = Report {
        machine: Machine::describe(),
        rabbitmq: bench.server.version().await?,
        seconds: 0,
        rows: Vec::new(),
    };
    eprintln!("RabbitMQ {} on {}", report.rabbitmq, report.machine);
    // A million messages take minutes and gigabytes, so that row runs only when it is named.
    let is_wanted = |row: &&Row| {
        arguments.rows.contains(row) || arguments.rows.is_empty() && **row != Row::ConsoleMillion
    };
    for row in Row::value_variants().iter().filter(is_wanted) {
        eprintln!("[{:>3} s] {row}", started.elapsed().as_secs());
        bench.runs = arguments.runs.map_or(row.runs(), NonZeroUsize::get);
        let measured = tokio::select! {
            measured = row.measure(&bench) => measured,
            _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
        };
        let cleaned = bench.server.delete_vhost().await;
        let table = measured.with_context(|| format!("cannot measure `{row}`"))?;
        cleaned?;
        if !arguments.json {
            println!("{table}");
        }
        report.rows.push(table);
    }
    report.seconds = started.elapsed().as_secs();
    eprintln!("[{:>3} s] done", report.seconds);
    if arguments.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    }
    Ok(())
}
