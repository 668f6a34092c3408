//! One channel's life: take deliveries, run handlers, and move failures.

mod ending;

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use futures::FutureExt;
use lapin::Channel;
use rehop_broker::Connection;
use tokio::{
    task::{JoinError, JoinSet},
    time::{Instant, interval_at, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    BoxedHandler,
    settler::{self, Settlements},
    subscription::{Subscription, Supplied},
    supervisor::{CLOSING_GRACE, Supervisor},
    waiting::Waiting,
};
use crate::{
    Error, Message, State,
    answer::in_time,
    engine::{Step, Verdict},
    mover::Settlement,
    nack_guard::NackGuard,
};

/// This many probes in a row must succeed to end a halt, unless the queue runs empty first.
const PROBES_TO_RESUME: u32 = 10;
/// The least time without a delivery in which a probing consumer takes the queue for empty.
const QUIET: Duration = Duration::from_secs(2);
/// When a queue is replaced, a channel can keep a subscription that the queue never serves: on 3.13
/// if it comes back at once, and in a cluster around a node's restart. Nothing shows that, so a
/// subscription that is idle this long is renewed.
const IDLE_LIMIT: Duration = Duration::from_secs(20);

/// How a session ended, if not by a loss.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Ending {
    /// By a shutdown or a halt.
    Done,
    /// It was idle, and another should follow on the same connection.
    Renew,
}

pub(super) struct QueueSession<'a> {
    owner: &'a Supervisor,
    handler: BoxedHandler,
    connection: Arc<Connection>,
    channel: Channel,
    subscription: Subscription,
    phase: Phase,
    /// When an ending session stops waiting, or a probing one takes the queue for empty.
    deadline: Option<Instant>,
    waiting: VecDeque<Waiting>,
    /// Those that failed during a halt.
    refused: Vec<Message>,
    running: JoinSet<io::Result<(Message, Verdict)>>,
    /// Each gives the size of its message.
    moving: JoinSet<usize>,
    /// The size of those that are running or moving.
    active_bytes: usize,
    settled: Settlements,
    ending: CancellationToken,
    guard: Arc<NackGuard>,
    trouble: Option<Error>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Consuming,
    Probing {
        successes: u32,
    },
    /// No more is taken, and all that is held is handled, since a return counts against it.
    Draining,
    /// No more is handled, and what is held goes back.
    Halting,
    /// The broker has cancelled, and may have given what is held here to another consumer. Running
    /// handlers finish, and only their successes are settled: a copy could be a duplicate.
    Revoked,
    /// The channel is gone. Running handlers finish, but nothing can be settled.
    Lost,
}

impl<'a> QueueSession<'a> {
    pub(super) async fn run(
        owner: &'a Supervisor,
        handler: BoxedHandler,
        connection: Arc<Connection>,
    ) -> Result<Ending, Error> {
        let name = &owner.engine.queue.name;
        let channel = in_time(connection.channel())
            .await
            .map_err(|error| Error::on_channel(name, error))?;
        let subscription = Subscription::open(channel.clone(), name)
            .await
            .map_err(|error| Error::on_channel(name, error))?;
        let (phase, state) = match owner.engine.halt() {
            Some(halt) => (Phase::Probing { successes: 0 }, State::Probing(halt)),
            None => (Phase::Consuming, State::Consuming),
        };

        owner.engine.status.set(state);

        let ending = CancellationToken::new();
        let (settled, settling) =
            settler::new(channel.clone(), &owner.engine.queue, ending.clone());
        let settler = JoinSet::from_iter([settling]);
        let mut session = Self {
            guard: Arc::new(NackGuard::for_subscription(owner.broker.clone())),
            owner,
            handler,
            connection,
            channel,
            subscription,
            phase,
            settled,
            ending,
            deadline: None,
            waiting: VecDeque::new(),
            refused: Vec::new(),
            running: JoinSet::new(),
            moving: JoinSet::new(),
            active_bytes: 0,
            trouble: None,
        };
        let ending = session.work().await;
        session.finish(settler).await.map(|()| ending)
    }

