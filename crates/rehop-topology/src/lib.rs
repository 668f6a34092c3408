//! Load, check, plan and apply a RabbitMQ topology with retry ladders.
//!
//! ```
//! use rehop_topology::{Checker, Topology};
//!
//! let topology: Topology = "queues: {orders: {retry: {delays: [5s, 30s]}}}".parse()?;
//! assert!(topology.objects().queues.contains_key("orders.parked"));
//! assert!(Checker::new(Checker::DEFAULT_VERSION).topology(&topology).is_empty());
//! # Ok::<(), rehop_topology::LoadError>(())
//! ```
//!
//! [`Loader`] reads several files. With the feature `live`, `Provisioner` plans and applies.
//!
//! This crate only gathers three others: `rehop-model`, `rehop-check` and, with `live`,
//! `rehop-provision`. The types are the same under either name.

#[cfg(feature = "live")]
#[doc(inline)]
pub use rehop_broker::management::read_vhost;
#[doc(inline)]
pub use rehop_check::{Checker, Export, Finding, Graph, Hop, Rule, Severity};
#[cfg(feature = "schema")]
#[doc(inline)]
pub use rehop_model::json_schema;
#[doc(inline)]
pub use rehop_model::{
    Alerts, Attach, DeadLetterStrategy, Definitions, Delay, Envelope, Escalation, LoadError,
    Loader, Location, Mistake, Overflow, Policies, PolicyChoice, QueueSettings, Router, Scheduler,
    SetBy, Setting, Topology, Trace, TriageAction, TriageMatch, TriageRule, VhostDefinitions,
    WorkQueue,
};
#[cfg(feature = "live")]
#[doc(inline)]
pub use rehop_provision::{
    ApplyProgress, ApplyReport, Conflict, Difference, MigrationPhase, MigrationState, NoteKind,
    Plan, PlanNote, PlanStep, PreparedApply, ProvisionError, Provisioner, QueueLoad, StepKind,
};
#[cfg(feature = "live")]
#[doc(hidden)]
pub use rehop_provision::{PermissionState, UserPermissions};

/// What a vhost holds, in the broker's own terms.
///
/// A topology file, a definitions file and a live broker all become [`Objects`](objects::Objects).
pub mod objects {
    #[doc(inline)]
    pub use rehop_model::objects::{
        ApplyTo, Arguments, Binding, Destination, Exchange, ExchangeKind, Float, ObjectName,
        Objects, Policy, Queue, QueueKind, Value,
    };
}

#[cfg(all(doctest, feature = "live"))]
#[doc = include_str!("../../../docs/file-format.md")]
#[doc = include_str!("../../../docs/delays.md")]
struct TheExamplesInTheDocsCompile;
