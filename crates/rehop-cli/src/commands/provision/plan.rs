use rehop_topology::Plan;

use super::{
    markdown,
    target::{self, Target},
};
use crate::{
    exit::{Exit, Result},
    terminal::{print_json, say},
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop plan rehop.yaml
  rehop plan topology/ --exit-code     # a drift check
  rehop plan rehop.yaml --migrate      # what `apply --migrate` would do
  rehop plan topology/ --format markdown    # for a pull request

Exits 1 if there is a conflict, for which an apply would change nothing.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Exit 3 if the broker differs from the files
    #[arg(long)]
    exit_code: bool,

    /// How to print it
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,

    #[command(flatten)]
    target: Target,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

pub(crate) async fn run(args: Args) -> Result {
    let (provisioner, topologies) = args.target.load()?;
    let mut plans = Vec::new();
    for topology in &topologies {
        plans.push(provisioner.plan(topology).await.map_err(target::explain)?);
    }
    let id = Plan::id_of(&plans);
    let text = || args.target.text(&Vec::from_iter(&plans), &topologies);
    match if args.target.json {
        Format::Json
    } else {
        args.format
    } {
        Format::Text => target::print(&format!("{}\nPlan id: {id}", text()))?,
        Format::Json => print_json(&serde_json::json!({ "id": id, "vhosts": plans }))?,
        Format::Markdown => say!("{}", markdown::render(&text(), &id))?,
    }
    Ok(if plans.iter().any(|plan| !plan.conflicts().is_empty()) {
        Exit::Failed
    } else if args.exit_code && plans.iter().any(|plan| plan.has_drift()) {
        Exit::Changes
    } else {
        Exit::Done
    })
}
