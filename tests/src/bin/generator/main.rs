//! `cargo xtask generator`: vhosts with a history, made from seeds, and rehop's commands run on them.

#![allow(clippy::print_stderr, clippy::print_stdout)]

mod access;
mod application;
mod bindings;
mod command;
mod comparison;
mod draw;
mod fault;
mod file;
mod history;
mod ledger;
mod message;
mod objects;
mod options;
mod probes;
mod reader;
mod report;
mod run;
mod scenario;
mod steps;
mod traffic;

use std::process::ExitCode;
use std::sync::{Mutex, mpsc};
use std::thread;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use rehop_tests::Cli;

use options::Options;
use report::{Report, Totals};

/// The queue that is consumed and migrated. The manual's permissions are written for this name.
const QUEUE: &str = "orders";
const LOT: &str = "orders.parked";
const EVENTS: &str = "shop.events";
/// The queue that leaves the file, to be pruned.
const OLD: &str = "orders.old";
/// A dead-letter queue that rehop did not make.
const DEAD_LETTERS: &str = "team.dead";
/// Another team's queue, on the same exchanges as [`QUEUE`].
const NEIGHBOUR: &str = "team.audit";

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let binary = options.rehop.clone().unwrap_or_else(Cli::binary);
    let found = binary.canonicalize();
    let binary = found.with_context(|| format!("cannot find {}", binary.display()))?;
    let seeds = Mutex::new(options.seeds.iter().cloned().flatten());
    let next = || seeds.lock().ok()?.next();
    let (sender, reports) = mpsc::channel();
    let mut totals = Totals::default();
    thread::scope(|scope| {
        for sender in vec![sender; options.jobs.get()] {
            let (options, binary) = (&options, &binary);
            scope.spawn(move || {
                while let Some(seed) = next() {
                    // The harness fails by panicking, which must end only this seed.
                    let running = scope.spawn(move || run::run(seed, binary, options.patience));
                    let ended = running.join();
                    let result = ended.unwrap_or_else(|_| Err(anyhow!("the harness panicked")));
                    let _ = sender.send(result.unwrap_or_else(|e| Report::broken(seed, &e)));
                }
            });
        }
        for report in reports {
            if !options.json {
                print!("{}", report.text(options.verbose));
            } else if !report.passed() {
                eprint!("{}", report.text(true));
            }
            totals.add(&report);
        }
    });
    if options.json {
        println!("{}", serde_json::to_string(&totals)?);
    } else {
        print!("{totals}");
    }
    Ok(ExitCode::from(u8::from(!totals.passed())))
}
