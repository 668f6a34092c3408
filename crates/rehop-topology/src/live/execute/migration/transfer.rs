//! One way of a migration: move the backlog, move the bindings, prove the source empty, delete it.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures::lock::Mutex;
use rehop_broker::RefusalKind;
use rehop_core::Safety;
use tokio::time::{Instant, sleep};

use super::{
    Damage, Run,
    copy::Copier,
    mover::{Mover, WINDOW_BYTES},
    room::Room,
    tally::{Mode, Tally},
};
use crate::live::{
    ApplyProgress, MigrationPhase as Phase, ProvisionError,
    execute::{
        Context,
        consumers::{Arrivals, CONSUMERS_PER_CHANNEL, Priority, QueueConsumers},
        emptiness::{self, Emptiness},
        replicas::{Attendance, Replicas},
        typed_bindings::TypedBinding,
    },
    plan::{Limits, count},
    session::Session,
};
use crate::objects::QueueKind;

const POLL: Duration = Duration::from_millis(100);
/// How long a queue may fail to shrink, or a consumer may hold its last messages.
const STALL_LIMIT: Duration = Duration::from_secs(300);
/// A node that is killed just after declaring a quorum queue comes back with that queue empty,
/// so nothing is moved into one that is younger than this.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// How long the copies under way get to be confirmed when a transfer ends early.
const ENDING_TIME: Duration = Duration::from_secs(5);
/// Where publishers outrun the mover, the bindings move after this many tries to catch up.
const MOST_PASSES: usize = 5;
/// After this many proofs with messages from the default exchange, its publisher counts as running.
const MOST_DISTURBED_PROOFS: usize = 3;
/// A source that takes a message back less often than this gives up one message at a time.
const FEW_RETURNS: u64 = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    /// From the old queue to the holding queue.
    Out,
    Back,
}

/// One of the two queues.
#[derive(Clone, Copy)]
pub(super) struct End<'a> {
    pub(super) name: &'a str,
    pub(super) kind: QueueKind,
    pub(super) limits: Limits,
}

pub(super) struct Transfer<'a> {
    run: &'a Run<'a>,
    context: Context<'a>,
    direction: Direction,
    from: End<'a>,
    to: End<'a>,
    window: u16,
    tally: Tally,
    has_rebound: AtomicBool,
    has_deleted: AtomicBool,
}

impl Direction {
    /// Moving, rebinding, proving and deleting.
    fn phases(self) -> [Phase; 4] {
        use Phase::*;
        match self {
            Self::Out => [MoveOut, RebindOut, ProveOldEmpty, DeleteOld],
            Self::Back => [MoveBack, RebindBack, ProveHoldingEmpty, DeleteHolding],
        }
    }

    /// On the way back a message has no queue to stay in.
    fn mode(self) -> Mode {
        match self {
            Self::Out => Mode::Unchanged,
            Self::Back => Mode::All,
        }
    }
}

impl<'a> Transfer<'a> {
    pub(super) fn new(run: &'a Run<'a>, direction: Direction, from: End<'a>, to: End<'a>) -> Self {
        let tally = Tally::default();
        tally.counts().mode = direction.mode();
        let takes_few_back = (from.limits.deliveries).is_some_and(|limit| limit < FEW_RETURNS);
        let window = match takes_few_back && run.migration.resumes {
            true => 1,
            false => run.checked.window(),
        };
        Self {
            run,
            context: run.context,
            direction,
            from,
            to,
            window,
            tally,
            has_rebound: AtomicBool::new(false),
            has_deleted: AtomicBool::new(false),
        }
    }

    pub(super) fn source(&self) -> &str {
        self.from.name
    }

    pub(super) fn has_taken_messages(&self) -> bool {
        self.tally.counts().taken > 0
    }

    pub(super) fn has_deleted(&self) -> bool {
        self.has_deleted.load(Ordering::Relaxed)
    }

