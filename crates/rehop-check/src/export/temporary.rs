//! Queues and exchanges that a process or a plugin declares for itself, which no file should name.

use std::collections::BTreeMap;

use rehop_model::{
    names,
    objects::{Arguments, Destination, Exchange, OWNER_ARGUMENT, Objects, Queue, Value},
    without_transients,
};

use crate::listing::note;

const OF_REHOP: &str = "what rehop declares while a command runs is left out:";
const OF_PLUGIN: &str = "what a plugin declares for itself is left out:";
const OF_PROCESS: &str = "what belongs to one process or connection is left out:";

/// How the MQTT and STOMP plugins start the name of a subscription's queue.
const SUBSCRIPTIONS: [&str; 2] = ["mqtt-subscription-", "stomp-subscription-"];

/// What is in the names that Celery, Spring AMQP, Spring Cloud Stream and MassTransit make up.
const GENERATED: [&str; 5] = [
    ".pidbox",
    "celeryev.",
    "spring.gen-",
    ".anonymous.",
    "_bus_",
];

/// Takes them out, with their bindings.
pub(super) fn leave_out(objects: &mut Objects, notes: &mut Vec<String>) {
    let lasting = without_transients(objects);
    let queues: BTreeMap<_, _> = (objects.queues.iter())
        .filter_map(|(name, queue)| Some((name.clone(), queue_note(name, queue)?)))
        .collect();
    let exchanges: BTreeMap<_, _> = (objects.exchanges.iter())
        .filter_map(|(name, exchange)| {
            let why = match lasting.exchanges.contains_key(name) {
                true => exchange_note(name, exchange, objects)?,
                false => OF_REHOP,
            };
            Some((name.clone(), why))
        })
        .collect();

    *objects = lasting;
    objects.queues.retain(|name, _| !queues.contains_key(name));
    (objects.exchanges).retain(|name, _| !exchanges.contains_key(name));
    objects.bindings.retain(|binding| {
        let gone = match &binding.destination {
            Destination::Queue(name) => queues.contains_key(name),
            Destination::Exchange(name) => exchanges.contains_key(name),
        };
        !gone && !exchanges.contains_key(&binding.source)
    });
    let all: BTreeMap<_, _> = exchanges.iter().chain(&queues).collect();
    for text in [OF_PROCESS, OF_PLUGIN, OF_REHOP] {
        let named = all.iter().filter(|(_, why)| ***why == text);
        notes.extend(note(text, named.map(|(name, _)| name.as_str())));
    }
}

/// A name alone proves nothing, so the queue must also be one that goes away by itself.
fn queue_note(name: &str, queue: &Queue) -> Option<&'static str> {
    let goes_away =
        queue.auto_delete || !queue.durable || queue.arguments.contains_key("x-expires");
    if is_of_apply(name) {
        Some(OF_REHOP)
    } else if name.starts_with("amq.") {
        Some(OF_PROCESS)
    } else if queue.arguments.contains_key(OWNER_ARGUMENT) {
        None
    } else if SUBSCRIPTIONS.iter().any(|start| name.starts_with(start)) {
        Some(OF_PLUGIN)
    } else {
        by_purpose(&queue.arguments).or((goes_away && is_generated(name)).then_some(OF_PROCESS))
    }
}

fn exchange_note(name: &str, exchange: &Exchange, objects: &Objects) -> Option<&'static str> {
    let of_replay = exchange.auto_delete
        && (name.split_once(".replay.")).is_some_and(|(lot, _)| objects.queues.contains_key(lot));
    if of_replay || is_of_apply(name) {
        Some(OF_REHOP)
    } else if exchange.kind.name() == "x-federation-upstream" {
        Some(OF_PLUGIN)
    } else if exchange.arguments.contains_key(OWNER_ARGUMENT) {
        None
    } else if exchange.auto_delete && is_generated(name) {
        Some(OF_PROCESS)
    } else {
        by_purpose(&exchange.arguments)
    }
}

fn is_of_apply(name: &str) -> bool {
    names::is_of_apply(name) || name.starts_with(&names::trial(""))
}

/// Federation marks its own objects with the argument that keeps rehop's from being federated.
fn by_purpose(arguments: &Arguments) -> Option<&'static str> {
    let (argument, of_rehop) = names::unfederated();
    match arguments.get(&argument)? {
        purpose if *purpose == of_rehop => Some(OF_REHOP),
        purpose => (*purpose == Value::from("federation")).then_some(OF_PLUGIN),
    }
}

fn is_generated(name: &str) -> bool {
    GENERATED.iter().any(|mark| name.contains(mark)) || has_uuid(name)
}

fn has_uuid(name: &str) -> bool {
    name.as_bytes().windows(36).any(|text| {
        text.iter().enumerate().all(|(at, byte)| match at {
            8 | 13 | 18 | 23 => *byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        })
    })
}
