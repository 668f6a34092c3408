use amq_protocol_types::{FieldTable, is_sendable_short_string};

use crate::headers;

/// An exchange and a routing key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// The exchange; empty for the default one.
    pub exchange: String,
    /// The routing key.
    pub routing_key: String,
}

impl Route {
    /// The route through this exchange with this key.
    pub fn new(exchange: impl Into<String>, routing_key: impl Into<String>) -> Self {
        Self {
            exchange: exchange.into(),
            routing_key: routing_key.into(),
        }
    }

    /// Whether it is the default exchange's route to this queue, which says nothing of a message.
    #[doc(hidden)]
    pub fn is_straight_to(&self, queue: &str) -> bool {
        self.exchange.is_empty() && self.routing_key == queue
    }

    pub(crate) fn read(table: &FieldTable) -> Option<Self> {
        Self::checked(
            headers::text(table, headers::EXCHANGE)?,
            headers::text(table, headers::ROUTING_KEY)?,
        )
    }

    /// `None` where AMQP cannot carry a part.
    #[doc(hidden)]
    pub fn checked(exchange: &str, routing_key: &str) -> Option<Self> {
        [exchange, routing_key]
            .into_iter()
            .all(is_sendable_short_string)
            .then(|| Self::new(exchange, routing_key))
    }
}
