//! The publisher for applications.

mod envelope;
mod resend;
mod trace;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::BoxFuture;
use rehop_core::{schedule::PastMax, text::escape};
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::{Broker, PublishError, Publisher};
pub use envelope::{Envelope, Unscheduled};
use resend::Job;
pub use trace::{TraceContext, TraceContextError};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Unconfirmed messages may take this much memory, after which `enqueue` waits.
const WINDOW_BYTES: u32 = 32 << 20;
/// A message counts as at least this large, which makes the window 1,024 small ones.
const LEAST_BYTES: u32 = WINDOW_BYTES / 1024;

type TraceSource = dyn Fn() -> Option<TraceContext> + Send + Sync;

/// Publishes an application's messages, now or later, and says of each whether a queue has it.
///
/// After a lost connection it connects again and sends what was not confirmed, with the same
/// message id. So a message can arrive twice, or out of order, only around a lost connection.
/// Clones share the connection and the window of unconfirmed messages.
///
/// ```no_run
/// use std::time::Duration;
/// use rehop_broker::{Broker, Envelope, Sender};
/// use rehop_core::schedule::Cascade;
///
/// # async fn run(reminders: &Cascade) -> Result<(), Box<dyn std::error::Error>> {
/// let sender = Sender::new(Broker::new("amqp://guest:guest@localhost/shop")?, "checkout");
/// sender.send(Envelope::new("shop.events", "order.created", "{}")).await?;
/// sender.send(Envelope::via(reminders, "cart.left", "{}").after(Duration::from_secs(90))).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Sender {
    publisher: Publisher,
    timeout: Duration,
    trace_source: Option<Arc<TraceSource>>,
    window: Arc<Semaphore>,
    jobs: Arc<OnceLock<mpsc::UnboundedSender<Job>>>,
}

/// A message on its way. Await it for its id, once a queue has it. Dropping it stops nothing.
#[derive(Debug)]
#[must_use = "only the outcome says whether a queue has the message"]
pub struct Sending(oneshot::Receiver<Result<String, SendError>>);

/// Why a message is not known to be in a queue.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The broker did not take it, or did not say so in time.
    #[error(transparent)]
    Publish(#[from] PublishError),
    /// Its delay is longer than the scheduler allows.
    #[error(transparent)]
    PastMax(#[from] PastMax),
    /// The scheduler on the broker has another resolution, or a lower `max`.
    #[error(
        "the scheduler \"{}\" on the broker has another `resolution` or a lower `max`; apply the topology file that this publisher uses",
        escape(.0)
    )]
    SchedulerDiffers(String),
    /// It is scheduled and has an `expiration`, which would end its wait early.
    #[error(
        "a scheduled message cannot have an `expiration`; give its target queue a `message_ttl`"
    )]
    ScheduledWithExpiration,
    /// A header's name, its id or its content type is longer than AMQP allows.
    #[error("{0} is at most 255 bytes long")]
    TooLong(&'static str),
    /// Its body cannot be written as JSON, for this reason.
    #[error("the body cannot be written as JSON: {0}")]
    NotJson(String),
    /// The last try failed for this reason, but a queue may have the message from an earlier one.
    #[error("an earlier try was not confirmed, and the last one failed")]
    AfterUnconfirmed(#[source] Box<SendError>),
}

impl Sender {
    /// A sender whose connection shows under this name. It connects when first used.
    pub fn new(broker: Broker, name: &str) -> Self {
        Self {
            // Each message has a deadline of its own, over all its tries.
            publisher: Publisher::new(broker, name).with_timeout(Duration::MAX),
            timeout: DEFAULT_TIMEOUT,
            trace_source: None,
            window: Arc::new(Semaphore::new(WINDOW_BYTES as usize)),
            jobs: Arc::default(),
        }
    }

    /// How long to keep trying one message; 30 seconds by default.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: timeout.min(rehop_core::duration::MAX_TTL),
            ..self
        }
    }

    /// Gives each message that has no trace context the one that `source` returns. It is called
    /// in the task that sends, so it can ask a tracing library for the current span.
    #[must_use]
    pub fn with_trace_source(
        self,
        source: impl Fn() -> Option<TraceContext> + Send + Sync + 'static,
    ) -> Self {
        Self {
            trace_source: Some(Arc::new(source)),
            ..self
        }
    }

    /// Sends a message, waits until a queue has it, and returns its id.
    pub async fn send(&self, envelope: Envelope) -> Result<String, SendError> {
        self.enqueue(envelope).await.await
    }

    /// Puts a message in line, so that many can be in flight. It waits only while 1,024 messages
    /// or 32 MiB are unconfirmed. Messages go out in the order of these calls.
    pub async fn enqueue(&self, mut envelope: Envelope) -> Sending {
        let (answer, outcome) = oneshot::channel();
        if !envelope.is_traced()
            && let Some(context) = self.trace_source.as_ref().and_then(|source| source())
        {
            envelope = envelope.with_trace_context(&context);
        }
        match envelope.seal() {
            Ok(message) => {
                let size = u32::try_from(message.bytes()).unwrap_or(u32::MAX);
                let place = Arc::clone(&self.window)
                    .acquire_many_owned(size.clamp(LEAST_BYTES, WINDOW_BYTES));
                let job = Job::new(message, place.await.ok(), self.timeout, answer);
                let jobs = self
                    .jobs
                    .get_or_init(|| resend::spawn(self.publisher.clone()));
                // If the runtime has dropped the task, the dropped answer says "unconfirmed".
                let _ = jobs.send(job);
            }
            Err(error) => drop(answer.send(Err(error))),
        }
        Sending(outcome)
    }

    /// Waits for the outcome of every message in line, and closes the connection. A later message
    /// opens it again.
    pub async fn close(&self) {
        let _whole_window = self.window.acquire_many(WINDOW_BYTES).await;
        self.publisher.close().await;
    }
}

impl std::fmt::Debug for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sender")
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

impl IntoFuture for Sending {
    type Output = Result<String, SendError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            self.0
                .await
                .unwrap_or(Err(PublishError::Unconfirmed(None).into()))
        })
    }
}

impl SendError {
    /// Whether no queue is bound to take the message.
    pub fn is_unroutable(&self) -> bool {
        match self {
            Self::AfterUnconfirmed(last) => last.is_unroutable(),
            _ => matches!(self, Self::Publish(PublishError::Unroutable { .. })),
        }
    }

    /// Whether a queue may have the message after all, so that sending it again may duplicate it.
    pub fn is_in_doubt(&self) -> bool {
        match self {
            Self::Publish(error) => error.is_in_doubt(),
            _ => matches!(self, Self::AfterUnconfirmed(_)),
        }
    }
}
