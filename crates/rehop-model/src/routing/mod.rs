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
    network::{ExchangeNode, Knowledge, Network, QueueNode, Routing, Target},
    probe::{Death, LAST_DEATH_SINCE, Probe},
    router::{Envelope, Router},
    trace::Trace,
    walk::Walk,
};
