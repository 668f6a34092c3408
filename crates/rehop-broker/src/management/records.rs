//! What the API says of each kind of object.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Arguments, or a policy's definition, as JSON.
pub type Table = serde_json::Map<String, Value>;

/// Facts about the broker as a whole.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Overview {
    /// RabbitMQ's version.
    #[serde(rename = "rabbitmq_version")]
    pub version: String,
    /// The cluster's name.
    pub cluster_name: String,
    /// The exchange types that it has, with those of plugins.
    #[serde(deserialize_with = "names")]
    pub exchange_types: Vec<String>,
}

/// Everything that is declared in one vhost.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Definitions {
    /// The exchanges.
    pub exchanges: Vec<ExchangeInfo>,
    /// The queues, without statistics.
    pub queues: Vec<QueueInfo>,
    /// The bindings.
    pub bindings: Vec<BindingInfo>,
    /// The user policies.
    pub policies: Vec<PolicyInfo>,
    /// The operator policies.
    pub operator_policies: Vec<PolicyInfo>,
}

/// A queue. Its statistics are about 5 s old, and `None` where the broker gave none.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct QueueInfo {
    /// Its name.
    pub name: String,
    /// `classic`, `quorum`, `stream`, or a plugin's type.
    #[serde(rename = "type", default)]
    pub kind: Option<String>,
    /// Whether it survives a broker restart.
    #[serde(default, deserialize_with = "or_default")]
    pub durable: bool,
    /// Whether it is deleted with its last consumer.
    #[serde(default, deserialize_with = "or_default")]
    pub auto_delete: bool,
    /// Whether it belongs to one connection.
    #[serde(default, deserialize_with = "or_default")]
    pub exclusive: bool,
    /// Its arguments.
    #[serde(default, deserialize_with = "or_default")]
    pub arguments: Table,
    /// `running`, `down`, `minority` and so on.
    #[serde(default, deserialize_with = "or_default")]
    pub state: Option<String>,
    /// The name of the user policy that applies.
    #[serde(default, deserialize_with = "or_default")]
    pub policy: Option<String>,
    /// The name of the operator policy that applies.
    #[serde(default, deserialize_with = "or_default")]
    pub operator_policy: Option<String>,
    /// What those two set together. Empty where none applies, `None` where that is not known.
    #[serde(
        rename = "effective_policy_definition",
        default,
        deserialize_with = "known_table"
    )]
    pub effective_policy: Option<Table>,
    /// Messages in every state, also those that have no count of their own.
    #[serde(rename = "messages", default, deserialize_with = "or_default")]
    pub total: Option<u64>,
    /// Messages that wait in the broker's own delayed retry, from RabbitMQ 4.3 on.
    #[serde(rename = "messages_delayed", default, deserialize_with = "or_default")]
    pub delayed: Option<u64>,
    /// The size of the bodies of all its messages.
    #[serde(rename = "message_bytes", default, deserialize_with = "or_default")]
    pub bytes: Option<u64>,
    /// Messages that wait for a consumer.
    #[serde(rename = "messages_ready", default, deserialize_with = "or_default")]
    pub ready: Option<u64>,
    /// Messages that a consumer holds.
    #[serde(
        rename = "messages_unacknowledged",
        default,
        deserialize_with = "or_default"
    )]
    pub unacked: Option<u64>,
    /// Dead letters that no target has confirmed yet. Only quorum queues have this count.
    #[serde(rename = "messages_dlx", default, deserialize_with = "or_default")]
    pub pending_dead_letters: Option<u64>,
    /// Its consumers.
    #[serde(default, deserialize_with = "or_default")]
    pub consumers: Option<u64>,
    /// Totals and rates.
    #[serde(rename = "message_stats", default, deserialize_with = "or_default")]
    pub traffic: QueueTraffic,
}

/// A queue's totals since the broker started, and its rates a second.
///
/// The broker gives none for what has never happened to the queue, and does not count dead
/// letters that arrive as published.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct QueueTraffic {
    /// Messages that clients published to it.
    #[serde(rename = "publish")]
    pub published: Option<u64>,
    /// Their rate.
    #[serde(rename = "publish_details", deserialize_with = "rate")]
    pub publish_rate: Option<f64>,
    /// Deliveries and gets.
    #[serde(rename = "deliver_get")]
    pub delivered: Option<u64>,
    /// Their rate.
    #[serde(rename = "deliver_get_details", deserialize_with = "rate")]
    pub deliver_rate: Option<f64>,
    /// Acks.
    #[serde(rename = "ack")]
    pub acked: Option<u64>,
    /// Their rate.
    #[serde(rename = "ack_details", deserialize_with = "rate")]
    pub ack_rate: Option<f64>,
}

/// An exchange.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct ExchangeInfo {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether it survives a broker restart.
    #[serde(default, deserialize_with = "or_default")]
    pub durable: bool,
    /// Whether it is deleted with its last binding.
    #[serde(default, deserialize_with = "or_default")]
    pub auto_delete: bool,
    /// Whether clients are barred from publishing to it.
    #[serde(default, deserialize_with = "or_default")]
    pub internal: bool,
    /// Its arguments.
    #[serde(default, deserialize_with = "or_default")]
    pub arguments: Table,
}

