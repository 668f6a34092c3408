//! Compare a topology with a live broker, and make the difference.
//!
//! `observe` reads the broker, `planner` makes every decision without I/O, and `execute` carries
//! the plan out over a `session`.

mod error;
mod execute;
mod names;
mod observe;
mod owner;
mod plan;
mod planner;
mod progress;
mod provisioner;
mod read;
mod session;

pub use error::{MigrationState, ProvisionError};
pub use plan::{
    ApplyReport, Conflict, Difference, NoteKind, Plan, PlanNote, PlanStep, QueueLoad, StepKind,
};
pub use progress::{ApplyProgress, MigrationPhase};
pub use provisioner::{PreparedApply, Provisioner};
pub use read::read_vhost;
