use std::{io, path::PathBuf, time::Duration};

use rehop_broker::{ConnectError, PublishError, Refusal, RefusalKind};
use rehop_core::duration;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why work on a parking lot failed. Whatever was not moved is still in the lot.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no connection.
    #[error(transparent)]
    Connect(Box<ConnectError>),
    /// The queue does not exist.
    #[error("queue {queue:?} does not exist in vhost {vhost:?}")]
    #[non_exhaustive]
    NoQueue {
        /// The queue.
        queue: String,
        /// The vhost.
        vhost: String,
    },
    /// Someone else is working on the lot.
    #[error("queue {queue:?} is in use by {holder}; a look now would see only part of it")]
    #[non_exhaustive]
    Busy {
        /// The lot.
        queue: String,
        /// Who has it, as far as is known.
        holder: String,
    },
    /// Looking could delete or hide messages, or it cannot be shown that it would not.
    #[error("looking at queue {queue:?} could delete or hide messages: {why}")]
    #[non_exhaustive]
    UnsafeToLook {
        /// The lot.
        queue: String,
        /// Its delivery limit, or why that is not known.
        why: String,
    },
    /// A migration of the lot is unfinished, so a look would see only part of it.
    #[error("queue {queue:?} is being migrated, and its messages may be in queue {holding:?}")]
    #[non_exhaustive]
    Migrating {
        /// The lot.
        queue: String,
        /// The migration's holding queue.
        holding: String,
    },
    /// The lot has messages that the broker does not hand out now.
    #[error(
        "queue {queue:?} {} that a look cannot see: in delayed retry, or held by another client",
        count.map_or("may have messages".to_owned(), |count| format!("has {count} message(s)"))
    )]
    #[non_exhaustive]
    Hidden {
        /// The lot.
        queue: String,
        /// How many, unless the broker keeps no statistics.
        count: Option<u64>,
    },
    /// The queue could drop messages, or it cannot be shown that it would not. None was sent.
    #[error("sending to queue {queue:?} could lose messages: {why}")]
    #[non_exhaustive]
    UnsafeToSend {
        /// Where they should go.
        queue: String,
        /// Its limit, its TTL or its missing binding, or why those are not known.
        why: String,
    },
    /// It was told to stop; see [`ParkingLot::stop_on`](crate::ParkingLot::stop_on).
    #[error("interrupted; {progress}")]
    #[non_exhaustive]
    Interrupted {
        /// The messages that were moved or deleted before that.
        done: u64,
        /// How far it came, in words.
        progress: String,
    },
    /// The queue is of a kind that cannot be held and handed back.
    #[error("queue {queue:?} cannot be read as a parking lot: {why}")]
    #[non_exhaustive]
    Unsupported {
        /// The queue.
        queue: String,
        /// What stands in the way.
        why: &'static str,
    },
    /// The broker said no.
    #[error("cannot {action}")]
    #[non_exhaustive]
    Refused {
        /// What was tried.
        action: String,
        /// The broker's reason.
        source: Refusal,
    },
    /// The channel or the connection ended, or the broker did not answer.
    #[error("lost the broker while trying to {action}")]
    #[non_exhaustive]
    Lost {
        /// What was tried.
        action: String,
        /// The cause, where there is one.
        source: Option<lapin::Error>,
    },
    /// A copy was not confirmed.
    #[error("cannot send message {id:?} to queue {queue:?}")]
    #[non_exhaustive]
    Publish {
        /// The message.
        id: String,
        /// Where it should go.
        queue: String,
        /// The cause.
        source: Box<PublishError>,
    },
    /// A replay would change routing keys on which the queue's dead-lettering depends.
    #[error(
        "a replay to queue {queue:?} could lose messages that fail again: it would change their \
         routing keys, since this user may not declare and bind exchange {exchange:?}"
    )]
    #[non_exhaustive]
    KeyWouldChange {
        /// The queue to replay to.
        queue: String,
        /// The temporary exchange.
        exchange: String,
    },
    /// A transform gave no body for this message, which stays.
    #[error("the transform failed on message {id:?}: {why}")]
    #[non_exhaustive]
    Transform {
        /// The message.
        id: String,
        /// How it failed.
        why: String,
    },
    /// The rungs of a work queue cannot be found.
    #[error("cannot list the rungs of queue {queue:?}: {why}")]
    #[non_exhaustive]
    NoRungs {
        /// The work queue.
        queue: String,
        /// The cause.
        why: String,
    },
    /// The stream `rehop.audit` did not take an entry.
    #[error("cannot write to the shared audit log")]
    #[non_exhaustive]
    SharedAuditLog {
        /// The cause.
        source: Box<PublishError>,
    },
    /// A file cannot be read or written.
    #[error("cannot {action} {}", path.display())]
    #[non_exhaustive]
    File {
        /// What was tried.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// An archive is not valid. Nothing was imported.
    #[error("the archive cannot be imported")]
    Archive(#[from] ArchiveFault),
    /// An archive holds messages that the lot's retention would have removed. Nothing was imported.
    #[error(
        "{count} of the messages were parked more than {} ago, which is the retention of queue \
         {queue:?}",
        duration::format(*retention)
    )]
    #[non_exhaustive]
    PastRetention {
        /// The lot.
        queue: String,
        /// How many.
        count: u64,
        /// The retention.
        retention: Duration,
    },
    /// The task that did the work panicked, or its runtime is shutting down.
    #[error("the work on the parking lot was cut short")]
    CutShort,
}

/// What is wrong with an archive.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArchiveFault {
    /// It lacks its last line.
    #[error("it was cut short: it has {messages} whole message(s), and no end mark after them")]
    #[non_exhaustive]
    Truncated {
        /// The messages before the cut.
        messages: u64,
    },
    /// A record is not valid.
    #[error("line {line}: {why}")]
    #[non_exhaustive]
    Invalid {
        /// Where the record starts, from 1.
        line: u64,
        /// What is wrong with it.
        why: String,
    },
    /// It cannot be read.
    #[error("it cannot be read")]
    Io(#[from] io::Error),
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        Self::Connect(Box::new(error))
    }
}

impl Error {
    pub(crate) fn file(
        action: &'static str,
        path: impl Into<PathBuf>,
    ) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File {
            action,
            path: path.into(),
            source,
        }
    }

    pub(crate) fn refusal(&self) -> Option<RefusalKind> {
        match self {
            Self::Refused { source, .. } => Some(source.kind),
            _ => None,
        }
    }
}
