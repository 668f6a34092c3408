//! Warns of what would break a queue's `order`.

use rehop_core::order::Order;
use rehop_model::parts;

use super::{PlanBuilder, PlanInput};
use crate::{
    NoteKind,
    plan::{count, shown},
};

pub(super) fn warn(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let mut names = Vec::new();
    for queue in input.topology.work_queues() {
        let (name, Some(order)) = (queue.name(), queue.order()) else {
            continue;
        };
        names.push(name);
        for message in [
            smaller_window(input, name, order),
            occupied_rungs(input, builder, name),
        ]
        .into_iter()
        .flatten()
        {
            builder.note(NoteKind::Warning, Some(name), message);
        }
    }
    if !names.is_empty() {
        let message = format!(
            "only rehop's middleware keeps the order of {}: a consumer that only nacks gets delays, and no order",
            shown::some_of(&names)
        );
        builder.note(NoteKind::Warning, None, message);
    }
}

fn smaller_window(input: &PlanInput<'_>, name: &str, order: &Order) -> Option<String> {
    let prefetches = input
        .observed
        .prefetches
        .iter()
        .filter(|(queue, _)| queue == name);
    let (now, window) = (
        prefetches.map(|(_, prefetch)| *prefetch).max()?,
        order.window,
    );
    (now > window.into()).then(|| format!(
        "the window of queue {name} is {window}, and its consumer holds {now}: a takeover by a smaller \
         window can reorder what is held, so change it while the queue is empty"
    ))
}

fn occupied_rungs(input: &PlanInput<'_>, builder: &mut PlanBuilder, name: &str) -> Option<String> {
    let rungs = parts::rungs(input.live, input.topology.work_queue(name)?.names());
    let waiting: u64 = rungs
        .filter_map(|(rung, _)| builder.load(input, rung).ready)
        .sum();
    (waiting > 0).then(|| format!(
        "the rungs of queue {name} hold {}, which will come back behind later ones of their keys",
        count(waiting as usize, "message")
    ))
}
