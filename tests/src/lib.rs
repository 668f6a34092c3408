//! The harness for everything that needs a real broker.
//!
//! A test takes a [`Vhost`] of its own, and polls with [`eventually`] or [`until`]. One that must
//! kill, alarm or configure a broker takes a [`PrivateBroker`]; one that must break a connection
//! takes a [`Proxy`]. Everything here panics on failure, saying what it was doing.
//!
//! The broker is the one that `REHOP_TEST_URL` and `REHOP_TEST_MANAGEMENT_URL` name. Without them,
//! the first test starts one, which ends with the test process. `REHOP_TEST_RABBITMQ` names an
//! installation to start that one and private ones from.

#![allow(clippy::expect_used, clippy::print_stderr, clippy::unwrap_used)]

mod cli;
#[cfg(doctest)]
mod docs;
mod management;
mod messages;
mod poll;
mod private;
mod proxy;
mod server;
mod vhost;

pub use cli::{Cli, Finished, Running};
pub use management::Management;
pub use messages::{header, persistent, table, text};
pub use poll::{PATIENCE, eventually, eventually_within, until, within};
pub use private::PrivateBroker;
pub use proxy::Proxy;
pub use vhost::{User, Vhost};
pub use xtask::Port;

/// A Python that has the packages of the examples.
pub fn python() -> std::path::PathBuf {
    std::env::var_os("REHOP_TEST_PYTHON")
        .map(Into::into)
        .expect("set REHOP_TEST_PYTHON to a Python with pika, celery, fastapi, uvicorn, ruff and mypy, or run `cargo xtask test`")
}
