use std::path::PathBuf;

use rehop_core::{BrokerVersion, text::escape};
use rehop_topology::{Checker, Definitions, Export};

use super::inputs;
use crate::{
    exit::{Error, Exit, Result},
    terminal::{note, say},
    topology_args,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop import definitions.json > rehop.yaml
  rabbitmqctl -q export_definitions - | rehop import - --vhost shop > shop.yaml

Every queue stays as it is. Users, permissions, shovels and federation upstreams are never written.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A RabbitMQ definitions file; - is standard input
    #[arg(value_name = "DEFINITIONS")]
    file: PathBuf,

    /// Write only this vhost; it also names the vhost of a file that names none
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,

    /// The RabbitMQ release that the file is for; policy keys that it no longer has are left out
    #[arg(long, value_name = "VERSION", default_value_t = Checker::DEFAULT_VERSION)]
    broker_version: BrokerVersion,
}

pub(crate) fn run(args: Args) -> Result {
    let (name, bytes) = inputs::read(&args.file)?;
    let definitions =
        Definitions::parse(name, &bytes).map_err(|error| topology_args::report(&error))?;
    let wanted = args.vhost.as_deref();
    let vhosts = inputs::select(definitions.vhosts().iter().collect(), wanted, |vhost| {
        vhost.name()
    })?;
    let mut exports = Vec::new();
    for vhost in vhosts {
        let name = vhost.name().or(wanted);
        for (what, count) in vhost.left_out() {
            warn(name, &format!("{} are left out: {count}", escape(what)));
        }
        exports.push((
            name,
            Export::new(name, vhost.objects(), args.broker_version),
        ));
    }
    print(&exports)
}

/// Prints one file with a document for each vhost, and their notes to standard error.
pub(super) fn print(exports: &[(Option<&str>, Export)]) -> Result {
    let documents: Vec<_> = exports.iter().map(|(_, export)| export.yaml()).collect();
    say!("{}", documents.join("---\n").trim_end())?;
    for (vhost, export) in exports {
        export.notes().iter().for_each(|text| warn(*vhost, text));
    }
    let faults: Vec<_> = exports
        .iter()
        .flat_map(|(_, export)| export.faults())
        .map(String::as_str)
        .collect();
    if faults.is_empty() {
        return Ok(Exit::Done);
    }
    Err(Error::new(format!(
        "the file was written, but cannot be applied as it is:\n{}",
        faults.join("\n")
    ))
    .help("`rehop check` on the written file shows the places"))
}

fn warn(vhost: Option<&str>, text: &str) {
    match vhost {
        Some(vhost) => note!("warning: in vhost `{}`, {text}", escape(vhost)),
        None => note!("warning: {text}"),
    }
}