    pub(super) async fn run(&self, damage: &mut Damage) -> Result<(), ProvisionError> {
        let (run, session) = (self.run, self.context.session);
        run.begin(self.direction.phases()[0])?;
        session.unbind(&run.way_into(self.from.name)).await?;
        session.bind(&run.way_into(self.to.name)).await?;
        self.pause(SETTLING_TIME).await?;
        let replicas = Replicas::of(self.context, &[self.from.name]).await?;

        // Large messages pause the reading of their connection, so they get one of their own.
        let source = Session::open(session.broker().clone(), "rehop migration").await?;
        let (consumers, deliveries) = QueueConsumers::new(&source, self.window, Priority::First, 1);
        let mover = Mover {
            source: &source,
            read_limit: source.limit_reading(&consumers.channel().await?, WINDOW_BYTES.into()),
            delivery_limit: self.from.limits.deliveries,
            copier: Copier {
                exchange: run.holding,
                user: (!run.checked.may_impersonate).then(|| session.broker().username()),
                counts_for: run.migration.counts_for.as_deref(),
            },
            publisher: run.publisher,
            room: Mutex::new(Room::new(self.context, self.to, &self.has_rebound)),
            tally: &self.tally,
        };
        let moving = async {
            mover.run(deliveries).await;
            std::future::pending().await
        };
        let driving = async {
            let outcome = self.drive(&replicas, &consumers).await;
            self.end_moving(&consumers).await;
            outcome
        };
        let outcome = tokio::select! {
            outcome = driving => outcome,
            never = moving => never,
        };
        drop(mover);
        consumers.close().await;
        source.close().await;
        replicas.finish_unanswered_delete().await;
        damage.changed += self.tally.counts().changed;
        damage.lost += outcome?;
        Ok(())
    }

    /// The mover runs all the while, also to take what still comes by the default exchange. Says
    /// how many messages were in the source when it was deleted.
    async fn drive(
        &self,
        replicas: &Replicas<'_>,
        consumers: &QueueConsumers<'_>,
    ) -> Result<u32, ProvisionError> {
        consumers.add(self.from.name).await?;
        // While the bindings stay, new messages line up behind the backlog, which keeps its order.
        let mut last_depth = u64::MAX;
        for _ in 0..MOST_PASSES {
            let depth = self.move_present_messages().await?;
            if depth <= self.window.into() || depth >= last_depth {
                break;
            }
            last_depth = depth;
        }
        self.wait_for_room().await?;

        let channels = self.feeders().len().div_ceil(CONSUMERS_PER_CHANNEL);
        let (holders, held) =
            QueueConsumers::new(self.context.session, u16::MAX, Priority::First, channels);
        let arrivals = Arrivals::default();
        let replacing = async {
            for feeder in self.feeders() {
                if self.context.session.look_at(feeder).await?.is_some() {
                    holders.add(feeder).await?;
                }
            }
            let lost = self
                .empty_and_delete(replicas, consumers, &arrivals)
                .await?;
            if self.direction == Direction::Out {
                self.run.declare_new().await?;
            }
            Ok(lost)
        };
        let lost: Result<_, ProvisionError> = arrivals.during(held, replacing).await;
        holders.close().await;
        let lost = lost?;
        // What was delivered just before the queue went is only in this process.
        match self.settle(STALL_LIMIT).await {
            true => self.check_moves().map(|()| lost),
            false => self.check_moves().and(Err(ProvisionError::TimedOut {
                action: "move the last messages".to_owned(),
            })),
        }
    }

    /// Lets the copies under way be confirmed and acked, so that ending early duplicates nothing.
    async fn end_moving(&self, consumers: &QueueConsumers<'_>) {
        if !self.has_deleted() {
            self.tally.counts().mode = Mode::Ending;
            let cancelling =
                async { while let Ok(true) = consumers.cancel_one(self.from.name).await {} };
            let _ = tokio::time::timeout(ENDING_TIME, cancelling).await;
            self.settle(ENDING_TIME).await;
            if let Ok(Some(depth)) = self.context.session.look_at(self.from.name).await {
                self.report_moved(depth.ready + self.left());
            }
        }
    }

    /// Whether every message that was taken is dealt with in time.
    async fn settle(&self, limit: Duration) -> bool {
        let started = Instant::now();
        loop {
            sleep(POLL).await;
            let (taken, settled) = self.tally.progress();
            if taken == settled
                || self.tally.counts().failure.is_some()
                || started.elapsed() > limit
            {
                return taken == settled;
            }
        }
    }

