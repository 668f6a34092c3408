//! What a rule is, what it can look at, and what it gives back.

mod context;
mod draft;

use std::fmt;

use serde::Serialize;

pub(crate) use self::{
    context::{Allowed, Context, Source},
    draft::Draft,
};

/// One kind of fault that [`Checker`](crate::Checker) looks for.
pub struct Rule {
    pub(crate) name: &'static str,
    pub(crate) severity: Severity,
    pub(crate) summary: &'static str,
    pub(crate) explanation: &'static str,
    pub(crate) help: &'static str,
    pub(crate) find: fn(&Context<'_, '_>) -> Vec<Draft>,
}

/// How sure a rule is that something is wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// It may be meant.
    Warning,
    /// It loses messages, or the broker refuses it.
    Error,
}

impl Rule {
    /// Its name, as it is written in `allow`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The severity of its findings.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// What it finds, in one sentence.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// What the broker does in that case, and why it matters. It is Markdown.
    pub fn explanation(&self) -> &'static str {
        self.explanation
    }

    /// What to do about it, in general.
    pub fn help(&self) -> &'static str {
        self.help
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Rule {}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}
