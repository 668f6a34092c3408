//! The audit log that everyone shares: the stream `rehop.audit`, where the topology declares it.

use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use lapin::{
    Channel, Consumer,
    options::{BasicAckOptions, BasicQosOptions},
    types::{AMQPValue, FieldTable},
};
use rehop_broker::{
    Broker, Outgoing, Publisher, RefusalKind,
    admin::{Admin, Limits},
    management::Management,
};
use rehop_core::{Names, headers};
use serde_json::Value;
use tokio::time::timeout;

use crate::{Error, access::ask, error::Result};

/// A broker in an alarm confirms nothing, and a discard may be what ends the alarm.
const CONFIRM_LIMIT: Duration = Duration::from_secs(5);
const LIMITS: Limits = Limits {
    answer_time: Duration::from_secs(30),
    kept_numbers: 0,
};
/// A stream does not say where it ends, so silence is taken for that.
const EMPTY_AFTER: Duration = Duration::from_secs(1);
const ENDED_AFTER: Duration = Duration::from_millis(150);
/// How far back a read without a time goes.
const LATEST_LINES: i64 = 10_000;
const PREFETCH: u16 = 1_000;
const OFFSET: &str = "x-stream-offset";

#[derive(Debug, Clone)]
pub(super) struct SharedLog {
    broker: Broker,
}

impl SharedLog {
    /// `None` where the vhost has none, or this user cannot tell.
    pub(super) async fn find(
        broker: &Broker,
        management: Option<&Management>,
    ) -> Result<Option<Self>> {
        let listed = match management {
            Some(api) => api.exchange(Names::AUDIT).await.ok(),
            None => None,
        };
        let exists = match listed {
            Some(exchange) => exchange.is_some(),
            None => {
                let admin = Admin::new(&broker.connect("rehop audit").await?, LIMITS);
                let found = admin.has_exchange(Names::AUDIT).await;
                admin.close().await;
                match found {
                    Err(error) if error.is(RefusalKind::AccessRefused) => false,
                    found => found?,
                }
            }
        };
        Ok(exists.then(|| Self {
            broker: broker.clone(),
        }))
    }

    pub(super) async fn append(&self, line: &Value) -> Result<()> {
        let publisher =
            Publisher::new(self.broker.clone(), "rehop audit").with_timeout(CONFIRM_LIMIT);
        let mut entry = Outgoing::new(Names::AUDIT, "", line.to_string().into_bytes());
        entry.properties = entry
            .properties
            .with_content_type("application/json".into());
        let published = publisher.publish(entry).await;
        publisher.close().await;
        published.map_err(|source| Error::SharedAuditLog {
            source: Box::new(source),
        })
    }

    /// Its lines from about this time on, or else its latest 10,000, oldest first.
    pub(super) async fn read(&self, since: Option<Timestamp>) -> Result<Vec<Value>> {
        let admin = Admin::new(&self.broker.connect("rehop audit").await?, LIMITS);
        let lines = read(&admin, since).await;
        admin.close().await;
        lines
    }
}

async fn read(admin: &Admin, since: Option<Timestamp>) -> Result<Vec<Value>> {
    let mut tail = Reader::open(admin, AMQPValue::LongString("last".into())).await?;
    let is_counted = admin
        .depth(Names::AUDIT)
        .await?
        .is_some_and(|it| it.ready > 0);
    let patience = if is_counted {
        LIMITS.answer_time
    } else {
        EMPTY_AFTER
    };
    let Some((near_end, _)) = tail.next(patience).await? else {
        return Ok(Vec::new());
    };
    let start = match since {
        Some(time) => AMQPValue::Timestamp(time.as_second().max(0).cast_unsigned()),
        None => AMQPValue::LongLongInt((near_end - LATEST_LINES).max(0)),
    };
    let (mut reader, mut lines) = (Reader::open(admin, start).await?, Vec::new());
    // After the time, there may be nothing.
    let mut patience = since.map_or(LIMITS.answer_time, |_| EMPTY_AFTER);
    while let Some((offset, body)) = reader.next(patience).await? {
        lines.extend(serde_json::from_slice(&body).ok().filter(Value::is_object));
        patience = if offset < near_end {
            LIMITS.answer_time
        } else {
            ENDED_AFTER
        };
    }
    Ok(lines)
}

struct Reader {
    channel: Channel,
    consumer: Consumer,
}

impl Reader {
    async fn open(admin: &Admin, offset: AMQPValue) -> Result<Self> {
        let channel = admin.channel().await?;
        let mut arguments = FieldTable::default();
        arguments.insert(OFFSET.into(), offset);
        let opening = async {
            channel
                .basic_qos(PREFETCH, BasicQosOptions::default())
                .await?;
            (channel.basic_consume(
                Names::AUDIT.into(),
                "".into(),
                Default::default(),
                arguments,
            ))
            .await
        };
        let consumer = ask("read stream", Names::AUDIT, opening).await?;
        Ok(Self { channel, consumer })
    }

    /// The offset and the body; `None` if nothing comes for this long.
    async fn next(&mut self, patience: Duration) -> Result<Option<(i64, Vec<u8>)>> {
        let Ok(next) = timeout(patience, self.consumer.next()).await else {
            return Ok(None);
        };
        let reading = async {
            let Some(delivery) = next.transpose()? else {
                return Ok(None);
            };
            // An ack only asks a stream for more.
            (self
                .channel
                .basic_ack(delivery.delivery_tag, BasicAckOptions::default()))
            .await?;
            let table = delivery.properties.headers().as_ref();
            let offset = table.and_then(|it| headers::as_integer(it.inner().get(OFFSET)?));
            Ok(Some((offset.unwrap_or(0), delivery.data)))
        };
        ask("read stream", Names::AUDIT, reading).await
    }
}
