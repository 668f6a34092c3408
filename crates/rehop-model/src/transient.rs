//! Objects that no file should name.

use rehop_core::Names;

use crate::{names, objects::Objects};

/// Leaves out what the broker names itself, and what rehop declares only while a command runs.
#[doc(hidden)]
pub fn without_transients(objects: &Objects) -> Objects {
    let transient = |name: &str| {
        (name.starts_with("amq.") && !names::is_built_in(name)) || names::is_of_apply(name)
    };
    let of_replay = |exchange: &str| {
        Names::work_queue_of(exchange, Names::receipt_exchange).is_some_and(|queue| {
            objects
                .queues
                .contains_key(&Names::of(queue).parked_queue())
        })
    };
    let mut kept = objects.clone();
    kept.queues.retain(|name, _| !transient(name));
    kept.exchanges
        .retain(|name, _| !transient(name) && !of_replay(name));
    kept.bindings.retain(|binding| {
        !transient(&binding.source)
            && !of_replay(&binding.source)
            && !transient(binding.destination.name())
    });
    kept
}
