//! What a migration's machine is told, and what it asks for.

use std::time::Duration;

use rehop_core::Safety;

use crate::{MigrationPhase as Phase, ProvisionError, Result, session::Depth};

/// The most messages under way, which is also the most that a kill can duplicate.
pub(crate) const WINDOW: u16 = 256;
/// The most bytes under way, but for one larger message; as many may wait to be taken.
pub(crate) const WINDOW_BYTES: u64 = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    /// From the old queue to the holding queue.
    Out,
    Back,
}

/// How many messages to take at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Windows {
    /// From the head of the old queue, while its messages are ones that it has taken back before.
    pub(crate) returned: u16,
    pub(crate) out: u16,
    pub(crate) back: u16,
}

#[derive(Debug)]
pub(crate) enum Event {
    /// To the one [`Request`] that is under way.
    Answered(Result<Answer>),
    Mover(MoverEvent),
    /// The caller wants no further step to begin.
    Stop,
}

#[derive(Debug)]
pub(crate) enum MoverEvent {
    Delivered(Delivered),
    /// The target has the copy of this message.
    Confirmed(u64),
    /// No copy of this message can be sent, and why.
    Unsendable(u64, String),
    Acked,
    /// The target's depth, and the size of its messages if that was asked for and is known.
    Target(Depth, Option<u64>),
    /// The time that [`Command::WakeAfter`] asked for has passed.
    Woken,
    Failed(ProvisionError),
}

#[derive(Debug)]
pub(crate) struct Delivered {
    /// Names it in commands and events.
    pub(crate) id: u64,
    pub(crate) bytes: u64,
    /// How often its queue has taken it back.
    pub(crate) returns: u64,
    /// A client has sent it through the default exchange.
    pub(crate) was_published_directly: bool,
    /// A consumer would get it in time, and in the holding queue it would expire for good.
    pub(crate) would_expire: bool,
    /// Why no copy can be the same, and the way out.
    pub(crate) change: Option<String>,
}

#[derive(Debug)]
pub(crate) enum Command {
    /// Make this request after this delay.
    Ask(Duration, Request),
    Publish(u64),
    Ack(u64),
    /// Keep this message unacked, so that it goes back to its queue when the transfer ends.
    Leave(u64),
    /// Send [`MoverEvent::Target`] after this delay.
    LookAtTarget {
        after: Duration,
        with_bytes: bool,
    },
    WakeAfter(Duration),
    Report(Phase),
    Moved {
        moved: u64,
        left: u64,
    },
    Undoing,
    End(Outcome, Damage),
}

/// The answer is [`Answer::Done`] unless another is named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Request {
    Nothing,
    DeclareHolding,
    /// Begin a transfer: lead the exchange that copies go through to the target alone.
    Route(Direction),
    /// With this window.
    Consume(u16),
    /// [`Answer::Depth`].
    SourceDepth,
    /// [`Answer::Depth`].
    TargetDepth,
    /// On the way out, keep the feeders' messages from expiring until [`Close`](Self::Close).
    HoldFeeders,
    /// Move every binding of the source to the target, whoever made it: [`Answer::MovedBindings`].
    MoveBindings,
    /// Whether the source is empty: [`Answer::Proof`].
    Prove,
    /// Whether all nodes have run, and the feeders are held: [`Answer::Proof`].
    CheckNodesAndFeeders,
    /// [`Answer::Deleted`].
    DeleteSource,
    /// [`Answer::Deleted`].
    EndOldReplicas,
    DeclareNew,
    /// Take no more deliveries.
    Cancel,
    /// Give back all that is unacked, and forget the copies under way.
    Close,
    CleanUp,
}

#[derive(Debug)]
pub(crate) enum Answer {
    Done,
    /// `None` if the queue is gone.
    Depth(Option<Depth>),
    MovedBindings(usize),
    Proof(Safety<String>),
    Deleted {
        lost: u32,
    },
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Migrated,
    Undone(ProvisionError),
    Unfinished(ProvisionError),
}

/// What did not come through as it was.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Damage {
    /// Messages that were in the old queue when it was deleted.
    pub(crate) lost: u32,
    /// Messages that could be moved only with a change, and could not stay.
    pub(crate) changed: u64,
}

impl Direction {
    /// Moving, rebinding, proving and deleting.
    pub(super) fn phases(self) -> [Phase; 4] {
        use Phase::*;
        match self {
            Self::Out => [MoveOut, RebindOut, ProveOldEmpty, DeleteOld],
            Self::Back => [MoveBack, RebindBack, ProveHoldingEmpty, DeleteHolding],
        }
    }
}
