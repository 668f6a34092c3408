//! The parking lot: looking, replaying, archiving and triage.

mod archive;
mod audit;
mod awkward;
mod destinations;
mod docs;
mod edits;
mod faults;
mod foreign;
mod frameworks;
mod groups;
mod limits;
mod locks;
mod look;
mod masks;
mod operator;
mod origins;
mod replay;
mod retry_now;
mod scale;
mod side_by_side;
mod signals;
mod slow_link;
mod support;
mod triage;
mod unsafe_looks;
