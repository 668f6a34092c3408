//! A way into one queue that keeps a message's routing key.

use rehop_broker::{Outgoing, RefusalKind};

use super::{LotSession, fitted};
use crate::error::Result;

#[derive(Debug, Clone)]
pub(crate) enum PublishTarget {
    /// A fanout exchange of the ladder.
    Ladder(String),
    /// A fanout exchange that was declared for this run.
    Temporary(String),
    /// The default exchange, which takes the queue's name as the routing key.
    Default { queue: String, denied: String },
}

impl PublishTarget {
    /// The exchange's name is the same in every run, so that one clears up after a killed one.
    pub(crate) async fn open(session: &LotSession, queue: &str, exchange: &str) -> Result<Self> {
        let (name, to) = (fitted(exchange), fitted(queue));
        let temporary = Self::Temporary(name.to_string());
        let binding = (session.admin).bind_temporary_fanout(name.as_str(), to.as_str());
        let Err(error) = binding.await else {
            return Ok(temporary);
        };
        temporary.close(session).await;
        match error.is(RefusalKind::AccessRefused) {
            true => Ok(Self::Default {
                queue: queue.to_owned(),
                denied: name.into(),
            }),
            false => Err(error.into()),
        }
    }

    pub(crate) fn address(&self, routing_key: &str, body: Vec<u8>) -> Outgoing {
        match self {
            Self::Ladder(name) | Self::Temporary(name) => Outgoing::new(name, routing_key, body),
            Self::Default { queue, .. } => Outgoing::new("", queue, body),
        }
    }

    pub(crate) async fn close(&self, session: &LotSession) {
        if let Self::Temporary(name) = self {
            // One that stays routes nothing, and the next run deletes it.
            let _ = (session.admin.delete_exchange(name, Default::default())).await;
        }
    }
}
