//! Status, alerts and the console.

pub(super) mod error_queues;
mod print;
pub(super) mod serve;
pub(super) mod status;

use std::{path::PathBuf, time::Duration};

use rehop_broker::management::Management;
use rehop_monitor::{Monitor, Status};
use rehop_parking::{AuditLog, state_folder};

use crate::{
    broker_args::BrokerArgs,
    exit::{Error, Exit, Result},
    terminal::{self, say},
    topology_args,
};

pub(super) const ALERTS_EXAMPLES: &str = "\
Examples:
  rehop alerts -f rehop.yaml > rehop.rules.yaml
  promtool check rules rehop.rules.yaml

The rules read the metrics of `rehop serve`. Set their thresholds under `alerts` in the file.";

#[derive(Debug, clap::Args)]
pub(crate) struct Files {
    /// A topology file or a folder of them; - is standard input. Can be repeated
    #[arg(short = 'f', long = "file", value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
}

/// Which queues are watched.
#[derive(Debug, clap::Args)]
struct Scope {
    /// A topology file or a folder of them; - is standard input. Can be repeated
    #[arg(short = 'f', long = "file", value_name = "FILE")]
    paths: Vec<PathBuf>,

    /// Also find the ladders and error queues of every vhost; without a file, this is the default
    #[arg(long)]
    discover: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Watching")]
struct MonitorArgs {
    /// The pause between two readings of the counts
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = terminal::duration)]
    interval: Duration,

    /// How long a scan of a parking lot, or a comparison with the file, stays good
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = terminal::duration)]
    scan_interval: Duration,

    /// Do not scan parking lots for the ages of their messages
    #[arg(long)]
    no_scan: bool,

    /// The log of replays and discards [default: ~/.local/state/rehop/audit.jsonl]
    #[arg(long, env = "REHOP_AUDIT_LOG", value_name = "FILE")]
    audit_log: Option<PathBuf>,

    #[command(flatten)]
    broker: BrokerArgs,
}

pub(super) fn print_alerts(files: &Files) -> Result {
    let rules = rehop_monitor::prometheus_rules(&topology_args::load_all(&files.paths)?);
    say!("{}", rules.trim_end())?;
    Ok(Exit::Done)
}

/// A status in which no vhost could be read has nothing to show but the reason.
fn check_reached(status: &Status) -> Result<()> {
    let errors = status.vhosts.iter().map(|vhost| vhost.error.as_ref());
    match errors.collect::<Option<Vec<_>>>().as_deref() {
        Some([error, ..]) => Err(Error::new(*error)
            .help("the counts come from the management API: check --management-url")),
        _ => Ok(()),
    }
}

impl MonitorArgs {
    fn monitor(&self, scope: &Scope) -> Result<Monitor> {
        let topologies = match scope.paths.is_empty() {
            true => Vec::new(),
            false => topology_args::load_all(&scope.paths)?,
        };
        let broker = self.broker.broker(None)?;
        let management = Management::new(&broker, self.broker.management_url())?;
        let mut monitor = Monitor::new(&broker, &management, topologies)?
            .with_interval(self.interval)
            .with_scan_interval(self.scan_interval);
        if scope.discover || scope.paths.is_empty() {
            monitor = monitor.with_discovery();
        }
        if let Some(path) = self.audit_log() {
            monitor = monitor.with_audit_log(AuditLog::new(path));
        }
        Ok(if self.no_scan {
            monitor.without_scans()
        } else {
            monitor
        })
    }

    fn audit_log(&self) -> Option<PathBuf> {
        self.audit_log
            .clone()
            .or_else(|| Some(state_folder()?.join("audit.jsonl")))
    }
}
