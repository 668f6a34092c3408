//! `plan`, `apply` and `permissions`.

pub(super) mod apply;
mod markdown;
pub(super) mod permissions;
pub(super) mod plan;
mod progress;
mod record;
mod target;