    async fn empty_and_delete(
        &self,
        replicas: &Replicas<'_>,
        consumers: &QueueConsumers<'_>,
        arrivals: &Arrivals,
    ) -> Result<u32, ProvisionError> {
        let [_, rebinding, proving, _] = self.direction.phases();
        self.run.begin(rebinding)?;
        self.has_rebound.store(true, Ordering::Relaxed);
        self.move_bindings().await?;
        self.move_present_messages().await?;
        self.run.begin(proving)?;
        let (started, mut disturbed) = (Instant::now(), 0);
        loop {
            self.check_moves()?;
            let before = self.tally.counts().published_directly;
            let mut proof = emptiness::prove_one(self.context, consumers, self.from.name).await?;
            if self.tally.counts().published_directly > before {
                disturbed += 1;
                proof = proof.and(Safety::Unsafe("messages keep coming".to_owned()));
            }
            if proof.is_verified() {
                proof = self.last_look(replicas, arrivals).await?;
            }
            let reason = match proof {
                _ if disturbed == MOST_DISTURBED_PROOFS => {
                    return Err(ProvisionError::CannotCarry {
                        what: "what is published through the default exchange".to_owned(),
                        reason: "it would be lost while the queue is replaced; pause that \
                                 publisher, or have it publish through an exchange"
                            .to_owned(),
                    });
                }
                Safety::Verified => match self.delete(replicas).await {
                    Err(error) if error.is(RefusalKind::PreconditionFailed) => {
                        "messages keep coming".to_owned()
                    }
                    deleted => return deleted,
                },
                Safety::Unsafe(reason) => reason,
                Safety::Unknown(reason) => return Err(self.not_empty(reason)),
            };
            if started.elapsed() > STALL_LIMIT {
                return Err(self.not_empty(reason));
            }
        }
    }

    /// What may have changed while the proof waited for statistics.
    async fn last_look(
        &self,
        replicas: &Replicas<'_>,
        arrivals: &Arrivals,
    ) -> Result<Emptiness, ProvisionError> {
        if self.move_bindings().await? {
            return Ok(Safety::Unsafe("someone keeps binding it".to_owned()));
        } else if replicas.wait_unless_stopped().await? == Attendance::SomeCameLate {
            return Ok(Safety::Unsafe("its nodes keep restarting".to_owned()));
        }
        for feeder in self.feeders() {
            arrivals.has_any(feeder)?;
            let depth = self.context.session.look_at(feeder).await?;
            if depth.is_some_and(|depth| depth.ready > 0 || depth.consumers != 1) {
                let reason = format!("queue {feeder} may still dead-letter to it");
                return Ok(Safety::Unsafe(reason));
            }
        }
        Ok(Safety::Verified)
    }

    async fn delete(&self, replicas: &Replicas<'_>) -> Result<u32, ProvisionError> {
        let End { name, kind, .. } = self.from;
        self.run.begin(self.direction.phases()[3])?;
        self.check_moves()?;
        self.tally.counts().mode = Mode::All;
        self.has_deleted.store(true, Ordering::Relaxed);
        // A kill lets the feeders' messages go, so their way must not wait for this process.
        let deleted = if !self.feeders().is_empty() && !replicas.are_several() {
            let target = &self.run.migration.target;
            self.context.session.replace_queue(name, kind, target).await
        } else {
            let lost = replicas.delete(&[(name, kind)]).await;
            lost.map(|lost| lost.iter().sum())
        };
        let refused = [RefusalKind::PreconditionFailed, RefusalKind::AccessRefused];
        if (deleted.as_ref()).is_err_and(|error| refused.iter().any(|kind| error.is(*kind))) {
            self.tally.counts().mode = self.direction.mode();
            self.has_deleted.store(false, Ordering::Relaxed);
        }
        deleted
    }

