//! Replacing a queue by way of a holding queue.
//!
//! It is one [`Transfer`] done twice, out and back. At every moment each binding leads to one of
//! the two queues, and each message is in one of them. The holding queue is the only record of how
//! far it has come. Where the way out meets something that it cannot carry, the way back leads to
//! the old queue, which undoes the migration.

mod copy;
mod mover;
mod preflight;
mod room;
mod tally;
mod transfer;

use std::time::Duration;

use rehop_broker::Publisher;
use tokio::time::{Instant, sleep};

pub(super) use self::preflight::{Checked, check};
use self::transfer::{Direction, End, Transfer};
use super::{Context, removal::loss_warning, replicas::Replicas};
use crate::live::{
    ApplyProgress, MigrationPhase as Phase, MigrationState, NoteKind, PlanNote, ProvisionError,
    names,
    plan::{Limits, Migration, Start, count},
    session::Lock,
};
use crate::objects::{Arguments, Binding, Destination, Exchange, ExchangeKind, QueueKind};

/// A consumer's channel that finds its deleted queue back already subscribes again by itself, and
/// on 3.13 then passes on no delivery. This lets it find the queue gone, and cancel.
const CANCEL_TIME: Duration = Duration::from_millis(300);
/// How long a busy broker may take to delete a queue.
const DELETION_TIME: Duration = Duration::from_secs(10);

struct Run<'a> {
    context: Context<'a>,
    migration: &'a Migration,
    checked: &'a Checked,
    holding: &'a str,
    publisher: &'a Publisher,
}

/// What did not come through as it was.
#[derive(Default)]
struct Damage {
    /// Messages that were in the old queue when it was deleted.
    lost: u32,
    /// Messages that could be moved only with a change, and could not stay.
    changed: u64,
}

pub(super) async fn migrate(
    context: Context<'_>,
    migration: &Migration,
    checked: &Checked,
    group: &str,
) -> Result<Vec<PlanNote>, ProvisionError> {
    let queue = &migration.queue;
    let publisher = Publisher::new(context.session.broker().clone(), "rehop migration");
    let run = Run {
        context,
        migration,
        checked,
        holding: &names::holding(queue),
        publisher: &publisher,
    };
    let mut damage = Damage::default();
    let outcome = run.run(&mut damage).await;
    publisher.close().await;
    let changed = (damage.changed > 0).then(|| {
        let message = format!(
            "{} of queue {queue} could neither stay nor move unchanged; what could not be sent \
             is in the header rehop-user-id or x-rehop-unreadable",
            count(damage.changed, "message")
        );
        PlanNote::new(NoteKind::Warning, Some(group), message)
    });
    let notes = loss_warning(damage.lost, queue, Some(group));
    let notes: Vec<_> = notes.into_iter().chain(changed).collect();
    match outcome {
        Ok(None) => Ok(notes),
        Ok(Some(refusal)) => Err(stopped(migration, MigrationState::Undone, refusal, notes)),
        Err(error) => Err(stopped(migration, MigrationState::Unfinished, error, notes)),
    }
}

fn stopped(
    migration: &Migration,
    state: MigrationState,
    source: ProvisionError,
    notes: Vec<PlanNote>,
) -> ProvisionError {
    ProvisionError::Migration {
        queue: migration.queue.clone(),
        holding: names::holding(&migration.queue),
        state,
        notes,
        source: Box::new(source),
    }
}

