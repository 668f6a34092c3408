//! The stream of deliveries, which starts one message wide.
//!
//! When a process dies, the broker counts a delivery against every message that it held, and puts
//! them back at the head of the queue. With a full prefetch, one message that kills the process
//! would take its neighbours to the delivery limit. So a consumer holds one message at a time
//! until the head of the queue is one that was never returned.

use futures::StreamExt;
use lapin::{
    Channel,
    message::Delivery,
    options::{BasicCancelOptions, BasicConsumeOptions, BasicQosOptions},
    types::{FieldTable, ShortString},
};

use crate::answer::in_time;

pub(super) struct Subscription {
    channel: Channel,
    queue: ShortString,
    /// `None` once the stream has ended.
    consumer: Option<lapin::Consumer>,
    prefetch: u16,
    is_cancelled: bool,
}

pub(super) enum Supplied {
    Delivery(Box<Delivery>),
    /// The last delivery before our own cancel has come.
    Dry,
    CancelledByBroker,
    Lost(Option<lapin::Error>),
}

impl Subscription {
    pub(super) async fn open(channel: Channel, queue: &str) -> Result<Self, lapin::Error> {
        let mut subscription = Self {
            channel,
            queue: ShortString::truncated(queue),
            consumer: None,
            prefetch: 1,
            is_cancelled: false,
        };
        subscription.subscribe().await?;
        Ok(subscription)
    }

    pub(super) fn is_narrow(&self) -> bool {
        self.prefetch == 1
    }

    pub(super) fn is_dry(&self) -> bool {
        self.consumer.is_none()
    }

    /// A consumer's prefetch is fixed, so this replaces it. Call it while the one message that the
    /// old consumer may hold is unsettled: then no other is on its way.
    ///
    /// Returns whether there is a new subscription.
    pub(super) async fn widen(&mut self, prefetch: u16) -> Result<bool, lapin::Error> {
        if self.is_cancelled || self.is_dry() || prefetch <= self.prefetch {
            return Ok(false);
        }
        self.cancel().await?;
        self.prefetch = prefetch;
        self.subscribe().await.map(|()| true)
    }

    pub(super) async fn cancel(&mut self) -> Result<(), lapin::Error> {
        match &self.consumer {
            Some(consumer) if !std::mem::replace(&mut self.is_cancelled, true) => {
                in_time(
                    self.channel
                        .basic_cancel(consumer.tag(), BasicCancelOptions::default()),
                )
                .await
            }
            _ => Ok(()),
        }
    }

    /// Never completes once the stream has ended.
    pub(super) async fn next(&mut self) -> Supplied {
        let Some(consumer) = &mut self.consumer else {
            return std::future::pending().await;
        };
        let end = match consumer.next().await {
            Some(Ok(delivery)) => return Supplied::Delivery(Box::new(delivery)),
            Some(Err(error)) => Supplied::Lost(Some(error)),
            None if !self.channel.status().connected() => Supplied::Lost(None),
            None if self.is_cancelled => Supplied::Dry,
            None => Supplied::CancelledByBroker,
        };
        self.consumer = None;
        end
    }

    async fn subscribe(&mut self) -> Result<(), lapin::Error> {
        let options = BasicQosOptions::default();
        in_time(self.channel.basic_qos(self.prefetch, options)).await?;
        let consuming = self.channel.basic_consume(
            self.queue.clone(),
            ShortString::default(),
            BasicConsumeOptions::default(),
            FieldTable::default(),
        );
        self.consumer = Some(in_time(consuming).await?);
        self.is_cancelled = false;
        Ok(())
    }
}
