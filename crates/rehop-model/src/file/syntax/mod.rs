//! The file as it is written. These types drive both the reader and the JSON Schema.

#[macro_use]
mod read;
mod document;
mod handling;
mod queue;
mod raw;
mod scalars;
#[cfg(feature = "schema")]
mod schema;

pub(super) use document::*;
pub(super) use handling::*;
pub(super) use queue::*;
pub(super) use raw::RawArguments;
pub(super) use read::{At, Field, Named, OrFalse, OrTrue};
pub(super) use scalars::{Flag, Percentage, Text, Time};
#[cfg(feature = "schema")]
pub use schema::json_schema;
