//! Declaring, binding and deleting.

use lapin::{
    options::{
        ExchangeDeclareOptions, ExchangeDeleteOptions, QueueDeclareOptions, QueueDeleteOptions,
    },
    types::FieldTable,
};
use rehop_broker::RefusalKind;
use rehop_model::objects::{Binding, Destination, Exchange, Queue, QueueKind};

use super::{
    AdminSession, ErrorContext,
    wire::{short, table},
};
use crate::{ProvisionError, plan::shown};

const CONFIGURE: &str = "the `configure` permission on it";
const ROUTE: &str = "the `read` permission on its source, and `write` on its destination";

/// What AMQP tells of a queue, live. It leaves out unacked messages and pending dead letters,
/// and a quorum queue whose leader is slow answers with zeros.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Depth {
    pub(crate) ready: u64,
    pub(crate) consumers: u64,
}

impl AdminSession {
    pub(crate) async fn declare_exchange(
        &self,
        name: &str,
        exchange: &Exchange,
    ) -> Result<(), ProvisionError> {
        let context = ErrorContext {
            verb: "declare exchange",
            object: name,
            needs: match exchange.arguments.contains_key("alternate-exchange") {
                true => {
                    "the `configure` and `read` permissions on it, and `write` on its alternate"
                }
                false => CONFIGURE,
            },
        };
        let options = ExchangeDeclareOptions {
            durable: exchange.durable,
            auto_delete: exchange.auto_delete,
            internal: exchange.internal,
            ..Default::default()
        };
        let kind = lapin::ExchangeKind::Custom(short(exchange.kind.name())?.to_string());
        let (wire_name, arguments) = (short(name)?, table(&exchange.arguments)?);
        let declared = self.request(context, |channel| async move {
            channel
                .exchange_declare(wire_name, kind, options, arguments)
                .await
        });
        declared.await.map_err(|error| match error.refusal() {
            Some(refusal) if is_about_exchange_type(&refusal.text) => {
                ProvisionError::UnknownExchangeType {
                    exchange: name.to_owned(),
                    kind: exchange.kind.name().to_owned(),
                }
            }
            _ => error,
        })
    }

    pub(crate) async fn declare_queue(
        &self,
        name: &str,
        queue: &Queue,
    ) -> Result<(), ProvisionError> {
        let declared = self.declare_queue_as_given(name, &typed(queue)).await;
        let refusal = declared.as_ref().err().and_then(ProvisionError::refusal);
        let has_no_type = refusal.is_some_and(|refusal| {
            refusal.text.contains("arg 'x-queue-type'") && refusal.text.ends_with("current is none")
        });
        // Older brokers tell a classic queue that named its type from one that did not.
        if has_no_type && queue.kind == QueueKind::Classic {
            return self.declare_queue_as_given(name, queue).await;
        }
        declared
    }

    async fn declare_queue_as_given(
        &self,
        name: &str,
        queue: &Queue,
    ) -> Result<(), ProvisionError> {
        let context = ErrorContext {
            verb: "declare queue",
            object: name,
            needs: match queue.arguments.contains_key("x-dead-letter-exchange") {
                true => {
                    "the `configure` and `read` permissions on it, and `write` on its dead-letter exchange"
                }
                false => CONFIGURE,
            },
        };
        self.queue_declare(context, declare_options(queue), table(&queue.arguments)?)
            .await?;
        Ok(())
    }

    /// `None` if there is no such queue.
    pub(crate) async fn look_at(&self, queue: &str) -> Result<Option<Depth>, ProvisionError> {
        let context = ErrorContext {
            verb: "look at queue",
            object: queue,
            needs: CONFIGURE,
        };
        let options = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        found(
            self.queue_declare(context, options, FieldTable::default())
                .await,
        )
    }

    async fn queue_declare(
        &self,
        context: ErrorContext<'_>,
        options: QueueDeclareOptions,
        arguments: FieldTable,
    ) -> Result<Depth, ProvisionError> {
        let name = short(context.object)?;
        let declared = self.request(context, |channel| async move {
            channel.queue_declare(name, options, arguments).await
        });
        let queue = declared.await?;
        Ok(Depth {
            ready: queue.message_count().into(),
            consumers: queue.consumer_count().into(),
        })
    }

    pub(crate) async fn has_exchange(&self, name: &str) -> Result<bool, ProvisionError> {
        let context = ErrorContext {
            verb: "look at exchange",
            object: name,
            needs: CONFIGURE,
        };
        let options = ExchangeDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let (name, kind) = (short(name)?, lapin::ExchangeKind::Direct);
        let declared = self.request(context, |channel| async move {
            channel
                .exchange_declare(name, kind, options, FieldTable::default())
                .await
        });
        Ok(found(declared.await)?.is_some())
    }

    pub(crate) async fn bind(&self, binding: &Binding) -> Result<(), ProvisionError> {
        self.bind_typed(binding, table(&binding.arguments)?).await
    }

