//! `cargo xtask bench`: builds the package in `bench/`, and gives it a broker.

use std::process::Command;

use anyhow::{Result, ensure};
use clap::Args;

use crate::broker::{Endpoints, Installation, Native, Series};
use crate::process::show;
use crate::tools::Tools;
use crate::workspace::{bare_cargo, root, target_folder};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The rows to measure, such as `success retry`; all but console-million by default
    rows: Vec<String>,
    /// How often each contender runs; each row has its own default
    #[arg(long)]
    runs: Option<u16>,
    /// Print every sample, as JSON
    #[arg(long)]
    json: bool,
    /// The RabbitMQ series, such as 3.13
    #[arg(long, value_name = "SERIES")]
    rabbitmq: Option<Series>,
    /// How many dead letters a quorum queue may have in flight; RabbitMQ's default is 32
    #[arg(long, value_name = "MESSAGES")]
    dead_letter_prefetch: Option<u16>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let given = Endpoints::from_environment()?;
    ensure!(
        given.is_none()
            || (arguments.rabbitmq.is_none() && arguments.dead_letter_prefetch.is_none()),
        "REHOP_TEST_URL names a broker, so its version and settings cannot be chosen: unset it"
    );
    let package = root().join("bench");
    let target = package.join("target");
    let mut build = bare_cargo();
    build.current_dir(&package);
    show(
        build
            .args(["build", "--release", "--target-dir"])
            .arg(&target),
    )?;

    let mut tools = Vec::new();
    let runs_rehop = |row: &String| {
        ["http", "replay", "depth"].contains(&row.as_str()) || row.starts_with("console")
    };
    if arguments.rows.is_empty() || arguments.rows.iter().any(runs_rehop) {
        show(
            bare_cargo()
                .args(["build", "--locked", "--release", "--package", "rehop-cli"])
                .current_dir(root()),
        )?;
        tools = Tools::find_or_install()?.environment;
        tools.push((
            "REHOP_BENCH_CLI",
            target_folder()?.join("release/rehop").into(),
        ));
    }

    let (endpoints, _broker) = match given {
        Some(endpoints) => (endpoints, None),
        None => {
            let broker = start_broker(arguments)?;
            (broker.endpoints(), Some(broker))
        }
    };
    show(
        Command::new(target.join("release/rehop-bench"))
            .args(&arguments.rows)
            .args(arguments.runs.map(|runs| format!("--runs={runs}")))
            .args(arguments.json.then_some("--json"))
            .envs(tools)
            .envs(endpoints.variables()),
    )
}

/// A broker that samples its statistics as seldom as a stock one. The tests' brokers do it ten
/// times as often, which with thousands of queues is much of their work.
fn start_broker(arguments: &Arguments) -> Result<Native> {
    let installation = Installation::of(arguments.rabbitmq)?;
    let broker = Native::start(installation, "collect_statistics_interval = 5000")?;
    // Neither has a key in rabbitmq.conf, and each is read when a queue starts.
    let settings = [
        ("quorum_tick_interval", Some(5000)),
        (
            "dead_letter_worker_consumer_prefetch",
            arguments.dead_letter_prefetch,
        ),
    ];
    for (name, value) in settings {
        if let Some(value) = value {
            broker.ctl(&[
                "eval",
                &format!("application:set_env(rabbit, {name}, {value})."),
            ])?;
        }
    }
    Ok(broker)
}
