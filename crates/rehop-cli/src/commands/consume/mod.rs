//! `consume`: the middleware around any program.

mod handler;
mod hooks;
mod probes;

use std::{
    ffi::OsString,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use rehop_consumer::{Consumer, Halt, Queue};
use tokio_util::sync::CancellationToken;

use crate::{
    broker_args::BrokerArgs,
    exit::{Error, Exit, Result},
    terminal, topology_args,
};
use handler::{Handler, HandlerArgs};
use hooks::Hooks;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Hand each message to an HTTP service or a program, with retries and parking
    #[command(after_help = AFTER_HELP)]
    Consume(Consume),
}

const AFTER_HELP: &str = "\
With --http, each message is a POST to http://, https:// or unix:SOCKET. A 2xx acks, 422 parks at once,
429 or 503 with Retry-After defers, and any other answer retries.

A program gets the body on standard input, and the rest in variables such as REHOP_ATTEMPT (from 1),
REHOP_ROUTING_KEY, REHOP_MESSAGE_ID and REHOP_HEADERS (JSON). Exit 0 acks, 65 parks at once, and any
other retries. The end of standard error is the error text. JSON at $REHOP_RESULT can say more.

Examples:
  rehop consume orders -f rehop.yaml --http http://127.0.0.1:8000/orders --concurrency 16
  rehop consume orders -f rehop.yaml -- python3 ship.py
  rehop consume orders refunds -f rehop.yaml --concurrency 8 --listen 127.0.0.1:9419 -- ./handle";

#[derive(Debug, clap::Args)]
pub(crate) struct Consume {
    /// The work queues
    #[arg(required = true, value_name = "QUEUE")]
    queues: Vec<String>,

    /// The topology file or folder; may be repeated
    #[arg(short, long = "file", required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// How many messages are handled at once, for each queue
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,

    /// How many unsettled messages to hold [default: twice the concurrency; with --http, at least 16]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    prefetch: Option<u16>,

    /// Hand over at most this many messages a second, for each queue
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,

    /// End a call that takes longer, and count the attempt as failed
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = terminal::duration)]
    timeout: Duration,

    /// How long a shutdown waits for the messages that are held
    #[arg(long, default_value = "20s", value_name = "DURATION", value_parser = terminal::duration)]
    shutdown_timeout: Duration,

    /// Keep trying this long if the broker cannot be reached at the start
    #[arg(long, default_value = "0s", value_name = "DURATION", value_parser = terminal::duration)]
    wait_for_broker: Duration,

    /// The name in failure records and in the broker's list of connections
    #[arg(long)]
    name: Option<String>,

    /// Take the message's id from this header
    #[arg(long, value_name = "HEADER")]
    id_header: Option<String>,

    /// Serve /healthz and /metrics at this address, such as 127.0.0.1:9419
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,

    /// Run this when a message is parked, with the failure record as JSON on standard input
    #[arg(long, value_name = "PROGRAM")]
    on_park: Option<OsString>,

    /// Run this at a halt, with the reason as JSON on standard input
    #[arg(long, value_name = "PROGRAM")]
    on_halt: Option<OsString>,

    #[command(flatten)]
    handler: HandlerArgs,

    #[command(flatten)]
    broker: BrokerArgs,
}

impl Command {
    pub(crate) async fn run(self) -> Result {
        let Self::Consume(consume) = self;
        consume.run().await
    }
}

impl Consume {
    async fn run(self) -> Result {
        let audience = rehop_model::Audience::Consumer(self.queues.clone());
        let loader = topology_args::loader(&self.files)?.for_audience(audience);
        let topologies = loader
            .load_all()
            .map_err(|error| topology_args::report(&error))?;
        crate::log::never_wait()?;
        let handler = self.handler.handler(self.broker.tls()?)?;
        let hooks = Hooks::new(self.on_park.as_ref(), self.on_halt.as_ref())?;
        let stop = terminal::stop_on_signal()?;
        let final_halt = Arc::new(OnceLock::new());

        let mut consumer = Consumer::new(self.broker.broker(None)?)
            .shutdown_timeout(self.shutdown_timeout)
            .wait_for_broker(self.wait_for_broker);
        if let Some(name) = &self.name {
            consumer = consumer.name(name);
        }
        for name in &self.queues {
            let queue = self.configure(
                Queue::from_topologies(&topologies, name)?,
                &handler,
                &hooks,
                &stop,
                &final_halt,
            );
            consumer = consumer.add(queue, handler.for_queue(name, self.timeout)?, None);
        }
        if let Some(address) = self.listen {
            probes::serve(address, consumer.handle()).await?;
        }

        let outcome = consumer.run_until(stop.cancelled()).await;
        hooks.finish().await;
        outcome.map_err(|error| match error {
            rehop_consumer::Error::Setting { .. } => Error::usage(error.to_string()),
            error => error.into(),
        })?;
        match final_halt.get() {
            None => Ok(Exit::Done),
            Some(halt) if halt.is_for_order() => Err(Error::new(halt.to_string()).help(
                "it was handed back to the queue, and its errors are in the log above; fix the cause, and start again",
            )),
            Some(halt) => Err(Error::new(halt.to_string()).help(format!(
                "the rest is still in the queue; see why with `rehop parked groups {}`, fix the cause, and start again",
                halt.queue
            ))),
        }
    }

    fn configure(
        &self,
        mut queue: Queue,
        handler: &Handler,
        hooks: &Hooks,
        stop: &CancellationToken,
        final_halt: &Arc<OnceLock<Halt>>,
    ) -> Queue {
        if let Some(header) = &self.id_header {
            queue = queue.id_header(header);
        }
        if let Some(prefetch) = self.prefetch.or(handler
            .prefetch(self.concurrency)
            .filter(|_| !queue.has_order()))
        {
            queue = queue.prefetch(prefetch);
        }
        if let Some(rate) = self.rate {
            queue = queue.rate_limit(rate);
        }
        let (park_hooks, halt_hooks, stop, final_halt) = (
            hooks.clone(),
            hooks.clone(),
            stop.clone(),
            final_halt.clone(),
        );
        queue
            .concurrency(self.concurrency)
            .timeout(self.timeout)
            .on_park(move |message, record| park_hooks.parked(message, record))
            .on_halt(move |halt| {
                halt_hooks.halted(halt);
                if halt.policy.probe_after().is_none() {
                    let _ = final_halt.set(halt.clone());
                    stop.cancel();
                }
            })
    }
}
