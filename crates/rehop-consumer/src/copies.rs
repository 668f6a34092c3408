//! The copies of a message: where each goes, and with which headers.

use std::time::{Duration, SystemTime};

use lapin::types::FieldTable;
use rehop_broker::Outgoing;
use rehop_core::{Failure, FailureRecord, Rung, headers};

use crate::{Message, Queue, hand_written::Exit, queue::Ladder};

pub(crate) fn for_retry(
    queue: &Queue,
    message: &Message,
    rung: Rung,
    failure: Option<&Failure>,
    due: Option<SystemTime>,
) -> Outgoing {
    let due = due.map(|due| queue.clock.due_after(rung, due));
    let table =
        (message.journey()).retry_headers(message.headers(), failure, due, SystemTime::now());
    for_rung(queue, message, rung, table)
}

pub(crate) fn for_deferral(
    queue: &Queue,
    message: &Message,
    rung: Rung,
    due: SystemTime,
    total: Duration,
) -> Outgoing {
    let due = queue.clock.due_after(rung, due);
    let table = message
        .journey()
        .defer_headers(message.headers(), due, total);
    for_rung(queue, message, rung, table)
}

fn for_rung(queue: &Queue, message: &Message, rung: Rung, table: FieldTable) -> Outgoing {
    let names = queue.names();
    match (&queue.ladder, rung.number() - 1) {
        (Ladder::HandWritten(own), _) => through(&own.retry, message, table),
        (_, 0) => copy(&names.first_retry_exchange(), None, message, table),
        (_, below) => {
            let key = names.after_key(below);
            copy(&names.retry_exchange(), Some(&key), message, table)
        }
    }
}

/// Without a record, it has only the application's headers.
pub(crate) fn for_lot(
    queue: &Queue,
    message: &Message,
    record: Option<&FailureRecord>,
) -> Outgoing {
    let original = message.headers();
    let table = match record {
        Some(record) => {
            let mut table = message.journey().parked_headers(original, record);
            message.order_key().inspect(|key| key.write(&mut table));
            table
        }
        None => original.map(headers::of_application).unwrap_or_default(),
    };
    match &queue.ladder {
        Ladder::HandWritten(own) => through(&own.parking, message, table),
        _ => copy(&queue.names().parking_exchange(), None, message, table),
    }
}

/// For the back of the work queue, with no attempt spent and a fresh delivery count.
pub(crate) fn for_work_queue(queue: &Queue, message: &Message) -> Outgoing {
    let table = message.journey().requeue_headers(message.headers());
    match &queue.ladder {
        Ladder::HandWritten(own) => through(&own.retry, message, table),
        _ => copy(&queue.names().return_exchange(), None, message, table),
    }
}

/// The same copy without its history and error text, for where its headers are too large.
pub(crate) fn lean(whole: &Outgoing) -> Outgoing {
    let table = whole.properties.headers().as_ref();
    let mut table = table.map(|it| it.inner().clone()).unwrap_or_default();
    table.remove(headers::HISTORY);
    table.remove(headers::ERROR);
    let properties = whole.properties.clone().with_headers(table.into());
    whole.clone().with_properties(properties)
}

fn through(exit: &Exit, message: &Message, table: FieldTable) -> Outgoing {
    copy(&exit.exchange, exit.key.as_deref(), message, table)
}

fn copy(exchange: &str, key: Option<&str>, message: &Message, table: FieldTable) -> Outgoing {
    let key = key.unwrap_or(&message.journey().origin().routing_key);
    Outgoing::new(exchange, key, message.shared_body()).as_copy_of(message.properties(), table)
}
