use std::time::Duration;

use rehop_core::schedule::Cascade;

use crate::objects::Destination;

/// A fixed delay: what is published to the exchange of its name reaches the target later.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delay {
    pub(crate) name: String,
    pub(crate) after: Duration,
    pub(crate) target: Destination,
    pub(crate) key: Option<String>,
}

/// A cascade of queues that holds each message for a delay of its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scheduler {
    pub(crate) cascade: Cascade,
    pub(crate) target: Destination,
}

impl Delay {
    /// Its name, which is that of the exchange to publish to.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How long a message waits.
    pub fn after(&self) -> Duration {
        self.after
    }

    /// Where a message goes then.
    pub fn target(&self) -> &Destination {
        &self.target
    }

    /// The routing key that replaces the message's own.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }
}

impl Scheduler {
    /// Its name, which is that of the exchange to publish to.
    pub fn name(&self) -> &str {
        self.cascade.name()
    }

    /// The step that delays are rounded up to.
    pub fn resolution(&self) -> Duration {
        self.cascade.resolution()
    }

    /// The longest delay.
    pub fn max(&self) -> Duration {
        self.cascade.max()
    }

    /// What a publisher needs in order to schedule a message.
    pub fn cascade(&self) -> &Cascade {
        &self.cascade
    }

    /// Where a message goes when it is due.
    pub fn target(&self) -> &Destination {
        &self.target
    }
}
