//! Inspect, replay, archive and triage parked RabbitMQ messages.
//!
//! The parking lot is an ordinary queue, and there is no database beside it. Looking takes every
//! message unacked and hands all of them back, so that nothing is lost or reordered. A message
//! leaves the lot only after the broker has confirmed its copy, or its archive is on disk.
//!
//! ```no_run
//! use rehop_broker::Broker;
//! use rehop_parking::{AuditLog, Filter, Lot, ParkingLot};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let lot = ParkingLot::new(Broker::new("amqp://guest:guest@localhost")?, Lot::of("orders"));
//! let mut filter = Filter::default();
//! filter.class = Some("Timeout".into());
//!
//! let preview = lot.preview(&filter).await?;
//! println!("{} of {} would move", preview.matched, preview.depth);
//!
//! let audit = AuditLog::new("audit.jsonl").note("fixed by 4f2a9c1");
//! let report = lot.replay(&preview, &audit).rate(50).run().await?;
//! assert!(report.passed());
//! # Ok(())
//! # }
//! ```

mod access;
mod archive;
mod audit;
mod discard;
mod error;
mod filter;
mod formats;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod group;
#[doc(hidden)]
pub mod hook;
mod import;
mod local;
mod look;
mod lot;
mod mask;
mod message;
mod origin;
mod prefix;
mod replay;
mod rungs;
mod selection;
mod snapshot;
mod spool;
mod triage;

pub use audit::AuditLog;
#[doc(hidden)]
pub use audit::{AuditRun, AuditRuns};
pub use discard::{DiscardReport, Keep};
pub use error::{ArchiveFault, Error};
pub use filter::Filter;
pub use group::{Group, Groups};
pub use import::{Import, ImportReport};
pub use local::state_folder;
pub use look::Listing;
pub use lot::{Lot, ParkingLot, Place};
pub use message::{Body, Decoded, Details, HistoryEntry, ParkedBy, ParkedMessage, Summary};
#[doc(inline)]
pub use rehop_core::group::GroupId;
pub use replay::{
    Check, CheckName, Evidence, OrderBy, Phase, Progress, Replay, ReplayEvent, ReplayReport,
    Sample, SampleOutcome, Stop, Transform, Verdict,
};
pub use selection::{Preview, Selection};
pub use triage::{RuleReport, Triage, TriageReport};
#[doc(hidden)]
pub use {
    lot::Activity,
    replay::Change,
    snapshot::{Page, Snapshot},
};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
