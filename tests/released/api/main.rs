//! Names every item of release 0.1.0, by its path and with its signature. It only has to compile.
//!
//! The modules were written from that release's rustdoc JSON. An error in one is a breaking
//! change: mend the library, and leave the module as it is. In each, `r` is the crate.

#![allow(dead_code, deprecated, unused_imports, clippy::all)]

use std::panic::{RefUnwindSafe, UnwindSafe};

#[rustfmt::skip] mod broker;
#[rustfmt::skip] mod consumer;
#[rustfmt::skip] mod core;
#[rustfmt::skip] mod monitor;
#[rustfmt::skip] mod parking;
#[rustfmt::skip] mod topology;

/// All five auto traits.
trait Auto: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Auto for T {}

fn is<T>(_: T) {}

fn send<T: Send>(future: T) -> T {
    future
}
