//! The objects around a work queue.

use super::{
    Builder, DELIVERY_LIMIT, OVERFLOW, PartBuilder, STRATEGY, keeping_queue, table, wait_queue,
};
use crate::{
    file::{Origin, Role, WorkQueue},
    objects::{
        Arguments, Binding,
        ExchangeKind::{Direct, Fanout, Headers},
        QueueKind, Value,
    },
};

/// Deaths that are not a consumer's verdict. Sent up the ladder, such a message would come back
/// without a rejection in between, and the broker drops that as a cycle.
const PARKED_AT_ONCE: [&str; 3] = ["expired", "maxlen", "delivery_limit"];

/// What makes a queue with these arguments dead-letter safely, where they do not say otherwise.
pub(in crate::file) fn safeguards(kind: QueueKind, given: &Arguments) -> Arguments {
    if kind != QueueKind::Quorum {
        return Arguments::new();
    }
    let mut added = table([(
        DELIVERY_LIMIT,
        i64::from(WorkQueue::DEFAULT_DELIVERY_LIMIT).into(),
    )]);
    let has = |name, wanted: &str| {
        given
            .get(name)
            .is_none_or(|value: &Value| value.as_text() == Some(wanted))
    };
    if has(OVERFLOW, "reject-publish") && has(STRATEGY, "at-least-once") {
        added.extend(table([
            (STRATEGY, "at-least-once".into()),
            (OVERFLOW, "reject-publish".into()),
        ]));
    }
    added.retain(|name, _| !given.contains_key(name));
    added
}

/// Adds the five exchanges, the rungs and the parking lot. The work queue itself is the caller's.
pub(in crate::file) fn build(queue: &WorkQueue, origin: &Origin, builder: &mut Builder) {
    let (mut add, names) = (PartBuilder { builder, origin }, queue.names());
    let (dlx, back) = (names.dead_letter_exchange(), names.return_exchange());
    let (retry, first) = (names.retry_exchange(), names.first_retry_exchange());
    let (parking, lot) = (names.parking_exchange(), names.parked_queue());
    add.exchange(Role::FirstRetryExchange, &first, Fanout, Some(&parking));
    add.exchange(Role::DeadLetterExchange, &dlx, Headers, Some(&retry));
    add.exchange(Role::RetryExchange, &retry, Direct, Some(&first));
    add.exchange(Role::ReturnExchange, &back, Fanout, None);
    add.exchange(Role::ParkingExchange, &parking, Fanout, None);

    let keeping = keeping_queue(queue.kind, queue.retention);
    add.queue(Role::ParkingLot, &lot, keeping);
    add.bind(Binding::to_queue(&parking, &lot, ""));
    add.bind(Binding::to_queue(&back, &queue.name, ""));

    for reason in PARKED_AT_ONCE {
        let mode = || ("x-match", Value::from("all-with-x"));
        let since_3_13 = table([mode(), ("x-last-death-reason", reason.into())]);
        let before = table([
            mode(),
            ("x-first-death-reason", reason.into()),
            ("x-first-death-queue", queue.name().into()),
        ]);
        for headers in [since_3_13, before] {
            add.bind(Binding::to_exchange(&dlx, &parking, "").with_arguments(headers));
        }
    }

    // Each rung stamps its key on the way back, and that key leads to the step after it.
    let mut way_in = (&first, String::new());
    let mut last = None;
    for rung in queue.retry.rungs() {
        let (name, key) = (names.rung_queue(rung), names.after_key(rung.number()));
        let waiting = wait_queue(queue.kind, rung.delay(), &back, Some(&key));
        add.queue(Role::Rung(rung), &name, waiting);
        add.bind(Binding::to_queue(way_in.0, &name, &way_in.1));
        (way_in, last) = ((&retry, key), Some(name));
    }
    if let Some(last) = last {
        add.bind(match queue.retry.repeats_last_rung() {
            true => Binding::to_queue(&retry, &last, &way_in.1),
            false => Binding::to_exchange(&retry, &parking, &way_in.1),
        });
    }
}
