use std::{collections::BTreeMap, fmt, time::Duration};

use rehop_core::text::escape;

use crate::Location;

/// What to do with the parked messages that match.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TriageRule {
    /// Its name in reports, unique for its queue: the file's, or `rule N`.
    pub name: String,
    /// The messages that it takes.
    pub matches: TriageMatch,
    /// What it does with them.
    pub action: TriageAction,
    /// Those that the queue does not allow.
    #[doc(hidden)]
    pub faults: Vec<TriageFault>,
}

/// Why a rule will not do what it says.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct TriageFault {
    pub kind: TriageFaultKind,
    pub at: Location,
    /// Completes "the rule ...".
    pub message: String,
    pub help: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum TriageFaultKind {
    /// It cannot get the messages that it was written for.
    Broken,
    /// It may be meant.
    Suspect,
}

/// The filters of the `parked` commands. All that are given must hold; none matches every message.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TriageMatch {
    /// The message has one of these ids.
    pub ids: Vec<String>,
    /// Its error contains this text.
    pub error: Option<String>,
    /// Its error has this class.
    pub class: Option<String>,
    /// It was parked for this reason.
    pub reason: Option<String>,
    /// It is in this failure group.
    pub group: Option<String>,
    /// Its original routing key.
    pub key: Option<String>,
    /// It has each of these headers, with this value.
    pub headers: BTreeMap<String, String>,
    /// Its body is JSON, and has each of these values at its pointer.
    pub json: BTreeMap<String, String>,
    /// Its body contains this text.
    pub body: Option<String>,
    /// It was parked at most this long ago.
    pub since: Option<Duration>,
    /// It was parked at least this long ago.
    pub until: Option<Duration>,
    /// The most messages that the rule takes in one run.
    pub limit: Option<u32>,
}

/// What a triage rule does.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum TriageAction {
    /// Sends the message back to its work queue.
    #[non_exhaustive]
    Replay {
        /// The most replays of one message, at least 1.
        max: u32,
        /// How long the message stays parked first.
        after: Duration,
    },
    /// Deletes the message.
    #[non_exhaustive]
    Discard {
        /// Whether it is archived first.
        archive: bool,
    },
    /// Tells someone, and leaves the message parked.
    Escalate(Escalation),
}

/// Who is told about a message.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Escalation {
    /// This `http` or `https` URL, which may hold a secret.
    Webhook(String),
    /// This program, followed by its arguments. The list is never empty.
    Program(Vec<String>),
}

impl TriageRule {
    /// Why no rule of its queue may run: the place, the mistake and the way out, safe to print.
    #[doc(hidden)]
    pub fn fault(&self) -> Option<String> {
        let fault = (self.faults.iter()).find(|fault| fault.kind == TriageFaultKind::Broken)?;
        let text = format!("{}: it {}; {}", fault.at, fault.message, fault.help);
        Some(escape(&text).into_owned())
    }
}

impl TriageFaultKind {
    /// The rule of `check` that reports it.
    pub const fn rule(self) -> &'static str {
        match self {
            Self::Broken => "broken-triage-rule",
            Self::Suspect => "suspect-triage-rule",
        }
    }
}

impl fmt::Debug for Escalation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Webhook(_) => f.write_str("Webhook(..)"),
            Self::Program(words) => write!(f, "Program({:?}, ..)", words.first()),
        }
    }
}
