//! Consumers that an apply puts on queues, with all their deliveries in one stream.

use std::{
    collections::BTreeSet,
    sync::{Arc, MutexGuard, OnceLock, PoisonError},
};

use futures::{StreamExt, channel::mpsc, lock::Mutex, stream::BoxStream};
use lapin::{
    Channel,
    message::Delivery,
    types::{AMQPValue, FieldTable, ShortString},
};
use rehop_broker::admin::{Action, short};

use crate::{ProvisionError, Result, session::AdminSession};

/// Hosted brokers allow no more.
pub(super) const CONSUMERS_PER_CHANNEL: usize = 10;

/// Each with the queue that it came from. A lost channel or connection is an error.
pub(super) type Deliveries = BoxStream<'static, (Arc<str>, lapin::Result<Delivery>)>;

/// How the consumers compete with a queue's others.
#[derive(Clone, Copy)]
pub(super) enum Priority {
    /// They get every message that they have room for.
    First,
    /// They get only what nobody else takes, and start no federation link.
    Last,
}

pub(super) struct QueueConsumers<'a> {
    session: &'a AdminSession,
    prefetch: u16,
    priority: Priority,
    most_channels: usize,
    channels: Mutex<Vec<Subscriptions>>,
    streams: mpsc::UnboundedSender<Deliveries>,
}

/// A channel, with the queue and tag of each consumer on it.
struct Subscriptions {
    channel: Channel,
    consumers: Vec<(Arc<str>, ShortString)>,
}

impl<'a> QueueConsumers<'a> {
    /// `prefetch` is for each consumer. They are spread over up to `most_channels`.
    pub(super) fn new(
        session: &'a AdminSession,
        prefetch: u16,
        priority: Priority,
        most_channels: usize,
    ) -> (Self, Deliveries) {
        let (streams, all) = mpsc::unbounded();
        let consumers = Self {
            session,
            prefetch,
            priority,
            most_channels: most_channels.max(1),
            channels: Mutex::default(),
            streams,
        };
        (consumers, all.flatten_unordered(None).boxed())
    }

    /// The channel that the next consumer goes on, which is to have this prefetch instead.
    pub(super) async fn channel_with_prefetch(&self, prefetch: u16) -> Result<Channel> {
        let mut channels = self.channels.lock().await;
        let channel = &self.least_used(&mut channels).await?.channel;
        self.set_prefetch(channel, prefetch).await?;
        Ok(channel.clone())
    }

    pub(super) async fn add(&self, queue: &str) -> Result<()> {
        let action = Action::new("consume from queue", queue).needs("the `read` permission on it");
        let priority = match self.priority {
            Priority::First => i32::MAX,
            Priority::Last => -1,
        };
        let mut arguments = FieldTable::default();
        arguments.insert("x-priority".into(), AMQPValue::LongInt(priority));
        let mut channels = self.channels.lock().await;
        let Subscriptions { channel, consumers } = self.least_used(&mut channels).await?;
        let consuming =
            channel.basic_consume(short(queue)?, "".into(), Default::default(), arguments);
        let consumer = self.session.admin.answer(action, consuming).await?;
        let queue = Arc::<str>::from(queue);
        consumers.push((queue.clone(), consumer.tag()));
        let stream = consumer.map(move |delivery| (queue.clone(), delivery));
        // Where nobody reads any more, the caller is about to close them.
        let _ = self.streams.unbounded_send(stream.boxed());
        Ok(())
    }

    /// How many there are on this queue.
    pub(super) async fn count(&self, queue: &str) -> u64 {
        let channels = self.channels.lock().await;
        let all = channels.iter().flat_map(|channel| &channel.consumers);
        all.filter(|(on, _)| **on == *queue).count() as u64
    }

    /// Cancels one consumer of this queue, and says whether there was one. What it holds stays
    /// unacked.
    pub(super) async fn cancel_one(&self, queue: &str) -> Result<bool> {
        let action = Action::new("stop consuming from queue", queue);
        for Subscriptions { channel, consumers } in self.channels.lock().await.iter_mut() {
            if let Some(last) = consumers.iter().rposition(|(on, _)| **on == *queue) {
                let cancelling = channel.basic_cancel(consumers.remove(last).1, Default::default());
                self.session.admin.answer(action, cancelling).await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives back, in order, whatever was delivered and not acked.
    pub(super) async fn close(&self) {
        for Subscriptions { channel, .. } in self.channels.lock().await.drain(..) {
            let _ = self.session.admin.close_channel(&channel).await;
        }
    }

    async fn least_used<'b>(
        &self,
        channels: &'b mut Vec<Subscriptions>,
    ) -> Result<&'b mut Subscriptions> {
        let least = (channels.iter().enumerate()).min_by_key(|(_, it)| it.consumers.len());
        if let Some((index, it)) = least
            && (it.consumers.is_empty() || channels.len() >= self.most_channels)
        {
            return Ok(&mut channels[index]);
        }
        let channel = self.session.admin.channel().await?;
        self.set_prefetch(&channel, self.prefetch).await?;
        Ok(channels.push_mut(Subscriptions {
            channel,
            consumers: Vec::new(),
        }))
    }

    async fn set_prefetch(&self, channel: &Channel, prefetch: u16) -> Result<()> {
        let action = Action::new("set a prefetch in vhost", self.session.broker().vhost());
        let setting = channel.basic_qos(prefetch, Default::default());
        Ok(self.session.admin.answer(action, setting).await?)
    }
}

/// The queues that have delivered a message. It stays unacked, so that it does not expire.
#[derive(Default)]
pub(super) struct Arrivals {
    queues: std::sync::Mutex<BTreeSet<Arc<str>>>,
    failure: OnceLock<lapin::Error>,
}

impl Arrivals {
    /// Takes note of the deliveries while `work` runs.
    pub(super) async fn during<T>(
        &self,
        mut deliveries: Deliveries,
        work: impl Future<Output = T>,
    ) -> T {
        let noting = async {
            while let Some((queue, delivery)) = deliveries.next().await {
                match delivery {
                    Ok(_) => drop(self.queues().insert(queue)),
                    Err(error) => drop(self.failure.set(error)),
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            outcome = work => outcome,
            never = noting => never,
        }
    }

    /// Whether a message has reached this queue. Once a consumer is lost, that cannot be known.
    pub(super) fn has_any(&self, queue: &str) -> Result<bool> {
        match self.failure.get() {
            Some(error) => Err(ProvisionError::Disconnected {
                action: format!("watch queue {queue:?}"),
                source: error.clone(),
            }),
            None => Ok(self.queues().contains(queue)),
        }
    }

    fn queues(&self) -> MutexGuard<'_, BTreeSet<Arc<str>>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
