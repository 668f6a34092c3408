//! From what the management API says to [`Objects`].

use rehop_model::{
    objects::{
        ApplyTo, Arguments, Binding, Destination, Exchange, ExchangeKind, Objects, Policy, Queue,
        QueueKind, Value,
    },
    owner,
};
use serde::Deserialize;

use super::{
    BindingInfo, Definitions, DestinationKind, ExchangeInfo, Management, ManagementError,
    PolicyInfo, QueueInfo, Table,
};

/// How the API writes a void value.
#[doc(hidden)]
pub const VOID: &str = "undefined";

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
        let mut objects = definitions.into_marked_objects();
        owner::unmark(&mut objects);
        objects
    }
}

impl Definitions {
    /// The objects as the broker has them, with every owner mark.
    pub fn into_marked_objects(self) -> Objects {
        let named_queue = |info: QueueInfo| Some((info.name.clone(), queue(info)?));
        let mut objects = Objects::default();
        objects.exchanges = self.exchanges.into_iter().map(exchange).collect();
        objects.queues = self.queues.into_iter().filter_map(named_queue).collect();
        objects.bindings = self.bindings.into_iter().map(Binding::from).collect();
        objects.policies = self.policies.into_iter().map(policy).collect();
        objects.operator_policies = self.operator_policies.into_iter().map(policy).collect();
        objects
    }
}

impl From<BindingInfo> for Binding {
    fn from(info: BindingInfo) -> Self {
        let destination = match info.destination_kind {
            DestinationKind::Queue => Destination::Queue(info.destination),
            DestinationKind::Exchange => Destination::Exchange(info.destination),
        };
        let mut binding = Self::new(info.source, destination, info.routing_key);
        binding.arguments = arguments(info.arguments);
        binding
    }
}

/// A binding as the API would list it.
#[doc(hidden)]
pub fn as_listed(binding: &Binding) -> Binding {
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

/// `None` for a queue of a plugin's type, which no topology can name.
fn queue(info: QueueInfo) -> Option<Queue> {
    let mut arguments = arguments(info.arguments);
    let declared = arguments.remove("x-queue-type");
    let kind = info
        .kind
        .as_deref()
        .or(declared.as_ref().and_then(Value::as_text));
    let kind = kind.map_or(Some(QueueKind::Classic), QueueKind::from_name)?;
    let mut queue = Queue::new(kind, arguments);
    queue.durable = info.durable;
    queue.auto_delete = info.auto_delete;
    Some(queue)
}

fn exchange(info: ExchangeInfo) -> (String, Exchange) {
    let mut exchange = Exchange::new(ExchangeKind::from_name(&info.kind));
    exchange.durable = info.durable;
    exchange.auto_delete = info.auto_delete;
    exchange.internal = info.internal;
    exchange.arguments = arguments(info.arguments);
    (info.name, exchange)
}

fn policy(info: PolicyInfo) -> (String, Policy) {
    // A kind that a later broker adds is judged as if it could match anything.
    let apply_to =
        ApplyTo::deserialize(serde_json::Value::String(info.apply_to)).unwrap_or(ApplyTo::All);
    let definition = arguments(info.definition);
    (
        info.name,
        Policy::new(info.pattern, apply_to, info.priority, definition),
    )
}

/// Values are read as those of a definitions file are. Every JSON value is a [`Value`].
fn arguments(table: Table) -> Arguments {
    let value = |json| Value::deserialize(json).unwrap_or(Value::Null);
    table
        .into_iter()
        .map(|(name, json)| (name, value(json)))
        .collect()
}
