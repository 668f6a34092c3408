use std::io::{self, IsTerminal};

use rehop_monitor::{Monitor, Status};

use super::{MonitorArgs, Scope, check_reached, print};
use crate::{
    exit::{Exit, Result},
    terminal::{self, say},
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop status
  rehop status -f rehop.yaml
  rehop status -f rehop.yaml --watch
  rehop status -f rehop.yaml --json | jq '.queues[] | {name, parked}'

A count that the broker has not given is shown as ?, and is null in JSON.
Exits 1 while an alert fires, or if the broker cannot be read. One look cannot tell how long a
consumer has been absent or a dead letter stuck, so those alerts stay pending: see --strict.";

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,

    /// Go on until Ctrl-C, and exit by the last status
    #[arg(long)]
    watch: bool,

    /// Print JSON; with --watch, one line for each reading
    #[arg(long)]
    json: bool,

    /// Exit 1 for a pending alert too
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    monitor: MonitorArgs,
}

pub(crate) async fn run(args: Args) -> Result {
    let monitor = args.monitor.monitor(&args.scope)?;
    if args.watch {
        return watch(monitor, &args).await;
    }
    let status = monitor.status().await;
    if args.json {
        terminal::print_json(&status)?;
    } else {
        check_reached(&status)?;
        print::status(&status)?;
    }
    Ok(verdict(&status, &args))
}

async fn watch(monitor: Monitor, args: &Args) -> Result {
    let stop = terminal::stop_on_signal()?;
    let mut watch = monitor.watch();
    let mut exit = Ok(Exit::Failed);
    while exit.is_ok()
        && let Some(status) = stop.run_until_cancelled(watch.next()).await
    {
        exit = show(&status, args).map(|()| verdict(&status, args));
    }
    watch.stop().await;
    exit
}

fn show(status: &Status, args: &Args) -> Result<()> {
    if args.json {
        return terminal::json_line(&mut io::stdout().lock(), status);
    }
    let clear = if io::stdout().is_terminal() {
        CLEAR_SCREEN
    } else {
        ""
    };
    say!("{clear}{}", status.at.strftime("%F %T UTC"))?;
    print::status(status)?;
    Ok(say!()?)
}

fn verdict(status: &Status, args: &Args) -> Exit {
    let is_quiet = if args.strict {
        status.alerts.is_empty()
    } else {
        status.firing().next().is_none()
    };
    Exit::failed_if(!is_quiet || !status.is_complete())
}