    /// Binds with these arguments in place of the binding's own.
    pub(crate) async fn bind_typed(
        &self,
        binding: &Binding,
        arguments: FieldTable,
    ) -> Result<(), ProvisionError> {
        let context = ErrorContext {
            verb: "create",
            object: &shown::binding(binding),
            needs: ROUTE,
        };
        let (source, key) = (short(&binding.source)?, short(&binding.key)?);
        let to = short(name_of(&binding.destination))?;
        let to_queue = matches!(binding.destination, Destination::Queue(_));
        let bound = self.request(context, |channel| async move {
            match to_queue {
                true => {
                    channel
                        .queue_bind(to, source, key, Default::default(), arguments)
                        .await
                }
                false => {
                    channel
                        .exchange_bind(to, source, key, Default::default(), arguments)
                        .await
                }
            }
        });
        bound.await
    }

    /// Only for a binding without arguments: AMQP would need the exact type of each.
    pub(crate) async fn unbind(&self, binding: &Binding) -> Result<(), ProvisionError> {
        let context = ErrorContext {
            verb: "remove",
            object: &shown::binding(binding),
            needs: ROUTE,
        };
        let (source, key) = (short(&binding.source)?, short(&binding.key)?);
        let (to, none) = (short(name_of(&binding.destination))?, FieldTable::default());
        let to_queue = matches!(binding.destination, Destination::Queue(_));
        let unbound = self.request(context, |channel| async move {
            match to_queue {
                true => channel.queue_unbind(to, source, key, none).await,
                false => {
                    channel
                        .exchange_unbind(to, source, key, Default::default(), none)
                        .await
                }
            }
        });
        found(unbound.await).map(drop)
    }

    /// Deletes a queue that the caller knows to be empty, and says how many messages had reached
    /// it after all. The broker checks once more where it can: asking that of a quorum queue
    /// would close the connection.
    pub(crate) async fn delete_queue(
        &self,
        name: &str,
        kind: QueueKind,
    ) -> Result<u32, ProvisionError> {
        let context = ErrorContext {
            verb: "delete queue",
            object: name,
            needs: CONFIGURE,
        };
        let name = short(name)?;
        self.request(context, |channel| async move {
            channel.queue_delete(name, delete_options(kind)).await
        })
        .await
    }

    /// As [`delete_queue`](Self::delete_queue), with the declaration of its successor sent right
    /// behind, so that the broker does both even if this process is killed. Whether that
    /// declaration worked shows when it is repeated.
    pub(crate) async fn replace_queue(
        &self,
        name: &str,
        kind: QueueKind,
        successor: &Queue,
    ) -> Result<u32, ProvisionError> {
        let context = ErrorContext {
            verb: "delete queue",
            object: name,
            needs: CONFIGURE,
        };
        let (name, arguments) = (short(name)?, table(&typed(successor).arguments)?);
        self.request(context, |channel| async move {
            let deleting = channel.queue_delete(name.clone(), delete_options(kind));
            let declaring = channel.queue_declare(name, declare_options(successor), arguments);
            futures::future::join(deleting, declaring).await.0
        })
        .await
    }

    /// Deletes an exchange with its bindings, if it exists.
    pub(crate) async fn delete_exchange(&self, name: &str) -> Result<(), ProvisionError> {
        self.exchange_delete(name, Default::default()).await
    }

    /// Deletes an exchange unless something is bound to it, and says whether it did.
    pub(crate) async fn delete_unused_exchange(&self, name: &str) -> Result<bool, ProvisionError> {
        let options = ExchangeDeleteOptions {
            if_unused: true,
            ..Default::default()
        };
        match self.exchange_delete(name, options).await {
            Err(error) if error.is(RefusalKind::PreconditionFailed) => Ok(false),
            deleted => deleted.map(|()| true),
        }
    }

    async fn exchange_delete(
        &self,
        name: &str,
        options: ExchangeDeleteOptions,
    ) -> Result<(), ProvisionError> {
        let context = ErrorContext {
            verb: "delete exchange",
            object: name,
            needs: CONFIGURE,
        };
        let name = short(name)?;
        self.request(context, |channel| async move {
            channel.exchange_delete(name, options).await
        })
        .await
    }
}

/// The type is always named, since a vhost can have another default.
fn typed(queue: &Queue) -> Queue {
    let mut typed = queue.clone();
    let kind = queue.kind.name().into();
    typed.arguments.insert("x-queue-type".to_owned(), kind);
    typed
}

fn declare_options(queue: &Queue) -> QueueDeclareOptions {
    QueueDeclareOptions {
        durable: queue.durable,
        auto_delete: queue.auto_delete,
        ..Default::default()
    }
}

fn delete_options(kind: QueueKind) -> QueueDeleteOptions {
    QueueDeleteOptions {
        if_empty: kind == QueueKind::Classic,
        ..Default::default()
    }
}

fn name_of(destination: &Destination) -> &str {
    let (Destination::Queue(name) | Destination::Exchange(name)) = destination;
    name
}

/// The broker also says "not found" of a queue whose node is down, but that one exists.
fn found<T>(answer: Result<T, ProvisionError>) -> Result<Option<T>, ProvisionError> {
    let is_absent = |error: &ProvisionError| {
        error.refusal().is_some_and(|refusal| {
            refusal.kind == RefusalKind::NotFound && refusal.text.starts_with("NOT_FOUND - no ")
        })
    };
    match answer {
        Err(error) if is_absent(&error) => Ok(None),
        answer => answer.map(Some),
    }
}

fn is_about_exchange_type(text: &str) -> bool {
    text.contains("unknown exchange type") || text.contains("invalid exchange type")
}
