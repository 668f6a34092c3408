//! What the broker has accepted on a channel. A message that it refuses closes the channel and
//! leaves all others in flight in doubt, so a message unlike any before it is sent alone.

use std::collections::HashSet;

use lapin::types::ShortString;

use crate::Outgoing;

#[derive(Default)]
pub(super) struct Proven {
    exchanges: HashSet<String>,
    user_id: Option<ShortString>,
    body_bytes: usize,
}

impl Proven {
    /// No broker is set to refuse a body this small.
    const SMALL_BODY: usize = 16 * 1024;

    pub(super) fn covers(&self, message: &Outgoing) -> bool {
        let properties = &message.properties;
        self.exchanges.contains(&message.exchange)
            && message.body.len() <= self.body_bytes.max(Self::SMALL_BODY)
            && (properties.user_id().is_none() || *properties.user_id() == self.user_id)
            && properties
                .expiration()
                .as_ref()
                .is_none_or(|ttl| ttl.as_str().parse::<u32>().is_ok())
            && properties.headers().as_ref().is_none_or(|table| {
                ["CC", "BCC"].iter().all(|name| {
                    table
                        .inner()
                        .get(*name)
                        .is_none_or(|keys| keys.as_array().is_some())
                })
            })
    }

    pub(super) fn add(&mut self, message: &Outgoing) {
        if !self.exchanges.contains(&message.exchange) {
            self.exchanges.insert(message.exchange.clone());
        }
        if message.properties.user_id().is_some() {
            self.user_id.clone_from(message.properties.user_id());
        }
        self.body_bytes = self.body_bytes.max(message.body.len());
    }
}
