//! Objects that no file should name.

use crate::{names, objects::Objects, parts::name_of, routing::is_built_in};

/// Leaves out what the broker names itself, and what rehop declares only while a command runs.
#[doc(hidden)]
pub fn without_transients(objects: &Objects) -> Objects {
    let transient = |name: &str| {
        (name.starts_with("amq.") && !is_built_in(name))
            || name == names::LOCK
            || name.starts_with(names::HOLDING_PREFIX)
    };
    let of_replay = |exchange: &str| {
        let queue = exchange.strip_suffix(".receipts");
        queue.is_some_and(|queue| {
            objects
                .queues
                .contains_key(&rehop_core::Names::of(queue).parked_queue())
        })
    };
    let mut kept = objects.clone();
    kept.queues.retain(|name, _| !transient(name));
    kept.exchanges
        .retain(|name, _| !transient(name) && !of_replay(name));
    kept.bindings.retain(|binding| {
        !transient(&binding.source)
            && !of_replay(&binding.source)
            && !transient(name_of(&binding.destination))
    });
    kept
}
