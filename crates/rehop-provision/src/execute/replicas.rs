//! Keeping the replicas of a deleted quorum queue out of the next queue of that name.
//!
//! A node that misses a delete keeps its replica. The broker knows replicas by name alone, so that
//! one joins the next queue of the name with its old log, which can crash that queue or replace
//! its messages (rabbitmq-server #12366). So a name is deleted, and used again, only while all
//! its nodes run.

use std::{collections::BTreeSet, sync::atomic::AtomicBool, time::Duration};

use rehop_broker::RefusalKind;
use rehop_core::Safety;
use rehop_model::{
    names,
    objects::{Queue, QueueKind},
};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Context,
    consumers::{Arrivals, Priority, QueueConsumers},
    emptiness::{self, Emptiness},
};
use crate::{
    ApplyProgress, ProvisionError, Result,
    session::{self, AdminSession},
};

const POLL: Duration = Duration::from_millis(500);
/// Longer than a node's restart.
const ABSENCE_LIMIT: Duration = Duration::from_secs(300);
/// A node that runs has started its replicas within this time.
const RECOVERY_TIME: Duration = Duration::from_secs(10);
/// How long a queue whose nodes all run gets to take a consumer.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
/// The broker cuts a group down to the size of the cluster.
const EVERY_NODE: i64 = 255;

/// The nodes that hold replicas of some queues.
pub(super) struct Replicas<'a> {
    context: Context<'a>,
    nodes: BTreeSet<String>,
}

/// Whether all nodes ran at the first look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NodeAvailability {
    Full,
    SomeCameLate,
}

impl<'a> Replicas<'a> {
    pub(super) async fn of(context: Context<'a>, queues: &[&str]) -> Result<Self> {
        let nodes = context
            .listings
            .replica_nodes(context.api()?, queues)
            .await?;
        Ok(Self { context, nodes })
    }

    /// A lone replica cannot miss its own delete.
    pub(super) fn are_several(&self) -> bool {
        self.nodes.len() > 1
    }

    /// One of the nodes that does not run.
    pub(super) async fn absentee(&self) -> Result<Option<&str>> {
        if !self.are_several() {
            return Ok(None);
        }
        let running = self
            .context
            .listings
            .running_nodes(self.context.api()?)
            .await?;
        let absent = self.nodes.iter().find(|node| !running.contains(*node));
        Ok(absent.map(String::as_str))
    }

    /// For before a delete. After one, the wait is a part of it.
    pub(super) async fn wait_unless_stopped(&self) -> Result<NodeAvailability> {
        tokio::select! {
            availability = self.wait_for_all() => availability,
            stopped = self.context.until_stopped() => Err(stopped),
        }
    }

    async fn wait_for_all(&self) -> Result<NodeAvailability> {
        let (started, mut awaited) = (Instant::now(), None);
        while let Some(node) = self.absentee().await? {
            if started.elapsed() > ABSENCE_LIMIT {
                return Err(ProvisionError::NodeDown {
                    node: node.to_owned(),
                });
            }
            if awaited.replace(node) != Some(node) {
                let progress = ApplyProgress::WaitingForNode { node };
                self.context.listener.report(progress);
            }
            sleep(POLL).await;
        }
        Ok(awaited.map_or(NodeAvailability::Full, |_| NodeAvailability::SomeCameLate))
    }

    /// Deletes empty queues whose nodes were just seen to run, and says of each how many messages
    /// had reached it after all. A node can still drop out in between.
    pub(super) async fn delete(&self, queues: &[(&str, QueueKind)]) -> Result<Vec<u32>> {
        let is_replicated = |kind| kind == QueueKind::Quorum && self.are_several();
        let mut lost = Vec::new();
        for &(name, kind) in queues {
            let deleted = self.context.session.delete_queue(name, kind, None).await;
            let is_answered = matches!(deleted, Ok(_) | Err(ProvisionError::Forbidden { .. }));
            if !is_answered && is_replicated(kind) {
                self.finish_unanswered_delete(name).await;
            }
            lost.push(deleted?);
        }
        // Only now, since the proofs of the later queues would grow old in a wait.
        if self.wait_for_all().await? == NodeAvailability::SomeCameLate {
            for (&(name, kind), lost) in queues.iter().zip(&mut lost) {
                if is_replicated(kind) {
                    *lost += self.end_leftovers(name).await?;
                }
            }
        }
        Ok(lost)
    }

    /// A node that dies in the middle of a delete leaves a queue without replicas, which no later
    /// apply can prove empty. Only this one knows that it was, so it finishes the delete.
    async fn finish_unanswered_delete(&self, name: &str) {
        let progress = ApplyProgress::FinishingDelete { queue: name };
        self.context.listener.report(progress);
        let started = Instant::now();
        // The management API may be on that node too.
        while self.delete_if_broken(name).await.is_err() && started.elapsed() < ABSENCE_LIMIT {
            sleep(POLL).await;
        }
    }

    async fn delete_if_broken(&self, name: &str) -> Result<()> {
        self.wait_for_all().await?;
        // The lock went with the connection, and another apply binds a queue before it fills it.
        if self.has_no_replica(name).await?
            && (self.context.api()?.bindings_to_queue(name).await?).is_empty()
        {
            self.delete_aside(name).await?;
        }
        Ok(())
    }

