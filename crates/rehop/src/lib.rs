//! RabbitMQ consumers with retries and parking lots, from one topology file.
//!
//! A handler is an `async fn`. `Ok` acks the message; an error retries it after the next delay; the
//! last failure parks it, with a record of why.
//!
//! ```no_run
//! use rehop::prelude::*;
//!
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     id: u64,
//! }
//!
//! async fn ship(order: Order, message: Message) -> anyhow::Result<()> {
//!     std::fs::write(format!("shipped/{}", order.id), message.body())?;
//!     message.follow_up_json("shop.events", "parcel.sent", &order.id).await?;
//!     Ok(())
//! }
//!
//! # #[cfg(feature = "consumer")]
//! # async fn run() -> anyhow::Result<()> {
//! let rehop = Rehop::new("amqp://guest:guest@localhost", "queues: {orders: {retry: {delays: [5s, 1m]}}}")?;
//! rehop.consumer().queue(rehop.queue("orders")?.concurrency(8), ship).run().await?;
//! # Ok(())
//! # }
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `consumer` (default) | `Consumer` and its handlers |
//! | `rustls` (default) | `amqps://` addresses |
//! | `provision` | `Rehop::apply_missing` |
//! | `parking` | `Rehop::parking_lot` |
//! | `testing` | the module `testing` |

#[cfg(feature = "consumer")]
mod consumer;
mod entry;
mod error;
#[cfg(feature = "consumer")]
mod handler;
#[cfg(feature = "provision")]
mod start_up;
#[cfg(feature = "testing")]
pub mod testing;

pub use entry::Rehop;
pub use error::Error;
pub use rehop_broker::{
    Broker, Envelope, PublishError, SendError, Sender, Tls, TraceContext, lapin,
};
pub use rehop_core::{Failure, FailureRecord, ParkReason};
pub use rehop_model::{LoadError, Topology};
#[cfg(feature = "parking")]
pub use rehop_parking as parking;
#[cfg(feature = "provision")]
pub use rehop_provision as provision;
#[cfg(feature = "consumer")]
pub use {
    consumer::Consumer,
    handler::{BatchHandler, Handler, Layered, Routes},
    rehop_consumer::{
        Classify, Error as ConsumerError, Halt, Handle, HandlerError, Message, Queue, ResultExt,
        State, Treatment,
    },
};

/// What most applications import.
pub mod prelude {
    #[cfg(feature = "consumer")]
    pub use crate::{
        Classify, Consumer, Handler, HandlerError, Message, ResultExt, Routes, Treatment,
    };
    pub use crate::{Envelope, Rehop, Sender};
}
