//! Confirmed, mandatory publishing on a connection of its own.

mod copy;
mod in_flight;
mod proven;
mod returns;
mod worker;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::BoxFuture;
use rehop_core::text::escape;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};

use crate::{Broker, ConnectError, Outgoing, Refusal, RefusalKind};
pub use copy::{Copied, Retry};
use in_flight::Publish;
use worker::{Request, Worker};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Publishes messages in order, many at a time, and says of each whether a queue has it.
///
/// It connects when first used, and again after a failure. It never sends a message twice: that
/// is the caller's choice. The connection is its own, because a broker in an alarm stops reading
/// a connection that has published, acks included. Clones share it.
#[derive(Debug, Clone)]
pub struct Publisher {
    broker: Broker,
    name: Arc<str>,
    timeout: Duration,
    requests: Arc<OnceLock<mpsc::Sender<Request>>>,
}

/// A message on its way. Await it for the outcome, within the publisher's time limit.
#[derive(Debug)]
#[must_use = "a message whose outcome is dropped may not be sent"]
pub struct Pending {
    outcome: oneshot::Receiver<Result<(), PublishError>>,
    deadline: Instant,
}

/// Why a message is not known to be in a queue.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// No queue is bound to take it.
    #[error(
        "no queue takes routing key \"{}\" from exchange \"{}\"",
        escape(routing_key),
        escape(exchange)
    )]
    #[non_exhaustive]
    Unroutable {
        /// The exchange.
        exchange: String,
        /// The routing key.
        routing_key: String,
    },
    /// A queue turned it down: it is full, or has no leader. Another queue may have taken it.
    #[error("a queue turned the message down; it may be full or unavailable")]
    Nacked,
    /// The broker closed the channel over this message.
    #[error("the broker refused the message{}", for_want_of(.0))]
    Refused(#[source] Refusal),
    /// Its properties do not fit in one frame.
    #[error("the message's properties take {bytes} bytes, and a frame holds {limit}")]
    #[non_exhaustive]
    HeadersTooLarge {
        /// Their size.
        bytes: usize,
        /// The connection's frame size.
        limit: usize,
    },
    /// Its exchange or routing key is longer than 255 bytes.
    #[error("an exchange's name and a routing key are at most 255 bytes long")]
    NameTooLong,
    /// Its route, a property or a header's name holds a NUL, or its headers nest too deeply.
    #[error(
        "a route, a property or a header's name cannot hold a NUL, nor headers nest over 63 deep"
    )]
    Unencodable,
    /// There is no connection, so it was not sent.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// The channel or the connection ended first. A queue may have it.
    #[error("the broker did not confirm the message")]
    Unconfirmed(#[source] Option<lapin::Error>),
    /// No answer came in time, as in a memory or disk alarm. A queue may still get it.
    #[error("the broker did not confirm the message in time; it may have a memory or disk alarm")]
    TimedOut,
}

impl Publisher {
    /// A publisher whose connection shows under this name.
    pub fn new(broker: Broker, name: &str) -> Self {
        Self {
            broker,
            name: name.into(),
            timeout: DEFAULT_TIMEOUT,
            requests: Arc::default(),
        }
    }

    /// How long to wait for a message's outcome; 30 seconds by default.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(rehop_core::duration::MAX_TTL);
        self
    }

    /// Sends a message, and waits until a queue has it.
    pub async fn publish(&self, message: Outgoing) -> Result<(), PublishError> {
        self.send(message).await.await
    }

    /// Puts a message in line, waiting only while the line is full. Messages go out in the order
    /// of these calls.
    pub async fn send(&self, message: Outgoing) -> Pending {
        self.send_shared(Arc::new(message)).await
    }

    async fn send_shared(&self, message: Arc<Outgoing>) -> Pending {
        let (answer, outcome) = oneshot::channel();
        let requests = self
            .requests
            .get_or_init(|| Worker::spawn(self.broker.clone(), self.name.clone()));
        let deadline = Instant::now() + self.timeout;
        match timeout_at(deadline, requests.reserve()).await {
            Ok(Ok(place)) => place.send(Request::Publish(Publish { message, answer })),
            Ok(Err(_)) => drop(answer),
            Err(_) => drop(answer.send(Err(PublishError::TimedOut))),
        }
        Pending {
            outcome,
            deadline: Instant::now() + self.timeout,
        }
    }

    /// Closes the connection after what is in line, waiting at most five seconds. A later message
    /// opens it again.
    pub async fn close(&self) {
        let Some(requests) = self.requests.get() else {
            return;
        };
        let (done, closed) = oneshot::channel();
        let closing = async {
            let _ = requests.send(Request::Close(done)).await;
            let _ = closed.await;
        };
        let _ = tokio::time::timeout(Duration::from_secs(5), closing).await;
    }
}

impl Pending {
    /// Waits out a broker alarm, however long it lasts, so that the message need not be sent twice.
    /// A lost or silent connection still ends the wait.
    pub async fn patiently(self) -> Result<(), PublishError> {
        (self.outcome.await).unwrap_or(Err(PublishError::Unconfirmed(None)))
    }

    async fn in_time(self) -> Result<(), PublishError> {
        let outcome = timeout_at(self.deadline, self.patiently()).await;
        outcome.unwrap_or(Err(PublishError::TimedOut))
    }
}

impl IntoFuture for Pending {
    type Output = Result<(), PublishError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.in_time())
    }
}

impl PublishError {
    /// What a broker would answer where no queue takes this message.
    #[doc(hidden)]
    pub fn no_route(message: &crate::Outgoing, has_exchange: bool) -> Self {
        let (exchange, routing_key) = (message.exchange.clone(), message.routing_key.clone());
        match has_exchange {
            true => Self::Unroutable {
                exchange,
                routing_key,
            },
            false => Self::Refused(Refusal {
                kind: crate::RefusalKind::NotFound,
                text: format!("NOT_FOUND - no exchange '{exchange}'"),
            }),
        }
    }

    /// Whether the fault is in this one message, so that sending it again cannot work.
    #[doc(hidden)]
    pub fn is_about_the_message(&self) -> bool {
        match self {
            Self::HeadersTooLarge { .. } | Self::NameTooLong | Self::Unencodable => true,
            Self::Refused(refusal) => refusal.kind == RefusalKind::PreconditionFailed,
            _ => false,
        }
    }

    /// Whether a queue may have the message after all, so that sending it again may duplicate it.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Nacked | Self::Unconfirmed(_) | Self::TimedOut)
    }
}

/// RabbitMQ 3.10 names the exchange, but not the permission.
fn for_want_of(refusal: &Refusal) -> &'static str {
    match refusal.kind {
        RefusalKind::AccessRefused if refusal.text.contains("refused for user") => {
            " for want of the write permission"
        }
        _ => "",
    }
}
