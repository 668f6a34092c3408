use std::collections::BTreeSet;

/// What one owner's files say that a broker user does.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct Service {
    pub user: String,
    pub owner: Option<String>,
    /// Queues.
    pub consumes: BTreeSet<String>,
    /// Exchanges, delays and schedulers.
    pub publishes: BTreeSet<String>,
    /// Queues.
    pub operates: BTreeSet<String>,
}

impl Service {
    /// What permissions call the default exchange.
    pub const DEFAULT_EXCHANGE: &str = "amq.default";
}
