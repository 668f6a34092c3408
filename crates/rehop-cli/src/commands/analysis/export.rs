use std::path::PathBuf;

use rehop_broker::management::Management;
use rehop_core::BrokerVersion;
use rehop_core::text::{escape, escape_json};
use rehop_topology::{Definitions, Export, Topology, objects::Objects};

use super::{import, inputs};
use crate::{
    broker_args::BrokerArgs,
    exit::{Error, Exit, Result},
    terminal::{note, say},
    topology_args,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop export --url amqp://guest:guest@localhost/shop > rehop.yaml
  rehop export --all-vhosts > everything.yaml
  rehop export --definitions -f rehop.yaml > definitions.json

Reading a broker takes its management API. With -f, no broker is needed.";

/// The vhost that a broker has from the start.
const DEFAULT_VHOST: &str = "/";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Write a definitions.json, for a broker to import or load at boot
    #[arg(long)]
    definitions: bool,

    /// Take the topology from this file or folder, and not from a broker
    #[arg(short, long = "file", value_name = "FILE", requires = "definitions")]
    files: Vec<PathBuf>,

    /// The vhost [default: the URL's; with -f, each file's own, or else /]
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,

    /// Every vhost that the user can see
    #[arg(long, conflicts_with_all = ["vhost", "files"])]
    all_vhosts: bool,

    #[command(flatten)]
    broker: BrokerArgs,
}

pub(crate) async fn run(args: Args) -> Result {
    let wanted = args.vhost.as_deref();
    if !args.files.is_empty() {
        let topologies =
            inputs::select(topology_args::load_all(&args.files)?, wanted, |topology| {
                topology.vhost()
            })?;
        for (name, _) in topologies.iter().flat_map(Topology::external_exchanges) {
            note!(
                "warning: the external exchange `{}` must exist before these definitions are loaded",
                escape(name)
            );
        }
        let named = topologies.iter().map(|topology| {
            (
                topology.vhost().or(wanted).unwrap_or(DEFAULT_VHOST),
                topology.objects(),
            )
        });
        return print_definitions(named);
    }

    let management = Management::new(&args.broker.broker(wanted)?, args.broker.management_url())?;
    let names = match args.all_vhosts {
        true => management.vhosts().await?,
        false if management.vhost_exists().await? => vec![management.vhost().to_owned()],
        false => {
            return Err(Error::new(format!(
                "there is no vhost `{}` that this user can see",
                management.vhost()
            ))
            .help("check the end of the URL, or --vhost"));
        }
    };
    let mut vhosts = Vec::new();
    for name in &names {
        vhosts.push((name.as_str(), read(&management.with_vhost(name)).await?));
    }
    if args.definitions {
        for (name, objects) in &mut vhosts {
            let notes;
            (*objects, notes) = Export::topology_of(objects);
            (notes.iter()).for_each(|text| import::warn(Some(name), &escape(text)));
        }
        note!(
            "warning: users, shovels, federation upstreams and vhost settings are not read; \
             `rabbitmqctl export_definitions` writes those too"
        );
        return print_definitions(vhosts.iter().map(|(name, objects)| (*name, objects)));
    }
    // The oldest that it may be, for which the fewest keys are dropped.
    let version = BrokerVersion::possible(management.overview().await?.version.parse().ok())[0];
    let exports = vhosts
        .iter()
        .map(|(name, objects)| (Some(*name), Export::new(Some(name), objects, version)));
    import::print(&exports.collect::<Vec<_>>())
}

/// The objects keep their owner marks, so that a restored vhost can still be pruned.
async fn read(management: &Management) -> Result<Objects> {
    let (listed, objects) = (
        management.queues().await?,
        management.marked_objects().await?,
    );
    let unread = (listed.iter()).filter(|queue| !objects.queues.contains_key(&queue.name));
    let names: Vec<_> = unread.map(|queue| escape(&queue.name)).collect();
    if !names.is_empty() {
        let text = format!(
            "exclusive or plugin queues are left out: `{}`",
            names.join("`, `")
        );
        import::warn(Some(management.vhost()), &text);
    }
    Ok(objects)
}

fn print_definitions<'a>(vhosts: impl Iterator<Item = (&'a str, &'a Objects)>) -> Result {
    let text = Definitions::write(vhosts.map(|(name, objects)| (Some(name), objects)));
    say!("{}", escape_json(text).trim_end())?;
    Ok(Exit::Done)
}
