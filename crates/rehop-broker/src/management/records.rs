//! What the API says besides how objects are declared: statistics, and facts about the cluster.

use std::collections::BTreeSet;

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

/// A queue. Its statistics are about 5 s old, and `None` where the broker gave none.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct QueueInfo {
    /// Its name.
    pub name: String,
    /// `classic`, `quorum`, `stream`, or a plugin's type.
    #[serde(rename = "type", default)]
    pub kind: Option<String>,
    /// Whether it belongs to one connection.
    #[serde(default, deserialize_with = "or_default")]
    pub exclusive: bool,
    /// Its arguments.
    #[serde(default, deserialize_with = "or_default")]
    pub arguments: Table,
    /// `running`, `down`, `minority` and so on.
    #[serde(default, deserialize_with = "or_default")]
    pub state: Option<String>,
    /// What its two policies set together. Empty where none applies, `None` where that is not known.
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
    /// Totals.
    #[serde(rename = "message_stats", default, deserialize_with = "or_default")]
    pub traffic: QueueTraffic,
}

/// A queue's totals since the broker started.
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
    /// Acks.
    #[serde(rename = "ack")]
    pub acked: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
}

#[derive(Deserialize)]
pub(super) struct Replicas {
    pub(super) name: String,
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
    pub(super) const COLUMNS: &str = "name,type,exclusive,arguments,state,\
        effective_policy_definition,messages,messages_delayed,\
        messages_ready,messages_unacknowledged,messages_dlx,message_bytes,consumers,message_stats";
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
        assert_eq!(queue.traffic.acked, None);
    }

    #[test]
    fn an_empty_list_is_an_empty_table() {
        let queue = queue(json!({"arguments": [], "effective_policy_definition": []}));
        assert_eq!(queue.effective_policy, Some(Table::new()));
    }

    #[test]
    fn totals_are_read_from_the_message_statistics() {
        let queue = queue(json!({"message_stats": {"ack": 7, "ack_details": {"rate": 1.5}}}));
        assert_eq!(queue.traffic.acked, Some(7));
    }
}
