//! Reaching a lot on the broker: the lock, holding its messages, and ways into a queue.

mod channels;
mod counts;
mod destination;
mod facts;
mod lock;
mod safety;
mod scan;
mod session;
mod shallow;
mod signs;
mod target;
mod window;

pub(crate) use counts::{Counts, STATISTICS_LAG, Source};
pub(crate) use destination::{Load, Role};
pub(crate) use scan::{Tag, UnackedScan};
pub(crate) use session::{LotSession, Purpose};
pub(crate) use signs::WaitingLooks;
pub(crate) use target::PublishTarget;

use std::time::Duration;

use lapin::types::ShortString;
use rehop_broker::{Refusal, admin::AdminError};
use rehop_core::MAX_NAME_BYTES;

use crate::{Error, error::Result, message::hash};

/// Heartbeats notice a dead broker. This is for one that is alive and never answers.
const ANSWER_LIMIT: Duration = Duration::from_secs(120);

/// Awaits the broker's answer, and says in an error what was asked.
pub(crate) async fn ask<T>(
    action: &str,
    name: &str,
    request: impl Future<Output = lapin::Result<T>>,
) -> Result<T> {
    let cause = match tokio::time::timeout(ANSWER_LIMIT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => Some(error),
        Err(_) => None,
    };
    Err(failed(format!("{action} {name:?}"), cause))
}

/// `cause` is `None` where the broker gave no answer.
fn failed(action: String, cause: Option<lapin::Error>) -> Error {
    match cause.as_ref().and_then(Refusal::of) {
        Some(source) => Error::Refused { action, source },
        None => Error::Lost {
            action,
            source: cause,
        },
    }
}

#[doc(hidden)]
impl From<AdminError> for Error {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Connect(error) => Self::Connect(error),
            AdminError::TooLong(name) => failed(format!("name {name:?}"), None),
            AdminError::Failed { action, source, .. } => failed(action, source.map(|it| *it)),
        }
    }
}

/// A name that the protocol can carry. One that is too long keeps its start, for permission
/// patterns, and ends in a hash, so that it cannot name another object.
pub(crate) fn fitted(name: &str) -> ShortString {
    if name.len() <= MAX_NAME_BYTES {
        return name.into();
    }
    let start = &name[..name.floor_char_boundary(MAX_NAME_BYTES - 17)];
    format!("{start}.{:016x}", hash(&[name]) >> 64).into()
}
