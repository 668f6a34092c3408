use std::time::Duration;

use rehop_broker::{
    AddressError, ConnectError, PublishError, Refusal, RefusalKind, admin::AdminError,
    management::ManagementError,
};

use crate::{Plan, PlanNote};

pub(crate) type Result<T, E = ProvisionError> = std::result::Result<T, E>;

/// Why a plan was not made, or an apply did not finish. Running it again is always safe.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProvisionError {
    /// The topology's vhost cannot be named in AMQP.
    #[error(transparent)]
    Address(#[from] AddressError),
    /// No AMQP connection was made.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// A call of the management API failed.
    #[error(transparent)]
    Management(#[from] ManagementError),
    /// The plan has conflicts, so nothing was changed.
    #[error("nothing was changed, because of {}", .0.conflict_summary())]
    Conflicts(Box<Plan>),
    /// This cannot be done over AMQP alone.
    #[error("{work} needs the management API: {reason}")]
    #[non_exhaustive]
    NeedsManagement {
        /// What was asked for.
        work: &'static str,
        /// Why there is no API.
        reason: String,
    },
    /// Pruning was asked for, and the topology has no owner.
    #[error("pruning removes only what carries the file's mark, so the file needs an `owner`")]
    PruneWithoutOwner,
    /// Adopting was asked for, and the topology has no owner.
    #[error("adopting makes objects an owner's, so the file needs an `owner`")]
    AdoptWithoutOwner,
    /// Pruning was asked for, and the topology declares nothing.
    #[error("the file declares nothing, so pruning would remove all that its owner has; refused")]
    PruneEverything,
    /// Another apply, or a scan of a parking lot, did not finish in time.
    #[error("another run ({holder}) still holds the lock {lock:?} after {waited:?}")]
    #[non_exhaustive]
    Locked {
        /// The lock's queue.
        lock: String,
        /// Who holds it, as far as is known.
        holder: String,
        /// How long was waited.
        waited: Duration,
    },
    /// The two addresses lead to different brokers.
    #[error("{amqp} and the management API at {management} are not one broker: {evidence}")]
    #[non_exhaustive]
    DifferentBrokers {
        /// The AMQP address.
        amqp: String,
        /// The HTTP address.
        management: String,
        /// How that showed.
        evidence: String,
    },
    /// The broker lacks the plugin for an exchange's type.
    #[error("cannot declare exchange {exchange:?}: {}", missing_plugin(kind))]
    #[non_exhaustive]
    UnknownExchangeType {
        /// The exchange.
        exchange: String,
        /// Its type.
        kind: String,
    },
    /// The user lacks a permission.
    #[error("cannot {action}: user {user:?} needs {needs}")]
    #[non_exhaustive]
    Forbidden {
        /// What was tried.
        action: String,
        /// The user.
        user: String,
        /// The permissions that it takes.
        needs: &'static str,
        /// What the broker said.
        source: Refusal,
    },
    /// The broker said no.
    #[error("cannot {action}")]
    #[non_exhaustive]
    Refused {
        /// What was tried.
        action: String,
        /// What the broker said.
        source: Refusal,
    },
    /// The connection failed.
    #[error("cannot {action}")]
    #[non_exhaustive]
    Disconnected {
        /// What was tried.
        action: String,
        /// The cause.
        source: lapin::Error,
    },
    /// The broker did not answer in time.
    #[error("cannot {action}: the broker did not answer in time")]
    #[non_exhaustive]
    TimedOut {
        /// What was tried.
        action: String,
    },
    /// A name or key does not fit the protocol.
    #[error("{0:?} is longer than the 255 bytes that AMQP allows")]
    TooLong(String),
    /// A message could not be moved. It is still where it was.
    #[error("cannot move a message")]
    Move(#[source] PublishError),
    /// A queue did not become empty.
    #[error("queue {queue:?} cannot be shown to be empty: {reason}")]
    #[non_exhaustive]
    NotEmpty {
        /// The queue.
        queue: String,
        /// What it holds, or what is not known.
        reason: String,
    },
    /// A node that holds a replica of a quorum queue did not come back.
    #[error(
        "node {node:?} is down or cut off, and a quorum queue that is replaced without it can lose \
         messages: start it, or remove it with `rabbitmqctl forget_cluster_node`"
    )]
    #[non_exhaustive]
    NodeDown {
        /// The node.
        node: String,
    },
    /// A quorum queue exists, and has no replica that runs.
    #[error(
        "cannot {action}: a quorum queue has no replica that runs; if all its nodes are up and an \
         apply was deleting it, finish that with `rabbitmqctl delete_queue`"
    )]
    #[non_exhaustive]
    NoReplica {
        /// What was tried.
        action: String,
        /// What the broker said, which names the queue.
        source: Refusal,
    },
    /// The vhost or the cluster has as many queues as it may.
    #[error(
        "cannot {action}: the broker allows no more queues; remove some first, with `--prune` and \
         a file that adds none, or have the limit raised. An apply's lock counts as one"
    )]
    #[non_exhaustive]
    QueueLimit {
        /// What was tried.
        action: String,
        /// What the broker said.
        source: Refusal,
    },
    /// A binding, a message or an inflow cannot be carried over as it is.
    #[error("cannot carry over {what}: {reason}")]
    #[non_exhaustive]
    CannotCarry {
        /// Which.
        what: String,
        /// Why not, and the way out.
        reason: String,
    },
    /// Messages wait for room in a queue that nobody reads.
    #[error("queue {queue:?} is full and has no consumer; start one, or raise its length limit")]
    #[non_exhaustive]
    Full {
        /// The queue.
        queue: String,
    },
    /// The caller asked the apply to stop.
    #[error("stopped on request")]
    Stopped,
    /// A migration did not finish. Another apply with migration goes on from there.
    #[error("the migration of queue {queue:?} {}", state.describe(holding, notes))]
    #[non_exhaustive]
    Migration {
        /// The queue.
        queue: String,
        /// Its holding queue.
        holding: String,
        /// Where it has left the queue.
        state: MigrationState,
        /// What the report would have warned of.
        notes: Vec<PlanNote>,
        /// Why it stopped.
        source: Box<ProvisionError>,
    },
}

