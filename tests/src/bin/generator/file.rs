//! The topology file, at each point of a run.

use serde_json::{Value, json};

use crate::history::{OLD_EXCHANGE, WAITING, wait_queue};
use crate::message::BODY_BYTES;
use crate::scenario::{Old, Queue, QueueType, Returned, Scenario, Shape};
use crate::{EVENTS, OLD, QUEUE};

/// How many messages a queue with a tight limit holds, at least.
pub(crate) const TIGHT_LIMIT: usize = 20;

/// Which of the run's two edits the file has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Edits {
    pub(crate) pruned: bool,
    pub(crate) migrated: bool,
}

pub(crate) fn text(scenario: &Scenario, edits: Edits) -> String {
    let changed = scenario.queue.after(scenario.change);
    let queue = if edits.migrated {
        &changed
    } else {
        &scenario.queue
    };
    let mut file = json!({
        "owner": "shop",
        "exchanges": {EVENTS: {"type": "topic"}},
        "queues": {QUEUE: work_queue(queue)},
    });
    if matches!(queue.shape, Shape::Loop(_)) {
        file["exchanges"][WAITING] = json!({"external": true});
    }
    if !edits.pruned {
        file["exchanges"][OLD_EXCHANGE] = json!({"type": "fanout"});
        file["queues"][OLD] = old_queue(scenario.old);
    }
    file.to_string()
}

fn work_queue(queue: &Queue) -> Value {
    let mut keys = json!({
        "type": queue.queue_type.name(),
        "bindings": [{"exchange": EVENTS, "key": "order.*"}],
    });
    let retry = |rungs: usize| match &["200ms", "300ms"][..rungs] {
        [] => json!(false),
        delays => json!({"delays": delays}),
    };
    match queue.shape {
        Shape::Plain => keys["parking"] = json!(false),
        Shape::Ladder { rungs } => keys["retry"] = retry(rungs),
        Shape::LadderByPolicy => {
            keys["retry"] = retry(1);
            keys["attach"] = json!("policy");
        }
        Shape::Loop(own) if own.default_exchange && !own.shared => {
            keys["dead_letter"] = json!({"exchange": "", "key": wait_queue(own)});
        }
        Shape::Loop(_) => keys["dead_letter"] = json!({"exchange": WAITING, "key": QUEUE}),
    }
    if let Some(limit) = queue.limit {
        let messages = if limit.tight { TIGHT_LIMIT } else { 100_000 };
        if limit.in_bytes {
            keys["max_length_bytes"] = json!(messages * BODY_BYTES * 3 / 2);
        } else {
            keys["max_length"] = json!(messages);
        }
        keys["overflow"] = json!(match limit.drop_head {
            true => "drop-head",
            false => "reject-publish",
        });
    }
    if let Some(hours) = queue.ttl_hours {
        keys["message_ttl"] = json!(format!("{hours}h"));
    }
    if queue.single_active {
        keys["single_active_consumer"] = json!(true);
    }
    if queue.retention {
        keys["parking"] = json!({"retention": "30d"});
    }
    match (queue.queue_type, queue.returned) {
        (QueueType::Classic, _) if queue.priorities => keys["max_priority"] = json!(5),
        (QueueType::Quorum, Some(Returned::AtDeliveryLimit)) => keys["delivery_limit"] = json!(1),
        (QueueType::Quorum, Some(Returned::Delayed)) => keys["arguments"] = delayed_retry(),
        _ => {}
    }
    keys
}

fn old_queue((queue_type, state): (QueueType, Old)) -> Value {
    let mut keys = json!({
        "type": queue_type.name(),
        "bindings": [{"exchange": OLD_EXCHANGE}],
        "parking": matches!(state, Old::EmptyLadder | Old::Parked),
    });
    match state {
        Old::Delayed => keys["arguments"] = delayed_retry(),
        Old::AutoDelete => keys["auto_delete"] = json!(true),
        _ => {}
    }
    keys
}

/// Long enough to outlast a proof that the queue is empty.
fn delayed_retry() -> Value {
    json!({"x-delayed-retry-type": "all", "x-delayed-retry-min": 8000})
}
