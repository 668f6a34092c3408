//! All that was decided about one migration.

use rehop_model::{
    Policies,
    objects::{Queue, QueueKind},
};

#[derive(Debug, Clone)]
pub(crate) struct Migration {
    pub(crate) queue: String,
    pub(crate) target: Queue,
    pub(crate) limits: Limits,
    pub(crate) course: Course,
    /// The old names that its messages may carry.
    pub(crate) former: Option<FormerNames>,
    pub(crate) holding_name: String,
    pub(crate) holding: Queue,
    pub(crate) holding_limits: Limits,
    /// Whether an earlier run left the holding queue.
    pub(crate) resumes: bool,
    pub(crate) start: Start,
    /// The queues whose messages are kept from expiring while this one is away.
    pub(crate) feeders: Vec<String>,
    /// The work queue whose attempts its messages count, if they do.
    pub(crate) counts_for: Option<String>,
    pub(crate) is_parking_lot: bool,
    /// A byte limit may count properties too, as a quorum queue's does from RabbitMQ 4.3.
    pub(crate) counts_properties: bool,
    /// The old queue has consumers, so its messages would not have waited.
    pub(crate) is_consumed: bool,
}

/// A rename is a migration in two halves, whose way back leads to another queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Course {
    /// Out to the holding queue, and back under the same name.
    Replace,
    /// Only out, to the holding queue of `to`. The rungs and the lot leave after their work queue,
    /// so for them there is nothing to go back to.
    Depart { to: String, can_be_undone: bool },
    /// Only back, from the holding queue that departures have filled.
    Arrive,
}

/// A work queue and its ladder, as they were named and as they are now.
#[derive(Debug, Clone)]
pub(crate) struct FormerNames {
    pub(crate) queue: String,
    pub(crate) prefixes: Vec<String>,
    pub(crate) new_queue: String,
    pub(crate) new_prefix: String,
}

impl Migration {
    pub(crate) fn departs_to(&self) -> Option<&str> {
        match &self.course {
            Course::Depart { to, .. } => Some(to),
            _ => None,
        }
    }

    pub(crate) fn can_be_undone(&self) -> bool {
        !matches!(
            self.course,
            Course::Depart {
                can_be_undone: false,
                ..
            }
        )
    }
}

/// Where a migration begins, going by what the broker holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// The old queue is there, and is like this.
    MoveOut(QueueKind, Limits),
    /// The old queue is gone.
    MoveBack,
    /// Only the exchange is left.
    CleanUp,
}

/// The limits that a move must stay within.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Limits {
    pub(crate) messages: Option<u64>,
    pub(crate) bytes: Option<u64>,
    /// How often a message may be returned.
    pub(crate) deliveries: Option<u64>,
}

impl Limits {
    /// Each interrupted migration returns the messages that it holds. This many returns are enough.
    pub(crate) const ENOUGH_DELIVERIES: u64 = 20;

    pub(crate) fn takes_few_back(self) -> bool {
        self.deliveries
            .is_some_and(|limit| limit < Self::ENOUGH_DELIVERIES)
    }

    /// The lowest of every way that the queue's policies may fall.
    pub(crate) fn of(policies: &Policies<'_>, name: &str, queue: &Queue) -> Self {
        // A stream's limit is its retention, and it never shrinks by being read.
        if queue.kind == QueueKind::Stream {
            return Self::default();
        }
        let outcomes = policies.queue_outcomes(name, queue);
        let all = || outcomes.iter();
        Self {
            messages: all().filter_map(|it| Some(it.max_length?.value)).min(),
            bytes: all()
                .filter_map(|it| Some(it.max_length_bytes?.value))
                .min(),
            deliveries: all().filter_map(|it| Some(it.delivery_limit?.value)).min(),
        }
    }
}
