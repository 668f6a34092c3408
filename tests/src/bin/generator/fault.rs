//! The ways in which a seed can fail.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// A confirmed message is nowhere.
    Lost,
    /// It is only in a holding queue.
    Stranded,
    /// It is in a queue that its route does not lead to.
    Misrouted,
    Altered,
    Duplicated,
    /// A probe arrives elsewhere than before.
    Routing,
    /// A look succeeded, and missed messages.
    Hidden,
    /// A command neither refused before its first step nor did its job.
    Unfinished,
    /// The generator could not do its own part.
    Harness,
}

#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) kind: Kind,
    pub(crate) detail: String,
}

impl Kind {
    pub(crate) fn because(self, detail: impl Into<String>) -> Fault {
        Fault {
            kind: self,
            detail: detail.into(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
