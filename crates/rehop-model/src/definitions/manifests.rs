//! The manifests of RabbitMQ's messaging topology operator, as the entries that it would declare.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::{
    Definitions,
    collector::{Collector, Kind},
    entries::Entry,
};
use crate::{
    LoadError, Mistake,
    file::{kubernetes::Resource, other_tools::OPERATOR_KINDS},
};

const CLUSTER: &str = "rabbitmqClusterReference";

/// The fields of a spec that a definitions file spells otherwise.
const RESPELT: [(&str, &str); 5] = [
    ("autoDelete", "auto_delete"),
    ("destinationType", "destination_type"),
    ("routingKey", "routing_key"),
    ("applyTo", "apply-to"),
    ("defaultQueueType", "default_queue_type"),
];

/// What one of [`OPERATOR_KINDS`] declares, the fields that say how, and the operator's defaults.
fn schema(kind: &str) -> (Kind, &'static [&'static str], Json) {
    let declared = &[
        "name",
        "vhost",
        "type",
        "durable",
        "autoDelete",
        "arguments",
    ];
    let policy = &[
        "name",
        "vhost",
        "pattern",
        "applyTo",
        "priority",
        "definition",
    ];
    match kind {
        "Vhost" => (Kind::Vhost, &["name", "defaultQueueType"], json!({})),
        "Queue" => (
            Kind::Queue,
            declared,
            json!({"vhost": "/", "durable": true}),
        ),
        "Exchange" => (
            Kind::Exchange,
            declared,
            json!({"vhost": "/", "type": "direct", "durable": false}),
        ),
        "Policy" => (Kind::Policy, policy, json!({"vhost": "/"})),
        "OperatorPolicy" => (
            Kind::OperatorPolicy,
            policy,
            json!({"vhost": "/", "apply-to": "queues"}),
        ),
        _ => (
            Kind::Binding,
            &[
                "vhost",
                "source",
                "destination",
                "destinationType",
                "routingKey",
                "arguments",
            ],
            json!({"vhost": "/"}),
        ),
    }
}

pub(super) fn read(resources: &[Resource]) -> Result<Definitions, LoadError> {
    let mut all = Collector::default();
    let mut clusters = BTreeMap::new();
    for other in resources.iter().filter(|resource| resource.spec.is_none()) {
        let note = format!("every {} is left out:", other.kind);
        all.notes.add(note, &other.name);
    }
    for name in OPERATOR_KINDS {
        let (kind, known, defaults) = schema(name);
        for resource in resources.iter().filter(|resource| resource.kind == name) {
            let Some(spec) = &resource.spec else { continue };
            let mut fields = defaults.as_object().cloned().unwrap_or_default();
            for (field, value) in spec.iter().filter(|(_, value)| is_set(value)) {
                if known.contains(&field.as_str()) {
                    let respelt = RESPELT.iter().find(|(written, _)| written == field);
                    let field = respelt.map_or(field.as_str(), |(_, field)| field);
                    fields.insert(field.to_owned(), value.clone());
                } else if field != CLUSTER && !is_default_deletion(field, value) {
                    let note = format!("the {name} field `{field}` is left out of");
                    all.notes.add(note, &resource.name);
                }
            }
            if kind == Kind::Queue {
                move_type_to_arguments(&mut fields);
                if !spec.get("durable").is_some_and(is_set) {
                    let note = "a Queue without `durable` is taken as durable, though older \
                        operators made it transient:";
                    all.notes.add(note, &resource.name);
                }
            }
            let entry = Entry::of_file(&fields);
            let added = entry.text("vhost").and_then(|vhost| {
                all.add(kind, entry, vhost, &resource.at)?;
                Ok(vhost.or(entry.text("name")?).unwrap_or_default())
            });
            match added {
                Ok(vhost) => {
                    let first = clusters.entry(vhost.to_owned()).or_insert(resource);
                    check_cluster(vhost, first, resource)?;
                }
                Err(fault) => all.refuse(&resource.at, name, entry, &as_written(fault)),
            }
        }
    }
    all.finish(None, None)
}

/// The operator takes empty text for an absent field.
fn is_set(value: &Json) -> bool {
    !value.is_null() && value != ""
}

/// The API server fills this in, so `kubectl get` shows it on every queue.
fn is_default_deletion(field: &str, value: &Json) -> bool {
    field == "deletionPolicy" && value == "delete"
}

/// Unlike the broker's import, the operator honours `type`, and lets it win.
fn move_type_to_arguments(fields: &mut Map<String, Json>) {
    if let Some(kind) = fields.remove("type")
        && let Json::Object(arguments) = fields.entry("arguments").or_insert(json!({}))
    {
        arguments.insert("x-queue-type".to_owned(), kind);
    }
}

fn as_written(fault: String) -> String {
    (RESPELT.iter()).fold(fault, |fault, (written, field)| {
        fault.replace(&format!("`{field}`"), &format!("`{written}`"))
    })
}

/// Two brokers' vhosts of one name must not become one topology.
fn check_cluster(vhost: &str, first: &Resource, other: &Resource) -> Result<(), Mistake> {
    let (Some(one), Some(another)) = (cluster(first), cluster(other)) else {
        return Ok(());
    };
    // A manifest without a namespace gets the one that it is applied in.
    if one.0 == another.0 && one.1.zip(another.1).is_none_or(|(a, b)| a == b) {
        return Ok(());
    }
    let [one, another] = [one, another].map(|(name, namespace)| match namespace {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    });
    let message = format!(
        "this is for vhost `{vhost}` of the cluster `{another}`, but {} is for that of `{one}`",
        first.at
    );
    Err(Mistake::at(&other.at, message).with_help("give rehop the manifests of one cluster"))
}

/// The cluster's name and namespace. A reference by a connection secret names no cluster.
fn cluster(resource: &Resource) -> Option<(&str, Option<&str>)> {
    let reference = resource.spec.as_ref()?.get(CLUSTER)?;
    let namespace = reference["namespace"].as_str();
    Some((
        reference["name"].as_str()?,
        namespace.or(resource.namespace.as_deref()),
    ))
}
