//! The `shove` crate, with what it can do without switched off: no decoding, no handler timeout.

use std::time::Duration;

use anyhow::Result;
use lapin::{
    Channel,
    options::QueueDeclareOptions,
    types::{AMQPValue, FieldTable},
};
use shove::{
    BatchMessageHandler, Broker, ConsumerOptions, MessageHandler, MessageMetadata, Outcome,
    RabbitMq, RawBytesCodec, Topic, TopologyBuilder, batch_consumer::BatchConsumerOptions,
    define_topic, rabbitmq::RabbitMqConfig,
};
use tokio_util::sync::CancellationToken;

use super::{Contender, Fate, PREFETCH, QUEUE, Tally};

const HOLD: Duration = Duration::from_secs(3600);

define_topic!(
    Work,
    Vec<u8>,
    TopologyBuilder::new(QUEUE).hold_queue(HOLD).dlq().build(),
    codec = RawBytesCodec
);

#[derive(Clone)]
struct Handler(&'static Tally);

impl MessageHandler<Work> for Handler {
    type Context = ();

    async fn handle(&self, _: Vec<u8>, _: MessageMetadata, (): &()) -> Outcome {
        self.0.count();
        match self.0.job.fate {
            Fate::Succeed => Outcome::Ack,
            Fate::Retry | Fate::RetryByCopy | Fate::Defer => Outcome::Retry,
            Fate::Park => Outcome::Reject,
        }
    }
}

impl BatchMessageHandler<Work> for Handler {
    type Context = ();

    async fn handle_batch(&self, batch: Vec<(Vec<u8>, MessageMetadata)>, (): &()) -> Outcome {
        for _ in batch {
            self.0.count();
        }
        Outcome::Ack
    }
}

pub(super) async fn consume(
    url: &str,
    tally: &'static Tally,
    stop: CancellationToken,
) -> Result<()> {
    let broker = Broker::<RabbitMq>::new(RabbitMqConfig::new(url)).await?;
    if tally.job.contender == Contender::ShoveBatch {
        // Its prefetch is its batch size.
        let options = BatchConsumerOptions::new()
            .with_max_batch_size(PREFETCH.into())
            .without_handler_timeout()
            .with_shutdown(stop);
        broker
            .batch_consumer()
            .run::<Work, _>(Handler(tally), (), options)
            .await?;
    } else {
        let options = ConsumerOptions::<RabbitMq>::new()
            .with_prefetch_count(PREFETCH)
            .with_concurrent_processing(true)
            .without_handler_timeout();
        let mut supervisor = broker.consumer_supervisor();
        supervisor.register::<Work, _>(Handler(tally), options)?;
        let outcome = supervisor
            .run_until_timeout(stop.cancelled_owned(), Duration::from_secs(10))
            .await;
        anyhow::ensure!(outcome.is_clean(), "shove ended with {outcome:?}");
    }
    broker.close().await;
    Ok(())
}

pub(super) fn hold_queue() -> &'static str {
    Work::topology().hold_queues()[0].name()
}

/// Declares the queue where shove's retries wait as shove would, but as a quorum queue.
pub async fn declare_hold_queue(channel: &Channel) -> Result<()> {
    let mut arguments = FieldTable::default();
    for (name, value) in [
        ("x-queue-type", "quorum"),
        ("x-dead-letter-exchange", ""),
        ("x-dead-letter-routing-key", QUEUE),
    ] {
        arguments.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    let ttl = AMQPValue::LongLongInt(HOLD.as_millis().try_into()?);
    arguments.insert("x-message-ttl".into(), ttl);
    channel
        .queue_declare(
            hold_queue().into(),
            QueueDeclareOptions::durable(),
            arguments,
        )
        .await?;
    Ok(())
}
