//! The parking lot: looking, replaying, archiving and triage.

mod archive;
mod awkward;
mod destinations;
mod docs;
mod faults;
mod foreign;
mod frameworks;
mod groups;
mod limits;
mod locks;
mod look;
mod operator;
mod origins;
mod replay;
mod scale;
mod signals;
mod slow_link;
mod support;
mod triage;
mod unsafe_looks;