    /// Whether the broker keeps saying, while all nodes run, that none has a replica. Then the
    /// queue holds no message, and takes none. Silence proves nothing.
    async fn has_no_replica(&self, name: &str) -> Result<bool> {
        let consuming = async |aside: &AdminSession| {
            let (consumers, _deliveries) = QueueConsumers::new(aside, 1, Priority::Last, 1);
            if aside.look_at(name).await?.is_none_or(|it| it.ready > 0) {
                return Ok(false);
            }
            // The broker takes longer than `ANSWER_LIMIT` to say that there is no replica.
            match consumers.add(name).await {
                Err(ProvisionError::NoReplica { .. }) => Ok(true),
                consuming => consuming.map(|()| false),
            }
        };
        let started = Instant::now();
        while self.aside(consuming).await? {
            if self.wait_for_all().await? == NodeAvailability::SomeCameLate {
                return Box::pin(self.has_no_replica(name)).await;
            } else if started.elapsed() > RECOVERY_TIME {
                return Ok(true);
            }
            sleep(RECOVERY_TIME / 4).await;
        }
        Ok(false)
    }

    /// A node that was cut off comes back with its replica alive, and only another delete of that
    /// name ends it. So this declares a queue to delete, unless the name is in use.
    pub(super) async fn end_leftovers(&self, name: &str) -> Result<u32> {
        if !self.are_several() {
            return Ok(0);
        }
        self.wait_for_all().await?;
        if self.context.session.look_at(name).await?.is_some() {
            return Ok(0);
        }
        self.delete_placeholder(name).await
    }

    /// Declares the placeholder, unless a killed apply has left it, and deletes it on every node.
    pub(super) async fn delete_placeholder(&self, name: &str) -> Result<u32> {
        let (started, mut lost) = (Instant::now(), 0);
        loop {
            self.context.session.admin.ensure_open().await?;
            let declaring =
                async |aside: &AdminSession| aside.declare_queue(name, &placeholder()).await;
            let deleted = match self.aside(declaring).await {
                Ok(()) => self.delete_if_empty(name).await,
                // Someone else has taken the name.
                Err(error) if error.is(RefusalKind::PreconditionFailed) => Ok(None),
                Err(error) => Err(error),
            };
            let availability = self.wait_for_all().await?;
            match deleted {
                Ok(None) => return Ok(lost),
                Ok(Some(count)) if availability == NodeAvailability::Full => {
                    return Ok(lost + count);
                }
                Ok(Some(count)) => lost += count,
                Err(error) if started.elapsed() > ABSENCE_LIMIT => return Err(error),
                Err(_) => sleep(POLL).await,
            }
        }
    }

    /// Even a queue that turns messages down takes the first, so it needs a proof like any other.
    /// `None` where it stays, for a later apply to empty.
    async fn delete_if_empty(&self, name: &str) -> Result<Option<u32>> {
        let deleting = async |aside: &AdminSession| {
            let (consumers, deliveries) = QueueConsumers::new(aside, 1, Priority::First, 1);
            let arrivals = Arrivals::default();
            let context = Context {
                session: aside,
                stop: &AtomicBool::new(false),
                ..self.context
            };
            let proving = emptiness::prove_one(context, &consumers, name);
            let proof: Emptiness = arrivals.during(deliveries, proving).await?;
            match (proof, arrivals.has_any(name)?) {
                (Safety::Verified, false) => aside
                    .delete_queue(name, QueueKind::Quorum, None)
                    .await
                    .map(Some),
                // It may have broken meanwhile, which the next round finds.
                (Safety::Unknown(reason), false) => Err(ProvisionError::NotEmpty {
                    queue: name.to_owned(),
                    reason,
                }),
                _ => Ok(None),
            }
        };
        if self.serves(name).await? {
            return self.aside(deleting).await;
        }
        // The old replica has broken it, and only a delete mends that. Its count is all there is.
        let depth = self.aside(async |aside| aside.look_at(name).await).await?;
        match depth.is_none_or(|depth| depth.ready == 0) {
            true => self.delete_aside(name).await.map(Some),
            false => Ok(None),
        }
    }

    /// Whether a queue whose nodes all run takes a consumer.
    async fn serves(&self, name: &str) -> Result<bool> {
        self.aside(async |aside| {
            let (consumers, _deliveries) = QueueConsumers::new(aside, 1, Priority::Last, 1);
            match timeout(ANSWER_LIMIT, consumers.add(name)).await {
                Ok(Err(ProvisionError::NoReplica { .. })) | Err(_) => Ok(false),
                Ok(consuming) => consuming.map(|()| true),
            }
        })
        .await
    }

    async fn delete_aside(&self, name: &str) -> Result<u32> {
        let deleting =
            async |aside: &AdminSession| aside.delete_queue(name, QueueKind::Quorum, None).await;
        self.aside(deleting).await
    }

    /// A request on a connection of its own, since a broken queue ends the connection that asked.
    async fn aside<T>(&self, request: impl AsyncFnOnce(&AdminSession) -> Result<T>) -> Result<T> {
        let aside = AdminSession::open(self.context.session.broker(), session::NAME).await?;
        let answer = request(&aside).await;
        aside.admin.close().await;
        answer
    }
}

/// A queue on every node, which turns messages down.
fn placeholder() -> Queue {
    let arguments = [
        ("x-quorum-initial-group-size", EVERY_NODE.into()),
        ("x-max-length", 0_i64.into()),
        ("x-overflow", "reject-publish".into()),
    ];
    let arguments = arguments.map(|(name, value)| (name.to_owned(), value));
    let arguments = arguments.into_iter().chain([names::unfederated()]);
    Queue::new(QueueKind::Quorum, arguments.collect())
}