/// A binding.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct BindingInfo {
    /// The exchange that routes.
    pub source: String,
    /// The queue or exchange that it routes to.
    pub destination: String,
    /// Which of the two that is.
    #[serde(rename = "destination_type")]
    pub destination_kind: DestinationKind,
    /// The binding key.
    pub routing_key: String,
    /// Its arguments.
    #[serde(default, deserialize_with = "or_default")]
    pub arguments: Table,
    #[serde(default)]
    pub(super) properties_key: String,
}

/// What a binding leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DestinationKind {
    /// A queue.
    Queue,
    /// An exchange.
    Exchange,
}

/// A user or operator policy.
#[derive(Debug, Clone, Default, Deserialize)]
#[non_exhaustive]
pub struct PolicyInfo {
    /// Its name.
    pub name: String,
    /// The regular expression that names are matched against.
    pub pattern: String,
    /// The kinds of object that it can match, such as `queues`.
    #[serde(rename = "apply-to")]
    pub apply_to: String,
    /// Of the policies that match, the highest applies.
    pub priority: i64,
    /// The keys that it sets.
    #[serde(deserialize_with = "or_default")]
    pub definition: Table,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
}

#[derive(Deserialize)]
pub(super) struct Replicas {
    #[serde(default, deserialize_with = "or_default")]
    pub(super) members: BTreeSet<String>,
}

#[derive(Deserialize)]
pub(super) struct VhostState {
    pub(super) name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) cluster_state: Table,
}

impl QueueInfo {
    pub(super) const COLUMNS: &str = "name,type,durable,auto_delete,exclusive,arguments,state,\
        policy,operator_policy,effective_policy_definition,messages,messages_delayed,\
        messages_ready,messages_unacknowledged,messages_dlx,message_bytes,consumers,message_stats";
}

impl BindingInfo {
    /// Whether both have the same arguments, of the same types. JSON does not tell the types, but
    /// the broker's name for a binding ends in a hash of them.
    pub fn has_arguments_of(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|it| Some(it.properties_key.rsplit_once('~')?.1));
        own.is_some() && own == other
    }
}

impl Definitions {
    pub(super) fn declared_by_users(mut self) -> Self {
        let exclusive: HashSet<String> = self
            .queues
            .extract_if(.., |queue| queue.exclusive)
            .map(|queue| queue.name)
            .collect();
        self.exchanges
            .retain(|exchange| !exchange.name.is_empty() && !exchange.name.starts_with("amq."));
        self.bindings.retain(|binding| {
            let to_exclusive = binding.destination_kind == DestinationKind::Queue
                && exclusive.contains(&binding.destination);
            !binding.source.is_empty() && !to_exclusive
        });
        self
    }
}

/// Erlang writes an empty table as `[]`, and what it does not know as `null`, `""` or a word.
fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: serde::de::DeserializeOwned + Default,
{
    Ok(match Value::deserialize(deserializer)? {
        Value::String(text) if text.is_empty() => T::default(),
        value => T::deserialize(value).unwrap_or_default(),
    })
}

fn known_table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Table>, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::Object(table) => Some(table),
        Value::Array(items) if items.is_empty() => Some(Table::new()),
        _ => None,
    })
}

fn rate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    Ok(Value::deserialize(deserializer)?["rate"].as_f64())
}

fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let named = Vec::<Named>::deserialize(deserializer)?;
    Ok(named.into_iter().map(|item| item.name).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn queue(statistics: Value) -> QueueInfo {
        let mut queue = json!({"name": "q", "durable": true, "auto_delete": false});
        for (key, value) in statistics.as_object().unwrap() {
            queue[key] = value.clone();
        }
        serde_json::from_value(queue).unwrap()
    }

    #[test]
    fn a_missing_count_is_not_zero() {
        let queue = queue(json!({"messages_ready": 0, "consumers": "", "exclusive": null}));
        assert_eq!(queue.ready, Some(0));
        assert_eq!((queue.unacked, queue.consumers), (None, None));
        assert_eq!(queue.effective_policy, None);
        assert_eq!(queue.traffic.ack_rate, None);
    }

    #[test]
    fn a_flag_that_an_import_left_undefined_is_off() {
        let listed =
            json!({"name": "x", "type": "topic", "durable": true, "auto_delete": "undefined"});
        let exchange: ExchangeInfo = serde_json::from_value(listed).unwrap();
        assert!(exchange.durable && !exchange.auto_delete && !exchange.internal);
        assert!(!queue(json!({"durable": "undefined"})).durable);
    }

    #[test]
    fn an_empty_list_is_an_empty_table() {
        let queue = queue(json!({"arguments": [], "effective_policy_definition": []}));
        assert_eq!(queue.effective_policy, Some(Table::new()));
    }

    #[test]
    fn rates_are_read_from_their_details() {
        let queue = queue(json!({"message_stats": {"ack": 7, "ack_details": {"rate": 1.5}}}));
        assert_eq!(queue.traffic.acked, Some(7));
        assert_eq!(queue.traffic.ack_rate, Some(1.5));
    }
}
