//! What each of a migration's requests means on the broker.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rehop_broker::ReadLimit;
use rehop_core::Safety;
use rehop_model::objects::{Binding, Exchange, ExchangeKind};

use super::machine::{Answer, Direction, MoverEvent, Request, WINDOW_BYTES};
use crate::{
    Result,
    execute::{
        Context,
        consumers::{Arrivals, QueueConsumers},
        emptiness::{self, Emptiness},
        replicas::{NodeAvailability, Replicas},
        typed_bindings::TypedBinding,
    },
    observe,
    plan::{Course, Migration, Start},
    session::AdminSession,
};

/// A cancel's answer can wait behind messages that have no room in their target.
const CANCEL_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Requests<'a> {
    pub(super) context: Context<'a>,
    pub(super) migration: &'a Migration,
    pub(super) holding: &'a str,
    /// The connection of `consumers`, which take the source's messages.
    pub(super) source: &'a AdminSession,
    pub(super) consumers: QueueConsumers<'a>,
    /// They hold the feeders' messages.
    pub(super) holders: QueueConsumers<'a>,
    pub(super) arrivals: &'a Arrivals,
    pub(super) state: Mutex<Transfer<'a>>,
}

#[derive(Default)]
pub(super) struct Transfer<'a> {
    is_out: bool,
    read_limit: Option<ReadLimit>,
    /// Those of the source, as they were last seen to run.
    replicas: Option<Replicas<'a>>,
}

impl<'a> Requests<'a> {
    pub(super) async fn answer(&self, request: Request) -> Result<Answer> {
        let (context, session, queue) = (self.context, self.context.session, &self.migration.queue);
        if let Request::Route(direction) = request {
            self.state().is_out = direction == Direction::Out;
        }
        let (from, to) = self.ends();
        match request {
            Request::Nothing => {}
            Request::DeclareHolding => self.declare_holding().await?,
            Request::Route(_) => {
                session.unbind(&self.way_into(from)).await?;
                session.bind(&self.way_into(to)).await?;
            }
            Request::Consume(window) => {
                let channel = self.consumers.channel_with_prefetch(window).await?;
                let limit = || (self.source.connection()).limit_reading(&channel, WINDOW_BYTES);
                self.state().read_limit.get_or_insert_with(limit);
                self.consumers.add(from).await?;
            }
            Request::SourceDepth => return session.look_at(from).await.map(Answer::Depth),
            Request::TargetDepth => return session.look_at(to).await.map(Answer::Depth),
            Request::HoldFeeders => {
                for feeder in self.feeders() {
                    if session.look_at(feeder).await?.is_some() {
                        self.holders.add(feeder).await?;
                    }
                }
            }
            Request::MoveBindings => {
                let all = context.api()?.bindings_to_queue(from).await?;
                for listed in &all {
                    let binding = TypedBinding::of(context, queue, listed.clone()).await?;
                    binding.copy_to(context, to).await?;
                    binding.remove(context).await?;
                }
                return Ok(Answer::MovedBindings(all.len()));
            }
            Request::Prove => {
                let proving = emptiness::prove_one(context, &self.consumers, from);
                return proving.await.map(Answer::Proof);
            }
            Request::CheckNodesAndFeeders => return self.last_look(from).await.map(Answer::Proof),
            Request::DeleteSource => {
                return self.delete(from).await.map(|lost| Answer::Deleted { lost });
            }
            Request::EndOldReplicas => {
                // Only the holding queue knows the nodes.
                let replicas = Replicas::of(context, &[self.holding]).await?;
                let lost = replicas.end_leftovers(queue).await?;
                return Ok(Answer::Deleted { lost });
            }
            Request::DeclareNew => session.declare_queue(queue, &self.migration.target).await?,
            Request::Cancel => {
                let cancelling =
                    async { while let Ok(true) = self.consumers.cancel_one(from).await {} };
                let _ = tokio::time::timeout(CANCEL_LIMIT, cancelling).await;
            }
            Request::Close => {
                self.state().read_limit = None;
                self.holders.close().await;
                self.consumers.close().await;
            }
            Request::CleanUp => {
                session.unbind(&self.way_into(queue)).await?;
                session.delete_unused_exchange(self.holding).await?;
            }
        }
        Ok(Answer::Done)
    }

    pub(super) fn message_taken(&self) {
        self.state()
            .read_limit
            .iter()
            .for_each(ReadLimit::message_taken);
    }

    pub(super) async fn look_at_target(&self, with_bytes: bool) -> Result<MoverEvent> {
        let to = self.ends().1;
        // Of a queue that is gone, the publish itself gives the error.
        let depth = self.context.session.look_at(to).await?.unwrap_or_default();
        let mut bytes = None;
        if with_bytes && depth.ready > 0 {
            let queue = BTreeSet::from([to.to_owned()]);
            let loads = observe::statistics(self.context.api()?, &queue).await?;
            let current = loads.values().find(|load| load.ready >= Some(depth.ready));
            bytes = current.and_then(|load| load.bytes);
        }
        Ok(MoverEvent::Target(depth, bytes))
    }

    async fn declare_holding(&self) -> Result<()> {
        let (session, migration) = (self.context.session, self.migration);
        if !migration.resumes && migration.course != Course::Arrive {
            session
                .declare_queue(self.holding, &migration.holding)
                .await?;
        }
        let fanout = Exchange::new(ExchangeKind::Fanout);
        session.declare_exchange(self.holding, &fanout).await
    }

    /// What may have changed while the proof waited for statistics.
    async fn last_look(&self, from: &str) -> Result<Emptiness> {
        let replicas = Replicas::of(self.context, &[from]).await?;
        if replicas.wait_unless_stopped().await? == NodeAvailability::SomeCameLate {
            return Ok(Safety::Unsafe("its nodes keep restarting".to_owned()));
        }
        self.state().replicas = Some(replicas);
        for feeder in self.feeders() {
            self.arrivals.has_any(feeder)?;
            let depth = self.context.session.look_at(feeder).await?;
            if depth.is_some_and(|depth| depth.ready > 0 || depth.consumers != 1) {
                let reason = format!("queue {feeder} may still dead-letter to it");
                return Ok(Safety::Unsafe(reason));
            }
        }
        self.context.check_stop().map(|()| Safety::Verified)
    }

    async fn delete(&self, from: &str) -> Result<u32> {
        let (migration, session) = (self.migration, self.context.session);
        let kind = match migration.start {
            Start::MoveOut(kind, _) if from == migration.queue => kind,
            _ => migration.holding.kind,
        };
        let replicas = self.state().replicas.take();
        match replicas.filter(Replicas::are_several) {
            Some(replicas) => Ok(replicas.delete(&[(from, kind)]).await?.iter().sum()),
            None if self.feeders().is_empty() => session.delete_queue(from, kind, None).await,
            // A kill lets the feeders' messages go, so their way must not wait for this process.
            None => {
                session
                    .delete_queue(from, kind, Some(&migration.target))
                    .await
            }
        }
    }

    /// The source and the target.
    fn ends(&self) -> (&'a str, &'a str) {
        match self.state().is_out {
            true => (&self.migration.queue, self.holding),
            false => (self.holding, &self.migration.queue),
        }
    }

    fn feeders(&self) -> &'a [String] {
        match self.state().is_out {
            true => &self.migration.feeders,
            false => &[],
        }
    }

    fn way_into(&self, queue: &str) -> Binding {
        Binding::to_queue(self.holding, queue, "")
    }

    fn state(&self) -> MutexGuard<'_, Transfer<'a>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
