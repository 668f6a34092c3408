//! Retry and parking-lot middleware for RabbitMQ consumers.
//!
//! A handler is an async function. `Ok` acks; any error retries after the next delay of the
//! queue's ladder; the last failure parks the message with a record of why.
//!
//! ```no_run
//! use rehop_consumer::{Broker, Consumer, HandlerError, Message, Queue, RetryPolicy, json_handler};
//! use std::time::Duration;
//!
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     id: u64,
//! }
//!
//! async fn ship(order: Order, message: Message) -> Result<(), HandlerError> {
//!     std::fs::write(format!("shipped/{}", order.id), message.body())?;
//!     Ok(())
//! }
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let orders = Queue::new("orders", RetryPolicy::new([5, 30].map(Duration::from_secs))?);
//! Consumer::new(Broker::new("amqp://guest:guest@localhost")?)
//!     .queue(orders.concurrency(8), json_handler(ship))
//!     .run()
//!     .await?;
//! # Ok(())
//! # }
//! ```
//!
//! [`Consumer`] owns the connection, and reconnects, halts and shuts down. [`RetryLayer`] is for
//! applications that consume on a lapin channel of their own. [`testing`] needs no broker.

mod attachment;
mod attempt;
mod batch;
mod classify;
mod clock;
mod copies;
mod engine;
mod error;
#[doc(hidden)]
pub mod external;
mod halt;
mod hand_written;
mod handle;
mod handler;
mod handler_error;
#[doc(hidden)]
pub mod handling;
mod lanes;
mod layer;
mod message;
mod meters;
mod mover;
mod nack_guard;
mod obstacle;
#[doc(hidden)]
pub mod offline;
mod order;
mod preflight;
mod queue;
mod receipts;
mod runner;
mod signals;
pub mod testing;
mod verdict;

pub use classify::{Classify, Treatment};
#[doc(hidden)]
pub use clock::shortened;
pub use error::Error;
pub use halt::Halt;
pub use hand_written::HandWritten;
pub use handle::{Handle, State};
pub use handler::{Handler, handler, json_handler};
pub use handler_error::{HandlerError, ResultExt};
pub use layer::{Retry, RetryLayer};
pub use message::Message;
#[doc(hidden)]
pub use message::Outbox;
pub use queue::Queue;
#[doc(hidden)]
pub use queue::{Observation, Observer};
pub use rehop_broker::{Broker, Tls, lapin};
pub use rehop_core::{
    Death, DeathReason, Failure, FailureRecord, HaltCount, HaltPolicy, ParkReason, RetryPolicy,
};
pub use runner::Consumer;
#[doc(hidden)]
pub use signals::Signals;
pub use verdict::Action;
