//! The values that rehop's crates share: retry and halt policies, the names of a ladder, `x-death`
//! entries, failure records and their groups. Nothing here touches a network or reads a clock.
//!
//! ```
//! use std::time::Duration;
//! use rehop_core::{Names, RetryPolicy};
//!
//! let policy = RetryPolicy::new([Duration::from_secs(5), Duration::from_secs(30)])?;
//! assert_eq!(policy.attempts(), 3);
//!
//! let names = Names::of("orders");
//! let rungs: Vec<_> = policy.rungs().map(|rung| names.rung_queue(rung)).collect();
//! assert_eq!(rungs, ["orders.retry.1.5s", "orders.retry.2.30s"]);
//! # Ok::<(), rehop_core::PolicyError>(())
//! ```

mod death;
mod decision;
mod detour;
#[doc(hidden)]
pub mod duration;
#[doc(hidden)]
pub mod encoding;
#[doc(hidden)]
pub mod filter;
#[doc(hidden)]
pub mod group;
mod halt;
#[doc(hidden)]
pub mod headers;
mod journey;
#[doc(hidden)]
pub mod json;
mod names;
#[doc(hidden)]
pub mod order;
mod policy;
mod receipt;
mod record;
mod rewrite;
mod route;
mod safety;
pub mod schedule;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod trace;
mod version;

pub use death::{Death, DeathReason};
pub use halt::{HaltCount, HaltPolicy, HaltPolicyError, Share};
pub use names::Names;
pub use policy::{PolicyError, RetryPolicy, Rung};
pub use record::{Failure, FailureRecord, ParkReason};
pub use route::Route;
pub use version::{BrokerVersion, VersionError};

// Hidden items are for rehop's other crates, and may change in any release.
#[doc(hidden)]
pub use {
    decision::{Decider, FailureKind, Move},
    halt::HaltWindow,
    journey::Journey,
    names::MAX_NAME_BYTES,
    policy::LadderKind,
    receipt::{Receipt, ReceiptOutcome, ReplayMark},
    safety::Safety,
};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
