//! A migration that has not finished, in which a holding queue has another queue's bindings.

use rehop_core::MAX_NAME_BYTES;
use rehop_model::{
    names::{self, HOLDING_PREFIX},
    objects::{Destination, Objects, Queue, Value},
};

/// Gives each migrating queue its bindings back, and stands in for one that has been deleted.
pub(super) fn undo(objects: &mut Objects, notes: &mut Vec<String>) {
    let holding = (objects.queues).extract_if(.., |name, _| name.starts_with(HOLDING_PREFIX));
    for (holding, definition) in Vec::from_iter(holding) {
        objects.exchanges.remove(&holding);
        let Some(queue) = migrating_queue(&holding, objects) else {
            notes.push(format!(
                "`{holding}` is left out, with its bindings; it holds the messages of a queue \
                 that a migration has deleted, so run that `apply --migrate` again"
            ));
            continue;
        };
        let written = match objects.queues.contains_key(&queue) {
            true => "as it is now",
            false => "without most of its arguments, since it has been deleted",
        };
        notes.push(format!(
            "the migration of `{queue}` has not finished: `{holding}`, which may hold its \
             messages, is left out, and `{queue}` is written {written}, with the bindings of \
             both; run that `apply --migrate` again, and then export again"
        ));
        let from = Destination::Queue(holding);
        let moved = (objects.bindings).extract_if(.., |binding| binding.destination == from);
        for mut binding in Vec::from_iter(moved) {
            binding.destination = Destination::Queue(queue.clone());
            objects.bindings.insert(binding);
        }
        (objects.queues.entry(queue)).or_insert_with(|| stand_in(definition));
    }
}

fn migrating_queue(holding: &str, objects: &Objects) -> Option<String> {
    let mut existing = objects.queues.keys().map(String::as_str);
    // A long name is cut at a character, and ends in a hash.
    let may_be_cut = holding.len() + char::MAX.len_utf8() > MAX_NAME_BYTES;
    let queue = match may_be_cut {
        true => existing.find(|queue| names::holding(queue) == holding),
        false => holding.strip_prefix(HOLDING_PREFIX),
    };
    queue.map(str::to_owned)
}

/// A holding queue dead-letters as the new queue will. Its other arguments are its own.
fn stand_in(mut holding: Queue) -> Queue {
    let strategy = holding.arguments.get("x-dead-letter-strategy");
    let must_refuse = strategy.and_then(Value::as_text) == Some("at-least-once");
    holding.arguments.retain(|name, _| {
        name.starts_with("x-dead-letter-") || (must_refuse && name == "x-overflow")
    });
    holding
}
