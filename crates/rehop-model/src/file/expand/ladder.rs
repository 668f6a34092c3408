//! The objects around a work queue.

use rehop_core::Names;

use super::{
    Builder, DELIVERY_LIMIT, OVERFLOW, STRATEGY, exchange, keeping_queue, table, wait_queue,
};
use crate::{
    file::{Origin, Role, WorkQueue},
    objects::{Arguments, Destination, ExchangeKind, QueueKind, Value},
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
    let names = queue.names();
    let [dlx, retry, first, back, parking] = [
        Names::dead_letter_exchange,
        Names::retry_exchange,
        Names::first_retry_exchange,
        Names::return_exchange,
        Names::parking_exchange,
    ]
    .map(|name| name(names));
    for (name, kind, alternate, role) in [
        (
            &first,
            ExchangeKind::Fanout,
            Some(&*parking),
            Role::FirstRetryExchange,
        ),
        (
            &dlx,
            ExchangeKind::Headers,
            Some(&*retry),
            Role::DeadLetterExchange,
        ),
        (
            &retry,
            ExchangeKind::Direct,
            Some(&*first),
            Role::RetryExchange,
        ),
        (&back, ExchangeKind::Fanout, None, Role::ReturnExchange),
        (&parking, ExchangeKind::Fanout, None, Role::ParkingExchange),
    ] {
        builder.exchange(name, exchange(kind, alternate), origin.with_role(role));
    }

    let lot = names.parked_queue();
    builder.queue(
        &lot,
        keeping_queue(queue.kind, queue.retention),
        origin.with_role(Role::ParkingLot),
    );
    builder.bind(&parking, Destination::Queue(lot), origin);
    builder.bind(&back, Destination::Queue(queue.name.clone()), origin);

    for reason in PARKED_AT_ONCE {
        let mode = || ("x-match", Value::from("all-with-x"));
        let since_3_13 = table([mode(), ("x-last-death-reason", reason.into())]);
        let before = table([
            mode(),
            ("x-first-death-reason", reason.into()),
            ("x-first-death-queue", queue.name().into()),
        ]);
        for headers in [since_3_13, before] {
            builder.bind_with(
                &dlx,
                Destination::Exchange(parking.clone()),
                "",
                headers,
                origin,
            );
        }
    }

    // Each rung stamps its key on the way back, and that key leads to the step after it.
    let mut way_in = (&first, String::new());
    let mut last = None;
    for rung in queue.retry.rungs() {
        let (name, key) = (names.rung_queue(rung), names.after_key(rung.number()));
        builder.queue(
            &name,
            wait_queue(queue.kind, rung.delay(), &back, Some(&key)),
            origin.with_role(Role::Rung(rung)),
        );
        builder.bind_with(
            way_in.0,
            Destination::Queue(name.clone()),
            &way_in.1,
            Arguments::new(),
            origin,
        );
        (way_in, last) = ((&retry, key), Some(name));
    }
    if let Some(last) = last {
        let end = if queue.retry.repeats_last_rung() {
            Destination::Queue(last)
        } else {
            Destination::Exchange(parking)
        };
        builder.bind_with(&retry, end, &way_in.1, Arguments::new(), origin);
    }
}
