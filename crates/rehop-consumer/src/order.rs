//! On a queue with an `order`, a message that is to wait stays with the consumer.

use std::time::{Duration, SystemTime};

use rehop_broker::{Connection, admin::Admin};
use rehop_core::{Move, order::OnPark};

use crate::{
    Error, Message, Queue, attachment,
    engine::Engine,
    preflight,
    verdict::{Fate, Verdict},
};

/// Fails if the file has an `order` that the queue on the broker is seen not to have.
pub(crate) async fn check(connection: &Connection, queue: &Queue) -> Result<(), Error> {
    if queue.order.is_none() {
        return Ok(());
    }
    let admin = Admin::new(connection, preflight::CONSUMING_LIMITS);
    match attachment::lacks_single_active_consumer(&admin, queue).await {
        Ok(false) => Ok(()),
        Ok(true) => Err(Error::Setting {
            queue: queue.name.clone(),
            problem: "`order` needs a single active consumer, and the queue on the broker has none; run `rehop apply --migrate` first",
        }),
        Err(error) => Err(Error::on_channel(&queue.name, error)),
    }
}

/// The verdict with no lap on the ladder, and with a halt in place of parking where that is asked for.
pub(crate) fn keep(engine: &Engine, message: &Message, mut verdict: Verdict) -> Verdict {
    let (queue, now) = (&engine.queue, || engine.queue.clock.now());
    let (Some(order), Fate::Move(next)) = (&queue.order, &verdict.fate) else {
        return verdict;
    };
    let until = |due: SystemTime| due.duration_since(now()).unwrap_or_default();
    let (delay, deferred, outcome) = match *next {
        Move::Park(_) if order.on_park == OnPark::Continue => return verdict,
        Move::Park(ref reason) => {
            let record = message.journey().failure_record(
                reason.clone(),
                verdict.failure().cloned(),
                "",
                now(),
            );
            engine.halt_before_parking(message, record.failure);
            return Verdict {
                fate: Fate::Unhandled,
                is_spared: false,
                ..verdict
            };
        }
        Move::Nack(rung) => (rung.delay(), None, "retried"),
        Move::Republish { rung, not_before } => (
            rung.delay().max(not_before.map(until).unwrap_or_default()),
            None,
            "retried",
        ),
        Move::Defer {
            rung,
            not_before,
            total,
        } => (rung.delay().max(until(not_before)), Some(total), "deferred"),
    };
    if let Some(failure) = verdict.failure().filter(|_| !verdict.is_spared) {
        engine.meters.count(outcome, &failure.class);
    }
    let failure = verdict.failure().filter(|_| deferred.is_none());
    verdict.next_attempt = Some(message.after_wait(failure, deferred));
    // A header holds whole milliseconds, so the decision has rounded up.
    let delay = Duration::from_millis(delay.as_millis().try_into().unwrap_or(u64::MAX));
    verdict.fate = Fate::Wait {
        delay,
        takes: queue.clock.real_time(delay),
    };
    verdict
}
