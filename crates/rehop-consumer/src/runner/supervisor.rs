//! Keeps one queue consumed: a new session after each loss, and the wait during a halt.

use std::{sync::Arc, time::Duration};

use rehop_broker::{Backoff, Broker, Chain, ConnectError, Connection};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    BoxedHandler, halt_sign,
    session::{Ending, QueueSession},
};
use crate::{Error, State, engine::Engine, mover::Mover, preflight};

/// The time that a session has, after its deadline, to settle and close before it is cut.
pub(super) const CLOSING_GRACE: Duration = Duration::from_secs(5);
/// A session that lasted this long shows that the trouble before it is over.
const STEADY: Duration = Duration::from_secs(10);

pub(super) struct Supervisor {
    pub(super) engine: Arc<Engine>,
    pub(super) mover: Arc<Mover>,
    pub(super) stop: CancellationToken,
    pub(super) shutdown_timeout: Duration,
    pub(super) broker: Broker,
    pub(super) budget: Budget,
}

/// The bytes of bodies that the consumer of one queue keeps in memory.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// Of those that wait for a handler. The rest waits in a temporary file.
    waiting: usize,
    /// Of those that are being handled or moved. One always fits.
    pub(super) active: usize,
}

impl Budget {
    pub(super) fn for_one_of(queues: usize) -> Self {
        Self {
            waiting: (8 << 20) / queues,
            active: (48 << 20) / queues,
        }
    }
}

/// Cuts the connection where the consumer's future is dropped, so that its messages go back.
struct CutOnDrop(Arc<Connection>);

impl Supervisor {
    pub(super) fn new(
        engine: Arc<Engine>,
        broker: Broker,
        stop: CancellationToken,
        shutdown_timeout: Duration,
        budget: Budget,
    ) -> Self {
        Self {
            mover: Arc::new(Mover::new(engine.clone(), &broker)),
            engine,
            stop,
            shutdown_timeout,
            broker,
            budget,
        }
    }

    pub(super) async fn start(&self, patience: Duration) -> Result<Connection, Error> {
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            match self.connect().await {
                Err(error) if may_pass(&error) && started.elapsed() < patience => {
                    tracing::warn!(error = %Chain(&error), "waiting for the broker");
                    sleep(
                        backoff
                            .next_pause()
                            .min(patience.saturating_sub(started.elapsed())),
                    )
                    .await;
                }
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn run(self, handler: BoxedHandler, first: Connection) -> Result<(), Error> {
        let outcome = tokio::select! {
            outcome = self.supervise(handler, first) => outcome,
            never = halt_sign::show(&self.engine, &self.broker) => match never {},
        };
        self.engine.status.set(State::Stopped);
        self.mover.close().await;
        outcome
    }

    async fn supervise(&self, handler: BoxedHandler, first: Connection) -> Result<(), Error> {
        let Engine {
            queue,
            status,
            meters,
            ..
        } = &*self.engine;
        let mut backoff = Backoff::default();
        let mut started = Instant::now();
        let mut outcome = self.consume(handler.clone(), first).await;
        if matches!(outcome, Err(Error::NotPermitted { .. })) {
            return outcome;
        }
        while !self.stop.is_cancelled() {
            if started.elapsed() > STEADY {
                backoff = Backoff::default();
            } else if outcome
                .as_ref()
                .is_err_and(|error| !matches!(error, Error::Connect(_)))
            {
                self.broker.pass_over_node();
            }
            let pause = outcome.as_ref().err().map(|error| {
                tracing::warn!(queue = queue.name, error = %Chain(error), "reconnecting");
                status.set(State::Reconnecting(Chain(error).to_string()));
                backoff.next_pause()
            });
            let reconnect = async {
                sleep(pause.unwrap_or_default()).await;
                self.sit_out_halt().await;
                self.connect().await
            };
            let Some(connected) = self.stop.run_until_cancelled(reconnect).await else {
                break;
            };
            started = Instant::now();
            outcome = match connected {
                Ok(connection) => {
                    meters.reconnects.increment(pause.is_some().into());
                    self.consume(handler.clone(), connection).await
                }
                Err(error @ Error::Connect(ConnectError::LavinMq { .. })) => return Err(error),
                Err(error) => Err(error),
            };
        }
        Ok(())
    }

    async fn connect(&self) -> Result<Connection, Error> {
        let Engine {
            queue,
            consumer_name,
            ..
        } = &*self.engine;
        let connection = self
            .broker
            .connect_to_consume(&format!("{consumer_name} consumes {}", queue.name))
            .await?;
        if let Err(error) = preflight::check(&connection, queue, self.broker.vhost()).await {
            connection.close().await;
            return Err(error);
        }
        connection.spool_past(self.budget.waiting);
        Ok(connection)
    }

    async fn consume(&self, handler: BoxedHandler, connection: Connection) -> Result<(), Error> {
        let connection = CutOnDrop(Arc::new(connection));
        let connection = &connection;
        let session = async move {
            if self.engine.halt().is_none() {
                tracing::info!(queue = self.engine.queue.name, "consuming");
            }
            let outcome = loop {
                match QueueSession::run(self, handler.clone(), connection.0.clone()).await {
                    Ok(Ending::Renew)
                        if !self.stop.is_cancelled() && self.engine.halt().is_none() => {}
                    outcome => break outcome.map(drop),
                }
            };
            connection.0.close().await;
            outcome
        };
        let overdue = async {
            self.stop.cancelled().await;
            self.engine.status.set(State::Stopped);
            sleep(self.shutdown_timeout + CLOSING_GRACE).await;
        };
        tokio::select! {
            outcome = session => outcome,
            () = overdue => {
                tracing::warn!(queue = self.engine.queue.name, "the broker did not answer in time; cutting the connection");
                Ok(())
            }
        }
    }

    /// Returns at once unless halted, and otherwise when it is time to resume or to probe.
    async fn sit_out_halt(&self) {
        let Some(halt) = self.engine.halt() else {
            return;
        };
        let pause = halt.policy.probe_after().unwrap_or(Duration::MAX);
        self.engine.status.set(State::Halted(halt));
        if tokio::time::timeout(pause, self.engine.status.resume_wanted())
            .await
            .is_ok()
        {
            self.engine.resume();
        }
    }
}

fn may_pass(error: &Error) -> bool {
    match error {
        Error::Connect(error) => !error.is_refusal(),
        _ => matches!(error, Error::LimitReached { .. }),
    }
}

impl Drop for CutOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
