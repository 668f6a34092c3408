//! From objects to a definitions file.

use serde_json::{Value as Json, json};

use crate::objects::{Objects, Policy};

/// A vhost of `None` leaves the field out, as in an export of one vhost.
pub(super) fn write<'a>(vhosts: impl Iterator<Item = (Option<&'a str>, &'a Objects)>) -> Json {
    let mut file = json!({"exchanges": [], "queues": [], "bindings": [], "policies": []});
    for (vhost, objects) in vhosts {
        let objects = crate::without_transients(objects);
        if let Some(name) = vhost {
            push(&mut file["vhosts"], json!({"name": name}));
        }
        let mut add = |list: &str, mut entry: Json| {
            if let Some(vhost) = vhost {
                entry["vhost"] = vhost.into();
            }
            push(&mut file[list], entry);
        };
        for (name, exchange) in &objects.exchanges {
            let entry = json!({
                "name": name,
                "type": exchange.kind.name(),
                "durable": exchange.durable,
                "auto_delete": exchange.auto_delete,
                "internal": exchange.internal,
                "arguments": exchange.arguments,
            });
            add("exchanges", entry);
        }
        for (name, queue) in &objects.queues {
            let mut arguments = queue.arguments.clone();
            arguments.insert("x-queue-type".to_owned(), queue.kind.name().into());
            let entry = json!({
                "name": name,
                "durable": queue.durable,
                "auto_delete": queue.auto_delete,
                "arguments": arguments,
            });
            add("queues", entry);
        }
        for binding in &objects.bindings {
            let destination = binding.destination.object();
            let entry = json!({
                "source": binding.source,
                "destination": destination.name(),
                "destination_type": destination.kind(),
                "routing_key": binding.key,
                "arguments": binding.arguments,
            });
            add("bindings", entry);
        }
        for (name, policy) in &objects.policies {
            let mut entry = policy_fields(policy);
            entry["name"] = name.as_str().into();
            add("policies", entry);
        }
        for (name, policy) in &objects.operator_policies {
            let value = policy_fields(policy);
            let entry = json!({"component": "operator_policy", "name": name, "value": value});
            add("parameters", entry);
        }
    }
    file
}

fn push(list: &mut Json, entry: Json) {
    match list {
        Json::Array(entries) => entries.push(entry),
        absent => *absent = json!([entry]),
    }
}

/// A policy as a definitions file and the management API take it.
pub fn policy_fields(policy: &Policy) -> Json {
    json!({
        "pattern": policy.pattern,
        "apply-to": policy.apply_to,
        "priority": policy.priority,
        "definition": policy.definition,
    })
}
