//! One channel's life. It carries out the commands of the [`Machine`], and decides nothing.

use std::{
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use lapin::message::Delivery;
use rehop_broker::{Broker, Chain, Connection};
use tokio::{
    task::{JoinError, JoinSet},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    held::Held,
    machine::{Command, Delivery as _, Ending, Event, Machine, Settings, Task},
    role::{self, Role},
    subscription::{Subscription, settle},
};
use crate::{
    Error, State, batch,
    engine::Engine,
    handling::Handling,
    mover::Mover,
    nack_guard::{NackGuard, Scope},
    preflight,
    verdict::Verdict,
};

/// The time that a session has, after its deadline, to settle and close before it is cut.
pub(super) const CLOSING_GRACE: Duration = Duration::from_secs(5);

/// What the sessions of one queue have in common.
pub(super) struct Context {
    pub(super) engine: Arc<Engine>,
    pub(super) mover: Arc<Mover>,
    pub(super) handling: Handling,
    /// The fingerprint of the last probe that failed.
    pub(super) last_probe: AtomicU64,
    pub(super) broker: Broker,
    pub(super) stop: CancellationToken,
    pub(super) shutdown_timeout: Duration,
    /// The bytes of bodies in memory that wait for a handler. The rest waits in a temporary file.
    pub(super) waiting_bytes: usize,
    /// The bytes of bodies that are being handled or moved.
    pub(super) active_bytes: usize,
}

struct Session<'a> {
    context: &'a Context,
    connection: &'a Connection,
    subscription: Subscription,
    guard: Arc<NackGuard>,
    running: JoinSet<io::Result<Event<Held>>>,
    moving: JoinSet<io::Result<Event<Held>>>,
    role: Option<Role<'a>>,
    trouble: Option<Error>,
    has_ended: bool,
}

pub(super) async fn run(context: &Context, connection: &Connection) -> Result<Ending, Error> {
    let Engine { queue, status, .. } = &*context.engine;
    let (role, prefetch) = match queue.is_single_active {
        true => (
            Some(Role::find(&context.engine, connection).await),
            queue.full_prefetch(),
        ),
        false => (None, 1),
    };
    let subscription = Subscription::open(connection, &queue.name, prefetch)
        .await
        .map_err(|error| Error::on_channel(&queue.name, error))?;
    let halt = context.engine.halt();
    let probe_after = halt.as_ref().map(|halt| halt.policy.probe_after());
    status.set(halt.map_or(State::Consuming, State::Probing));
    role.iter().for_each(Role::announce);
    let mut machine = Machine::new(Settings {
        concurrency: queue.concurrency,
        prefetch: queue.full_prefetch(),
        batch: context.handling.limits(),
        interval: queue
            .rate_limit
            .map_or(Duration::ZERO, |rate| Duration::from_secs(1) / rate),
        last_probe: context.last_probe.load(Ordering::Relaxed),
        active_bytes: context.active_bytes,
        delivery_limit: queue.delivery_limit,
        shutdown_timeout: context.shutdown_timeout,
        probe_after: probe_after.map(|pause| pause.unwrap_or(Duration::MAX)),
        version: connection.server().version,
        single_active: queue.is_single_active.then(|| role::settings(queue)),
    });
    let mut session = Session {
        context,
        connection,
        subscription,
        guard: NackGuard::new(&context.broker, Scope::Subscription),
        running: JoinSet::new(),
        moving: JoinSet::new(),
        role,
        trouble: None,
        has_ended: false,
    };
    let ending = session.drive(&mut machine).await;
    context
        .last_probe
        .store(machine.last_probe(), Ordering::Relaxed);
    session.has_ended = true;
    session.trouble.take().map_or(Ok(ending), Err)
}

