//! Everything that needs a real broker, in one binary.

#![allow(
    clippy::expect_used,
    clippy::print_stdout,
    clippy::unwrap_used,
    reason = "a test's helpers fail by panicking"
)]

mod analysis;
mod consumer;
mod delays;
mod deploy;
mod faults;
mod generator;
mod monitor;
mod parking;
mod provision;
mod released;
