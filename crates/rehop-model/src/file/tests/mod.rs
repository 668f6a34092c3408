mod examples;
mod files;
mod ladder;
mod limits;
mod meaning;
mod mistakes;
mod owners;

use super::{LoadError, Loader, Topology};
pub(super) use crate::fixture::seeded;
use crate::objects::{Destination, Objects};

fn loader() -> Loader {
    Loader::new().env([("ENV", "prod"), ("LIMIT", "500")])
}

fn try_load(text: impl Into<Vec<u8>>) -> Result<Topology, LoadError> {
    loader().text("t.yaml", text).load()
}

#[track_caller]
fn load(text: impl Into<Vec<u8>>) -> Topology {
    try_load(text).unwrap()
}

/// The arguments of one queue, as JSON.
#[track_caller]
fn arguments(topology: &Topology, queue: &str) -> serde_json::Value {
    serde_json::to_value(&topology.objects().queues[queue].arguments).unwrap()
}

/// Every object on a line of its own.
fn listing(objects: &Objects) -> String {
    let json = |arguments| serde_json::to_string(arguments).unwrap();
    let exchanges = objects.exchanges.iter().map(|(name, exchange)| {
        format!(
            "{} exchange {name} {}",
            exchange.kind.name(),
            json(&exchange.arguments)
        )
    });
    let queues = objects.queues.iter().map(|(name, queue)| {
        format!(
            "{} queue {name} {}",
            queue.kind.name(),
            json(&queue.arguments)
        )
    });
    let bindings = objects.bindings.iter().map(|binding| {
        let (kind, name) = match &binding.destination {
            Destination::Queue(name) => ("queue", name),
            Destination::Exchange(name) => ("exchange", name),
        };
        format!(
            "{} -> {kind} {name} {:?} {}",
            binding.source,
            binding.key,
            json(&binding.arguments)
        )
    });
    let policies = objects.policies.iter().map(|(name, policy)| {
        format!(
            "policy {name} {} {:?} {} {}",
            policy.pattern,
            policy.apply_to,
            policy.priority,
            json(&policy.definition)
        )
    });
    exchanges
        .chain(queues)
        .chain(bindings)
        .chain(policies)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Every mistake on a line of its own.
#[track_caller]
fn mistakes(text: impl Into<Vec<u8>>) -> String {
    try_load(text).unwrap_err().to_string()
}
