//! What a length limit does to the dead letters that are sent to a queue.

use std::collections::HashSet;

use rehop_model::{Overflow, QueueSettings, Role, SetBy, Setting};

use super::Context;

/// From here up, a policy's limit guards the broker, and is not one that a queue reaches in use.
const GUARD_MESSAGES: u64 = 1_000_000;
const GUARD_BYTES: u64 = 1 << 30;

/// The limit, if the full queue refuses what is sent to it, and drops nothing that it has.
pub(super) fn refusing<'a>(settings: &QueueSettings<'a>) -> Option<Setting<'a, u64>> {
    (settings.length_limit()).filter(|_| settings.overflow.value == Overflow::RejectPublish)
}

/// Whether its only limits are such as a hosted broker gives every queue.
pub(super) fn only_guards(settings: &QueueSettings<'_>) -> bool {
    let guards = |limit: Option<Setting<'_, u64>>, least| {
        limit.is_none_or(|limit| limit.set_by != SetBy::Argument && limit.value >= least)
    };
    guards(settings.max_length, GUARD_MESSAGES) && guards(settings.max_length_bytes, GUARD_BYTES)
}

/// The queues with a sender that forgets a dead letter which is refused.
pub(super) fn fed_at_most_once(context: &Context<'_, '_>) -> HashSet<usize> {
    let flow = context.flow;
    let edges = flow.edges.iter();
    let mut queues: HashSet<_> = edges
        .filter(|edge| !flow.settings(edge).dead_letters_at_least_once())
        .flat_map(|edge| flow.targets(edge))
        .collect();
    // The search may have been given up, and a ladder's own senders are known without it.
    let part = |queue| context.parts.queue(context.queue_name(queue));
    let parents: HashSet<_> = (context.queues())
        .filter(|(_, node)| {
            !node
                .outcomes
                .iter()
                .all(QueueSettings::dead_letters_at_least_once)
        })
        .filter_map(|(queue, _)| part(queue))
        .filter(|part| matches!(part.role, Role::WorkQueue | Role::WaitQueue))
        .map(|part| part.parent)
        .collect();
    queues.extend(context.queues().map(|(queue, _)| queue).filter(|&queue| {
        part(queue)
            .is_some_and(|part| part.role != Role::WorkQueue && parents.contains(part.parent))
    }));
    queues
}
