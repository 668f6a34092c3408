//! Short ways to write objects in tests, here and in `rehop-check`.

use rehop_core::BrokerVersion;
use rehop_model::objects::{ApplyTo, Arguments, Policy, Queue, QueueKind};
use serde_json::Value as Json;

pub(crate) const V3_13: BrokerVersion = BrokerVersion::new(3, 13, 7);
pub(crate) const V4_2: BrokerVersion = BrokerVersion::new(4, 2, 5);
pub(crate) const V4_3: BrokerVersion = BrokerVersion::new(4, 3, 5);

pub(crate) fn arguments(json: Json) -> Arguments {
    serde_json::from_value(json).unwrap()
}

pub(crate) fn queue(kind: QueueKind, json: Json) -> Queue {
    Queue::new(kind, arguments(json))
}

pub(crate) fn policy(pattern: &str, priority: i64, definition: Json) -> Policy {
    Policy::new(pattern, ApplyTo::All, priority, arguments(definition))
}

pub(crate) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
