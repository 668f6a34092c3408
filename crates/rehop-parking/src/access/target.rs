//! A way into one queue that keeps a message's routing key.

use lapin::{
    ExchangeKind,
    options::{ExchangeDeclareOptions, ExchangeDeleteOptions, QueueBindOptions},
    types::FieldTable,
};
use rehop_broker::{Outgoing, RefusalKind};

use super::{LotSession, ask, fitted};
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
    pub(crate) async fn open(
        session: &mut LotSession,
        queue: &str,
        exchange: &str,
    ) -> Result<Self> {
        let name = fitted(exchange);
        let channel = session.question_channel().await?;
        let options = ExchangeDeclareOptions {
            auto_delete: true,
            ..Default::default()
        };
        let none = FieldTable::default;
        let opening = async {
            let kind = ExchangeKind::Fanout;
            (channel.exchange_declare(name.clone(), kind, options, none())).await?;
            let options = QueueBindOptions::default();
            (channel.queue_bind(fitted(queue), name.clone(), "".into(), options, none())).await
        };
        let temporary = Self::Temporary(name.to_string());
        let opened = ask("bind a temporary exchange to queue", queue, opening).await;
        let Err(error) = session.answered(opened).await else {
            return Ok(temporary);
        };
        temporary.close(session).await;
        match error.refusal() {
            Some(RefusalKind::AccessRefused) => Ok(Self::Default {
                queue: queue.to_owned(),
                denied: name.into(),
            }),
            _ => Err(error),
        }
    }

    pub(crate) fn address(&self, routing_key: &str, body: Vec<u8>) -> Outgoing {
        match self {
            Self::Ladder(name) | Self::Temporary(name) => Outgoing::new(name, routing_key, body),
            Self::Default { queue, .. } => Outgoing::new("", queue, body),
        }
    }

    pub(crate) async fn close(&self, session: &mut LotSession) {
        if let Self::Temporary(name) = self
            && let Ok(channel) = session.question_channel().await
        {
            let deleting = channel.exchange_delete(fitted(name), ExchangeDeleteOptions::default());
            // One that stays routes nothing, and the next run deletes it.
            let deleted = ask("delete exchange", name, deleting).await;
            let _ = session.answered(deleted).await;
        }
    }
}
