//! Development tasks: brokers, tests and the demo.
//!
//! The integration tests use this library to start brokers of their own.

#![allow(clippy::print_stderr, clippy::print_stdout)]

mod apt;
mod bench;
pub mod broker;
mod cache;
mod cleanup;
mod package;
mod port;
mod process;
mod release;
mod semver;
mod tasks;
mod tools;
mod workspace;

pub use port::Port;
pub use process::last_lines;
pub use release::released_cli;
pub use tasks::run;
