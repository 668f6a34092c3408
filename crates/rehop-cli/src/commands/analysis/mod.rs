//! What can be said of a topology offline, and the ways to and from definitions files.

pub(super) mod check;
pub(super) mod export;
pub(super) mod graph;
pub(super) mod import;
mod inputs;
mod report;
pub(super) mod route;
