use std::{path::PathBuf, time::Duration};

use rehop_core::headers;
use rehop_topology::{Envelope, Router, Topology, objects::Value};

use super::inputs::{Inputs, VersionArg};
use crate::{
    exit::{Error, Exit, Result},
    terminal::{self, say},
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop route -f rehop.yaml --exchange shop.events --key order.created
  rehop route -f definitions.json --exchange reports --header format=pdf --header pages:=12
  rehop route -f rehop.yaml --scheduler reminders --delay 90s

Exits 1 if the message reaches no queue.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A topology file, a folder of them, or a definitions file; - is standard input
    #[arg(short, long = "file", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// The exchange [default: the default exchange, which takes a queue's name as the key]
    #[arg(long, default_value = "", hide_default_value = true)]
    exchange: String,

    /// The routing key
    #[arg(long, default_value = "", hide_default_value = true, required_unless_present_any = ["exchange", "scheduler"])]
    key: String,

    /// A header, as NAME=TEXT or NAME:=JSON
    #[arg(long = "header", value_name = "NAME=TEXT", value_parser = header)]
    headers: Vec<(String, Value)>,

    /// Send it through this scheduler of the topology file
    #[arg(
        long,
        value_name = "NAME",
        requires = "delay",
        conflicts_with = "exchange"
    )]
    scheduler: Option<String>,

    /// How long the scheduler holds it, such as 90s
    #[arg(long, value_parser = terminal::duration, requires = "scheduler")]
    delay: Option<Duration>,

    /// The vhost, where the files have several
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,

    #[command(flatten)]
    version: VersionArg,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result {
    let inputs = Inputs::read(&args.files);
    let vhosts = inputs.vhosts(args.vhost.as_deref())?;
    let [vhost] = &vhosts[..] else {
        let names: Vec<_> = vhosts.iter().filter_map(|vhost| vhost.name).collect();
        return Err(Error::usage(format!(
            "the files have several vhosts: {}",
            names.join(", ")
        ))
        .help("choose one with --vhost"));
    };
    let version = args.version.or(vhost.version);
    let router = match vhost.topology {
        Some(topology) => Router::for_topology(topology, version),
        None => Router::new(vhost.objects, version),
    };
    let bare = match args.scheduler.zip(args.delay) {
        Some((scheduler, delay)) => scheduled(vhost.topology, &scheduler, delay, &args.key)?,
        None => Envelope::new(args.exchange, args.key),
    };
    if !router.has_exchange(bare.exchange()) {
        return Err(
            Error::new(format!("there is no exchange `{}`", bare.exchange()))
                .help("`rehop graph` shows the exchanges"),
        );
    }
    let message = (args.headers.into_iter()).fold(bare, |message, (name, value)| {
        message.with_header(name, value)
    });
    let trace = router.trace(&message);
    match args.json {
        true => terminal::print_json(&trace)?,
        false => say!("{trace}")?,
    }
    Ok(Exit::failed_if(!trace.is_delivered()))
}

fn scheduled(
    topology: Option<&Topology>,
    name: &str,
    delay: Duration,
    key: &str,
) -> Result<Envelope> {
    let scheduler = topology
        .and_then(|topology| topology.scheduler(name))
        .ok_or_else(|| {
            Error::new(format!("there is no scheduler `{name}`"))
                .help("name one from `schedulers:` in a topology file")
        })?;
    let table = scheduler.cascade().headers(delay)?;
    let texts = (table.inner().iter())
        .filter_map(|(name, value)| Some((name.as_str(), headers::as_text(value)?)));
    Ok(
        texts.fold(Envelope::new(name, key), |message, (name, text)| {
            message.with_header(name, text)
        }),
    )
}

fn header(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text
        .split_once('=')
        .ok_or("write NAME=TEXT, or NAME:=JSON")?;
    match name.strip_suffix(':') {
        Some(name) => serde_json::from_str(value)
            .map(|value| (name.to_owned(), value))
            .map_err(|error| format!("what follows := is not JSON: {error}")),
        None => Ok((name.to_owned(), value.into())),
    }
}
