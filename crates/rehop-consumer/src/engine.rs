//! What all messages of one queue share: its settings, meters, state and halt window.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use lapin::message::Delivery;
use rehop_broker::{Broker, Connection};
use rehop_core::{BrokerVersion, Failure, HaltCount, HaltPolicy, HaltWindow, Move, text::escape};
use tokio::time::Instant;

use crate::{
    Error, Halt, Handle, HandlerError, Message, Queue, State,
    handle::Status,
    message::{Outbox, Source},
    meters::Meters,
    order, preflight,
    queue::{Ladder, run_hook},
};

pub(crate) struct Engine {
    pub(crate) queue: Queue,
    pub(crate) consumer_name: String,
    pub(crate) meters: Meters,
    pub(crate) status: Status,
    source: Arc<Source>,
    /// The broker had another ladder at the last connection.
    lacks_rung: AtomicBool,
    breaker: Option<Mutex<Breaker>>,
    /// A halt in place of parking, which no probe ends.
    order_halt: Mutex<Option<Halt>>,
    /// Why the handler's service takes no more calls.
    service_failure: OnceLock<Failure>,
    /// The handler has asked for no calls until then.
    pause_end: Mutex<Option<Instant>>,
}

/// A halt window that stays tripped until it is reset.
#[derive(Debug)]
struct Breaker {
    policy: HaltPolicy,
    window: HaltWindow,
    halt: Option<Halt>,
}

impl Engine {
    pub(crate) fn new(queue: Queue, consumer_name: &str, handle: Handle, outbox: Outbox) -> Self {
        let meters = Meters::new(&queue.name);
        Self {
            status: Status::new(handle, &queue.name, meters.held.clone()),
            breaker: queue.halt.map(Breaker::new).map(Mutex::new),
            consumer_name: consumer_name.to_owned(),
            source: queue.source(outbox),
            lacks_rung: AtomicBool::new(false),
            order_halt: Mutex::default(),
            service_failure: OnceLock::new(),
            pause_end: Mutex::default(),
            meters,
            queue,
        }
    }

    /// Checks the ladder, and learns what this broker is like.
    pub(crate) async fn meet(&self, connection: &Connection, vhost: &str) -> Result<(), Error> {
        let lacks_rung = preflight::check(connection, &self.queue, vhost).await?;
        order::check(connection, &self.queue).await?;
        self.lacks_rung.store(
            lacks_rung && !matches!(self.queue.ladder, Ladder::HandWritten(_)),
            Ordering::Relaxed,
        );
        let counts = BrokerVersion::V4_3.may_be_reached_by(connection.server().version);
        self.source
            .has_acquired_count
            .store(counts, Ordering::Relaxed);
        Ok(())
    }

    /// On another ladder, a later rung's way may lead to the parking lot. Laps on the first make up the time.
    pub(crate) fn on_brokers_ladder(&self, next: &Move) -> Move {
        let mut next = next.clone();
        let first = self.queue.decider.policy().rungs().next();
        let Some(first) = first.filter(|_| self.lacks_rung.load(Ordering::Relaxed)) else {
            return next;
        };
        match &mut next {
            Move::Nack(rung)
            | Move::Republish {
                rung,
                not_before: None,
            } => {
                let not_before = Some(self.queue.clock.now() + rung.delay());
                return Move::Republish {
                    rung: first,
                    not_before,
                };
            }
            Move::Republish { rung, .. } | Move::Defer { rung, .. } => *rung = first,
            Move::Park(_) => {}
        }
        next
    }

    pub(crate) fn message(&self, delivery: Delivery) -> Message {
        Message::new(&self.source, delivery)
    }

    pub(crate) fn fail_service(&self, error: &HandlerError) {
        let failure = Failure::new(&error.failure.class, error.text_for_log());
        if self.service_failure.set(failure).is_ok() {
            let (queue, error) = (&self.queue.name, escape(error.text_for_log()));
            tracing::error!(queue, %error, "the handler's service has failed");
            self.status.set(State::Stopped);
        }
    }

    /// An error once the handler's service has failed.
    pub(crate) fn check_service(&self) -> Result<(), Error> {
        self.service_failure.get().map_or(Ok(()), |failure| {
            Err(Error::ServiceFailed {
                queue: self.queue.name.clone(),
                failure: failure.clone(),
            })
        })
    }

    /// A wait that no message may make is taken for a mistake, and holds up no other.
    pub(crate) fn pause_calls(&self, pause: Duration) {
        if pause > self.queue.decider.longest_wait() {
            return;
        }
        let mut end = self
            .pause_end
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if end.is_none_or(|end| end <= Instant::now()) {
            tracing::info!(
                queue = self.queue.name,
                ?pause,
                "the handler asks for a pause"
            );
        }
        *end = Instant::now().checked_add(pause).max(*end);
    }

    /// The end of the pause that the handler has asked for, while that lasts.
    pub(crate) fn pause_end(&self) -> Option<Instant> {
        let end = *self
            .pause_end
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        end.filter(|end| *end > Instant::now())
    }

    /// How a connection with this job shows in the broker's list.
    pub(crate) fn connection_name(&self, job: &str) -> String {
        format!("{} {job} {}", self.consumer_name, self.queue.name)
    }

    pub(crate) fn halt(&self) -> Option<Halt> {
        let for_order = self.order_halt().clone();
        for_order.or_else(|| self.breaker()?.halt.clone())
    }

