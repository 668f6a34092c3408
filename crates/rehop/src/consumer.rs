use std::{fmt, time::Duration};

use rehop_consumer::handling::{BatchLimits, Handling};

use crate::{BatchHandler, Error, Handle, Handler, Queue, Rehop, entry::other_vhost};

/// Consumes one or more queues until it is told to stop, reconnecting as often as it must.
///
/// `S` is the state that its handlers may take.
#[must_use]
pub struct Consumer<S = ()> {
    pub(crate) runner: rehop_consumer::Consumer,
    rehop: Rehop,
    state: S,
}

impl Rehop {
    /// The work queue of this name, with the file's retries and halt.
    pub fn queue(&self, name: &str) -> Result<Queue, Error> {
        Ok(Queue::from_topologies(
            std::slice::from_ref(self.topology()),
            name,
        )?)
    }

    /// A consumer with no queues yet.
    pub fn consumer(&self) -> Consumer {
        Consumer {
            runner: rehop_consumer::Consumer::new(self.broker.clone()),
            rehop: self.clone(),
            state: (),
        }
    }
}

impl<S: Clone + Send + Sync + 'static> Consumer<S> {
    /// Gives a clone of this to each call of the handlers that are added from here on.
    pub fn with_state<T: Clone + Send + Sync + 'static>(self, state: T) -> Consumer<T> {
        Consumer {
            runner: self.runner,
            rehop: self.rehop,
            state,
        }
    }

    /// Adds a queue and its handler.
    pub fn queue<Arguments>(self, queue: Queue, handler: impl Handler<S, Arguments>) -> Self {
        let handling = handler.bind(&self.state).into_handling();
        self.map(|runner| runner.add(queue, handling, None))
    }

    /// Adds a queue whose handler takes up to `size` messages at once. A batch that is not full is
    /// handled once its first message has waited for `wait`.
    pub fn batch<Arguments>(
        self,
        queue: Queue,
        size: u16,
        wait: Duration,
        handler: impl BatchHandler<S, Arguments>,
    ) -> Self {
        let handling = Handling::Batches(BatchLimits { size, wait }, handler.bind(&self.state));
        self.map(|runner| runner.add(queue, handling, None))
    }

    /// The name in failure records and in the broker's list of connections. By default it is the
    /// program's name and process id.
    pub fn name(self, name: &str) -> Self {
        self.map(|runner| runner.name(name))
    }

    /// How long a shutdown waits for the messages that the consumer holds; 20 seconds by default.
    /// Handlers that are still running are then dropped, and their messages are delivered again.
    pub fn shutdown_timeout(self, timeout: Duration) -> Self {
        self.map(|runner| runner.shutdown_timeout(timeout))
    }

    /// Keeps trying this long if the broker cannot be reached at the start. By default that is an
    /// error at once, as wrong credentials and a missing queue always are.
    pub fn wait_for_broker(self, timeout: Duration) -> Self {
        self.map(|runner| runner.wait_for_broker(timeout))
    }

    /// For readiness probes, to pause, and to resume.
    pub fn handle(&self) -> Handle {
        self.runner.handle()
    }

    /// Runs until Ctrl-C or SIGTERM, and then shuts down gracefully.
    pub async fn run(self) -> Result<(), Error> {
        self.check_vhosts()?;
        Ok(self.runner.run().await?)
    }

    /// Runs until `stop` completes, and then shuts down gracefully.
    ///
    /// Once every queue has been found, it rides out whatever happens to the broker. It fails later
    /// only if a handler is a tower service that [can take no more calls](crate::ConsumerError::ServiceFailed).
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        self.check_vhosts()?;
        Ok(self.runner.run_until(stop).await?)
    }

    /// A queue can come from another file.
    fn check_vhosts(&self) -> Result<(), Error> {
        let broker = self.rehop.broker();
        let mut vhosts = self.runner.queues()?.filter_map(|(queue, _)| queue.vhost());
        match vhosts.find(|vhost| *vhost != broker.vhost()) {
            Some(vhost) => Err(other_vhost(broker, [vhost])),
            None => Ok(()),
        }
    }

    fn map(
        mut self,
        change: impl FnOnce(rehop_consumer::Consumer) -> rehop_consumer::Consumer,
    ) -> Self {
        self.runner = change(self.runner);
        self
    }
}

impl<S> fmt::Debug for Consumer<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.runner.fmt(f)
    }
}
