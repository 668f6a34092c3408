//! What a test sees, and how it is gathered.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rehop_broker::{Outgoing, lapin::BasicProperties};
use rehop_consumer::{Observation, Observer};
use serde::de::DeserializeOwned;

use super::routing::Arrival;
use crate::{Failure, FailureRecord, Message};

/// What became of a test's messages. Each list is in the order of events.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Report {
    /// Each time that a handler got a message.
    pub attempts: Vec<Attempt>,
    /// The record of each message that was parked.
    pub parked: Vec<FailureRecord>,
    /// The handlers' follow-ups.
    pub published: Vec<Published>,
}

/// One call of a handler, for one message.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attempt {
    /// What the handler got. It tells its queue, and the number of the attempt.
    pub message: Message,
    /// The handler's error, also where it deferred or discarded the message.
    pub failure: Option<Failure>,
    /// How long the message then waited, by the file's delays.
    pub delay: Option<Duration>,
}

/// A message that a handler has published.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Published {
    /// Its message id.
    pub id: String,
    /// The exchange.
    pub exchange: String,
    /// The routing key.
    pub routing_key: String,
    /// Its properties, among them the correlation id and the headers of the trace.
    pub properties: BasicProperties,
    /// The body.
    pub body: Vec<u8>,
    /// The queues of the topology that get it.
    pub queues: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Recorder(Arc<Mutex<Record>>);

#[derive(Debug, Default)]
struct Record {
    report: Report,
    /// By queue and message id, the attempt that further laps belong to.
    last_attempts: BTreeMap<(String, String), usize>,
    /// The messages on their way from a wait, which for a moment are in no queue.
    expected: BTreeMap<(String, String, Wait), u32>,
    verdicts: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wait {
    Rung,
    Timer,
}

impl Report {
    /// The delay after each attempt that had one.
    pub fn delays(&self) -> Vec<Duration> {
        self.attempts
            .iter()
            .filter_map(|attempt| attempt.delay)
            .collect()
    }
}

impl Published {
    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body)
    }

    pub(super) fn new(message: &Outgoing, arrivals: &[Arrival]) -> Self {
        Self {
            id: id_of(&message.properties),
            exchange: message.exchange.clone(),
            routing_key: message.routing_key.clone(),
            properties: message.properties.clone(),
            body: message.body.to_vec(),
            queues: arrivals.iter().map(|it| it.queue.clone()).collect(),
        }
    }
}

impl Recorder {
    pub(super) fn observer(&self) -> Observer {
        let recorder = self.clone();
        Arc::new(move |message, observation| recorder.record().observe(message, observation))
    }

    /// Returns its id.
    pub(super) fn add_follow_up(&self, published: Published) -> String {
        self.record()
            .report
            .published
            .push_mut(published)
            .id
            .clone()
    }

    pub(super) fn expect(&self, id: &str, arrivals: &[Arrival]) {
        for arrival in arrivals.iter().filter(|it| !it.after.is_zero()) {
            *self
                .record()
                .expected
                .entry((arrival.queue.clone(), id.to_owned(), Wait::Timer))
                .or_default() += 1;
        }
    }

    pub(super) fn expects_in(&self, queue: &str) -> bool {
        self.record()
            .expected
            .keys()
            .any(|(expected, ..)| expected == queue)
    }

    pub(super) fn verdicts(&self) -> u64 {
        self.record().verdicts
    }

    pub(super) fn take(&self) -> Report {
        let mut record = self.record();
        record.last_attempts.clear();
        record.verdicts = 0;
        std::mem::take(&mut record.report)
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Record {
    fn observe(&mut self, message: &Message, observation: Observation<'_>) {
        let (was_called, failure, wait) = match observation {
            Observation::Parked(record) => return self.report.parked.push(record.clone()),
            Observation::Judged {
                was_called,
                failure,
                wait,
            } => (was_called, failure, wait),
        };
        self.verdicts += 1;
        let (queue, id) = (message.queue().to_owned(), id_of(message.properties()));
        let from = if message.has_waited() {
            Wait::Rung
        } else {
            Wait::Timer
        };
        let arrived = (queue.clone(), id.clone(), from);
        if let Some(left @ 1..) = self.expected.remove(&arrived).map(|count| count - 1) {
            self.expected.insert(arrived, left);
        }
        if was_called {
            self.last_attempts
                .insert((queue.clone(), id.clone()), self.report.attempts.len());
            self.report.attempts.push(Attempt {
                message: message.clone(),
                failure: failure.cloned(),
                delay: None,
            });
        }
        let Some(wait) = wait else { return };
        *self
            .expected
            .entry((queue.clone(), id.clone(), Wait::Rung))
            .or_default() += 1;
        if let Some(&index) = self.last_attempts.get(&(queue, id)) {
            *self.report.attempts[index].delay.get_or_insert_default() += wait;
        }
    }
}

fn id_of(properties: &BasicProperties) -> String {
    properties
        .message_id()
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default()
}
