use std::time::Duration;

use rehop_core::{HaltPolicy, Names, RetryPolicy, order::Order};

use super::{Alerts, TriageRule};
use crate::{Location, objects::QueueKind};

/// A queue that has a parking lot, and perhaps a retry ladder.
#[derive(Debug, Clone)]
pub struct WorkQueue {
    pub(crate) name: String,
    pub(crate) prefix: String,
    pub(crate) kind: QueueKind,
    pub(crate) retry: RetryPolicy,
    pub(crate) retention: Option<Duration>,
    pub(crate) delivery_limit: Option<u32>,
    pub(crate) halt: Option<HaltPolicy>,
    pub(crate) order: Option<Order>,
    pub(crate) is_single_active: bool,
    pub(crate) attach: Attach,
    pub(crate) alerts: Alerts,
    pub(crate) triage: Vec<TriageRule>,
    pub(crate) distant_defaults: Vec<(&'static str, Location)>,
}

/// How a work queue is tied to its ladder.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attach {
    /// By the queue's own arguments.
    Arguments,
    /// By a policy, so that an existing queue stays as it is.
    #[non_exhaustive]
    Policy {
        /// The policy's name.
        name: String,
        /// The policies that it may take the queue from.
        displaces: Vec<String>,
    },
}

impl WorkQueue {
    /// The delivery limit of a quorum work queue, unless the file gives another.
    #[doc(hidden)]
    pub const DEFAULT_DELIVERY_LIMIT: u32 = 20;

    /// The priority of a ladder's policy, above those that people usually write.
    #[doc(hidden)]
    pub const DEFAULT_POLICY_PRIORITY: i64 = 100;

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The names of its ladder and parking lot.
    pub fn names(&self) -> Names<'_> {
        Names::of(&self.name).with_prefix(&self.prefix)
    }

    /// Its type, which its rungs and parking lot share. It is never a stream.
    pub fn kind(&self) -> QueueKind {
        self.kind
    }

    /// Its retry policy; [`RetryPolicy::none`] where a failure is parked at once.
    pub fn retry(&self) -> &RetryPolicy {
        &self.retry
    }

    /// How long the broker keeps a parked message. Without it, until someone acts.
    pub fn retention(&self) -> Option<Duration> {
        self.retention
    }

    /// How often a message may be returned unsettled before it is parked. A classic queue has none.
    pub fn delivery_limit(&self) -> Option<u32> {
        self.delivery_limit
    }

    /// When its consumers stop because too many messages fail.
    pub fn halt(&self) -> Option<HaltPolicy> {
        self.halt
    }

    /// Which of its messages are handled one after the other.
    #[doc(hidden)]
    pub fn order(&self) -> Option<&Order> {
        self.order.as_ref()
    }

    /// Whether only one consumer at a time gets its messages.
    #[doc(hidden)]
    pub fn is_single_active(&self) -> bool {
        self.is_single_active
    }

    /// How it is tied to its ladder.
    pub fn attach(&self) -> &Attach {
        &self.attach
    }

    /// Its alert thresholds.
    pub fn alerts(&self) -> &Alerts {
        &self.alerts
    }

    /// Each key of another file's `defaults` that gives it triage rules or turns an alert off:
    /// what that does to it, and where it is.
    #[doc(hidden)]
    pub fn distant_defaults(&self) -> &[(&'static str, Location)] {
        &self.distant_defaults
    }

    /// Its triage rules, in the file's order.
    pub fn triage(&self) -> &[TriageRule] {
        &self.triage
    }
}
