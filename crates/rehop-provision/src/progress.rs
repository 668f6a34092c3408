//! What an apply says while it runs.

use std::{fmt, sync::Arc};

use crate::PlanStep;

/// Something that an apply has done, or is about to do.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum ApplyProgress<'a> {
    /// Another apply holds the vhost's lock.
    #[non_exhaustive]
    WaitingForLock {
        /// Who, as far as is known.
        holder: &'a str,
    },
    /// A quorum queue cannot be deleted or replaced until this node runs again.
    #[non_exhaustive]
    WaitingForNode {
        /// The node.
        node: &'a str,
    },
    /// The connection failed during a delete. The apply sees to that delete before it fails.
    #[non_exhaustive]
    FinishingDelete {
        /// The queue.
        queue: &'a str,
    },
    /// A step has been dealt with.
    #[non_exhaustive]
    Finished {
        /// The step.
        step: &'a PlanStep,
        /// How many have been, with this one.
        done: usize,
        /// How many the plan has.
        total: usize,
    },
    /// Queues are about to be deleted, once the broker's next statistics show them empty.
    #[non_exhaustive]
    ProvingEmpty {
        /// How many.
        queues: usize,
    },
    /// A migration begins a phase.
    #[non_exhaustive]
    Migrating {
        /// The queue.
        queue: &'a str,
        /// The phase.
        phase: MigrationPhase,
    },
    /// A migration cannot go on, and takes its messages and bindings back to the old queue.
    #[non_exhaustive]
    Undoing {
        /// The queue.
        queue: &'a str,
    },
    /// A migration is moving messages.
    #[non_exhaustive]
    Moved {
        /// The queue that they leave.
        from: &'a str,
        /// How many have left it.
        moved: u64,
        /// How many wait in it.
        left: u64,
    },
}

/// The phases of a queue's migration, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MigrationPhase {
    /// The holding queue is declared.
    DeclareHolding,
    /// The backlog moves to the holding queue.
    MoveOut,
    /// The bindings move to the holding queue.
    RebindOut,
    /// The old queue is shown to be empty.
    ProveOldEmpty,
    /// The old queue is deleted.
    DeleteOld,
    /// The new queue is declared.
    DeclareNew,
    /// The backlog moves to the new queue.
    MoveBack,
    /// The bindings move to the new queue.
    RebindBack,
    /// The holding queue is shown to be empty.
    ProveHoldingEmpty,
    /// The holding queue is deleted.
    DeleteHolding,
    /// The exchange that the messages moved through is deleted.
    CleanUp,
}

impl fmt::Display for MigrationPhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DeclareHolding => "declaring the holding queue",
            Self::MoveOut => "moving the backlog to the holding queue",
            Self::RebindOut => "moving the bindings to the holding queue",
            Self::ProveOldEmpty => "waiting until the old queue is provably empty",
            Self::DeleteOld => "deleting the old queue",
            Self::DeclareNew => "declaring the new queue",
            Self::MoveBack => "moving the backlog back",
            Self::RebindBack => "moving the bindings back",
            Self::ProveHoldingEmpty => "waiting until the holding queue is provably empty",
            Self::DeleteHolding => "deleting the holding queue",
            Self::CleanUp => "cleaning up",
        })
    }
}

type Callback = dyn Fn(ApplyProgress<'_>) + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Listener(pub(crate) Option<Arc<Callback>>);

impl Listener {
    pub(crate) fn report(&self, progress: ApplyProgress<'_>) {
        if let Some(callback) = &self.0 {
            callback(progress);
        }
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}
