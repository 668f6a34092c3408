//! The usual nack, wait, return loop, without rehop. The checker must catch it losing messages.
//!
//! A message that crashes its consumer leaves the work queue by the delivery limit and comes back
//! through the wait queue. No consumer rejected it on the way, so the broker sees a cycle and drops it.

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use lapin::options::{
    BasicAckOptions, BasicConsumeOptions, BasicNackOptions, BasicQosOptions,
    ExchangeDeclareOptions, QueueBindOptions,
};
use lapin::types::FieldTable;
use rehop_broker::{Broker, Outgoing, Publisher};
use rehop_core::{Journey, Route};
use rehop_tests::{Vhost, table, text};

use crate::consumer::handle;
use crate::fate::Outcome;
use crate::ledger::Journal;
use crate::{ATTEMPTS, EXCHANGE, QUEUE};

const LOT: &str = "work.parked";

const WAIT: &str = "work.wait";

pub(crate) async fn declare(vhost: &Vhost) -> Result<()> {
    let quorum = || ("x-queue-type", text("quorum"));
    let leading_to = |queue, limit: &'static str, value: i32| {
        table([
            quorum(),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(queue)),
            (limit, value.into()),
        ])
    };
    vhost
        .declare_queue(QUEUE, leading_to(WAIT, "x-delivery-limit", 10))
        .await;
    vhost
        .declare_queue(WAIT, leading_to(QUEUE, "x-message-ttl", 200))
        .await;
    vhost.declare_queue(LOT, table([quorum()])).await;

    let channel = vhost.channel().await;
    let (kind, none) = (lapin::ExchangeKind::Fanout, FieldTable::default);
    let durable = ExchangeDeclareOptions {
        durable: true,
        ..Default::default()
    };
    channel
        .exchange_declare(EXCHANGE.into(), kind, durable, none())
        .await?;
    let options = QueueBindOptions::default();
    Ok(channel
        .queue_bind(QUEUE.into(), EXCHANGE.into(), "".into(), options, none())
        .await?)
}

/// Ends with its connection; the fleet starts it again.
pub(crate) async fn consume(broker: Broker, journal: &Journal) -> Result<()> {
    let connection = broker.connect("naive consumer").await?;
    let publisher = Publisher::new(broker, "naive consumer");
    let channel = connection.channel().await?;
    // One at a time, so that a crash counts against no other message.
    channel.basic_qos(1, BasicQosOptions::default()).await?;
    let (options, none) = (BasicConsumeOptions::default(), FieldTable::default());
    let mut deliveries = channel
        .basic_consume(QUEUE.into(), "".into(), options, none)
        .await?;
    while let Some(delivery) = deliveries.next().await.transpose()? {
        let headers = delivery.properties.headers().as_ref();
        let journey = Journey::read(QUEUE, Route::new(EXCHANGE, ""), headers);
        let attempt = journey.failed_attempts().unwrap_or(0) + 1;
        let outcome = handle(journal, serde_json::from_slice(&delivery.data)?, attempt, 0)?;
        let settled = match outcome {
            Outcome::Handled => delivery.ack(BasicAckOptions::default()).await?,
            Outcome::Failed | Outcome::Deferred if attempt < ATTEMPTS => {
                delivery.nack(BasicNackOptions::default()).await?
            }
            _ => {
                publisher
                    .publish(Outgoing::new("", LOT, delivery.data.clone()))
                    .await?;
                delivery.ack(BasicAckOptions::default()).await?
            }
        };
        ensure!(settled, "the channel has closed");
    }
    bail!("the broker ended the consumer")
}
