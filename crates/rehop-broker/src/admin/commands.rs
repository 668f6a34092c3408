//! The requests themselves.

use futures::future::join;
use lapin::{
    Channel, Consumer, ExchangeKind,
    options::{
        BasicConsumeOptions, ExchangeDeclareOptions, ExchangeDeleteOptions, QueueDeclareOptions,
        QueueDeleteOptions,
    },
    types::{AMQPValue, FieldTable, ShortString},
};

use super::{Action, Admin, AdminError, Lock, Result, short};
use crate::RefusalKind;

const ROUTE: &str = "the `read` permission on its source, and `write` on its destination";

/// What AMQP tells of a queue, live. It leaves out unacked messages and pending dead letters,
/// and a quorum queue whose leader is slow answers with zeros.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Depth {
    pub ready: u64,
    pub consumers: u64,
}

/// A binding, without its arguments.
#[derive(Debug, Clone, Copy)]
pub struct Binding<'a> {
    pub source: &'a str,
    pub destination: Destination<'a>,
    pub key: &'a str,
    /// What an error calls it.
    pub shown: &'a str,
}

#[derive(Debug, Clone, Copy)]
pub enum Destination<'a> {
    Queue(&'a str),
    Exchange(&'a str),
}

impl Admin {
    /// `None` if there is no such queue. From RabbitMQ 4.2.6, asking takes a permission on it, and
    /// that refusal says nothing about whether it exists.
    pub async fn depth(&self, queue: &str) -> Result<Option<Depth>> {
        short(queue)?;
        let looking = async |channel| depth_on(&channel, queue).await;
        found((self.request(Action::new("look at queue", queue), looking)).await)
    }

    /// Whether the exchange exists. Asking takes a permission, as for [`depth`](Self::depth).
    pub async fn has_exchange(&self, name: &str) -> Result<bool> {
        let options = ExchangeDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let (action, name) = (Action::new("look at exchange", name), short(name)?);
        let looking = async |channel: Channel| {
            (channel.exchange_declare(name, ExchangeKind::Direct, options, none())).await
        };
        Ok(found(self.request(action, looking).await)?.is_some())
    }

    /// Creates an exchange, or is refused if the one of that name differs.
    pub async fn declare_exchange(
        &self,
        name: &str,
        kind: ExchangeKind,
        options: ExchangeDeclareOptions,
        arguments: FieldTable,
    ) -> Result<()> {
        let mut action = Action::new("declare exchange", name);
        if arguments.contains_key("alternate-exchange") {
            action = action.needs(
                "the `configure` and `read` permissions on it, and `write` on its alternate",
            );
        }
        let name = short(name)?;
        let declaring = async |channel: Channel| {
            (channel.exchange_declare(name, kind, options, arguments)).await
        };
        self.request(action, declaring).await
    }

    /// Creates a queue, or is refused if the one of that name differs.
    pub async fn declare_queue(
        &self,
        name: &str,
        options: QueueDeclareOptions,
        arguments: FieldTable,
    ) -> Result<()> {
        let mut action = Action::new("declare queue", name);
        if arguments.contains_key("x-dead-letter-exchange") {
            action = action.needs(
                "the `configure` and `read` permissions on it, and `write` on its dead-letter exchange",
            );
        }
        let name = short(name)?;
        let declaring =
            async |channel: Channel| channel.queue_declare(name, options, arguments).await;
        self.request(action, declaring).await.map(drop)
    }

    pub async fn bind(&self, binding: Binding<'_>, arguments: FieldTable) -> Result<()> {
        let action = Action::new("create", binding.shown).needs(ROUTE);
        let [to, source, key] = binding.names()?;
        let making = async |channel: Channel| match binding.destination {
            Destination::Queue(_) => {
                (channel.queue_bind(to, source, key, Default::default(), arguments)).await
            }
            Destination::Exchange(_) => {
                (channel.exchange_bind(to, source, key, Default::default(), arguments)).await
            }
        };
        self.request(action, making).await
    }

    /// It does nothing unless each argument has exactly the type that the binding was made with.
    pub async fn unbind(&self, binding: Binding<'_>, arguments: FieldTable) -> Result<()> {
        let action = Action::new("remove", binding.shown).needs(ROUTE);
        let [to, source, key] = binding.names()?;
        let unbinding = async |channel: Channel| match binding.destination {
            Destination::Queue(_) => channel.queue_unbind(to, source, key, arguments).await,
            Destination::Exchange(_) => {
                (channel.exchange_unbind(to, source, key, Default::default(), arguments)).await
            }
        };
        found(self.request(action, unbinding).await).map(drop)
    }

    /// Deletes a queue, and says how many messages it had. A successor of the same name is declared
    /// right behind, so that the broker does both even if this process is killed. Whether that
    /// declaration worked shows when it is repeated.
    pub async fn delete_queue(
        &self,
        name: &str,
        options: QueueDeleteOptions,
        successor: Option<(QueueDeclareOptions, FieldTable)>,
    ) -> Result<u32> {
        let (action, name) = (Action::new("delete queue", name), short(name)?);
        let deleting = async |channel: Channel| {
            let deleting = channel.queue_delete(name.clone(), options);
            let Some((options, arguments)) = successor else {
                return deleting.await;
            };
            (join(deleting, channel.queue_declare(name, options, arguments)).await).0
        };
        self.request(action, deleting).await
    }

    /// Deletes an exchange with its bindings, if it exists.
    pub async fn delete_exchange(&self, name: &str, options: ExchangeDeleteOptions) -> Result<()> {
        let (action, name) = (Action::new("delete exchange", name), short(name)?);
        let deleting = async |channel: Channel| channel.exchange_delete(name, options).await;
        self.request(action, deleting).await
    }

    /// Declares a fanout exchange that leads to this queue alone, and ends with that binding.
    pub async fn bind_temporary_fanout(&self, exchange: &str, queue: &str) -> Result<()> {
        let action = Action::new("bind a temporary exchange to queue", queue);
        let names = [short(queue)?, short(exchange)?, "".into()];
        let binding = async |channel| bind_temporary(&channel, ExchangeKind::Fanout, names).await;
        self.request(action, binding).await
    }

    /// Takes, without acks, what these direct exchanges get with this key. The queue ends with the
    /// connection, and each exchange with its last binding.
    pub async fn listen(&self, queue: &Lock, exchanges: &[String], key: &str) -> Result<Consumer> {
        let (name, channel) = (queue.name(), self.channel().await?);
        let declaring = queue.declare_on(&channel);
        (self.answer(Action::new("declare queue", name), declaring)).await?;
        for exchange in exchanges {
            let names = [short(name)?, short(exchange)?, short(key)?];
            let binding = bind_temporary(&channel, ExchangeKind::Direct, names);
            (self.answer(Action::new("listen on exchange", exchange), binding)).await?;
        }
        let options = BasicConsumeOptions {
            no_ack: true,
            ..Default::default()
        };
        let consuming = channel.basic_consume(short(name)?, "".into(), options, none());
        (self.answer(Action::new("read queue", name), consuming)).await
    }
}

impl Binding<'_> {
    /// The destination, the source and the key.
    fn names(&self) -> Result<[ShortString; 3]> {
        let (Destination::Queue(to) | Destination::Exchange(to)) = self.destination;
        Ok([short(to)?, short(self.source)?, short(self.key)?])
    }
}

