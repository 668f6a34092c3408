//! Short ways to write objects in tests.

use rehop_core::BrokerVersion;
use serde_json::Value as Json;

use crate::objects::{ApplyTo, Arguments, Policy, Queue, QueueKind};

pub(super) const V3_13: BrokerVersion = BrokerVersion::new(3, 13, 7);
pub(super) const V4_2: BrokerVersion = BrokerVersion::new(4, 2, 5);
pub(super) const V4_3: BrokerVersion = BrokerVersion::new(4, 3, 5);

pub(super) fn arguments(json: Json) -> Arguments {
    serde_json::from_value(json).unwrap()
}

pub(super) fn queue(kind: QueueKind, json: Json) -> Queue {
    Queue {
        kind,
        durable: true,
        auto_delete: false,
        arguments: arguments(json),
    }
}

pub(super) fn policy(pattern: &str, priority: i64, definition: Json) -> Policy {
    Policy {
        pattern: pattern.to_owned(),
        apply_to: ApplyTo::All,
        priority,
        definition: arguments(definition),
    }
}

pub(super) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