/// Where a migration that did not finish has left its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MigrationState {
    /// It was refused before the apply changed anything.
    NotBegun,
    /// The old queue has its messages and its bindings back.
    Undone,
    /// Messages may be in the holding queue, and new ones may collect there.
    Unfinished,
}

impl MigrationState {
    fn describe(self, holding: &str, notes: &[PlanNote]) -> String {
        let state = match self {
            Self::NotBegun => "was refused, and nothing was changed".to_owned(),
            Self::Undone => "was undone; the old queue has its messages and bindings".to_owned(),
            Self::Unfinished => format!(
                "stopped; its messages are in it or in {holding:?}, and another `apply --migrate` \
                 goes on from here"
            ),
        };
        (notes.iter()).fold(state, |text, note| format!("{text} ({note})"))
    }
}

impl ProvisionError {
    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Forbidden { source, .. } | Self::Refused { source, .. } => Some(source),
            _ => None,
        }
    }

    pub(crate) fn is(&self, kind: RefusalKind) -> bool {
        self.refusal().is_some_and(|refusal| refusal.kind == kind)
    }
}

#[doc(hidden)]
impl From<AdminError> for ProvisionError {
    fn from(error: AdminError) -> Self {
        let refusal = error.refusal();
        let (action, user, needs, source) = match error {
            AdminError::Connect(error) => return Self::Connect(*error),
            AdminError::TooLong(name) => return Self::TooLong(name),
            AdminError::Failed {
                action,
                user,
                needs,
                source,
            } => (action, user, needs, source),
        };
        match (refusal, source.map(|source| *source)) {
            (Some(source), _)
                if source.kind == RefusalKind::AccessRefused
                    && source.text.contains("refused for user") =>
            {
                Self::Forbidden {
                    action,
                    user,
                    needs,
                    source,
                }
            }
            (Some(source), _) if source.text.contains(": queue limit in ") => {
                Self::QueueLimit { action, source }
            }
            (Some(source), _) if source.text.ends_with(": noproc") => {
                Self::NoReplica { action, source }
            }
            (Some(source), _) => Self::Refused { action, source },
            (None, Some(source)) => Self::Disconnected { action, source },
            (None, None) => Self::TimedOut { action },
        }
    }
}

/// Says that the broker lacks an exchange type, and what to do.
pub(crate) fn missing_plugin(kind: &str) -> String {
    let way_out = match kind {
        "x-delayed-message" => {
            "its plugin is archived, and `delays` or `schedulers` do the same with none"
        }
        "x-consistent-hash" => "run `rabbitmq-plugins enable rabbitmq_consistent_hash_exchange`",
        "x-random" => "run `rabbitmq-plugins enable rabbitmq_random_exchange`",
        _ => "check its spelling, and enable the plugin that provides it",
    };
    format!("the broker has no exchange type {kind:?}; {way_out}")
}
