//! A RabbitMQ topology as data: rehop's file, the broker objects that it expands to, and how a
//! broker would route through them. Nothing here uses the network.
//!
//! ```
//! use rehop_model::Topology;
//!
//! let topology: Topology = "queues: {orders: {retry: {delays: [5s, 30s]}}}".parse()?;
//! assert!(topology.work_queue("orders").is_some());
//! assert!(topology.objects().queues.contains_key("orders.parked"));
//! # Ok::<(), rehop_model::LoadError>(())
//! ```
//!
//! [`Loader`] reads several files, and [`Definitions`] reads RabbitMQ's own export. [`Policies`]
//! says which policy applies to a queue, and [`Router`] where a message goes. The feature `schema`
//! adds the file format's JSON Schema.

// The tests' fixtures, which `rehop-check` shares, name this crate as that one does.
#[cfg(test)]
extern crate self as rehop_model;

mod definitions;
mod file;
#[cfg(test)]
mod fixture;
#[doc(hidden)]
pub mod flow;
#[doc(hidden)]
pub mod lookup;
mod mask;
#[doc(hidden)]
pub mod names;
pub mod objects;
#[doc(hidden)]
pub mod owner;
#[doc(hidden)]
pub mod parts;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod routing;
mod transient;

pub use definitions::{Definitions, VhostDefinitions};
#[doc(hidden)]
pub use definitions::{Entry, policy_fields};
#[cfg(feature = "schema")]
pub use file::json_schema;
pub use file::{
    Alerts, Attach, Delay, Escalation, LoadError, Loader, Location, Mistake, Scheduler, Topology,
    TriageAction, TriageMatch, TriageRule, WorkQueue,
};
#[doc(hidden)]
pub use file::{
    Allowance, Audience, Origin, Parent, Role, Service, TriageFault, TriageFaultKind, arguments,
    report::closest,
};
#[doc(hidden)]
pub use mask::Mask;
pub use policy::{
    DeadLetterStrategy, Overflow, Policies, PolicyChoice, QueueSettings, SetBy, Setting,
};
pub use routing::{Envelope, Router, Trace};
#[doc(hidden)]
pub use transient::without_transients;
