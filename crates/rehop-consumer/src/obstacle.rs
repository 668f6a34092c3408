/// Why a nack is not known to be safe.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("a policy attaches the ladder, and another can outrank it")]
    ByPolicy,
    #[error("the retry loop is hand-written")]
    HandWritten,
    #[error("the user may not compare the queue's arguments")]
    MayNotDeclare,
    #[error("the user may not ask about \"{0}\"")]
    Hidden(String),
    #[error("the queue's arguments cannot be compared")]
    OtherArguments,
    #[error("the ladder's exchange \"{0}\" is not as rehop declares it; see `rehop plan`")]
    Changed(String),
    #[error("the queue's arguments do not name its ladder; see `rehop plan`")]
    Detached,
    #[error("{0} \"{1}\" does not exist; see `rehop plan`")]
    Missing(&'static str, String),
    /// A rung leads nowhere, so a copy is no safer than a nack.
    #[error(
        "the ladder's exchange \"{0}\" does not exist, so no retry would come back; see `rehop plan`"
    )]
    NoWayBack(String),
    #[error("the queue is gone")]
    Gone,
    #[error("the broker did not answer a look at the ladder")]
    NoAnswer,
    #[error("the ladder was last looked at before the message came")]
    Stale,
}
