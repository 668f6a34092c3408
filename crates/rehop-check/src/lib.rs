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

mod checker;
mod export;
mod finding;
#[cfg(test)]
#[path = "../../rehop-model/src/fixture.rs"]
mod fixture;
mod graph;
mod listing;
mod path;
mod rule;
mod rules;

pub use checker::Checker;
pub use export::Export;
pub use finding::Finding;
pub use graph::Graph;
pub use path::Hop;
pub use rule::{Rule, Severity};
