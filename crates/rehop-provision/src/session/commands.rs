//! Declaring, binding and deleting the model's objects.

use lapin::{
    options::{
        ExchangeDeclareOptions, ExchangeDeleteOptions, QueueDeclareOptions, QueueDeleteOptions,
    },
    types::{AMQPValue, FieldTable},
};
use rehop_broker::{RefusalKind, admin};
use rehop_model::objects::{Arguments, Binding, Destination, Exchange, Queue, QueueKind, Value};

use super::{AdminSession, Depth, short};
use crate::{ProvisionError, Result, plan::shown};

impl AdminSession {
    pub(crate) async fn declare_exchange(&self, name: &str, exchange: &Exchange) -> Result<()> {
        let options = ExchangeDeclareOptions {
            durable: exchange.durable,
            auto_delete: exchange.auto_delete,
            internal: exchange.internal,
            ..Default::default()
        };
        let kind = lapin::ExchangeKind::Custom(short(exchange.kind.name())?.to_string());
        let arguments = table(&exchange.arguments)?;
        let declared = (self.admin.declare_exchange(name, kind, options, arguments)).await;
        declared.map_err(|error| match error.refusal() {
            Some(refusal) if is_about_exchange_type(&refusal.text) => {
                ProvisionError::UnknownExchangeType {
                    exchange: name.to_owned(),
                    kind: exchange.kind.name().to_owned(),
                }
            }
            _ => error.into(),
        })
    }

    pub(crate) async fn declare_queue(&self, name: &str, queue: &Queue) -> Result<()> {
        let (options, arguments) = declaration(queue)?;
        let mut declared = self.admin.declare_queue(name, options, arguments).await;
        let refusal = declared.as_ref().err().and_then(|error| error.refusal());
        let has_no_type = refusal.is_some_and(|refusal| {
            refusal.text.contains("arg 'x-queue-type'") && refusal.text.ends_with("current is none")
        });
        // Older brokers tell a classic queue that named its type from one that did not.
        if has_no_type && queue.kind == QueueKind::Classic {
            let untyped = table(&queue.arguments)?;
            declared = self.admin.declare_queue(name, options, untyped).await;
        }
        Ok(declared?)
    }

    /// `None` if there is no such queue.
    pub(crate) async fn look_at(&self, queue: &str) -> Result<Option<Depth>> {
        Ok(self.admin.depth(queue).await?)
    }

    pub(crate) async fn bind(&self, binding: &Binding) -> Result<()> {
        self.bind_typed(binding, table(&binding.arguments)?).await
    }

    /// Binds with these arguments in place of the binding's own.
    pub(crate) async fn bind_typed(&self, binding: &Binding, arguments: FieldTable) -> Result<()> {
        let shown = shown::binding(binding);
        Ok(self.admin.bind(ends(binding, &shown), arguments).await?)
    }

    /// It misses a binding whose arguments have other types than rehop gives them, and says nothing.
    pub(crate) async fn unbind(&self, binding: &Binding) -> Result<()> {
        let shown = shown::binding(binding);
        let arguments = table(&binding.arguments)?;
        Ok(self.admin.unbind(ends(binding, &shown), arguments).await?)
    }

    /// Deletes a queue that the caller knows to be empty, and says how many messages had reached
    /// it after all. The broker checks once more where it can: asking that of a quorum queue
    /// would close the connection.
    pub(crate) async fn delete_queue(
        &self,
        name: &str,
        kind: QueueKind,
        successor: Option<&Queue>,
    ) -> Result<u32> {
        let options = QueueDeleteOptions {
            if_empty: kind == QueueKind::Classic,
            ..Default::default()
        };
        let successor = successor.map(declaration).transpose()?;
        Ok(self.admin.delete_queue(name, options, successor).await?)
    }

    /// Deletes an exchange with its bindings, if it exists.
    pub(crate) async fn delete_exchange(&self, name: &str) -> Result<()> {
        Ok(self.admin.delete_exchange(name, Default::default()).await?)
    }

    /// Deletes an exchange unless something is bound to it, and says whether it did.
    pub(crate) async fn delete_unused_exchange(&self, name: &str) -> Result<bool> {
        let options = ExchangeDeleteOptions {
            if_unused: true,
            ..Default::default()
        };
        match self.admin.delete_exchange(name, options).await {
            Ok(()) => Ok(true),
            Err(error) if error.is(RefusalKind::PreconditionFailed) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

/// The type is always named, since a vhost can have another default.
fn declaration(queue: &Queue) -> Result<(QueueDeclareOptions, FieldTable)> {
    let options = QueueDeclareOptions {
        durable: queue.durable,
        auto_delete: queue.auto_delete,
        ..Default::default()
    };
    let mut arguments = queue.arguments.clone();
    arguments.insert("x-queue-type".to_owned(), queue.kind.name().into());
    Ok((options, table(&arguments)?))
}

fn ends<'a>(binding: &'a Binding, shown: &'a str) -> admin::Binding<'a> {
    admin::Binding {
        source: &binding.source,
        destination: match &binding.destination {
            Destination::Queue(name) => admin::Destination::Queue(name),
            Destination::Exchange(name) => admin::Destination::Exchange(name),
        },
        key: &binding.key,
        shown,
    }
}

fn is_about_exchange_type(text: &str) -> bool {
    text.contains("unknown exchange type") || text.contains("invalid exchange type")
}

/// Arguments as AMQP carries them.
pub(crate) fn table(arguments: &Arguments) -> Result<FieldTable> {
    let mut table = FieldTable::default();
    for (name, argument) in arguments {
        table.insert(short(name)?, value(argument)?);
    }
    Ok(table)
}

fn value(argument: &Value) -> Result<AMQPValue> {
    Ok(match argument {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::Integer(number) => AMQPValue::LongLongInt(*number),
        Value::Float(number) => AMQPValue::Double(number.0),
        Value::Text(text) => AMQPValue::LongString(text.as_str().into()),
        Value::List(items) => {
            let items: Result<Vec<_>, _> = items.iter().map(value).collect();
            AMQPValue::FieldArray(items?.into())
        }
        Value::Table(arguments) => AMQPValue::FieldTable(table(arguments)?),
        other => {
            return Err(ProvisionError::CannotCarry {
                what: format!("the value {other}"),
                reason: "rehop knows no AMQP type for it".to_owned(),
            });
        }
    })
}
