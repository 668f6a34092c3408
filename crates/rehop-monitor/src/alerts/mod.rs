//! Alerts. `condition` defines each one once, for both `active` and the Prometheus `rules`.

mod active;
mod condition;
mod rules;

pub(crate) use self::active::ActiveAlerts;
pub use self::rules::prometheus_rules;
use crate::status::{Alert, AlertKind, AlertState, Severity};
