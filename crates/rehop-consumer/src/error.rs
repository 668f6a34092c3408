use rehop_broker::{AddressError, ConnectError};
use rehop_core::{Failure, text::escape};

use crate::Halt;

/// Why a consumer cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The topology file cannot be loaded.
    #[cfg(feature = "topology")]
    #[error(transparent)]
    Topology(#[from] rehop_model::LoadError),
    /// The topology has no such queue, or the queue has no parking lot.
    #[error("the topology has no work queue \"{queue}\" with a parking lot; it has: {}", known.join(", "))]
    #[non_exhaustive]
    UnknownQueue {
        /// The name that was asked for.
        queue: String,
        /// The work queues that it has.
        known: Vec<String>,
    },
    /// Several vhosts of the topology have a work queue of this name.
    #[error("several vhosts have a work queue \"{queue}\"; load the file of one")]
    #[non_exhaustive]
    AmbiguousQueue {
        /// The name that was asked for.
        queue: String,
    },
    /// A setting cannot work.
    #[error("queue \"{queue}\": {problem}")]
    #[non_exhaustive]
    Setting {
        /// The work queue.
        queue: String,
        /// What is wrong.
        problem: &'static str,
    },
    /// The consumer was given no queue.
    #[error("the consumer has no queue; add one with `Consumer::queue`")]
    NoQueues,
    /// The topology's vhost cannot be used.
    #[error(transparent)]
    Address(#[from] AddressError),
    /// The broker cannot be reached, or refused the login.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// Something that failed messages depend on is not on the broker.
    #[error(
        "{role} \"{name}\" does not exist in vhost \"{vhost}\"; declare it first, as `rehop apply` does"
    )]
    #[non_exhaustive]
    Missing {
        /// What it is for, such as "the parking lot".
        role: &'static str,
        /// Its name.
        name: String,
        /// The vhost.
        vhost: String,
    },
    /// The user may not consume from the queue.
    #[error("cannot consume from queue \"{queue}\"; the user needs the read permission on it")]
    #[non_exhaustive]
    NotPermitted {
        /// The work queue.
        queue: String,
        /// What the broker said.
        source: rehop_broker::Refusal,
    },
    /// The channel or the connection ended. Whatever was not settled is delivered again.
    #[error("lost the channel to queue \"{queue}\"")]
    #[non_exhaustive]
    ChannelLost {
        /// The work queue.
        queue: String,
        /// The cause, where there is one.
        source: Option<lapin::Error>,
    },
    /// The broker allows no more channels or consumers.
    #[error(
        "a limit of the broker keeps queue \"{queue}\" from being consumed; raise it, or run fewer consumers"
    )]
    #[non_exhaustive]
    LimitReached {
        /// The work queue.
        queue: String,
        /// What the broker said.
        source: rehop_broker::Refusal,
    },
    /// The broker cancelled the consumer, as it does when the queue is deleted, and from 4.3 on
    /// after a consumer timeout.
    #[error(
        "the broker cancelled the consumer of queue \"{queue}\": the queue is gone, or a message was held past the consumer timeout, which a lower prefetch prevents"
    )]
    #[non_exhaustive]
    Cancelled {
        /// The work queue.
        queue: String,
    },
    /// Too many messages failed. The delivery is not settled: close the channel to give it back.
    #[error("{0}")]
    Halted(Halt),
    /// The handler is a tower service whose `poll_ready` has failed, so it takes no more calls. No
    /// attempt was spent on that.
    #[error("the handler of queue \"{queue}\" can take no more messages, so consuming has stopped: {}", escape(&failure.text))]
    #[non_exhaustive]
    ServiceFailed {
        /// The work queue.
        queue: String,
        /// The service's error.
        failure: Failure,
    },
    /// Signals cannot be listened for.
    #[error("cannot listen for signals")]
    Signals(#[source] std::io::Error),
}

impl Error {
    pub(crate) fn on_channel(queue: &str, error: lapin::Error) -> Self {
        let queue = queue.to_owned();
        match rehop_broker::Refusal::of(&error) {
            Some(source) if source.kind == rehop_broker::RefusalKind::AccessRefused => {
                Self::NotPermitted { queue, source }
            }
            Some(source) if source.is_limit() => Self::LimitReached { queue, source },
            _ => Self::ChannelLost {
                queue,
                source: Some(error),
            },
        }
    }
}
