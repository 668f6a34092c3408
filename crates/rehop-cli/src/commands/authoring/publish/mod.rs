mod input;
mod outcome;

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use rehop_broker::{Envelope, Sender, TraceContext};
use rehop_core::{headers, schedule::Cascade};
use rehop_topology::{Scheduler, Topology, objects::Destination};
use tokio::sync::mpsc;

use self::outcome::Outcome;
use crate::{
    broker_args::BrokerArgs,
    exit::{Error, Result},
    terminal::{self, note},
    topology_args,
};

const CONNECTION_NAME: &str = "rehop publish";

pub(crate) const EXAMPLES: &str = "\
Examples:
  echo '{\"id\": 1}' | rehop publish --exchange shop.events --key order.created
  rehop publish --exchange shop.events --key order.created --lines < orders.jsonl
  rehop publish -f rehop.yaml --scheduler reminders --delay 90s --key cart.left < cart.json

Messages are persistent and confirmed. One that no queue takes exits 1.
TRACEPARENT and TRACESTATE in the environment become the message's trace context.";

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("route").args(["exchange", "key", "scheduler"]).required(true).multiple(true)))]
#[command(group(clap::ArgGroup::new("time").args(["delay", "at"]).requires("scheduler")))]
pub(crate) struct Args {
    /// The exchange, or a fixed delay; without one, --key names a queue
    #[arg(long, short)]
    exchange: Option<String>,

    /// The routing key
    #[arg(long, short)]
    key: Option<String>,

    /// A text header; repeat it for more
    #[arg(long, short = 'H', value_name = "NAME=VALUE", value_parser = header)]
    header: Vec<(String, String)>,

    /// The message's id; without one, a UUID
    #[arg(long, value_name = "ID", conflicts_with = "lines")]
    message_id: Option<String>,

    /// The body's media type, such as application/json
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,

    /// Publish each line that is not empty as a message, and stop at the first failure
    #[arg(long)]
    lines: bool,

    /// Hold the message in this scheduler of the topology file
    #[arg(long, value_name = "NAME", requires_all = ["file", "time"])]
    scheduler: Option<String>,

    /// How long the scheduler holds it, such as 90s
    #[arg(long, value_name = "DURATION", value_parser = terminal::duration)]
    delay: Option<Duration>,

    /// When it is due, with an offset, such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time)]
    at: Option<SystemTime>,

    /// The topology file or folder, for its vhost and its schedulers; repeat it for more
    #[arg(long, short, value_name = "FILE")]
    file: Vec<PathBuf>,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    broker: BrokerArgs,
}

impl Args {
    pub(crate) async fn run(self) -> Result {
        if self.file.iter().any(|file| file.as_os_str() == "-") {
            return Err(Error::usage(
                "standard input holds the message, so it cannot hold the topology too",
            )
            .help("give -f a file"));
        }
        let topology = (!self.file.is_empty())
            .then(|| topology_args::load_one(&self.file))
            .transpose()?;
        let cascade = self.cascade(topology.as_ref())?;
        let broker = self
            .broker
            .broker(topology.as_ref().and_then(Topology::vhost))?;
        // The sender would wait for a broker that is not there; a command says so at once.
        broker.connect(CONNECTION_NAME).await?.close().await;
        let trace = trace_context();
        let sender = Sender::new(broker, CONNECTION_NAME).with_trace_source(move || trace.clone());

        let stop = terminal::stop_on_signal()?;
        let (sendings, mut in_flight) = mpsc::channel(1024);
        let sending = async {
            let sendings = sendings;
            let mut bodies = input::bodies(self.lines);
            while let Some((line, body)) = bodies.recv().await.transpose()? {
                let Ok(place) = sendings.reserve().await else {
                    break;
                };
                place.send((line, sender.enqueue(self.envelope(cascade, body)).await));
            }
            Ok::<_, Error>(())
        };
        let confirming = async {
            let mut outcome = Outcome::new(self.lines);
            while let Some((line, sending)) = in_flight.recv().await {
                if !outcome.record(line, sending.await) {
                    stop.cancel();
                }
            }
            outcome
        };
        let (read, outcome) = tokio::join!(stop.run_until_cancelled(sending), confirming);
        sender.close().await;
        outcome.finish(self.json, read)
    }

    fn cascade<'a>(&self, topology: Option<&'a Topology>) -> Result<Option<&'a Cascade>> {
        let Some((name, topology)) = self.scheduler.as_ref().zip(topology) else {
            return Ok(None);
        };
        let Some(scheduler) = topology.scheduler(name) else {
            let names: Vec<_> = topology.schedulers().map(Scheduler::name).collect();
            let help = match topology.delay(name) {
                Some(_) => {
                    format!("it is a fixed delay; publish with --exchange {name}, and no --delay")
                }
                None if names.is_empty() => {
                    "add one under `schedulers`, and apply the file".to_owned()
                }
                None => format!("it has: {}", names.join(", ")),
            };
            return Err(Error::usage(format!("the topology has no scheduler `{name}`")).help(help));
        };
        if self
            .exchange
            .as_ref()
            .is_some_and(|exchange| *scheduler.target() != Destination::Exchange(exchange.clone()))
        {
            return Err(Error::usage(format!(
                "--exchange is not the target of the scheduler `{name}`"
            ))
            .help("leave --exchange out; the topology file names the target"));
        }
        let until = self
            .at
            .and_then(|at| at.duration_since(SystemTime::now()).ok());
        let checked = scheduler
            .cascade()
            .check(self.delay.or(until).unwrap_or_default());
        checked.map_err(|error| {
            Error::from(error).help("shorten the delay, or raise `max` and apply the file")
        })?;
        Ok(Some(scheduler.cascade()))
    }

    fn envelope(&self, cascade: Option<&Cascade>, body: Vec<u8>) -> Envelope {
        let key = self.key.as_deref().unwrap_or_default();
        let mut envelope = match (cascade, self.at) {
            (None, _) => Envelope::new(self.exchange.as_deref().unwrap_or_default(), key, body),
            (Some(cascade), Some(at)) => Envelope::via(cascade, key, body).at(at),
            (Some(cascade), None) => {
                Envelope::via(cascade, key, body).after(self.delay.unwrap_or_default())
            }
        };
        for (name, value) in &self.header {
            envelope = envelope.with_header(name, value);
        }
        if let Some(id) = &self.message_id {
            envelope = envelope.with_message_id(id);
        }
        if let Some(content_type) = &self.content_type {
            envelope = envelope.with_content_type(content_type);
        }
        envelope
    }
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        None | Some(("", _)) => Err("write NAME=VALUE"),
        Some((name, _)) if headers::is_from_rehop(name) || headers::is_from_broker(name) => {
            Err("only rehop and the broker set this header")
        }
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
    }
}

fn time(text: &str) -> Result<SystemTime, &'static str> {
    let time = text
        .parse::<jiff::Timestamp>()
        .ok()
        .and_then(|time| time.try_into().ok());
    time.ok_or("write a date, a time and an offset, such as 2030-01-31T09:00:00+01:00")
}

fn trace_context() -> Option<TraceContext> {
    let parent = std::env::var("TRACEPARENT")
        .ok()
        .filter(|parent| !parent.is_empty())?;
    let context = TraceContext::new(&parent)
        .inspect_err(|error| note!("ignoring TRACEPARENT: {error}"))
        .ok()?;
    Some(context.with_state(std::env::var("TRACESTATE").unwrap_or_default()))
}