impl Session<'_> {
    async fn drive(&mut self, machine: &mut Machine<Held>) -> Ending {
        let Context { engine, stop, .. } = self.context;
        let (channel, started) = (self.subscription.channel.clone(), Instant::now());
        // Polling either takes a lock. This way that happens only when it has been woken.
        let mut signals = FuturesUnordered::from_iter([
            stop.cancelled().map(|()| Event::Stop).left_future(),
            engine.status.paused().map(|()| Event::Pause).right_future(),
        ]);
        let mut settling = FuturesUnordered::new();
        let (mut timer, mut wake_at) = (pin!(sleep(Duration::ZERO)), None);
        let mut answer = None;
        loop {
            // Setting a timer takes a lock, so one that will wake too early is left as it is.
            if let Some(deadline) = machine.deadline()
                && wake_at.is_none_or(|at| deadline < at)
            {
                timer.as_mut().reset(started + deadline);
                wake_at = Some(deadline);
            }
            let event = match answer.take() {
                Some(answer) => answer,
                None => tokio::select! {
                    biased;
                    Some(signal) = signals.next() => signal,
                    Some(sent) = settling.next(), if !settling.is_empty() => Event::Settled(Result::is_ok(&sent)),
                    Some(judged) = self.running.join_next(), if !self.running.is_empty() => match judged {
                        Ok(Ok(event)) => event,
                        failed => self.explain(Task::Handler, failed),
                    },
                    Some(moved) = self.moving.join_next(), if !self.moving.is_empty() => match moved {
                        Ok(Ok(event)) => event,
                        failed => self.explain(Task::Move, failed),
                    },
                    next = self.subscription.next() => match next {
                        Ok(Some(delivery)) => self.take(delivery).await,
                        Ok(None) => Event::Cancelled,
                        Err(error) => self.lose(error),
                    },
                    () = &mut timer, if wake_at.is_some() => {
                        wake_at = None;
                        Event::Woken
                    }
                    () = engine.status.resume_wanted(), if machine.is_probing() => Event::Resume,
                },
            };
            machine.set_holding(engine.status.is_holding());
            for command in machine.step(event, started.elapsed()) {
                match command {
                    Command::Run(held) => answer = self.start_handler(held),
                    Command::Move(held, verdict) => self.start_move(held, verdict),
                    Command::SendToBack(held) => self.send_to_back(held),
                    Command::Abort(task) => self.abort(task),
                    Command::Settle(frames) => settling.push(settle(&channel, frames)),
                    Command::Report(receipt) => self.context.mover.receipts.send(receipt),
                    Command::Resubscribe(prefetch) => answer = self.resubscribe(prefetch).await,
                    Command::Cancel => answer = self.cancel().await,
                    Command::LookForQueue => answer = Some(self.look_for_queue().await),
                    Command::CountConsumers => answer = Some(self.count_consumers().await),
                    Command::EndHalt => {
                        engine.resume();
                        engine.status.set(State::Consuming);
                    }
                    Command::Close(ending) => {
                        self.close().await;
                        return ending;
                    }
                    Command::GiveUp => return Ending::Done,
                }
                if answer.is_some() {
                    break;
                }
            }
            if let Some(role) = &mut self.role {
                role.note_window(machine.window());
            }
        }
    }

    async fn take(&mut self, delivery: Delivery) -> Event<Held> {
        let body = (self.connection).take_body(&self.subscription.channel, delivery.delivery_tag);
        let held = Held::new(self.context.engine.message(delivery), body);
        let Some(role) = &mut self.role else {
            return Event::Delivered(held);
        };
        role.note_delivery(if held.may_have_crashed() {
            held.returns()
        } else {
            0
        });
        match held.with_key().await {
            Ok(held) => {
                if held.key().is_none() {
                    role.note_missing_key();
                }
                Event::Delivered(held)
            }
            Err(error) => self.lose(Some(error.into())),
        }
    }

    async fn count_consumers(&mut self) -> Event<Held> {
        let Some(role) = self.role.as_mut().filter(|role| role.may_count) else {
            return Event::Consumers(None);
        };
        let count = self.subscription.consumers().await;
        if matches!(count, Ok(1)) {
            role.become_active();
        }
        count.map_or_else(
            |error| self.lose(Some(error)),
            |count| Event::Consumers(Some(count)),
        )
    }

    fn start_handler(&mut self, held: Vec<Held>) -> Option<Event<Held>> {
        if !self.subscription.is_connected() {
            return Some(Event::NotRun(held));
        }
        let (engine, handling) = (self.context.engine.clone(), self.context.handling.clone());
        self.running.spawn(async move {
            let mut messages = Vec::with_capacity(held.len());
            for held in held {
                messages.push(held.load().await?);
            }
            let verdicts = batch::judge(&engine, &handling, &messages).await;
            let held = messages.into_iter().map(|message| Held::new(message, None));
            Ok(Event::Judged(held.zip(verdicts).collect()))
        });
        None
    }

    fn start_move(&mut self, held: Held, verdict: Verdict) {
        let (mover, guard) = (self.context.mover.clone(), self.guard.clone());
        self.moving.spawn(async move {
            let message = held.load().await?;
            let (settlement, _) = mover
                .carry_out(&verdict, &message, &guard, Instant::now())
                .await;
            Ok(Event::Moved(Held::new(message, None), settlement))
        });
    }

    fn send_to_back(&mut self, held: Held) {
        let mover = self.context.mover.clone();
        self.moving.spawn(async move {
            let Ok(message) = held.load().await else {
                return Ok(Event::Unfinished(Task::Move));
            };
            let sent = timeout(CLOSING_GRACE / 2, mover.send_to_back(&message)).await;
            let held = Held::new(message, None);
            Ok(match sent {
                Ok(true) => Event::SentToBack(held),
                _ => Event::NotSentToBack(held),
            })
        });
    }

    fn abort(&mut self, task: Task) {
        let (queue, handlers) = (&self.context.engine.queue.name, self.running.len());
        match task {
            Task::Move => self.moving.abort_all(),
            Task::Handler if handlers == 0 => {}
            Task::Handler => {
                tracing::warn!(
                    queue,
                    handlers,
                    "dropping handlers that did not finish in time"
                );
                self.running.abort_all();
            }
        }
    }

    async fn resubscribe(&mut self, prefetch: u16) -> Option<Event<Held>> {
        // The queue may be replaced between the two subscriptions.
        self.guard = NackGuard::new(&self.context.broker, Scope::Subscription);
        let error = self.subscription.resubscribe(prefetch).await.err()?;
        Some(self.lose(Some(error)))
    }

    async fn cancel(&mut self) -> Option<Event<Held>> {
        let error = self.subscription.cancel().await.err()?;
        Some(self.lose(Some(error)))
    }

    async fn look_for_queue(&mut self) -> Event<Held> {
        let queue = &self.context.engine.queue;
        self.guard = NackGuard::new(&self.context.broker, Scope::Cancelled);
        self.trouble = Some(Error::Cancelled {
            queue: queue.name.clone(),
        });
        let asking = preflight::work_queue(&self.context.broker, queue);
        Event::QueueIs(timeout(CLOSING_GRACE, asking).await.ok().flatten())
    }

    async fn close(&mut self) {
        if let Err(error) = self.subscription.close().await {
            // A channel that stays open keeps its messages.
            self.connection.abort();
            let queue = &self.context.engine.queue.name;
            self.trouble.get_or_insert(Error::on_channel(queue, error));
        }
    }

    /// The event for a task that gave none.
    fn explain<T>(&mut self, task: Task, failed: Result<io::Result<T>, JoinError>) -> Event<Held> {
        match failed {
            Err(error) if error.is_cancelled() => return Event::Unfinished(task),
            Ok(Err(error)) => self.lose(Some(error.into())),
            _ => self.lose(None),
        };
        Event::Broken(task)
    }

    /// Cuts the connection, so that the broker has every message back, and keeps the first cause.
    fn lose(&mut self, source: Option<lapin::Error>) -> Event<Held> {
        let Context { engine, stop, .. } = self.context;
        if !matches!(self.trouble, Some(Error::ChannelLost { .. })) {
            let queue = engine.queue.name.clone();
            let error = Error::ChannelLost { queue, source };
            if !stop.is_cancelled() {
                engine
                    .status
                    .set(State::Reconnecting(Chain(&error).to_string()));
            }
            self.trouble = Some(error);
            self.connection.abort();
        }
        Event::Lost
    }
}

impl Drop for Session<'_> {
    /// lapin cancels a consumer that is dropped, which would hand a single active one's role on
    /// while the channel still holds its messages.
    fn drop(&mut self) {
        if !self.has_ended {
            self.connection.abort();
        }
    }
}