impl Run<'_> {
    /// Gives the reason if the migration was undone.
    async fn run(&self, damage: &mut Damage) -> Result<Option<ProvisionError>, ProvisionError> {
        let (session, migration) = (self.context.session, self.migration);
        let lock = self.keep_scans_out().await?;
        let mut refusal = None;
        if migration.start != Start::CleanUp {
            self.begin(Phase::DeclareHolding)?;
            self.declare_holding().await?;
            let mut queue = self.queue(migration.target.kind, migration.limits);
            if let Start::MoveOut(kind, limits) = migration.start {
                let old = self.queue(kind, limits);
                refusal = self.move_out(old, damage).await?;
                if refusal.is_some() {
                    let undoing = ApplyProgress::Undoing { queue: old.name };
                    self.context.listener.tell(undoing);
                    queue = old;
                }
            } else {
                damage.lost = self.declare_after_kill().await?;
            }
            self.move_back(queue, damage).await?;
        }
        self.begin(Phase::CleanUp)?;
        session.unbind(&self.way_into(&migration.queue)).await?;
        session.delete_unused_exchange(self.holding).await?;
        if let Some(lock) = lock {
            lock.release(session).await;
        }
        Ok(refusal)
    }

    /// Gives the reason if the old queue has to stay.
    async fn move_out(
        &self,
        old: End<'_>,
        damage: &mut Damage,
    ) -> Result<Option<ProvisionError>, ProvisionError> {
        let transfer = Transfer::new(self, Direction::Out, old, self.holding_queue());
        let Err(error) = transfer.run(damage).await else {
            return Ok(None);
        };
        if self.was_being_deleted(&transfer, &error).await {
            damage.lost += self.declare_after_kill().await?;
            return Ok(None);
        }
        let would_recur = matches!(
            error,
            ProvisionError::NotEmpty { .. }
                | ProvisionError::CannotCarry { .. }
                | ProvisionError::Forbidden { .. }
        );
        match would_recur && !transfer.has_deleted() {
            true => Ok(Some(error)),
            false => Err(error),
        }
    }

    async fn move_back(&self, queue: End<'_>, damage: &mut Damage) -> Result<(), ProvisionError> {
        let transfer = Transfer::new(self, Direction::Back, self.holding_queue(), queue);
        match transfer.run(damage).await {
            Err(error) if self.was_being_deleted(&transfer, &error).await => Ok(()),
            outcome => outcome,
        }
    }

    /// A scan or a replay would see half a parking lot.
    async fn keep_scans_out(&self) -> Result<Option<Lock>, ProvisionError> {
        let Context {
            session,
            management,
            listener,
            lock_timeout,
            ..
        } = self.context;
        let name = format!("{}.lock", self.migration.queue);
        if !self.migration.is_parking_lot || name.len() > rehop_core::MAX_NAME_BYTES {
            return Ok(None);
        }
        tokio::select! {
            lock = Lock::acquire(session, &name, lock_timeout, management, listener) => lock.map(Some),
            stopped = self.context.until_stopped() => Err(stopped),
        }
    }

    async fn declare_holding(&self) -> Result<(), ProvisionError> {
        let (session, migration) = (self.context.session, self.migration);
        if !migration.resumes {
            session
                .declare_queue(self.holding, &migration.holding)
                .await?;
        }
        let fanout = Exchange {
            kind: ExchangeKind::Fanout,
            durable: true,
            auto_delete: false,
            internal: false,
            arguments: Arguments::new(),
        };
        session.declare_exchange(self.holding, &fanout).await
    }

    /// Not even a signal stops this: until it is done, the queue does not exist.
    async fn declare_new(&self) -> Result<(), ProvisionError> {
        self.report(Phase::DeclareNew);
        sleep(CANCEL_TIME).await;
        self.context
            .session
            .declare_queue(&self.migration.queue, &self.migration.target)
            .await
    }

    /// Nothing says whether every node saw the delete, and only the holding queue knows the nodes.
    async fn declare_after_kill(&self) -> Result<u32, ProvisionError> {
        let replicas = Replicas::of(self.context, &[self.holding]).await?;
        let lost = replicas.end_leftovers(&self.migration.queue).await?;
        self.declare_new().await?;
        Ok(lost)
    }

    /// The broker frees a killed run's lock at once, but still finishes that run's last request.
    /// So a queue that this run found may have been proved empty, and be on its way out.
    async fn was_being_deleted(&self, transfer: &Transfer<'_>, error: &ProvisionError) -> bool {
        let is_possible = self.migration.resumes
            && !transfer.has_taken_messages()
            && !matches!(error, ProvisionError::Stopped);
        let started = Instant::now();
        while is_possible && started.elapsed() < DELETION_TIME {
            if let Ok(None) = self.context.session.look_at(transfer.source()).await {
                return true;
            }
            sleep(Duration::from_millis(500)).await;
        }
        false
    }

    fn queue(&self, kind: QueueKind, limits: Limits) -> End<'_> {
        End {
            name: &self.migration.queue,
            kind,
            limits,
        }
    }

    fn holding_queue(&self) -> End<'_> {
        End {
            name: self.holding,
            kind: self.migration.holding.kind,
            limits: self.migration.holding_limits,
        }
    }

    fn way_into(&self, queue: &str) -> Binding {
        Binding {
            source: self.holding.to_owned(),
            destination: Destination::Queue(queue.to_owned()),
            key: String::new(),
            arguments: Arguments::new(),
        }
    }

    fn begin(&self, phase: Phase) -> Result<(), ProvisionError> {
        self.context.check_stop()?;
        self.report(phase);
        Ok(())
    }

    fn report(&self, phase: Phase) {
        let queue = &self.migration.queue;
        self.context
            .listener
            .tell(ApplyProgress::Migrating { queue, phase });
    }
}