    pub(crate) fn halt_before_parking(&self, message: &Message, last_failure: Failure) {
        let queue = self.queue.name.clone();
        tracing::error!(
            queue,
            id = message.id(),
            class = last_failure.class,
            "this message would be parked"
        );
        let halt = Halt {
            queue,
            policy: HaltPolicy::AT_ONCE,
            failures: 1,
            last_failure,
            is_for_order: true,
        };
        let is_first = self.order_halt().replace(halt.clone()).is_none();
        if is_first {
            self.announce(&halt);
        }
    }

    pub(crate) fn resume(&self) {
        *self.order_halt() = None;
        if let Some(mut breaker) = self.breaker() {
            *breaker = Breaker::new(breaker.policy);
        }
        self.status.take_resume();
        self.meters.halted.set(0);
        tracing::info!(queue = self.queue.name, "the halt has ended");
    }

    pub(crate) fn add_success(&self, message: &Message) {
        let counts_parks = |policy: HaltPolicy| policy.count() == HaltCount::Parked;
        if (message.attempt() == 1 || self.queue.halt.is_some_and(counts_parks))
            && let Some(mut breaker) = self.breaker()
        {
            breaker.window.succeed();
        }
    }

    /// Returns whether the queue is halted, by this failure or before it.
    pub(crate) fn add_failure(
        &self,
        message: &Message,
        would_park: bool,
        failure: &Failure,
    ) -> bool {
        let Some(mut breaker) = self.breaker() else {
            return false;
        };
        if breaker.halt.is_none() {
            match breaker.policy.count() {
                HaltCount::Parked if would_park => breaker.window.fail(),
                HaltCount::FirstAttempts if message.attempt() == 1 => breaker.window.fail(),
                _ => {}
            }
            if !breaker.window.is_tripped() {
                return false;
            }
            let halt = Halt {
                queue: self.queue.name.clone(),
                policy: breaker.policy,
                failures: breaker.window.failures(),
                last_failure: failure.clone(),
                is_for_order: false,
            };
            breaker.halt = Some(halt.clone());
            drop(breaker);
            self.announce(&halt);
        }
        self.meters.count("halted", &failure.class);
        true
    }

    fn announce(&self, halt: &Halt) {
        tracing::error!("{halt}");
        self.meters.halts.increment(1);
        self.meters.halted.set(1);
        self.status.set(State::Halted(halt.clone()));
        if let Some(hook) = &self.queue.on_halt {
            run_hook(|| hook(halt));
        }
    }

    fn order_halt(&self) -> MutexGuard<'_, Option<Halt>> {
        self.order_halt
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn breaker(&self) -> Option<MutexGuard<'_, Breaker>> {
        let breaker = self.breaker.as_ref()?;
        Some(breaker.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.queue.fmt(f)
    }
}

impl Breaker {
    fn new(policy: HaltPolicy) -> Self {
        Self {
            window: HaltWindow::new(&policy),
            policy,
            halt: None,
        }
    }
}

/// Checks the settings, and gives the broker in the queue's vhost.
pub(crate) fn resolve(queue: &Queue, broker: &Broker) -> Result<Broker, Error> {
    let problem = if queue.concurrency == 0 {
        Some("the concurrency is 0; it must be at least 1")
    } else if queue.prefetch.is_some_and(|it| it != queue.full_prefetch()) {
        Some("with `order`, the prefetch is the file's `window`; leave it unset")
    } else if queue.order.is_some() && u32::from(queue.full_prefetch()) < queue.most_active() {
        Some(
            "the file's `window` is below the concurrency, times the size of a batch; raise it, or lower those",
        )
    } else if queue.full_prefetch() < queue.concurrency {
        Some("the prefetch is below the concurrency; raise it, or leave it unset")
    } else if queue.batch_size == 0 {
        Some("the size of a batch is 0; it must be at least 1")
    } else if u32::from(queue.full_prefetch()) < queue.most_active() {
        Some(
            "the prefetch, at most 65535, is below the size of a batch times the concurrency; lower those, or leave the prefetch unset",
        )
    } else if queue.rate_limit == Some(0) {
        Some("the rate limit is 0; to take no messages, call `Handle::pause`")
    } else if queue.timeout.is_zero() {
        Some("the timeout is 0, so every attempt would fail")
    } else if matches!(&queue.ladder, Ladder::HandWritten(own) if own.is_circular(&queue.name)) {
        Some(
            "a copy would go round in a circle; with the default exchange, or one exchange for both, set `retry_key` and `parking_key`",
        )
    } else if preflight::has_impossible_name(queue) {
        Some("its name is empty, or a name of its ladder is longer than 255 bytes")
    } else {
        None
    };
    match (problem, &queue.vhost) {
        (Some(problem), _) => Err(Error::Setting {
            queue: queue.name.clone(),
            problem,
        }),
        (None, Some(vhost)) => {
            broker.warn_of_other_vhost(vhost);
            Ok(broker.clone().with_vhost(vhost)?)
        }
        (None, None) => Ok(broker.clone()),
    }
}

/// The program's name and process id.
pub(crate) fn default_consumer_name() -> String {
    let program = std::env::current_exe()
        .ok()
        .and_then(|path| Some(path.file_stem()?.to_string_lossy().into_owned()));
    let (program, process) = (program.as_deref().unwrap_or("rehop"), std::process::id());
    match std::env::var("HOSTNAME") {
        Ok(host) => format!("{program}@{host}:{process}"),
        Err(_) => format!("{program}:{process}"),
    }
}
