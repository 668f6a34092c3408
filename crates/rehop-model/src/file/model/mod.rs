//! What the files mean, with every default filled in and every reference followed.

mod alerts;
mod origin;
mod owners;
mod service;
mod timer;
mod topology;
mod triage;
mod work_queue;

pub use alerts::Alerts;
pub use origin::{Allowance, Origin, Parent, Role};
pub use service::Service;
pub use timer::{Delay, Scheduler};
pub use topology::Topology;
pub use triage::{Escalation, TriageAction, TriageMatch, TriageRule};
pub use triage::{TriageFault, TriageFaultKind};
pub use work_queue::{Attach, WorkQueue};
