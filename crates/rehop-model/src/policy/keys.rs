//! Which policy keys each type of queue, and each version of the broker, lacks.

use rehop_core::BrokerVersion;

use crate::objects::{Arguments, QueueKind};

const MIRRORING: &[&str] = &[
    "ha-mode",
    "ha-params",
    "ha-sync-mode",
    "ha-promote-on-shutdown",
    "ha-promote-on-failure",
    "queue-master-locator",
];
const STREAMS_ONLY: &[&str] = &[
    "max-age",
    "stream-max-segment-size-bytes",
    "initial-cluster-size",
];
const QUORUM_ONLY: &[&str] = &[
    "delivery-limit",
    "dead-letter-strategy",
    "max-in-memory-length",
    "max-in-memory-bytes",
    "target-group-size",
];
const CLASSIC_ONLY: &[&str] = &["max-priority", "queue-mode"];
const NOT_ON_STREAMS: &[&str] = &[
    "expires",
    "message-ttl",
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "max-length",
    "overflow",
];

const OTHERS: &[&str] = &[
    "alternate-exchange",
    "consumer-disconnected-timeout",
    "consumer-timeout",
    "delayed-retry-max",
    "delayed-retry-min",
    "delayed-retry-type",
    "federation-upstream",
    "federation-upstream-pattern",
    "federation-upstream-set",
    "ha-sync-batch-size",
    "max-length-bytes",
    "queue-leader-locator",
    "queue-version",
    "routing-key",
    "shards-per-node",
    "stream-filter-size-bytes",
];

/// The keys that a broker with its bundled plugins takes in a policy, in some version.
pub fn known() -> impl Iterator<Item = &'static str> {
    [
        MIRRORING,
        STREAMS_ONLY,
        QUORUM_ONLY,
        CLASSIC_ONLY,
        NOT_ON_STREAMS,
        OTHERS,
    ]
    .into_iter()
    .flatten()
    .copied()
    .filter(|key| *key != "max-priority")
}

/// Whether this version refuses a policy with a key that older ones took.
pub fn is_removed(key: &str, version: BrokerVersion) -> bool {
    removed_in(key).is_some_and(|since| version >= since)
}

/// The release from which a policy with this key is refused.
pub fn removed_in(key: &str) -> Option<BrokerVersion> {
    match key {
        "queue-master-locator" => Some(BrokerVersion::V4_3),
        _ if key.starts_with("ha-") => Some(BrokerVersion::new(4, 0, 0)),
        _ => None,
    }
}

/// A key for which the broker passes over the whole policy on a queue of this type.
pub(super) fn unsupported_key(
    definition: &Arguments,
    kind: QueueKind,
    version: BrokerVersion,
) -> Option<&str> {
    (definition.keys().map(String::as_str)).find(|key| lacks(kind, key, version))
}

pub fn lacks(kind: QueueKind, key: &str, version: BrokerVersion) -> bool {
    let among = |lists: &[&[&str]]| lists.iter().any(|list| list.contains(&key));
    match kind {
        QueueKind::Quorum => among(&[MIRRORING, STREAMS_ONLY, CLASSIC_ONLY]),
        QueueKind::Stream => among(&[MIRRORING, QUORUM_ONLY, CLASSIC_ONLY, NOT_ON_STREAMS]),
        QueueKind::Classic if key == "queue-leader-locator" => version.major < 4,
        QueueKind::Classic if key.starts_with("max-in-memory-") => {
            version >= BrokerVersion::new(3, 12, 0)
        }
        QueueKind::Classic => among(&[STREAMS_ONLY, QUORUM_ONLY]),
    }
}
