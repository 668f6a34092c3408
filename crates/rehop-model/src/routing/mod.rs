//! A model of the broker's routing and dead-lettering.

mod cause;
mod headers;
mod keys;
mod network;
mod probe;
mod router;
mod trace;
mod walk;

pub use self::{
    cause::Cause,
    keys::{Key, MatchMode},
    network::{ExchangeNode, Knowledge, Network, QueueNode, Routing, Target, is_built_in},
    probe::{Death, LAST_DEATH_SINCE, Probe},
    walk::Walk,
};
pub use self::{
    router::{Envelope, Router},
    trace::Trace,
};
