//! What a seed builds and runs, as a value.

use std::fmt;
use std::time::Duration;

use crate::bindings::Binding;

#[derive(Debug)]
pub(crate) struct Scenario {
    pub(crate) queue: Queue,
    pub(crate) change: Change,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) policy: Option<Policy>,
    pub(crate) operator_policy: Option<OperatorPolicy>,
    pub(crate) looked_at: LookedAt,
    pub(crate) old: (QueueType, Old),
    /// The messages in the queue at the start.
    pub(crate) backlog: usize,
    pub(crate) consumer: Option<Consumer>,
    /// Commands run as the users of the manual, and not as an administrator.
    pub(crate) narrow_permissions: bool,
    /// Some messages name their publisher, which only that user may do.
    pub(crate) user_ids: bool,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(crate) struct Queue {
    pub(crate) queue_type: QueueType,
    pub(crate) shape: Shape,
    pub(crate) limit: Option<Limit>,
    pub(crate) ttl_hours: Option<u32>,
    pub(crate) priorities: bool,
    pub(crate) single_active: bool,
    pub(crate) returned: Option<Returned>,
    pub(crate) retention: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum QueueType {
    Classic,
    Quorum,
}

/// Where the queue's failures go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    Plain,
    Ladder { rungs: usize },
    LadderByPolicy,
    Loop(Loop),
}

/// A hand-written retry loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Loop {
    pub(crate) wait_type: QueueType,
    /// The wait queue serves another team's queue too, and returns each message by its key.
    pub(crate) shared: bool,
    pub(crate) default_exchange: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    pub(crate) in_bytes: bool,
    /// A second of traffic reaches it, where nothing consumes.
    pub(crate) tight: bool,
    pub(crate) drop_head: bool,
}

/// What becomes of the messages that a client gave back to a quorum queue just before its migration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Returned {
    AtDeliveryLimit,
    Delayed,
}

/// What the migration is for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    Type,
    Ttl,
    AddLadder,
    Retention,
    /// A limit that the backlog does not fit.
    Shrink(Limit),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Policy {
    /// A length limit of millions on every queue.
    HostedDefault,
    /// Takes the queue from any other policy, a ladder's included.
    Outranking,
    /// Native delayed retry, on the queues that are looked at.
    DelayedRetry,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OperatorPolicy {
    IdleExpiry,
    LowDeliveryLimit,
    /// Messages expire into the parking lot during the run.
    ShortTtl,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LookedAt {
    Lot,
    Classic,
    AutoDelete,
    Priorities,
    SingleActive,
    Quorum,
    QuorumWithoutLimit,
}

/// The state of the queue that is pruned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Old {
    Empty,
    EmptyLadder,
    Ready,
    Unacked,
    Delayed,
    Parked,
    AutoDelete,
    /// Its first message comes this long into the prune.
    Late(Duration),
    /// Another team's queue dead-letters to it.
    DeadLetterTarget {
        default_exchange: bool,
    },
}

/// Who consumes the queue while other commands run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Consumer {
    Application,
    /// `rehop consume` stays after its own step.
    Rehop,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) job: Job,
    pub(crate) api: Api,
    pub(crate) kill: Option<Kill>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Job {
    Look,
    Consume,
    Prune,
    Migrate,
}

/// How the management API answers a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Api {
    Up,
    Down,
    Refusing,
    NoStatistics,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Kill {
    /// Counted from the command's first sign of work.
    pub(crate) after: Duration,
    /// Until the command is run again.
    pub(crate) pause: Duration,
}

impl QueueType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
        }
    }
}

impl Queue {
    pub(crate) fn has_ladder(&self) -> bool {
        matches!(self.shape, Shape::Ladder { .. } | Shape::LadderByPolicy)
    }

    pub(crate) fn is_tight(&self) -> bool {
        self.limit.is_some_and(|limit| limit.tight)
    }

    pub(crate) fn after(&self, change: Change) -> Self {
        let mut queue = self.clone();
        match (change, self.queue_type) {
            (Change::Type, QueueType::Classic) => queue.queue_type = QueueType::Quorum,
            (Change::Type, QueueType::Quorum) => queue.queue_type = QueueType::Classic,
            (Change::Ttl, _) => queue.ttl_hours = Some(48),
            (Change::AddLadder, _) => queue.shape = Shape::Ladder { rungs: 1 },
            (Change::Retention, _) => queue.retention = true,
            (Change::Shrink(limit), _) => queue.limit = Some(limit),
        }
        queue
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The main choices, for a seed's one line.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let queue = &self.queue;
        let parts: [Option<&dyn fmt::Debug>; 7] = [
            Some(&queue.queue_type),
            Some(&queue.shape),
            queue.limit.as_ref().map(|limit| limit as _),
            queue.returned.as_ref().map(|returned| returned as _),
            self.policy.as_ref().map(|policy| policy as _),
            self.operator_policy.as_ref().map(|policy| policy as _),
            self.consumer.as_ref().map(|consumer| consumer as _),
        ];
        for part in parts.into_iter().flatten() {
            write!(f, "{part:?} ")?;
        }
        if self.narrow_permissions {
            write!(f, "NarrowPermissions ")?;
        }
        write!(
            f,
            "{:?} look={:?} prune={:?} migrate={:?}",
            self.bindings, self.looked_at, self.old.1, self.change
        )
    }
}
