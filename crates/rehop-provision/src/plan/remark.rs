//! What a plan says besides its steps.

use std::fmt;

use rehop_core::text::escape;
use rehop_model::objects::ObjectName;
use serde::Serialize;

use super::Difference;

/// A reason why an apply changes nothing.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Conflict {
    /// The object that it is about.
    pub object: ObjectName,
    /// The work queue or timer that the object is a part of, or its own name.
    pub group: String,
    /// What is wrong, as a sentence that names the object.
    pub message: String,
    /// What the broker has otherwise than the topology, where that is the trouble.
    pub differences: Vec<Difference>,
    /// The way out.
    pub help: String,
    /// The rule of `check` that found it, if one did.
    pub rule: Option<&'static str>,
}

/// Something worth knowing, which stops nothing.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PlanNote {
    /// What it is about.
    pub kind: NoteKind,
    /// The work queue, timer or object that it concerns, if it concerns just one.
    pub group: Option<String>,
    /// The note.
    pub message: String,
    /// The rule of `check` that found it, if one did.
    pub rule: Option<&'static str>,
}

/// The kinds of [`PlanNote`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoteKind {
    /// The broker has something that the topology lacks: a binding to one of its queues or
    /// exchanges, or an object with its owner's mark.
    Extra,
    /// Something stays for now, because it is or may be in use.
    Kept,
    /// Something could not be seen without the management API.
    Unseen,
    /// A risk.
    Warning,
    /// A user's permissions are not those that `services` gives it. An apply does not set them.
    Permissions,
}

impl PlanNote {
    pub(crate) fn new(kind: NoteKind, group: Option<&str>, message: String) -> Self {
        Self {
            kind,
            group: group.map(str::to_owned),
            message,
            rule: None,
        }
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&escape(&self.message))?;
        for difference in &self.differences {
            write!(f, " ({difference})")?;
        }
        Ok(())
    }
}

impl fmt::Display for PlanNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&escape(&self.message))?;
        self.rule.map_or(Ok(()), |rule| write!(f, " [{rule}]"))
    }
}
