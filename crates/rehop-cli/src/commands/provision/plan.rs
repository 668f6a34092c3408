use super::target::{self, Target};
use crate::{
    exit::{Exit, Result},
    terminal::print_json,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop plan rehop.yaml
  rehop plan topology/ --exit-code     # a drift check
  rehop plan rehop.yaml --migrate      # what `apply --migrate` would do

Exits 1 if there is a conflict, for which an apply would change nothing.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Exit 3 if the broker differs from the files
    #[arg(long)]
    exit_code: bool,

    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> Result {
    let (provisioner, topologies) = args.target.load()?;
    let mut plans = Vec::new();
    for topology in &topologies {
        plans.push(provisioner.plan(topology).await.map_err(target::explain)?);
    }
    if args.target.json {
        print_json(&serde_json::json!({ "vhosts": plans }))?;
    } else {
        target::print(&plans.iter().collect::<Vec<_>>())?;
    }
    Ok(if plans.iter().any(|plan| !plan.conflicts().is_empty()) {
        Exit::Failed
    } else if args.exit_code && plans.iter().any(|plan| plan.has_drift()) {
        Exit::Changes
    } else {
        Exit::Done
    })
}
