//! Compares a RabbitMQ topology with a live broker, and makes the difference.
//!
//! ```no_run
//! use rehop_broker::Broker;
//! use rehop_model::Topology;
//! use rehop_provision::Provisioner;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let topology: Topology = "queues: {orders: {retry: {delays: [5s, 30s]}}}".parse()?;
//! let provisioner = Provisioner::new(Broker::new("amqp://guest:guest@localhost")?);
//! if provisioner.plan(&topology).await?.has_drift() {
//!     provisioner.apply(&topology).await?;
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A [`Plan`] is a value: it holds every step, and every conflict that would stop an apply.

// `observe` reads the broker, `planner` makes every decision without I/O, and `execute` carries
// the plan out over a `session`.
mod error;
mod execute;
mod observe;
mod permissions;
mod plan;
mod planner;
mod progress;
mod provisioner;
mod session;

use error::Result;
pub use error::{MigrationState, ProvisionError};
#[doc(hidden)]
pub use permissions::{PermissionState, UserPermissions};
pub use plan::{
    ApplyReport, Conflict, Difference, NoteKind, Plan, PlanNote, PlanStep, QueueLoad, StepKind,
};
pub use progress::{ApplyProgress, MigrationPhase};
pub use provisioner::{PreparedApply, Provisioner};
