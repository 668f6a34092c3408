//! The limits that keep a hostile or runaway file from taking the machine. The docs state each.

/// Bytes in all files together.
pub(crate) const INPUT_BYTES: usize = 16 << 20;
/// Files in one load.
pub(super) const FILES: usize = 10_000;
/// Lists and maps inside each other.
pub(super) const DEPTH: usize = 32;
/// Bytes once aliases, variables and defaults are filled in.
pub(super) const EXPANDED_BYTES: usize = 64 << 20;
/// What each value adds to [`EXPANDED_BYTES`] besides its text.
pub(super) const VALUE_BYTES: usize = 32;
/// Exchanges, queues, policies and bindings, generated ones included.
pub(super) const OBJECTS: usize = 500_000;
/// Mistakes reported in one run.
pub(crate) const MISTAKES: usize = 1_000;
