//! The AMQP calls on a session's channel.

use std::time::Duration;

use futures::{StreamExt, future::try_join_all};
use lapin::{
    Channel, Consumer,
    message::Delivery,
    options::{BasicAckOptions, BasicNackOptions, BasicRejectOptions},
    types::{FieldTable, ShortString},
};
use rehop_broker::{Connection, admin::depth_on};

use super::machine::{Frame, Frames};
use crate::verdict::Settlement;

/// A queue without a leader can leave a request unanswered on a connection that is alive.
const ANSWER_TIME: Duration = Duration::from_secs(30);

pub(super) struct Subscription {
    pub(super) channel: Channel,
    consumer: Consumer,
    has_ended: bool,
}

impl Subscription {
    /// On a new channel.
    pub(super) async fn open(
        connection: &Connection,
        queue: &str,
        prefetch: u16,
    ) -> Result<Self, lapin::Error> {
        let channel = in_time(connection.channel()).await?;
        Ok(Self {
            consumer: consume(&channel, ShortString::truncated(queue), prefetch).await?,
            channel,
            has_ended: false,
        })
    }

    /// A consumer's prefetch is fixed, so this replaces it.
    pub(super) async fn resubscribe(&mut self, prefetch: u16) -> Result<(), lapin::Error> {
        self.cancel().await?;
        self.consumer = consume(&self.channel, self.consumer.queue(), prefetch).await?;
        Ok(())
    }

    pub(super) async fn cancel(&self) -> Result<(), lapin::Error> {
        let tag = self.consumer.tag();
        in_time(self.channel.basic_cancel(tag, Default::default())).await
    }

    /// `None` after a cancel, and an error after a loss. From then on it never completes.
    pub(super) async fn next(&mut self) -> Result<Option<Delivery>, Option<lapin::Error>> {
        if self.has_ended {
            return std::future::pending().await;
        }
        let next = self.consumer.next().await;
        self.has_ended = !matches!(next, Some(Ok(_)));
        match next {
            None if !self.is_connected() => Err(None),
            next => next.transpose().map_err(Some),
        }
    }

    /// This one included. A refusal closes the channel.
    pub(super) async fn consumers(&self) -> Result<u64, lapin::Error> {
        Ok(
            in_time(depth_on(&self.channel, self.consumer.queue().as_str()))
                .await?
                .consumers,
        )
    }

    pub(super) fn is_connected(&self) -> bool {
        self.channel.status().connected()
    }

    /// The question is a round trip to the queue, behind the last settlements.
    pub(super) async fn close(&self) -> Result<(), lapin::Error> {
        let (channel, queue) = (&self.channel, self.consumer.queue());
        in_time(async {
            // A refusal closes the channel too.
            let _ = depth_on(channel, queue.as_str()).await;
            let _ = channel.close(200, "done".into()).await;
            Ok(())
        })
        .await
    }
}

pub(super) async fn settle(channel: &Channel, frames: Frames) -> Result<(), lapin::Error> {
    for together in frames {
        try_join_all(together.into_iter().map(|frame| send(channel, frame))).await?;
    }
    Ok(())
}

async fn send(channel: &Channel, frame: Frame) -> Result<(), lapin::Error> {
    let (tag, multiple) = (frame.tag, frame.multiple);
    let requeue = frame.settlement == Settlement::Requeue;
    match frame.settlement {
        Settlement::Ack => channel.basic_ack(tag, BasicAckOptions { multiple }).await,
        Settlement::Nack => {
            channel
                .basic_nack(tag, BasicNackOptions { multiple, requeue })
                .await
        }
        Settlement::Requeue => {
            channel
                .basic_reject(tag, BasicRejectOptions { requeue })
                .await
        }
    }
}

async fn consume(
    channel: &Channel,
    queue: ShortString,
    prefetch: u16,
) -> Result<Consumer, lapin::Error> {
    in_time(channel.basic_qos(prefetch, Default::default())).await?;
    let (tag, arguments) = (ShortString::default(), FieldTable::default());
    in_time(channel.basic_consume(queue, tag, Default::default(), arguments)).await
}

async fn in_time<T>(
    request: impl Future<Output = Result<T, lapin::Error>>,
) -> Result<T, lapin::Error> {
    tokio::time::timeout(ANSWER_TIME, request)
        .await
        .map_err(std::io::Error::from)?
}
