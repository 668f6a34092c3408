//! The middleware, the runner and `rehop consume`.

mod attempts;
mod awkward_messages;
mod batches;
mod cancels;
mod command;
mod follow_ups;
mod halt;
mod http;
mod languages;
mod large_messages;
mod limits;
mod logins;
mod logs;
mod nacks;
mod other_setups;
mod pacing;
mod parking;
mod programs;
mod recovery;
mod restarts;
mod services;
mod start_up;
mod support;
mod test_kit;
mod tls;
mod untrusted_headers;
