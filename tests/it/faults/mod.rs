//! Faults, permissions, and the harness that causes them.

mod chaos;
mod demo;
mod harness;
mod permissions;
mod services;
