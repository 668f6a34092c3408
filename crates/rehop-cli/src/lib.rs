//! The `rehop` command: provision RabbitMQ retry ladders, consume, and replay parked messages.
//!
//! This crate holds only arguments and printing, and has no API.
//! The work is done by the `rehop-*` libraries.

mod broker_args;
mod commands;
mod exit;
mod log;
mod table;
mod terminal;
mod topology_args;

use std::process::ExitCode;

use clap::Parser;

/// RabbitMQ retry ladders and parking lots, from one topology file.
#[derive(Parser)]
#[command(name = "rehop", version, max_term_width = 100, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// The argument with which `consume` starts this program again, to end its handlers if it dies.
const WATCHDOG: &str = "--watchdog";

const AFTER_HELP: &str = "\
Examples:
  rehop init > rehop.yaml
  export REHOP_URL=amqp://guest:guest@localhost
  rehop apply rehop.yaml
  rehop consume orders -f rehop.yaml -- ./handle-order
  rehop parked groups orders
  rehop replay orders

Exit codes: 0 done, 1 failed or findings, 2 usage, 3 `plan --exit-code` found changes.
Logs go to standard error; set their level with REHOP_LOG, such as REHOP_LOG=debug.";

/// Runs the command that the process's arguments name.
#[doc(hidden)]
pub fn main() -> ExitCode {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == WATCHDOG)
    {
        rehop_consumer::external::program::watch();
        return ExitCode::SUCCESS;
    }
    let cli = Cli::parse();
    log::init();
    let outcome = tokio::runtime::Runtime::new()
        .map_err(exit::Error::from)
        .and_then(|runtime| {
            let outcome = runtime.block_on(Box::pin(cli.command.run()));
            // A read of standard input cannot be cancelled, and must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    exit::finish(outcome)
}
