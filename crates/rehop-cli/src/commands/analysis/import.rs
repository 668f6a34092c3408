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
  rehop import manifests/ > rehop.yaml
  kubectl get queues,exchanges,bindings.rabbitmq.com -o yaml | rehop import -

Every queue stays as it is. Users, permissions, shovels and federation upstreams are never written.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A RabbitMQ definitions file, or files and folders of the topology operator's manifests; -
    /// is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Write only this vhost; it also names the vhost of a file that names none
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,

    /// The RabbitMQ release that the file is for; policy keys that it no longer has are left out
    #[arg(long, value_name = "VERSION", default_value_t = Checker::DEFAULT_VERSION)]
    broker_version: BrokerVersion,
}

pub(crate) fn run(args: Args) -> Result {
    let definitions = read(&args.files)?;
    let wanted = args.vhost.as_deref();
    let vhosts = inputs::select(definitions.vhosts().iter().collect(), wanted, |vhost| {
        vhost.name()
    })?;
    definitions.notes().for_each(|text| warn(None, &text));
    let mut exports = Vec::new();
    for vhost in vhosts {
        let name = vhost.name().or(wanted);
        vhost.notes().for_each(|text| warn(name, &text));
        exports.push((
            name,
            Export::new(name, vhost.objects(), args.broker_version),
        ));
    }
    print(&exports)
}

fn read(paths: &[PathBuf]) -> Result<Definitions> {
    let read = match paths {
        [file] if !file.is_dir() => {
            let (name, bytes) = inputs::read(file)?;
            Definitions::parse(name, &bytes)
        }
        _ => Definitions::of_manifests(&topology_args::loader(paths)?).ok_or_else(|| {
            Error::usage("there is no Queue, Exchange, Binding, Policy or Vhost manifest here")
                .help("check the paths; give a definitions file by itself")
        })?,
    };
    read.map_err(|error| topology_args::report(&error))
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

pub(super) fn warn(vhost: Option<&str>, text: &str) {
    match vhost {
        Some(vhost) => note!("warning: in vhost `{}`, {text}", escape(vhost)),
        None => note!("warning: {text}"),
    }
}
