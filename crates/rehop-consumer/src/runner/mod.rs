//! The consumer that owns its connections.

mod halt_sign;
mod held;
mod machine;
mod role;
mod session;
mod subscription;
mod supervisor;

use std::{fmt, sync::Arc, time::Duration};

use futures::future::try_join_all;
use rehop_broker::Broker;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tower::{Service, ServiceExt, util::BoxCloneService};

use crate::{
    Error, Handle, HandlerError, Message, Outbox, Queue, Signals,
    engine::{self, default_consumer_name},
    handling::{self, Handling},
    mover::Mover,
};
use session::Context;

/// The bytes of bodies in memory that wait for a handler, shared out among the queues.
const WAITING_BYTES: usize = 8 << 20;
/// The same, for those that are being handled or moved.
const ACTIVE_BYTES: usize = 48 << 20;

/// Consumes one or more queues until it is told to stop, reconnecting as often as it must.
pub struct Consumer {
    broker: Broker,
    name: String,
    shutdown_timeout: Duration,
    start_timeout: Duration,
    queues: Vec<(Queue, Handling, Option<Outbox>)>,
    handle: Handle,
    repeated_queue: Option<String>,
}

impl Consumer {
    /// A consumer with no queues yet.
    pub fn new(broker: Broker) -> Self {
        Self {
            broker,
            name: default_consumer_name(),
            shutdown_timeout: Duration::from_secs(20),
            start_timeout: Duration::ZERO,
            queues: Vec::new(),
            handle: Handle::default(),
            repeated_queue: None,
        }
    }

    /// Adds a queue and its handler: a [`Handler`](crate::Handler), or any tower service.
    #[must_use]
    pub fn queue<S>(self, queue: Queue, handler: S) -> Self
    where
        S: Service<Message, Response = (), Error: Into<HandlerError>, Future: Send + 'static>
            + Clone
            + Send
            + 'static,
    {
        let service = BoxCloneService::new(handler.map_err(Into::into));
        self.add(queue, Handling::Each(handling::always(service)), None)
    }

    /// Adds a queue. `outbox` takes its handlers' follow-ups in place of the broker.
    #[doc(hidden)]
    #[must_use]
    pub fn add(mut self, mut queue: Queue, handling: Handling, outbox: Option<Outbox>) -> Self {
        if !self.handle.add(&queue.name) {
            self.repeated_queue = Some(queue.name.clone());
        }
        queue.batch_size = handling.limits().size;
        self.queues.push((queue, handling, outbox));
        self
    }

    /// The queues that were added, if they are fit to run.
    #[doc(hidden)]
    pub fn queues(&self) -> Result<impl Iterator<Item = (&Queue, &Handling)>, Error> {
        match &self.repeated_queue {
            Some(queue) => Err(Error::Setting {
                queue: queue.clone(),
                problem: "it was added twice; raise its concurrency instead",
            }),
            None if self.queues.is_empty() => Err(Error::NoQueues),
            None => Ok(self
                .queues
                .iter()
                .map(|(queue, handling, _)| (queue, handling))),
        }
    }

    /// The name in failure records and in the broker's list of connections. By default it is the
    /// program's name and process id.
    #[must_use]
    pub fn name(self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self
        }
    }

    /// How long a shutdown waits for the messages that the consumer holds; 20 seconds by default.
    /// Handlers that are still running are then dropped, and their messages are delivered again.
    #[must_use]
    pub fn shutdown_timeout(self, timeout: Duration) -> Self {
        Self {
            shutdown_timeout: timeout.min(rehop_core::duration::MAX_TTL),
            ..self
        }
    }

    /// Keeps trying this long if the broker cannot be reached at the start. By default that is an
    /// error at once, as wrong credentials and a missing queue always are.
    #[must_use]
    pub fn wait_for_broker(self, timeout: Duration) -> Self {
        Self {
            start_timeout: timeout,
            ..self
        }
    }

    /// For readiness probes, to pause, and to resume.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs until Ctrl-C or SIGTERM, and then shuts down gracefully.
    pub async fn run(self) -> Result<(), Error> {
        let mut signals = Signals::listen().map_err(Error::Signals)?;
        self.run_until(signals.next()).await
    }

    /// Runs until `stop` completes, such as a token's `cancelled()`, and then shuts down gracefully.
    ///
    /// It fails only at the start. Once every queue has been found, it rides out whatever happens,
    /// unless the address comes to lead to LavinMQ, or a handler's [service fails](Error::ServiceFailed).
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        self.queues().map(drop)?;
        let token = CancellationToken::new();
        let (count, mut queues) = (self.queues.len(), Vec::new());
        for (queue, handling, outbox) in self.queues {
            let broker = engine::resolve(&queue, &self.broker)?;
            let mover = Mover::new(queue, &self.name, self.handle.clone(), &broker, outbox);
            queues.push(Context {
                engine: mover.engine.clone(),
                mover: Arc::new(mover),
                handling,
                last_probe: Default::default(),
                broker,
                stop: token.clone(),
                shutdown_timeout: self.shutdown_timeout,
                waiting_bytes: WAITING_BYTES / count,
                active_bytes: ACTIVE_BYTES / count,
            });
        }

        let mut stop = std::pin::pin!(stop);
        let starts: Vec<_> = queues
            .iter()
            .map(|context| supervisor::start(context, self.start_timeout))
            .collect();
        let connections = tokio::select! {
            connections = try_join_all(starts) => connections?,
            () = &mut stop => return Ok(()),
        };
        let mut running = JoinSet::new();
        for (context, connection) in queues.into_iter().zip(connections) {
            running.spawn(supervisor::run(context, connection));
        }
        let mut outcome = Ok(());
        loop {
            tokio::select! {
                () = &mut stop, if !token.is_cancelled() => token.cancel(),
                ended = running.join_next() => match ended {
                    None => return outcome,
                    Some(Ok(ended)) => {
                        outcome = outcome.and(ended);
                        token.cancel();
                    }
                    Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                    Some(Err(_)) => token.cancel(),
                },
            }
        }
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("broker", &self.broker)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
