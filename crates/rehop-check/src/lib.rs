//! Finds the ways in which a RabbitMQ topology could lose a message. Nothing here uses the network.
//!
//! ```
//! use rehop_check::Checker;
//! use rehop_model::Topology;
//!
//! let topology: Topology = "queues: {orders: {retry: {delays: [5s, 30s]}}}".parse()?;
//! assert!(Checker::new(Checker::DEFAULT_VERSION).topology(&topology).is_empty());
//! # Ok::<(), rehop_model::LoadError>(())
//! ```
//!
//! [`Rule::all`] lists what is looked for. [`Graph`] draws a topology, and [`Export`] writes a
//! vhost's objects as a topology file.

mod check;
mod export;
#[cfg(test)]
mod fixture;
mod flow;
mod graph;
mod listing;
mod rules;

pub use check::{Checker, Finding, Rule, Severity};
pub use export::Export;
#[doc(hidden)]
pub use flow::DeadLetterRoute;
pub use flow::Hop;
pub use graph::Graph;
