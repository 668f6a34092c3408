//! Keeps one queue consumed: a new session after each loss, and the wait during a halt or a pause.

use std::time::Duration;

use rehop_broker::{Backoff, Chain, ConnectError, Connection};
use tokio::time::{Instant, sleep, timeout};

use super::{
    halt_sign,
    machine::Ending,
    session::{self, CLOSING_GRACE, Context},
};
use crate::{Error, State, engine::Engine, external, handling::Handling};

/// A session that lasted this long shows that the trouble before it is over.
const STEADY: Duration = Duration::from_secs(10);

/// Cuts the connection where the consumer's future is dropped, so that its messages go back.
struct CutOnDrop(Connection);

pub(super) async fn start(context: &Context, patience: Duration) -> Result<Connection, Error> {
    let (started, mut backoff) = (Instant::now(), Backoff::default());
    loop {
        match connect(context).await {
            Err(error) if may_pass(&error) && started.elapsed() < patience => {
                tracing::warn!(error = %Chain(&error), "waiting for the broker");
                let left = patience.saturating_sub(started.elapsed());
                sleep(backoff.next_pause().min(left)).await;
            }
            outcome => return outcome,
        }
    }
}

pub(super) async fn run(context: Context, first: Connection) -> Result<(), Error> {
    let outcome = tokio::select! {
        outcome = supervise(&context, first) => outcome,
        never = halt_sign::show(&context.engine, &context.broker) => match never {},
    };
    context.engine.status.set(State::Stopped);
    context.mover.close().await;
    outcome
}

async fn supervise(context: &Context, first: Connection) -> Result<(), Error> {
    let Context { engine, stop, .. } = context;
    let (mut started, mut backoff) = (Instant::now(), Backoff::default());
    let mut outcome = consume(context, first).await;
    if matches!(outcome, Err(Error::NotPermitted { .. })) {
        return outcome;
    }
    while !stop.is_cancelled() {
        engine.check_service()?;
        if started.elapsed() > STEADY {
            backoff = Backoff::default();
        } else if !matches!(outcome, Ok(()) | Err(Error::Connect(_))) {
            context.broker.pass_over_node();
        }
        let pause = outcome.as_ref().err().map(|error| {
            tracing::warn!(queue = engine.queue.name, error = %Chain(error), "reconnecting");
            engine
                .status
                .set(State::Reconnecting(Chain(error).to_string()));
            backoff.next_pause()
        });
        let reconnect = async {
            sleep(pause.unwrap_or_default()).await;
            sit_out_halt(engine).await;
            engine.status.released().await;
            if let Handling::External(handler) = &context.handling {
                external::await_handler(engine, &**handler).await;
            }
            connect(context).await
        };
        let Some(connected) = stop.run_until_cancelled(reconnect).await else {
            break;
        };
        started = Instant::now();
        outcome = match connected {
            Ok(connection) => {
                engine.meters.reconnects.increment(pause.is_some().into());
                consume(context, connection).await
            }
            Err(error @ Error::Connect(ConnectError::LavinMq { .. })) => return Err(error),
            Err(error) => Err(error),
        };
    }
    engine.check_service()
}

async fn connect(context: &Context) -> Result<Connection, Error> {
    let Context { engine, broker, .. } = context;
    let name = engine.connection_name("consumes");
    let connection = broker.connect_to_consume(&name).await?;
    if let Err(error) = engine.meet(&connection, broker.vhost()).await {
        connection.close().await;
        return Err(error);
    }
    connection.spool_past(context.waiting_bytes);
    Ok(connection)
}

async fn consume(context: &Context, connection: Connection) -> Result<(), Error> {
    let Context { engine, stop, .. } = context;
    let CutOnDrop(connection) = &CutOnDrop(connection);
    let sessions = async move {
        if engine.halt().is_none() && !engine.status.is_paused() {
            tracing::info!(queue = engine.queue.name, "consuming");
        }
        let outcome = loop {
            if engine.status.is_paused() || engine.check_service().is_err() {
                break Ok(());
            }
            match session::run(context, connection).await {
                Ok(Ending::Renew) if !stop.is_cancelled() && engine.halt().is_none() => {}
                outcome => break outcome.map(drop),
            }
        };
        connection.close().await;
        outcome
    };
    let overdue = async {
        stop.cancelled().await;
        engine.status.set(State::Stopped);
        sleep(context.shutdown_timeout + CLOSING_GRACE).await;
    };
    tokio::select! {
        outcome = sessions => outcome,
        () = overdue => {
            tracing::warn!(queue = engine.queue.name, "the broker did not answer in time; cutting the connection");
            Ok(())
        }
    }
}

/// Returns at once unless halted, and otherwise when it is time to resume or to probe.
async fn sit_out_halt(engine: &Engine) {
    let Some(halt) = engine.halt() else {
        return;
    };
    let pause = halt.policy.probe_after().unwrap_or(Duration::MAX);
    engine.status.set(State::Halted(halt));
    if timeout(pause, engine.status.resume_wanted()).await.is_ok() {
        engine.resume();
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
