//! The commands of `cargo xtask`.

mod test;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use clap::{Args, Parser};

use crate::broker::{self, Docker, Installation, Series, Source};
use crate::process::show;
use crate::workspace;

/// Development tasks for rehop
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a broker, and watch a few orders being retried, parked and replayed
    Demo(BrokerArguments),
    /// Measure rehop beside its baselines
    Bench(crate::bench::Arguments),
    /// Package the crates, then install and use them outside the checkout
    Package,
    /// Check the licences and sources of the dependencies
    Deny,
    /// Check that the libraries break no user of the last release
    Semver,
    /// Start a broker and run the tests
    Test(test::Arguments),
    /// Start a broker, print its addresses, and keep it until Ctrl-C
    Broker(BrokerArguments),
    /// Run traffic under faults on three nodes, and account for every message
    #[command(disable_help_flag = true)]
    Chaos {
        /// Build with optimisations
        #[arg(long)]
        release: bool,
        /// See `cargo xtask chaos --help`
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<OsString>,
    },
    /// Run rehop on seeded vhosts with a history, and account for every message
    #[command(disable_help_flag = true)]
    Generator {
        /// See `cargo xtask generator --help`
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<OsString>,
    },
    /// Build a RabbitMQ image without a registry, and print its name for REHOP_RABBITMQ_IMAGE
    StandIn {
        /// The RabbitMQ series, such as 3.13
        #[arg(long, value_name = "SERIES")]
        rabbitmq: Option<Series>,
    },
}

#[derive(Args)]
struct SourceArgument {
    /// Where the broker comes from
    #[arg(long = "broker", env = "REHOP_TEST_BROKER", default_value = "auto")]
    source: Source,
}

#[derive(Args)]
struct BrokerArguments {
    /// The RabbitMQ series, such as 3.13
    #[arg(long, value_name = "SERIES")]
    rabbitmq: Option<Series>,
    #[command(flatten)]
    from: SourceArgument,
}

/// Runs the task that the command line names.
pub fn run() -> Result<()> {
    match Task::parse() {
        Task::Demo(arguments) => demo(&arguments),
        Task::Bench(arguments) => crate::bench::run(&arguments),
        Task::Package => crate::package::run(),
        Task::Deny => crate::package::deny(),
        Task::Semver => crate::semver::run(),
        Task::Test(arguments) => test::run(&arguments),
        Task::Broker(arguments) => keep_broker(&arguments),
        Task::Chaos { release, arguments } => {
            let program = workspace::build_program("chaos", release)?;
            Err(Command::new(program).args(arguments).exec().into())
        }
        Task::Generator { arguments } => {
            let program = workspace::build_program("generator", false)?;
            Err(Command::new(program).args(arguments).exec().into())
        }
        Task::StandIn { rabbitmq } => {
            Docker::find()?;
            println!("{}", broker::stand_in(&Installation::of(rabbitmq)?)?);
            Ok(())
        }
    }
}

fn demo(arguments: &BrokerArguments) -> Result<()> {
    let program = workspace::build_program("demo", false)?;
    let broker = arguments.from.source.choose(arguments.rabbitmq)?;
    show(Command::new(program).envs(broker.endpoints().variables()))
}

fn keep_broker(arguments: &BrokerArguments) -> Result<()> {
    let broker = arguments.from.source.choose(arguments.rabbitmq)?;
    if matches!(broker, broker::Chosen::Given(_)) {
        eprintln!("Nothing to start. Add `--broker docker` or `--broker native` for another.");
        return Ok(());
    }
    let endpoints = broker.endpoints();
    println!("export REHOP_URL={}", endpoints.url);
    println!("export REHOP_MANAGEMENT_URL={}", endpoints.management_url);
    for (name, value) in endpoints.variables() {
        println!("export {name}={value}");
    }
    eprintln!("Ready. Ctrl-C stops the broker and deletes its data.");
    loop {
        std::thread::park();
    }
}
