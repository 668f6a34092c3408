//! Queues in memory, with a clock that jumps to the next message.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rehop_broker::{Outgoing, PublishError};
use rehop_consumer::{
    Outbox,
    offline::{Due, Offline},
};

use super::{Subject, routing::Arrival};
use crate::{Error, Rehop};

/// More than a day of deferrals takes on a rung of half a second.
const MOST_ROUNDS: u32 = 200_000;
/// The longest chain of follow-ups with no delay between them.
const MOST_ROUNDS_AT_ONCE: u32 = 5_000;

#[derive(Debug, Default)]
pub(super) struct InMemory(Mutex<Queues>);

#[derive(Debug, Default)]
struct Queues {
    now: Duration,
    /// By queue, and by the time at which they reach it.
    messages: BTreeMap<String, BTreeMap<Duration, Vec<Due>>>,
}

impl InMemory {
    pub(super) fn publish(
        &self,
        message: &Outgoing,
        arrivals: Option<Vec<Arrival>>,
    ) -> Result<(), PublishError> {
        let has_exchange = arrivals.is_some();
        let arrivals = arrivals.filter(|all| !all.is_empty());
        for Arrival {
            queue,
            after,
            exchange,
            key,
        } in arrivals.ok_or_else(|| PublishError::no_route(message, has_exchange))?
        {
            let mut message = message.clone();
            (message.exchange, message.routing_key) = (exchange, key);
            self.queues()
                .add(&queue, after, Due::Arrived(message.into()));
        }
        Ok(())
    }

    pub(super) async fn settle(
        &self,
        rehop: &Rehop,
        subjects: Vec<Subject>,
        outbox: impl Fn() -> Outbox,
    ) -> Result<(), Error> {
        let mut consumers = BTreeMap::new();
        for (queue, handling) in subjects {
            let name = queue.name().to_owned();
            consumers.insert(
                name,
                Offline::new(queue, handling, rehop.broker(), outbox())?,
            );
        }
        let mut last_jump = (0, Duration::ZERO);
        for round in 0..MOST_ROUNDS {
            let now = self.queues().now;
            if now > last_jump.1 {
                last_jump = (round, now);
            } else if round - last_jump.0 > MOST_ROUNDS_AT_ONCE {
                break;
            }
            let Some((queue, consumer, due)) = self.queues().take_next(&mut consumers) else {
                return Ok(());
            };
            for (delay, next) in consumer.deliver(due).await? {
                self.queues().add(queue, delay, next);
            }
        }
        Err(Error::Unsettled(
            "they keep going round; look for a follow-up that leads back to its own handler, or a deferral that never ends"
                .to_owned(),
        ))
    }

    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queues {
    fn add(&mut self, queue: &str, after: Duration, message: Due) {
        let queue = self.messages.entry(queue.to_owned()).or_default();
        queue.entry(self.now + after).or_default().push(message);
    }

    /// The earliest messages of any of these queues. The clock moves on to their time.
    fn take_next<'a>(
        &mut self,
        consumers: &'a mut BTreeMap<String, Offline>,
    ) -> Option<(&'a String, &'a mut Offline, Vec<Due>)> {
        let earliest = |(queue, consumer)| {
            Some((
                *self.messages.get::<String>(queue)?.first_key_value()?.0,
                queue,
                consumer,
            ))
        };
        let (at, queue, consumer) = consumers
            .iter_mut()
            .filter_map(earliest)
            .min_by_key(|it| it.0)?;
        self.now = self.now.max(at);
        Some((queue, consumer, self.messages.get_mut(queue)?.remove(&at)?))
    }
}
