//! The middleware, the runner and `rehop consume`.

mod attempts;
mod awkward_messages;
mod cancels;
mod command;
mod halt;
mod languages;
mod large_messages;
mod limits;
mod logins;
mod nacks;
mod other_setups;
mod parking;
mod recovery;
mod restarts;
mod support;
mod tls;
mod untrusted_headers;
