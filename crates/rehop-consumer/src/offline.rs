//! One queue's middleware with no broker, for the test kit.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use lapin::{message::Delivery, types::ShortString};
use rehop_broker::{Broker, Outgoing, PublishError};
use rehop_core::{Names, Receipt};

use crate::{
    Action, Error, Handle, Outbox, Queue, batch,
    engine::{self, Engine},
    handling::Handling,
    verdict::{Smaller, Transport},
};

/// Handles messages as the runner does, and gives back the copies that it would publish.
pub struct Offline {
    engine: Engine,
    handling: Handling,
}

/// Where a copy goes.
#[derive(Debug)]
pub enum Destination {
    /// Onto the rung with this delay. The copy has the route with which it comes back.
    Rung(Duration),
    /// Into the parking lot.
    Lot,
}

/// A broker that takes every copy, and keeps the last.
#[derive(Default)]
pub(crate) struct Accepting(Mutex<Option<Outgoing>>);

impl Offline {
    /// Refuses the settings that the runner would refuse with this broker, which it does not reach.
    pub fn new(
        mut queue: Queue,
        handling: Handling,
        broker: &Broker,
        outbox: Outbox,
    ) -> Result<Self, Error> {
        queue.batch_size = handling.limits().size;
        engine::resolve(&queue, broker)?;
        let engine = Engine::new(queue, "test", Handle::default(), outbox);
        Ok(Self { engine, handling })
    }

    /// Brings each of these messages to a verdict.
    pub async fn deliver(&self, due: Vec<Outgoing>) -> Result<Vec<(Destination, Outgoing)>, Error> {
        let Self { engine, handling } = self;
        let messages = Vec::from_iter(due.into_iter().map(|it| engine.message(delivery(it))));
        let batches = messages.chunks(handling.limits().size.into());
        let (mut stack, mut copies) =
            (Vec::from_iter(batches.rev().map(<[_]>::to_vec)), Vec::new());
        while let Some(messages) = stack.pop() {
            let mut undecided = Vec::new();
            for (verdict, message) in batch::judge(engine, handling, &messages)
                .await
                .into_iter()
                .zip(messages)
            {
                let Some(verdict) = verdict else {
                    undecided.push(message);
                    continue;
                };
                let broker = Accepting::default();
                let (_, action) = verdict.carry_out(&message, engine, &broker).await;
                let copy = broker
                    .0
                    .into_inner()
                    .unwrap_or_else(PoisonError::into_inner);
                copies.extend(copy.map(|copy| self.follow(&action, copy)));
            }
            engine.check_service()?;
            let second = undecided.split_off(batch::first_half(undecided.len()));
            stack.extend(
                [second, undecided]
                    .into_iter()
                    .filter(|half| !half.is_empty()),
            );
        }
        Ok(copies)
    }

    fn follow(&self, action: &Action, mut copy: Outgoing) -> (Destination, Outgoing) {
        let (Action::Retry(delay) | Action::Defer(delay)) = *action else {
            return (Destination::Lot, copy);
        };
        let queue = &self.engine.queue;
        let rung = queue
            .decider
            .policy()
            .rungs()
            .find(|it| it.delay() == delay);
        let names = Names::of(&queue.name);
        copy.exchange = names.return_exchange();
        copy.routing_key = names.after_key(rung.map_or(1, |rung| rung.number()));
        (Destination::Rung(delay), copy)
    }
}

fn delivery(message: Outgoing) -> Delivery {
    let [exchange, key] = [&message.exchange, &message.routing_key].map(ShortString::truncated);
    let mut delivery = Delivery::mock(1, exchange, key, false, message.body.to_vec());
    delivery.properties = message.properties;
    delivery
}

impl Transport for Accepting {
    async fn may_nack(&self) -> bool {
        false
    }

    async fn await_safe_nack(&self, _: &PublishError) {}

    async fn publish(&self, copy: Outgoing, _: Smaller<'_>) -> Result<(), PublishError> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(copy);
        Ok(())
    }

    fn report(&self, _: Receipt) {}
}
