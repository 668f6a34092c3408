//! What the user can set for a replay.

use std::{str::FromStr, time::Duration};

use serde::Serialize;

/// What makes messages belong together, so that they must be handled in parked order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OrderBy {
    /// The same original routing key.
    RoutingKey,
    /// The same value of this header.
    Header(String),
}

#[derive(Debug, Clone)]
pub(super) struct Options {
    pub(super) rate: u32,
    pub(super) sample: bool,
    pub(super) max_failures: f64,
    pub(super) order_by: Option<OrderBy>,
    pub(super) max_p95: Option<Duration>,
    pub(super) outcome_timeout: Duration,
    pub(super) settle: Duration,
    pub(super) pass: Duration,
    /// The most copies that wait for their confirms.
    pub(super) window: u64,
    /// A message that leaves a rung meanwhile has gone where it was to be sent.
    pub(super) empties_itself: bool,
}

/// `routing-key`, or a header's name, with or without `header:` before it.
impl FromStr for OrderBy {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "routing-key" | "routing_key" => Self::RoutingKey,
            name => Self::Header(name.strip_prefix("header:").unwrap_or(name).to_owned()),
        })
    }
}
