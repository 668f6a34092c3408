//! What can be said of a topology offline: routes, rules, graphs, import and export.

mod check;
mod definitions;
mod export;
#[cfg(test)]
mod fixture;
mod flow;
mod graph;
mod listing;
mod parts;
mod policy;
mod routing;
mod rules;

pub use check::{Checker, Finding, Rule, Severity};
pub use definitions::{Definitions, VhostDefinitions};
pub use export::Export;
#[cfg(feature = "live")]
pub(crate) use flow::DeadLetterRoute;
pub use flow::Hop;
pub use graph::Graph;
pub use policy::{
    DeadLetterStrategy, Overflow, Policies, PolicyChoice, QueueSettings, SetBy, Setting,
};
pub use routing::{Envelope, Router, Trace};
