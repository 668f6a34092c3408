//! The baselines: lapin with nothing on top.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use lapin::{
    Channel, Connection, ConnectionProperties, Consumer,
    message::Delivery,
    options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions, ConfirmSelectOptions},
    types::{AMQPValue, FieldTable},
};
use rehop_core::Names;
use tokio_util::sync::CancellationToken;

use super::{Contender, PREFETCH, QUEUE, Tally, parked_headers};
use crate::vhost::publish_through;

/// One ack covers this many, so that the broker never runs out of credit.
const BATCH: u32 = PREFETCH as u32 / 4;
const ONE: BasicAckOptions = BasicAckOptions { multiple: false };
const ALL_SO_FAR: BasicAckOptions = BasicAckOptions { multiple: true };

/// Where copies go, and with which headers.
struct Copier {
    channel: Channel,
    exchange: String,
    key: &'static str,
    headers: FieldTable,
}

pub(super) async fn consume(url: &str, tally: &Tally, stop: CancellationToken) -> Result<()> {
    let connection = Connection::connect(url, ConnectionProperties::default()).await?;
    let (channel, copies) = (
        connection.create_channel().await?,
        connection.create_channel().await?,
    );
    copies
        .confirm_select(ConfirmSelectOptions::default())
        .await?;
    channel
        .basic_qos(PREFETCH, BasicQosOptions::default())
        .await?;
    let options = BasicConsumeOptions::default();
    let deliveries = channel
        .basic_consume(QUEUE.into(), "".into(), options, FieldTable::default())
        .await?;
    // lapin ends what is dropped in the background, which could fail the close.
    let _kept = (deliveries.clone(), copies.clone());
    let work = async {
        let copier =
            (tally.job.destination()).map(|queue| Copier::new(copies, queue, tally.job.contender));
        match (tally.job.contender, copier) {
            (Contender::LapinOneByOne, copier) => one_by_one(deliveries, tally, copier).await,
            (_, None) => ack_in_batches(deliveries, tally).await,
            (_, Some(copier)) => pipeline(deliveries, tally, &copier).await,
        }
    };
    stop.run_until_cancelled(work).await.transpose()?;
    Ok(connection.close(200, "done".into()).await?)
}

async fn ack_in_batches(mut deliveries: Consumer, tally: &Tally) -> Result<()> {
    while let Some(delivery) = deliveries.try_next().await? {
        let seen = tally.count();
        if seen.is_multiple_of(BATCH) || seen == tally.job.messages {
            delivery.ack(ALL_SO_FAR).await?;
        }
    }
    Ok(())
}

/// The loop of most tutorials: publish the copy if there is one, wait for its confirm, ack.
async fn one_by_one(mut deliveries: Consumer, tally: &Tally, copier: Option<Copier>) -> Result<()> {
    while let Some(delivery) = deliveries.try_next().await? {
        tally.count();
        if let Some(copier) = &copier {
            copier.republish(&delivery).await?;
        }
        delivery.ack(ONE).await?;
    }
    Ok(())
}

/// A whole prefetch of copies in flight, and one ack for each run of confirms.
async fn pipeline(deliveries: Consumer, tally: &Tally, copier: &Copier) -> Result<()> {
    let copy = |delivery: lapin::Result<Delivery>| async move {
        let delivery = delivery?;
        tally.count();
        copier.republish(&delivery).await?;
        anyhow::Ok(delivery)
    };
    let mut runs = deliveries
        .map(copy)
        .buffered(PREFETCH.into())
        .ready_chunks(PREFETCH.into());
    while let Some(run) = runs.next().await {
        if let Some(last) = run.into_iter().collect::<Result<Vec<_>>>()?.pop() {
            last.ack(ALL_SO_FAR).await?;
        }
    }
    Ok(())
}

impl Copier {
    fn new(channel: Channel, key: &'static str, contender: Contender) -> Self {
        let (mut exchange, mut headers) = (String::new(), FieldTable::default());
        match contender {
            Contender::LapinRecording => {
                (exchange, headers) = (Names::of(QUEUE).parking_exchange(), parked_headers(QUEUE))
            }
            _ => drop(headers.insert("attempts".into(), AMQPValue::LongInt(1))),
        }
        Self {
            channel,
            exchange,
            key,
            headers,
        }
    }

    async fn republish(&self, delivery: &Delivery) -> Result<()> {
        let properties = delivery
            .properties
            .clone()
            .with_headers(self.headers.clone());
        publish_through(
            &self.channel,
            &self.exchange,
            self.key,
            &delivery.data,
            properties,
        )
        .await
    }
}
