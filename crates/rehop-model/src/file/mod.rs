//! From YAML files to the model, and from the model to broker objects.
//!
//! `input` makes text of files, `yaml` makes nodes of text, `syntax` makes types of nodes, and
//! `resolve` makes the `model` of those, while `expand` adds the objects that the model implies.

#[doc(hidden)]
pub mod arguments;
mod diagnostic;
mod expand;
pub(crate) mod input;
pub(crate) mod kubernetes;
pub(crate) mod limits;
mod loader;
pub(crate) mod location;
mod model;
mod node;
pub(crate) mod other_tools;
pub(crate) mod report;
mod resolve;
mod syntax;
#[cfg(test)]
mod tests;
mod unneeded;
mod variables;
mod yaml;

pub use diagnostic::{LoadError, Mistake};
pub use loader::Loader;
pub use location::Location;
pub use model::*;
#[cfg(feature = "schema")]
pub use syntax::json_schema;
pub use unneeded::Audience;
