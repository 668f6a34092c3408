use std::sync::Arc;

use rehop_core::Rung;

use crate::Location;

/// Why an object exists, and where the files ask for it.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Origin {
    pub role: Role,
    /// A work queue is a part of itself; a declared object, of nothing.
    pub parent: Option<Parent>,
    /// Its name in the file, or its parent's.
    pub location: Location,
    /// Its `allow` list, or its parent's.
    pub allowances: Arc<[Allowance]>,
}

/// The job of an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum Role {
    /// An exchange, a plain queue or a policy that is written out in the file.
    Declared,
    /// A queue that has a parking lot.
    WorkQueue,
    /// `Q.dlx`, which parks what was not rejected.
    DeadLetterExchange,
    /// `Q.retry`, which picks a rung by routing key.
    RetryExchange,
    /// `Q.retry.first`, which leads to rung 1.
    FirstRetryExchange,
    /// `Q.retry.N.DELAY`, where a retry waits.
    Rung(Rung),
    /// `Q.return`, which leads back to the work queue.
    ReturnExchange,
    /// `Q.parking`, in front of the parking lot.
    ParkingExchange,
    /// `Q.parked`.
    ParkingLot,
    /// `Q.ladder`, the policy of a queue with `attach: policy`.
    LadderPolicy,
    /// The exchange with the name of a delay or scheduler, which takes its messages.
    TimerEntrance,
    /// `T.wait.*`, a queue in which delayed or scheduled messages wait.
    WaitQueue,
    /// `T.wait.*`, the exchange that sends a scheduled message into a wait queue or past it.
    LevelExchange,
    /// `T.due`, which leads to the target.
    DueExchange,
    /// `T.routes`, which repeats the target exchange's bindings to tell what would be unroutable.
    RoutesExchange,
    /// `T.unroutable`, the exchange in front of the queue of that name.
    UnroutableExchange,
    /// `T.unroutable`, which keeps what had nowhere to go when it was due.
    UnroutableQueue,
}

impl Role {
    /// Whether it is a queue that holds messages for a time, and has no consumer.
    pub fn waits(self) -> bool {
        matches!(self, Self::Rung(_) | Self::WaitQueue)
    }

    /// Whether it is a queue that keeps messages for people to look at.
    pub fn keeps(self) -> bool {
        matches!(self, Self::ParkingLot | Self::UnroutableQueue)
    }
}

/// What a generated object is a part of.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(hidden)]
pub enum Parent {
    WorkQueue(String),
    Delay(String),
    Scheduler(String),
}

/// One entry of an `allow` list.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Allowance {
    pub rule: String,
    pub location: Location,
}

impl Origin {
    /// Whether the rule of this name is allowed for it.
    pub fn allows(&self, rule: &str) -> bool {
        self.allowances.iter().any(|allowed| allowed.rule == rule)
    }
}

impl Parent {
    /// Its name in the file.
    pub fn name(&self) -> &str {
        let (Self::WorkQueue(name) | Self::Delay(name) | Self::Scheduler(name)) = self;
        name
    }
}
