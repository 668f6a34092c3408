//! One queue's middleware with no broker, for the test kit.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use lapin::{message::Delivery, types::ShortString};
use rehop_broker::{Broker, Outgoing, PublishError};
use rehop_core::Receipt;

use crate::{
    Action, Error, Handle, Message, Outbox, Queue, batch,
    engine::{self, Engine},
    handling::Handling,
    lanes::Lanes,
    verdict::{Fate, Smaller, Transport, Verdict},
};

/// Handles messages as the runner does, and gives back those that are to wait.
pub struct Offline {
    engine: Engine,
    handling: Handling,
    lanes: Lanes<Message>,
}

/// A message that has reached the queue, or whose turn has come.
#[derive(Debug)]
pub enum Due {
    /// From a publisher, or from a rung.
    Arrived(Box<Outgoing>),
    /// One that the consumer has held for its key's order.
    Held(Message),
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
        Ok(Self {
            engine,
            handling,
            lanes: Lanes::default(),
        })
    }

    /// Brings each of these messages to a verdict. Gives those that are due next, and after how long.
    pub async fn deliver(&mut self, due: Vec<Due>) -> Result<Vec<(Duration, Due)>, Error> {
        let admit = |due| match due {
            Due::Held(message) => Some(message),
            Due::Arrived(message) => {
                let message = self.engine.message(delivery(*message));
                self.lanes.admit(message.order_key(), message)
            }
        };
        let messages = Vec::from_iter(due.into_iter().filter_map(admit));
        let batches = messages.chunks(self.handling.limits().size.into());
        let (mut stack, mut later) = (Vec::from_iter(batches.rev().map(<[_]>::to_vec)), Vec::new());
        while let Some(messages) = stack.pop() {
            let verdicts = batch::judge(&self.engine, &self.handling, &messages).await;
            let mut undecided = Vec::new();
            for (verdict, message) in verdicts.into_iter().zip(messages) {
                match verdict {
                    Some(verdict) => later.extend(self.follow(verdict, message).await),
                    None => undecided.push(message),
                }
            }
            self.engine.check_service()?;
            let second = undecided.split_off(batch::first_half(undecided.len()));
            stack.extend(
                [second, undecided]
                    .into_iter()
                    .filter(|half| !half.is_empty()),
            );
        }
        Ok(later)
    }

    async fn follow(&mut self, verdict: Verdict, message: Message) -> Option<(Duration, Due)> {
        if let Fate::Wait { delay, .. } = verdict.fate {
            return Some((delay, Due::Held(verdict.next_attempt?)));
        }
        let broker = Accepting::default();
        let (_, action) = verdict.carry_out(&message, &self.engine, &broker).await;
        let (Action::Retry(delay) | Action::Defer(delay)) = action else {
            return Some((
                Duration::ZERO,
                Due::Held(self.lanes.finish(message.order_key())?),
            ));
        };
        let mut copy = broker
            .0
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)?;
        let queue = &self.engine.queue;
        let rung = queue
            .decider
            .policy()
            .rungs()
            .find(|it| it.delay() == delay)?;
        let names = queue.names();
        (copy.exchange, copy.routing_key) =
            (names.return_exchange(), names.after_key(rung.number()));
        Some((delay, Due::Arrived(copy.into())))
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