    async fn work(&mut self) -> Ending {
        let Supervisor { engine, stop, .. } = self.owner;
        let mut stopped = std::pin::pin!(stop.cancelled().fuse());

        let mut idle_checks = interval_at(Instant::now() + IDLE_LIMIT, IDLE_LIMIT);
        let (mut was_busy, mut ending) = (false, Ending::Done);
        loop {
            self.start_handlers();
            if self.is_finished() {
                return ending;
            }
            let is_probing = matches!(self.phase, Phase::Probing { .. });
            let outcome = tokio::select! {
                biased;
                () = &mut stopped => self.end_in_time(if is_probing { Phase::Halting } else { Phase::Draining }).await,
                () = until(self.deadline), if self.deadline.is_some() => {
                    if !is_probing { return ending; }
                    self.resume();
                    Ok(())
                }
                Some(judged) = self.running.join_next() => self.follow_up(judged).await,
                Some(moved) = self.moving.join_next() => match moved {
                    Ok(bytes) => {
                        self.active_bytes -= bytes;
                        Ok(())
                    }
                    Err(error) => self.lose_task(error),
                },
                supplied = self.subscription.next() => {
                    was_busy = true;
                    self.take(supplied).await
                }
                _ = idle_checks.tick(), if !self.ending.is_cancelled() => {
                    if std::mem::take(&mut was_busy) || !self.is_idle() || !self.waiting.is_empty() {
                        continue;
                    }
                    ending = Ending::Renew;
                    self.end_in_time(if is_probing { Phase::Halting } else { Phase::Draining }).await
                }
                () = engine.status.resume_wanted(), if is_probing => {
                    self.resume();
                    Ok(())
                }
            };
            if let Err(error) = outcome {
                self.lose(Some(error));
            }
        }
    }

    fn start_handlers(&mut self) {
        let engine = &self.owner.engine;
        if matches!(self.phase, Phase::Halting | Phase::Revoked | Phase::Lost)
            || engine.status.is_holding()
        {
            return;
        }
        // lapin hands over what it had buffered before it reports the loss.
        if !self.waiting.is_empty() && !self.channel.status().connected() {
            self.waiting.clear();
        }
        while self.running.len() < engine.queue.concurrency.into()
            && let Some(waiting) = self.waiting.pop_front_if(|next| {
                self.active_bytes == 0
                    || self.active_bytes + next.bytes() <= self.owner.budget.active
            })
        {
            self.active_bytes += waiting.bytes();
            let (engine, handler) = (engine.clone(), self.handler.clone());
            self.running.spawn(async move {
                let message = waiting.load().await?;
                let verdict = engine.judge(handler, &message).await;
                Ok((message, verdict))
            });
        }
    }

    fn is_idle(&self) -> bool {
        self.running.is_empty() && self.moving.is_empty()
    }

    fn is_finished(&self) -> bool {
        self.is_idle()
            && match self.phase {
                Phase::Consuming | Phase::Probing { .. } => false,
                Phase::Draining => self.subscription.is_dry() && self.waiting.is_empty(),
                Phase::Halting => self.subscription.is_dry() || !self.subscription.is_narrow(),
                Phase::Revoked | Phase::Lost => true,
            }
    }

    async fn take(&mut self, supplied: Supplied) -> Result<(), lapin::Error> {
        let queue = &self.owner.engine.queue;
        match supplied {
            Supplied::Delivery(delivery) => {
                let body = self
                    .connection
                    .take_body(&self.channel, delivery.delivery_tag);
                let message = Waiting::new(queue, *delivery, body);
                if matches!(self.phase, Phase::Probing { .. }) {
                    self.deadline = None;
                }
                // With one handler, widening waits until it is done: replacing the consumer may
                // make another one the single active consumer, and the two must not overlap.
                if queue.concurrency > 1 && self.may_widen() && !message.may_have_crashed() {
                    self.widen().await?;
                }
                self.waiting.push_back(message);
            }
            Supplied::Dry => {}
            Supplied::CancelledByBroker => self.follow_cancel().await?,
            Supplied::Lost(error) => self.lose(error),
        }
        Ok(())
    }

