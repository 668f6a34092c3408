//! One consumer of a scan. A prefetch is the only brake on the broker, and it counts unacked
//! messages, so each consumer takes a fixed number and is cancelled.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use lapin::{
    Channel, Consumer,
    message::Delivery,
    options::{BasicCancelOptions, BasicConsumeOptions, BasicGetOptions, BasicQosOptions},
    types::{AMQPValue, FieldTable},
};
use rehop_broker::ReadLimit;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{ANSWER_LIMIT, LotSession, ask, failed, fitted};
use crate::{Error, error::Result};

pub(super) const FIRST_SIZE: u64 = 16;
const MAX_SIZE: u64 = 2_000;
/// What the broker is asked for at once, at the size of the latest messages.
const BYTES: u64 = 16 << 20;
/// What may wait in this process, whatever the size of the next messages.
const READ_AHEAD: u64 = 8 << 20;
/// Above the cost of a parsed failure record.
const HEADER_BYTES: u64 = 4_096;
const STALL: Duration = Duration::from_secs(1);

pub(super) struct Window {
    queue: String,
    channel: Channel,
    consumer: Consumer,
    limit: ReadLimit,
    size: u64,
    left: u64,
    bytes: u64,
    /// A get that asks whether any message is left. Its answer may wait behind deliveries.
    probe: Option<AbortOnDropHandle<lapin::Result<Option<Delivery>>>>,
    /// Taken by that get. It follows the consumer's messages.
    aside: Option<Delivery>,
}

impl Window {
    pub(super) async fn open(
        session: &LotSession,
        channel: &Channel,
        size: u16,
        taken: u64,
    ) -> Result<Self> {
        let queue = session.queue();
        let limit = session.connection().limit_reading(channel, READ_AHEAD);
        let opening = consume(channel, queue, size, taken);
        Ok(Self {
            consumer: ask("read queue", queue, opening).await?,
            queue: queue.to_owned(),
            channel: channel.clone(),
            limit,
            size: size.into(),
            left: size.into(),
            bytes: 0,
            probe: None,
            aside: None,
        })
    }

    pub(super) fn is_full(&self) -> bool {
        self.left == 0
    }

    /// `None` where the queue has no more, as when messages expired or it was purged.
    pub(super) async fn next(&mut self) -> Result<Option<Delivery>> {
        let mut empty_gets = 0;
        let next = loop {
            if let Some(next) = self.consumer.next().now_or_never() {
                break next;
            }
            if let Some(probe) = &mut self.probe {
                let got = tokio::select! {
                    biased;
                    next = self.consumer.next() => break next,
                    got = probe => got.map_err(|_| Error::CutShort)?,
                    () = sleep(ANSWER_LIMIT) => return Err(self.lost(None)),
                };
                self.probe = None;
                self.aside = got.map_err(|error| self.lost(Some(error)))?;
                match self.aside {
                    Some(_) => self.limit.message_taken(),
                    None => empty_gets += 1,
                }
            }
            match tokio::time::timeout(STALL, self.consumer.next()).await {
                Ok(next) => break next,
                // The first answer can overtake deliveries that are on their way; the second cannot.
                Err(_) if empty_gets == 2 || self.aside.is_some() => return Ok(self.aside.take()),
                Err(_) => self.start_probe(),
            }
        };
        let delivery = next.ok_or_else(|| self.lost(None))?;
        let delivery = delivery.map_err(|error| self.lost(Some(error)))?;
        self.limit.message_taken();
        self.left = self.left.saturating_sub(1);
        self.bytes += delivery.data.len() as u64 + HEADER_BYTES;
        Ok(Some(delivery))
    }

    /// Gives the size for the next window, and the message that a get has taken, if any.
    pub(super) async fn close(self) -> Result<(u64, Option<Delivery>)> {
        drop(self.limit);
        let aside = match self.probe {
            Some(probe) => {
                ask(
                    "read queue",
                    &self.queue,
                    probe.map(|it| it.unwrap_or(Ok(None))),
                )
                .await?
            }
            None => self.aside,
        };
        let cancel =
            (self.channel).basic_cancel(self.consumer.tag(), BasicCancelOptions::default());
        ask("read queue", &self.queue, cancel).await?;
        let fitting = BYTES * self.size / self.bytes.max(1);
        Ok((
            fitting.clamp(1, MAX_SIZE.min(self.size * FIRST_SIZE)),
            aside,
        ))
    }

    fn start_probe(&mut self) {
        let (channel, queue) = (self.channel.clone(), fitted(&self.queue));
        self.probe = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let got = channel.basic_get(queue, BasicGetOptions::default()).await?;
            Ok(got.map(|got| got.delivery))
        })));
    }

    fn lost(&self, cause: Option<lapin::Error>) -> Error {
        failed(format!("read queue {:?}", self.queue), cause)
    }
}

/// `taken` gives the consumers tags that sort in the order of their messages.
pub(super) async fn consume(
    channel: &Channel,
    queue: &str,
    size: u16,
    taken: u64,
) -> lapin::Result<Consumer> {
    channel.basic_qos(size, BasicQosOptions::default()).await?;
    // Below zero, a federated queue does not pull its upstream's messages for the consumer.
    let mut arguments = FieldTable::default();
    arguments.insert("x-priority".into(), AMQPValue::LongInt(-1));
    let (tag, options) = (
        format!("rehop-parked-{taken:012}"),
        BasicConsumeOptions::default(),
    );
    (channel.basic_consume(fitted(queue), tag.into(), options, arguments)).await
}
