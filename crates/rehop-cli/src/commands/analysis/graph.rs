use std::path::PathBuf;

use rehop_topology::Graph;

use super::inputs::{Inputs, VersionArg};
use crate::{
    exit::{Exit, Result},
    terminal::say,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop graph rehop.yaml > topology.mmd
  rehop graph definitions.json --vhost shop --format dot | dot -Tsvg > topology.svg
  rehop graph rehop.yaml --unfold";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Topology files, folders of them, definitions files or the topology operator's manifests; -
    /// is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// The language to draw in
    #[arg(long, value_enum, default_value_t = Format::Mermaid)]
    format: Format,

    /// Show each rung, level and exchange of the ladders, delays and schedulers
    #[arg(long)]
    unfold: bool,

    /// Draw only this vhost
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,

    #[command(flatten)]
    version: VersionArg,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Mermaid,
    Dot,
}

pub(crate) fn run(args: Args) -> Result {
    let inputs = Inputs::read(&args.files);
    let vhosts = inputs.vhosts(args.vhost.as_deref())?;
    let version = args
        .version
        .or(vhosts.iter().find_map(|vhost| vhost.version));
    let empty = if args.unfold {
        Graph::unfolded(version)
    } else {
        Graph::new(version)
    };
    let graph = vhosts
        .iter()
        .fold(empty, |graph, vhost| match vhost.topology {
            Some(topology) => graph.with_topology(topology),
            None => graph.with_objects(vhost.name, vhost.objects),
        });
    let text = match args.format {
        Format::Mermaid => graph.to_mermaid(),
        Format::Dot => graph.to_dot(),
    };
    say!("{}", text.trim_end())?;
    Ok(Exit::Done)
}