    fn may_widen(&self) -> bool {
        self.subscription.is_narrow() && self.phase == Phase::Consuming
    }

    async fn widen(&mut self) -> Result<(), lapin::Error> {
        if self
            .subscription
            .widen(self.owner.engine.queue.full_prefetch())
            .await?
        {
            // The queue may have been replaced between the two subscriptions.
            self.guard = Arc::new(NackGuard::for_subscription(self.owner.broker.clone()));
        }
        Ok(())
    }

    async fn follow_up(
        &mut self,
        judged: Result<io::Result<(Message, Verdict)>, JoinError>,
    ) -> Result<(), lapin::Error> {
        let (message, verdict) = match judged {
            Ok(_) if self.phase == Phase::Lost => return Ok(()),
            Ok(judged) => judged?,
            Err(error) => return self.lose_task(error),
        };
        self.active_bytes -= message.body().len();
        if self.phase == Phase::Revoked && !matches!(verdict.step, Step::Ack | Step::Discard) {
            return Ok(());
        }
        if let Step::Halt(next) = &verdict.step {
            let phase = self.phase;
            self.end(Phase::Halting).await?;
            match phase {
                // Others have just succeeded, so the fault is this message's own. Spared for ever,
                // it would keep a quiet queue halted.
                Phase::Probing { successes: 1.. } => self.start_move(
                    message,
                    Verdict {
                        step: Step::Move(next.clone()),
                        ..verdict
                    },
                ),
                // The next probe gets another message.
                Phase::Probing { .. } => {
                    self.owner.mover.report(&message, &verdict);
                    self.send_to_back(message.into()).await;
                }
                _ => {
                    self.owner.mover.report(&message, &verdict);
                    self.refused.push(message);
                }
            }
            return Ok(());
        }
        if self.may_widen() && !message.may_have_crashed() {
            self.widen().await?;
        }
        if matches!(verdict.step, Step::Move(_)) {
            self.start_move(message, verdict);
            return Ok(());
        }
        self.owner.mover.report(&message, &verdict);
        self.settled.send(message.delivery_tag(), Settlement::Ack);
        if let Phase::Probing { successes } = &mut self.phase {
            *successes += 1;
            if *successes == PROBES_TO_RESUME {
                self.resume();
            } else {
                let pause = self
                    .owner
                    .engine
                    .queue
                    .halt
                    .and_then(|policy| policy.probe_after());
                self.deadline =
                    pause.and_then(|pause| Instant::now().checked_add(pause.max(QUIET)));
            }
        }
        Ok(())
    }

    fn start_move(&mut self, message: Message, verdict: Verdict) {
        let (mover, guard, settled) = (
            self.owner.mover.clone(),
            self.guard.clone(),
            self.settled.clone(),
        );
        let bytes = message.body().len();
        self.active_bytes += bytes;
        self.moving.spawn(async move {
            if let Step::Move(next) = &verdict.step {
                let (settlement, _) = mover
                    .carry_out(&message, next, &verdict, &guard, Instant::now())
                    .await;
                settled.send(message.delivery_tag(), settlement);
            }
            bytes
        });
    }

    fn send_to_back(&self, waiting: Waiting) -> impl Future<Output = ()> + use<> {
        let (mover, settled) = (self.owner.mover.clone(), self.settled.clone());
        async move {
            if let Ok(message) = waiting.load().await
                && timeout(CLOSING_GRACE / 2, mover.send_to_back(&message)).await == Ok(true)
            {
                settled.send(message.delivery_tag(), Settlement::Ack);
            }
        }
    }

    fn resume(&mut self) {
        self.owner.engine.resume();
        self.owner.engine.status.set(State::Consuming);
        self.phase = Phase::Consuming;
        self.deadline = None;
    }
}

async fn until(deadline: Option<Instant>) {
    if let Some(deadline) = deadline {
        sleep_until(deadline).await;
    }
}
