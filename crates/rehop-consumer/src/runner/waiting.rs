//! A message that has been delivered, and whose handler has not started.

use std::io;

use lapin::message::Delivery;
use rehop_broker::Body;

use crate::{Message, Queue};

/// A large body is kept aside until it is loaded, so only [`load`](Self::load) gives the message.
pub(super) struct Waiting {
    message: Message,
    body: Option<Body>,
}

impl Waiting {
    pub(super) fn new(queue: &Queue, delivery: Delivery, body: Option<Body>) -> Self {
        Self {
            message: Message::new(queue, delivery),
            body,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.body
            .as_ref()
            .map_or(self.message.body().len(), Body::bytes)
    }

    pub(super) fn is_on_disk(&self) -> bool {
        self.body.as_ref().is_some_and(Body::is_on_disk)
    }

    pub(super) fn may_have_crashed(&self) -> bool {
        self.message.may_have_crashed()
    }

    pub(super) fn delivery_count(&self) -> Option<u64> {
        self.message.delivery_count()
    }

    pub(super) async fn load(self) -> io::Result<Message> {
        Ok(match self.body {
            Some(body) => self.message.with_body(body.load().await?),
            None => self.message,
        })
    }
}

impl From<Message> for Waiting {
    fn from(message: Message) -> Self {
        Self {
            message,
            body: None,
        }
    }
}
