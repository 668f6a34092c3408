//! Status, alerts, Prometheus metrics and a web console for rehop.
//!
//! A [`Monitor`] reads the work queues of a topology, or [discovers](Monitor::with_discovery) a
//! broker's ladders and error queues. Ask it once for a [`Status`], follow it with
//! [`Monitor::watch`], or put a [`Server`] in front of it.
//!
//! ```no_run
//! use rehop_broker::{Broker, management::Management};
//! use rehop_monitor::Monitor;
//! use rehop_model::Topology;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = Broker::new("amqp://guest:guest@localhost")?;
//! let management = Management::new(&broker, None)?;
//! let monitor = Monitor::new(&broker, &management, [Topology::load("rehop.yaml")?])?;
//! for alert in monitor.status().await.firing() {
//!     println!("{alert}");
//! }
//! # Ok(())
//! # }
//! ```

mod alerts;
mod discovery;
mod error;
#[cfg(test)]
mod fixture;
mod metrics;
mod monitor;
mod server;
mod shell;
mod status;
mod watch;
mod watched;

pub use alerts::prometheus_rules;
pub use error::Error;
pub use monitor::Monitor;
#[doc(hidden)]
pub use server::BoundedListener;
pub use server::{Grant, Listening, Server};
#[doc(hidden)]
pub use shell::shell_word;
pub use status::{
    Alert, AlertKind, AlertState, Discovered, FoundBy, QueueStatus, RungStatus, Severity, Status,
    VhostStatus,
};
pub use watch::Watch;

/// No lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
