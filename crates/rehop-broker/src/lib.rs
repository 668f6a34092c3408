//! RabbitMQ connections, confirmed publishing and the management API, for rehop.
//!
//! ```no_run
//! use rehop_broker::{Broker, Envelope, Sender};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = Broker::new("amqp://guest:guest@localhost/shop")?;
//! let sender = Sender::new(broker, "checkout");
//! // Returns once a queue has the message; one that no queue takes is an error.
//! sender.send(Envelope::new("shop.events", "order.created", "{}")).await?;
//! # Ok(())
//! # }
//! ```

#[doc(hidden)]
pub mod admin;
mod backoff;
mod broker;
mod connection;
mod error;
#[cfg(feature = "management")]
#[doc(hidden)]
pub mod http;
mod identity;
#[cfg(feature = "management")]
pub mod management;
mod outgoing;
mod publisher;
mod sender;
mod tls;
mod token;
mod wire;

pub use broker::{AddressError, Broker};
pub use connection::Connection;
pub use error::{ConnectError, Refusal, RefusalKind};
pub use lapin;
pub use publisher::PublishError;
pub use sender::{
    Envelope, SendError, Sender, Sending, TraceContext, TraceContextError, Unscheduled,
};
pub use tls::{Tls, TlsError};
pub use wire::ServerInfo;

// Hidden items are for rehop's other crates, and may change in any release.
#[doc(hidden)]
pub use {
    backoff::Backoff,
    error::Chain,
    outgoing::Outgoing,
    publisher::{Copied, Pending, Publisher, Retry},
    wire::{Body, ReadLimit},
};

#[cfg(fuzzing)]
#[doc(hidden)]
pub use wire::fuzzing;
