//! The bindings that other people made, and the routes that show what each one does.

use anyhow::Result;
use lapin::options::ExchangeDeclareOptions;
use lapin::types::{AMQPValue, DecimalValue, FieldTable};
use lapin::{Channel, ExchangeKind};
use rehop_tests::{table, text};

use crate::message::Route;
use crate::{EVENTS, NEIGHBOUR, QUEUE};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Binding {
    Headers(Value),
    /// An argument that routing ignores, and that an unbind must still repeat exactly.
    IgnoredArgument(Value),
    ThroughExchange,
    /// The neighbour gets whatever the queue's binding misses.
    BeforeAlternate,
    OnAlternate,
    AutoDeleteExchange,
    /// From an exchange that the manual's deployer may not read.
    OtherTeams,
    ConsistentHash,
    Random,
    RecentHistory,
}

/// A value of each AMQP type. Several read alike in JSON.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    Text,
    NotUtf8,
    Bytes,
    Void,
    Boolean,
    I8,
    U16,
    I32,
    I64,
    Float,
    Double,
    Decimal,
    Timestamp,
    Array,
    Table,
}

impl Value {
    pub(crate) const ALL: [Self; 15] = [
        Self::Text,
        Self::NotUtf8,
        Self::Bytes,
        Self::Void,
        Self::Boolean,
        Self::I8,
        Self::U16,
        Self::I32,
        Self::I64,
        Self::Float,
        Self::Double,
        Self::Decimal,
        Self::Timestamp,
        Self::Array,
        Self::Table,
    ];

    pub(crate) fn amqp(self) -> AMQPValue {
        match self {
            Self::Text => text("eu"),
            Self::NotUtf8 => AMQPValue::LongString(vec![0xff, 0xfe].into()),
            Self::Bytes => AMQPValue::ByteArray(b"eu".as_slice().into()),
            Self::Void => AMQPValue::Void,
            Self::Boolean => AMQPValue::Boolean(true),
            Self::I8 => AMQPValue::ShortShortInt(7),
            Self::U16 => AMQPValue::ShortUInt(7),
            Self::I32 => AMQPValue::LongInt(7),
            Self::I64 => AMQPValue::LongLongInt(7),
            Self::Float => AMQPValue::Float(0.1),
            Self::Double => AMQPValue::Double(0.1),
            Self::Decimal => AMQPValue::DecimalValue(DecimalValue { scale: 1, value: 7 }),
            Self::Timestamp => AMQPValue::Timestamp(7),
            Self::Array => AMQPValue::FieldArray(vec![text("eu"), Self::I32.amqp()].into()),
            Self::Table => AMQPValue::FieldTable(table([("n", Self::I8.amqp())])),
        }
    }
}

impl Binding {
    pub(crate) fn exchange_type(self) -> &'static str {
        match self {
            Self::Headers(_) => "headers",
            Self::ThroughExchange => "topic",
            Self::ConsistentHash => "x-consistent-hash",
            Self::Random => "x-random",
            Self::RecentHistory => "x-recent-history",
            _ => "direct",
        }
    }

    /// Makes the binding on a new exchange, and gives routes that it takes and routes that it does not.
    pub(crate) async fn declare(self, channel: &Channel, number: usize) -> Result<Vec<Route>> {
        let name = &match self {
            Self::OtherTeams => format!("team.in.{number}"),
            _ => format!("orders.in.{number}"),
        };
        let alternate = &format!("{name}.rest");
        let mut arguments = FieldTable::default();
        if matches!(self, Self::BeforeAlternate | Self::OnAlternate) {
            declare_exchange(channel, alternate, "fanout").await?;
            arguments = table([("alternate-exchange", text(alternate))]);
        }
        let options = ExchangeDeclareOptions {
            durable: true,
            auto_delete: matches!(self, Self::AutoDeleteExchange),
            ..Default::default()
        };
        let kind = ExchangeKind::Custom(self.exchange_type().into());
        let declaring = channel.exchange_declare(name.as_str().into(), kind, options, arguments);
        declaring.await?;

        let keys = |keys: &[&str]| keys.iter().map(|key| Route::new(name, key)).collect();
        match self {
            Self::Headers(value) => {
                let arguments = table([("x-match", text("all")), ("tenant", value.amqp())]);
                bind_with(channel, QUEUE, name, "", arguments).await?;
                let route = |value: Value| Route {
                    headers: table([("tenant", value.amqp())]),
                    ..Route::new(name, "any")
                };
                return Ok(Value::ALL.map(route).into());
            }
            Self::IgnoredArgument(value) => {
                bind_with(channel, QUEUE, name, "hit", table([("note", value.amqp())])).await?;
            }
            Self::ThroughExchange => {
                let (to, from) = (EVENTS.into(), name.as_str().into());
                let (options, arguments) = Default::default();
                let binding = channel.exchange_bind(to, from, "#".into(), options, arguments);
                binding.await?;
                bind(channel, NEIGHBOUR, name, "*.paid").await?;
                return Ok(keys(&["order.placed", "order.paid", "bill.paid", "miss"]));
            }
            Self::BeforeAlternate => {
                bind(channel, QUEUE, name, "hit").await?;
                bind(channel, NEIGHBOUR, alternate, "").await?;
            }
            Self::OnAlternate => {
                bind(channel, NEIGHBOUR, name, "hit").await?;
                bind(channel, QUEUE, alternate, "").await?;
            }
            Self::ConsistentHash => {
                bind(channel, QUEUE, name, "2").await?;
                bind(channel, NEIGHBOUR, name, "3").await?;
                let route = |user| Route::new(name, &format!("user-{user}"));
                return Ok((0..16).map(route).collect());
            }
            // With one queue bound, a random exchange routes the same way every time.
            Self::AutoDeleteExchange | Self::OtherTeams | Self::Random | Self::RecentHistory => {
                bind(channel, QUEUE, name, "hit").await?;
            }
        }
        Ok(keys(&["hit", "miss"]))
    }
}

pub(crate) async fn declare_exchange(channel: &Channel, name: &str, kind: &str) -> Result<()> {
    let options = ExchangeDeclareOptions {
        durable: true,
        ..Default::default()
    };
    let kind = ExchangeKind::Custom(kind.into());
    let declaring = channel.exchange_declare(name.into(), kind, options, FieldTable::default());
    Ok(declaring.await?)
}

pub(crate) async fn bind(channel: &Channel, queue: &str, exchange: &str, key: &str) -> Result<()> {
    bind_with(channel, queue, exchange, key, FieldTable::default()).await
}

async fn bind_with(
    channel: &Channel,
    queue: &str,
    exchange: &str,
    key: &str,
    arguments: FieldTable,
) -> Result<()> {
    let (queue, exchange, key) = (queue.into(), exchange.into(), key.into());
    let binding = channel.queue_bind(queue, exchange, key, Default::default(), arguments);
    Ok(binding.await?)
}