    /// Waits until the messages that the source has now are gone from it, and says how many they
    /// were.
    async fn move_present_messages(&self) -> Result<u64, ProvisionError> {
        let window = u64::from(self.window);
        let depth = self.depth().await?;
        let (taken, mut settled) = self.tally.progress();
        // The window is on its way already, and is not in the depth.
        let mut goal = taken + depth + window;
        let (mut least, mut last_progress) = (depth, Instant::now());
        while settled < goal {
            let (is_drained, before) = (least == 0, settled);
            self.pause(POLL).await?;
            let left = self.depth().await?;
            let taken;
            (taken, settled) = self.tally.progress();
            if is_drained && left <= window {
                goal = goal.min(taken);
            }
            if left < least || settled > before {
                self.report_moved(left);
                last_progress = Instant::now();
            } else if self.left() >= window {
                self.check_moves()?;
            } else if last_progress.elapsed() > STALL_LIMIT {
                return Err(self.not_empty(format!(
                    "its {} have stopped moving: their target is full, the broker has an alarm, or a single active consumer holds them",
                    count(left + taken - settled, "message")
                )));
            }
            least = if is_drained { left } else { least.min(left) };
        }
        Ok(depth)
    }

    /// Lets consumers empty half of a limited target, before its publishers find it full.
    async fn wait_for_room(&self) -> Result<(), ProvisionError> {
        let half = match (self.to.limits.messages, self.to.limits.bytes) {
            (None, None) => return Ok(()),
            (Some(limit), None) => limit / 2,
            (_, Some(_)) => 0,
        };
        let mut least = u64::MAX;
        while let Some(depth) = self.context.session.look_at(self.to.name).await?
            && (half + 1..least).contains(&depth.ready)
        {
            least = depth.ready;
            self.pause(SETTLING_TIME).await?;
        }
        Ok(())
    }

    /// The mover is a consumer, so an answer without any is a slow leader's, and not to be trusted.
    async fn depth(&self) -> Result<u64, ProvisionError> {
        let started = Instant::now();
        let reason = loop {
            match self.context.session.look_at(self.from.name).await? {
                Some(depth) if depth.consumers > 0 => return Ok(depth.ready),
                Some(_) if started.elapsed() < STALL_LIMIT => self.pause(POLL).await?,
                Some(_) => break "it does not answer",
                None => break "someone else has deleted it",
            }
        };
        Err(self.not_empty(reason.to_owned()))
    }

    /// Moves every binding, whoever made it, and says whether there was one.
    async fn move_bindings(&self) -> Result<bool, ProvisionError> {
        let context = self.context;
        let listed = context.api()?.bindings_to_queue(self.from.name).await?;
        let had_any = !listed.is_empty();
        for listed in listed {
            let binding = TypedBinding::of(context, &self.run.migration.queue, listed).await?;
            binding.copy_to(context, self.to.name).await?;
            binding.remove(context).await?;
        }
        Ok(had_any)
    }

    /// Waits, and then fails if the transfer cannot go on. On the way back, a message that cannot
    /// be moved holds up neither the others nor the bindings.
    async fn pause(&self, time: Duration) -> Result<(), ProvisionError> {
        self.context.pause(time).await?;
        let has_failed = self.tally.counts().failure.is_some();
        match has_failed || self.direction == Direction::Out {
            true => self.check_moves(),
            false => Ok(()),
        }
    }

    /// Fails if a message could not be moved.
    fn check_moves(&self) -> Result<(), ProvisionError> {
        let mut counts = self.tally.counts();
        let unmovable = (counts.unmovable.clone()).map(|reason| ProvisionError::CannotCarry {
            what: format!("a message in queue {}", self.from.name),
            reason,
        });
        counts.failure.take().or(unmovable).map_or(Ok(()), Err)
    }

    fn left(&self) -> u64 {
        self.tally.counts().left
    }

    fn report_moved(&self, left: u64) {
        let (from, moved) = (self.from.name, self.tally.counts().moved);
        (self.context.listener).tell(ApplyProgress::Moved { from, moved, left });
    }

    fn feeders(&self) -> &[String] {
        match self.direction {
            Direction::Out => &self.run.migration.feeders,
            Direction::Back => &[],
        }
    }

    fn not_empty(&self, reason: String) -> ProvisionError {
        ProvisionError::NotEmpty {
            queue: self.from.name.to_owned(),
            reason,
        }
    }
}
