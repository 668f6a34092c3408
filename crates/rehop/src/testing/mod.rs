//! Runs an application's consumer against its own topology file: in memory, or on a real broker.
//!
//! ```
//! use rehop::{prelude::*, testing::TestKit};
//! use std::time::Duration;
//!
//! async fn ship(_: Message) -> anyhow::Result<()> {
//!     anyhow::bail!("the warehouse is down")
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> anyhow::Result<()> {
//! let kit = TestKit::in_memory("queues: {orders: {retry: {delays: [5s, 1m, 1h]}}}")?;
//! let consumer = kit.rehop().consumer().queue(kit.rehop().queue("orders")?, ship);
//! kit.publish(Envelope::new("", "orders", "{}")).await?;
//! let report = kit.settle(&consumer).await?;
//! assert_eq!(report.delays(), [5, 60, 3600].map(Duration::from_secs));
//! assert_eq!(report.parked[0].failure.text, "the warehouse is down");
//! # Ok(())
//! # }
//! ```

mod in_memory;
mod on_broker;
mod report;
mod routing;

use std::sync::Arc;

use rehop_consumer::{Outbox, handling::Handling};
use rehop_model::{Audience, Loader};

pub use self::report::{Attempt, Published, Report};
use self::{in_memory::InMemory, on_broker::OnBroker, report::Recorder};
use crate::{Broker, Consumer, Envelope, Error, Queue, Rehop, SendError, Topology};

/// A topology of a test's own, with messages to put in and a report of what became of them.
///
/// Delays are reported as the file has them, and are not waited for. Rate limits and halts are off.
#[derive(Debug)]
pub struct TestKit(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    rehop: Rehop,
    backend: Backend,
    recorder: Recorder,
}

#[derive(Debug)]
enum Backend {
    InMemory(InMemory),
    OnBroker(Box<OnBroker>),
}

/// One queue of the consumer under test.
type Subject = (Queue, Handling);

impl TestKit {
    /// With no broker, and in virtual time. `topology` is the text of the file.
    ///
    /// It follows bindings, ladders, delays and schedulers, but knows no length limit, TTL or
    /// priority. Its [`rehop`](Self::rehop) leads nowhere, so a `Sender` cannot publish to it.
    pub fn in_memory(topology: &str) -> Result<Self, Error> {
        let rehop = Rehop::of(Broker::new("amqp://in-memory.invalid")?, load(topology)?);
        Ok(Self::new(rehop, Backend::InMemory(InMemory::default())))
    }

    /// In a new vhost of this broker, which is deleted when the kit is dropped. The user must be an
    /// administrator. Each delay really takes a hundredth of its time, and a quarter of a second at most.
    pub async fn on_broker(url: &str, management_url: &str, topology: &str) -> Result<Self, Error> {
        let vhost = format!("rehop-test-{}", uuid::Uuid::now_v7().simple());
        let rehop = Rehop::of(Broker::new(url)?.with_vhost(&vhost)?, load(topology)?);
        let rehop = rehop.with_management_url(management_url);
        let backend = OnBroker::create(&rehop).await?;
        Ok(Self::new(rehop, Backend::OnBroker(backend.into())))
    }

    /// What to build the application from.
    pub fn rehop(&self) -> &Rehop {
        &self.0.rehop
    }

    /// Publishes a message, and gives its id. One that no queue takes is an error.
    pub async fn publish(&self, envelope: Envelope) -> Result<String, Error> {
        Ok(self.0.publish(envelope).await?.id)
    }

    /// Runs the consumer's handlers until each message for its queues is acked or parked, and says
    /// what has happened since the last call.
    ///
    /// A follow-up that no queue of the file takes counts as sent, since its subscribers may be in
    /// other files.
    pub async fn settle<S>(&self, consumer: &Consumer<S>) -> Result<Report, Error> {
        let Shared {
            rehop,
            backend,
            recorder,
        } = &*self.0;
        let under_test = |(queue, handling): (&Queue, &Handling)| {
            (
                queue.clone().under_test(recorder.observer()),
                handling.clone(),
            )
        };
        let subjects = Vec::from_iter(consumer.runner.queues()?.map(under_test));
        let outbox = || self.outbox();
        match backend {
            Backend::InMemory(memory) => memory.settle(rehop, subjects, outbox).await?,
            Backend::OnBroker(_) => on_broker::settle(rehop, recorder, subjects, outbox).await?,
        }
        Ok(recorder.take())
    }

    fn new(rehop: Rehop, backend: Backend) -> Self {
        Self(Arc::new(Shared {
            rehop,
            backend,
            recorder: Recorder::default(),
        }))
    }

    fn outbox(&self) -> Outbox {
        // A handler may keep its message, which must not keep the vhost.
        let shared = Arc::downgrade(&self.0);
        Box::new(move |envelope| {
            let shared = shared.upgrade();
            Box::pin(async move {
                let shared = shared.ok_or(crate::PublishError::Unconfirmed(None))?;
                let published = shared.publish(envelope.may_be_unroutable()).await?;
                Ok(shared.recorder.add_follow_up(published))
            })
        })
    }
}

impl Shared {
    async fn publish(&self, envelope: Envelope) -> Result<Published, SendError> {
        let message = envelope.preview()?;
        let arrivals = routing::arrivals(self.rehop.topology(), &message);
        let published = Published::new(&message, arrivals.as_deref().unwrap_or_default());
        let envelope = envelope.with_message_id(&published.id);
        match &self.backend {
            Backend::InMemory(memory) => {
                envelope.send_through(|_| memory.publish(&message, arrivals))?
            }
            Backend::OnBroker(broker) => {
                self.recorder
                    .expect(&published.id, arrivals.as_deref().unwrap_or_default());
                broker.sender.send(envelope).await?
            }
        };
        Ok(published)
    }
}

fn load(topology: &str) -> Result<Topology, Error> {
    let loader = Loader::new()
        .text("topology", topology)
        .for_audience(Audience::Application);
    Ok(loader.load()?.standing_alone())
}
