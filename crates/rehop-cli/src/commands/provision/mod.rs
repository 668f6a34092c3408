//! `plan` and `apply`.

pub(super) mod apply;
pub(super) mod plan;
mod progress;
mod record;
mod target;
