//! Runs a handler through the middleware with no broker.
//!
//! ```
//! use std::time::Duration;
//! use rehop_consumer::{Action, Queue, RetryPolicy, handler, testing::TestMessage};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let orders = Queue::new("orders", RetryPolicy::new([5, 30].map(Duration::from_secs))?);
//! let failing = handler(|_| async { Err("the warehouse is down".into()) });
//!
//! let second = TestMessage::new("{}").attempt(2).run(&orders, failing.clone()).await;
//! assert_eq!(second, Action::Retry(Duration::from_secs(30)));
//! let third = TestMessage::new("{}").attempt(3).run(&orders, failing).await;
//! assert!(matches!(third, Action::Park(record) if record.attempts == 3));
//! # Ok(())
//! # }
//! ```

use lapin::{
    BasicProperties,
    message::Delivery,
    types::{AMQPValue, FieldTable, ShortString},
};
use rehop_core::headers;
use tower::Service;

use crate::{
    Action, Handle, HandlerError, Message, Queue, attempt, engine::Engine, message::Outbox,
    offline::Accepting,
};

/// A message made for a test. Names and ids are cut to AMQP's 255 bytes, and its follow-ups go nowhere.
#[derive(Debug, Clone)]
pub struct TestMessage {
    body: Vec<u8>,
    attempt: u32,
    exchange: ShortString,
    routing_key: ShortString,
    properties: BasicProperties,
    headers: FieldTable,
}

impl TestMessage {
    /// A message with this body, at its first attempt.
    pub fn new(body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            attempt: 1,
            exchange: ShortString::default(),
            routing_key: ShortString::default(),
            properties: BasicProperties::default(),
            headers: FieldTable::default(),
        }
    }

    /// Makes this the given attempt, from 1.
    #[must_use]
    pub fn attempt(self, attempt: u32) -> Self {
        Self { attempt, ..self }
    }

    /// Sets the original exchange and routing key.
    #[must_use]
    pub fn route(self, exchange: &str, routing_key: &str) -> Self {
        Self {
            exchange: ShortString::truncated(exchange),
            routing_key: ShortString::truncated(routing_key),
            ..self
        }
    }

    /// Sets the `message_id`.
    #[must_use]
    pub fn id(mut self, id: &str) -> Self {
        self.properties = self.properties.with_message_id(ShortString::truncated(id));
        self
    }

    /// Adds a header that is text.
    #[must_use]
    pub fn header(mut self, name: &str, text: &str) -> Self {
        self.headers.insert(
            ShortString::truncated(name),
            AMQPValue::LongString(text.into()),
        );
        self
    }

    /// The message as a handler of this queue would get it.
    pub fn build(mut self, queue: &Queue) -> Message {
        if self.attempt > 1 {
            self.headers.insert(
                headers::ATTEMPTS.into(),
                AMQPValue::LongLongInt(i64::from(self.attempt) - 1),
            );
            self = self.header(headers::QUEUE, &queue.name);
        }
        let mut delivery = Delivery::mock(1, self.exchange, self.routing_key, false, self.body);
        delivery.properties = self.properties.with_headers(self.headers);
        Message::new(&queue.source(accept_all()), delivery)
    }

    /// Runs the handler as the middleware would, with the queue's timeout, and says what would be
    /// done. One message alone is not judged by the halt threshold, and `on_park` is not called.
    pub async fn run<S>(self, queue: &Queue, handler: S) -> Action
    where
        S: Service<Message, Response = (), Error: Into<HandlerError>>,
    {
        let message = self.build(queue);
        let mut queue = queue.clone();
        queue.halt = None;
        queue.on_park = None;
        let engine = Engine::new(queue, "test", Handle::default(), accept_all());
        let verdict = attempt::judge(&engine, handler, &message).await;
        verdict
            .carry_out(&message, &engine, &Accepting::default())
            .await
            .1
    }
}

pub(crate) fn accept_all() -> Outbox {
    Box::new(|envelope| Box::pin(std::future::ready(envelope.send_through(|_| Ok(())))))
}
