//! The outcomes that a program or a service can name.

use rehop_core::FailureKind;

use crate::{HandlerError, handling::Outcome};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Named {
    Ack,
    Retry,
    Park,
    Discard,
}

impl Named {
    pub(super) fn parse(name: &str) -> Option<Self> {
        serde_json::from_value(name.trim().to_ascii_lowercase().into()).ok()
    }

    pub(super) fn outcome(self, error: impl FnOnce() -> HandlerError) -> Outcome {
        Err(match self {
            Self::Ack => return Ok(()),
            Self::Retry => error(),
            Self::Park => HandlerError::permanent(error()),
            Self::Discard => HandlerError::discard(error()),
        })
    }
}

/// One that is retried.
pub(super) fn failure(class: &str, text: &str) -> HandlerError {
    HandlerError::new(FailureKind::Transient, class, text)
}
