//! `cargo xtask chaos`: traffic, operations and faults at once, and a ledger to account for it all.

#![allow(clippy::print_stderr, clippy::print_stdout)]

mod audit;
mod consumer;
mod fate;
mod faults;
mod fleet;
mod ledger;
mod naive;
mod operator;
mod options;
mod publisher;
mod report;
mod run;
mod service;
mod stage;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use options::{Options, Role};

const EXCHANGE: &str = "events";
/// The work queue, until it is renamed.
const QUEUE: &str = "work";
/// Every retry policy of a run allows this many calls.
const ATTEMPTS: u32 = 4;

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if let Some(role) = options.role {
        match role {
            Role::Consumer(arguments) => consumer::run(arguments).await?,
            Role::Service(arguments) => service::run(arguments).await?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    let report = run::run(&options).await?;
    if options.json {
        println!("{}", serde_json::to_string(&report)?);
    } else {
        print!("{report}");
    }
    Ok(ExitCode::from(u8::from(!report.passed())))
}
