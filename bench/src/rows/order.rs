//! Handlers that take 5 ms, with and without an order for each key.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use rehop::{Envelope, Rehop};
use shove::{
    ConsumerOptions, MessageHandler, MessageMetadata, Outcome, RabbitMq, RawBytesCodec,
    SequenceFailure, SequencedTopic, Topic, TopologyBuilder, define_sequenced_topic,
    rabbitmq::{
        RabbitMqClient, RabbitMqConfig, RabbitMqConsumer, RabbitMqPublisher,
        RabbitMqTopologyDeclarer,
    },
};
use tokio::{sync::SetOnce, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    Bench,
    table::{Table, Target::AtLeast, Unit::MessagesPerSecond as RATE},
    vhost::{BODY, PATIENCE},
};

const ORDERED: &str = "rehop, ordered";
const UNORDERED: &str = "rehop, unordered";
const SHOVE: &str = "shove, sequenced";
const MESSAGES: u32 = 20_000;
const KEYS: u32 = 1000;
const WORK: Duration = Duration::from_millis(5);
/// For each contender, the most handlers at once.
const CONCURRENCY: u16 = 256;
/// The peer's default, each with a consumer of its own.
const SHARDS: u16 = 8;
/// Enough beyond the concurrency that keys which meet leave no handler idle.
const WINDOW: u16 = 1024;

define_sequenced_topic!(
    Ledger,
    Vec<u8>,
    |body| String::from_utf8_lossy(&body[..4]).into_owned(),
    TopologyBuilder::new("ledger")
        .sequenced(SequenceFailure::Skip)
        .routing_shards(SHARDS)
        .hold_queue(Duration::from_secs(60))
        .dlq()
        .build(),
    codec = RawBytesCodec
);

#[derive(Clone, Default)]
struct Clock(Arc<(OnceLock<Instant>, AtomicU32, SetOnce<Instant>)>);

pub async fn order(bench: &Bench, table: &mut Table) -> Result<()> {
    for name in bench.turns(&[ORDERED, UNORDERED, SHOVE]) {
        let (vhost, clock) = (bench.server.empty_vhost().await?, Clock::default());
        let running = async {
            match name {
                SHOVE => shove(bench.server.url(), &clock).await,
                _ => rehop(bench.server.url(), name == ORDERED, &clock).await,
            }
        };
        timeout(PATIENCE, running).await??;
        table.record_rate(name, MESSAGES, clock.time().context("it ended early")?);
        vhost.close().await?;
    }
    table.compare(RATE, ORDERED, UNORDERED, AtLeast(0.9))?;
    table.compare(RATE, ORDERED, SHOVE, AtLeast(1.0))
}

/// Each starts with its key, which is drawn at random.
fn bodies() -> impl Iterator<Item = Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..MESSAGES)
        .map(move |_| [format!("{:04}", random.u32(..KEYS)).as_bytes(), &BODY[4..]].concat())
}

async fn rehop(url: &str, is_ordered: bool, clock: &Clock) -> Result<()> {
    let order = format!("order: {{by: 'header:key', window: {WINDOW}}}");
    let rehop = Rehop::new(
        url,
        &format!(
            "queues: {{ledger: {{{}}}}}",
            if is_ordered { &order } else { "" }
        ),
    )?;
    rehop.apply_missing(Duration::ZERO).await?;
    let sender = rehop.sender("bench");
    let send = |body: Vec<u8>| {
        let key = String::from_utf8_lossy(&body[..4]).into_owned();
        sender.send(Envelope::new("", "ledger", body).with_header("key", &key))
    };
    stream::iter(bodies())
        .map(send)
        .buffered(512)
        .try_collect::<Vec<_>>()
        .await?;
    sender.close().await;
    let queue = rehop
        .queue("ledger")?
        .concurrency(CONCURRENCY)
        .prefetch(WINDOW);
    let consumer = rehop
        .consumer()
        .with_state(clock.clone())
        .queue(queue, async |clock: Clock| clock.work().await);
    Ok(consumer.run_until(clock.end()).await?)
}

async fn shove(url: &str, clock: &Clock) -> Result<()> {
    let client = RabbitMqClient::connect(&RabbitMqConfig::new(url)).await?;
    RabbitMqTopologyDeclarer::new(client.create_channel().await?)
        .declare(Ledger::topology())
        .await?;
    let publisher = RabbitMqPublisher::new(client.clone()).await?;
    for batch in Vec::from_iter(bodies()).chunks(500) {
        publisher.publish_batch::<Ledger>(batch).await?;
    }
    let stop = CancellationToken::new();
    // Its prefetch is also how many keys a shard handles at once.
    let options = ConsumerOptions::<RabbitMq>::new()
        .with_prefetch_count(CONCURRENCY / SHARDS)
        .with_concurrent_processing(true)
        .without_handler_timeout()
        .with_shutdown(stop.clone());
    let consumer = RabbitMqConsumer::new(client.clone());
    let stopping = async {
        clock.end().await;
        stop.cancel();
    };
    tokio::join!(
        consumer.run_fifo::<Ledger, _>(clock.clone(), (), options),
        stopping
    )
    .0?;
    client.shutdown().await;
    Ok(())
}

impl Clock {
    async fn work(&self) {
        let (first, count, last) = &*self.0;
        first.get_or_init(Instant::now);
        tokio::time::sleep(WORK).await;
        if count.fetch_add(1, Ordering::Relaxed) + 1 == MESSAGES {
            let _ = last.set(Instant::now());
        }
    }

    async fn end(&self) {
        self.0.2.wait().await;
    }

    fn time(&self) -> Option<Duration> {
        Some(*self.0.2.get()? - *self.0.0.get()?)
    }
}

impl MessageHandler<Ledger> for Clock {
    type Context = ();

    async fn handle(&self, _: Vec<u8>, _: MessageMetadata, (): &()) -> Outcome {
        self.work().await;
        Outcome::Ack
    }
}
