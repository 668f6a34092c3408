//! From what the management API says to [`Objects`].

use rehop_broker::management::{
    BindingInfo, Definitions, DestinationKind, ExchangeInfo, Management, ManagementError,
    PolicyInfo, QueueInfo, Table,
};
use serde::Deserialize;

use super::owner;
use crate::objects::{
    ApplyTo, Arguments, Binding, Destination, Exchange, ExchangeKind, Objects, Policy, Queue,
    QueueKind, Value,
};

/// Reads everything that is declared in the client's vhost.
///
/// Exclusive queues are left out. Queues and exchanges keep their owner marks; bindings and
/// policies come without, as a topology file gives them.
pub async fn read_vhost(management: &Management) -> Result<Objects, ManagementError> {
    Ok(management.definitions().await?.into())
}

/// As [`read_vhost`] does, for a caller that has fetched only what it needs.
impl From<Definitions> for Objects {
    fn from(definitions: Definitions) -> Self {
        let mut objects = objects(definitions);
        owner::unmark(&mut objects);
        objects
    }
}

pub(super) fn objects(definitions: Definitions) -> Objects {
    let named_queue = |info: QueueInfo| Some((info.name.clone(), queue(info)?));
    Objects {
        exchanges: definitions.exchanges.into_iter().map(exchange).collect(),
        queues: definitions
            .queues
            .into_iter()
            .filter_map(named_queue)
            .collect(),
        bindings: definitions.bindings.into_iter().map(binding).collect(),
        policies: definitions.policies.into_iter().map(policy).collect(),
        operator_policies: definitions
            .operator_policies
            .into_iter()
            .map(policy)
            .collect(),
    }
}

/// `None` for a queue of a plugin's type, which no topology can name.
fn queue(info: QueueInfo) -> Option<Queue> {
    let mut arguments = arguments(info.arguments);
    let declared = arguments.remove("x-queue-type");
    let kind = info
        .kind
        .as_deref()
        .or(declared.as_ref().and_then(Value::as_text));
    Some(Queue {
        kind: kind.map_or(Some(QueueKind::Classic), QueueKind::from_name)?,
        durable: info.durable,
        auto_delete: info.auto_delete,
        arguments,
    })
}

pub(super) fn binding(info: BindingInfo) -> Binding {
    Binding {
        source: info.source,
        destination: match info.destination_kind {
            DestinationKind::Queue => Destination::Queue(info.destination),
            DestinationKind::Exchange => Destination::Exchange(info.destination),
        },
        key: info.routing_key,
        arguments: arguments(info.arguments),
    }
}

/// How the API writes a void value.
pub(super) const VOID: &str = "undefined";

/// A binding as the API would list it.
pub(super) fn as_listed(binding: &Binding) -> Binding {
    fn replace_void(value: &mut Value) {
        match value {
            Value::Null => *value = VOID.into(),
            Value::List(items) => items.iter_mut().for_each(replace_void),
            Value::Table(table) => table.values_mut().for_each(replace_void),
            _ => {}
        }
    }
    let mut listed = binding.clone();
    listed.arguments.values_mut().for_each(replace_void);
    listed
}

fn exchange(info: ExchangeInfo) -> (String, Exchange) {
    let exchange = Exchange {
        kind: ExchangeKind::from_name(&info.kind),
        durable: info.durable,
        auto_delete: info.auto_delete,
        internal: info.internal,
        arguments: arguments(info.arguments),
    };
    (info.name, exchange)
}

fn policy(info: PolicyInfo) -> (String, Policy) {
    let policy = Policy {
        pattern: info.pattern,
        // A kind that a later broker adds is judged as if it could match anything.
        apply_to: ApplyTo::deserialize(serde_json::Value::String(info.apply_to))
            .unwrap_or(ApplyTo::All),
        priority: info.priority,
        definition: arguments(info.definition),
    };
    (info.name, policy)
}

fn arguments(table: Table) -> Arguments {
    table
        .into_iter()
        .map(|(name, json)| (name, value(json)))
        .collect()
}

fn value(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(flag),
        Json::Number(number) => number.as_i64().map_or_else(
            || Value::Float(crate::objects::Float(number.as_f64().unwrap_or(f64::NAN))),
            Value::Integer,
        ),
        Json::String(text) => Value::Text(text),
        Json::Array(items) => Value::List(items.into_iter().map(value).collect()),
        Json::Object(table) => Value::Table(arguments(table)),
    }
}
