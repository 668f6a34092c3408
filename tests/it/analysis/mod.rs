//! The routing model, the rules, import and export, held against a real broker.

mod convert;
mod model;
mod random;
mod strangers;
mod versions;
