//! A message that has been delivered, and is not settled.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
};

use rehop_broker::Body;
use rehop_core::{Receipt, order::OrderKey};

use super::machine::Delivery;
use crate::{Message, verdict::Verdict};

/// A large body is kept aside until it is loaded, so only [`load`](Self::load) gives the message.
pub(super) struct Held {
    message: Message,
    body: Option<Body>,
}

impl Held {
    pub(super) fn new(message: Message, body: Option<Body>) -> Self {
        Self { message, body }
    }

    /// For a new delivery, whose key may be in the body that is kept aside.
    pub(super) async fn with_key(mut self) -> io::Result<Self> {
        if let Some(body) = &self.body {
            self.message = self.message.with_key_from(body).await?;
        }
        Ok(self)
    }

    pub(super) async fn load(self) -> io::Result<Message> {
        Ok(match self.body {
            Some(body) => self.message.with_body(body.load().await?),
            None => self.message,
        })
    }
}

impl Delivery for Held {
    fn tag(&self) -> u64 {
        self.message.delivery_tag()
    }

    fn bytes(&self) -> usize {
        self.body
            .as_ref()
            .map_or(self.message.body().len(), Body::bytes)
    }

    fn is_on_disk(&self) -> bool {
        self.body.as_ref().is_some_and(Body::is_on_disk)
    }

    fn may_have_crashed(&self) -> bool {
        self.message.may_have_crashed()
    }

    fn returns(&self) -> u64 {
        self.message.delivery_count().unwrap_or(0)
    }

    fn fingerprint(&self) -> u64 {
        let (mut hasher, message) = (DefaultHasher::new(), &self.message);
        (message.id(), message.routing_key(), message.body()).hash(&mut hasher);
        hasher.finish()
    }

    fn key(&self) -> Option<OrderKey> {
        self.message.order_key()
    }

    fn for_next_attempt(self, message: Option<Message>) -> Self {
        Self {
            message: message.unwrap_or(self.message),
            ..self
        }
    }

    fn receipt(&self, verdict: &Verdict) -> Option<Receipt> {
        verdict.receipt(&self.message)
    }
}