/// Asks on the caller's channel, behind all that it has sent. A refusal closes that channel.
pub async fn depth_on(channel: &Channel, queue: &str) -> lapin::Result<Depth> {
    let options = QueueDeclareOptions {
        passive: true,
        ..Default::default()
    };
    let name = ShortString::truncated(queue);
    let queue = channel.queue_declare(name, options, none()).await?;
    Ok(Depth {
        ready: queue.message_count().into(),
        consumers: queue.consumer_count().into(),
    })
}

/// Arguments whose values are all text.
pub fn texts<const N: usize>(arguments: [(&'static str, &str); N]) -> FieldTable {
    let mut table = none();
    for (name, text) in arguments {
        table.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    table
}

/// Both requests go out together, so that a kill cannot leave the exchange unbound.
async fn bind_temporary(
    channel: &Channel,
    kind: ExchangeKind,
    [queue, exchange, key]: [ShortString; 3],
) -> lapin::Result<()> {
    let options = ExchangeDeclareOptions {
        auto_delete: true,
        ..Default::default()
    };
    let declaring = channel.exchange_declare(exchange.clone(), kind, options, none());
    let binding = channel.queue_bind(queue, exchange, key, Default::default(), none());
    let (declared, bound) = join(declaring, binding).await;
    declared.and(bound)
}

/// The broker also says "not found" of a queue whose node is down, but that one exists.
fn found<T>(answer: Result<T>) -> Result<Option<T>> {
    let refusal = answer.as_ref().err().and_then(AdminError::refusal);
    match refusal.filter(|refusal| refusal.kind == RefusalKind::NotFound) {
        Some(refusal) if refusal.text.starts_with("NOT_FOUND - no ") => Ok(None),
        _ => answer.map(Some),
    }
}

fn none() -> FieldTable {
    FieldTable::default()
}
