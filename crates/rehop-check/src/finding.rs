use std::fmt;

use rehop_core::text::{escape, truncate};
use rehop_model::{Location, SetBy, objects::ObjectName};
use serde::{Serialize, Serializer, ser::SerializeStruct};

use super::{Rule, Severity};
use crate::Hop;

const MAX_TEXT_BYTES: usize = 2_000;

/// One fault of one object. Its texts are safe to print, and it displays as one line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    rule: &'static Rule,
    object: ObjectName,
    message: String,
    help: String,
    path: Vec<Hop>,
    location: Option<Location>,
}

/// A finding as a rule words it.
#[derive(Debug)]
pub(crate) struct Draft {
    pub(super) object: ObjectName,
    /// It is about a policy's effect on objects that the rule has already found to be of concern.
    pub(super) for_others: bool,
    pub(super) location: Option<Location>,
    /// The operator policy that is to blame, against which the usual advice is of no use.
    pub(super) operator_policy: Option<String>,
    message: String,
    help: Option<String>,
    path: Vec<Hop>,
}

impl Finding {
    /// The rule that found it.
    pub fn rule(&self) -> &'static Rule {
        self.rule
    }

    /// Its rule's severity.
    pub fn severity(&self) -> Severity {
        self.rule.severity
    }

    /// The object for which the rule can be allowed.
    pub fn object(&self) -> &ObjectName {
        &self.object
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it.
    pub fn help(&self) -> &str {
        &self.help
    }

    /// The way that a message takes to the fault. Empty where the fault is not on a route.
    pub fn path(&self) -> &[Hop] {
        &self.path
    }

    /// Where a file has the object. One that is only on the broker has no place.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }
}

impl Draft {
    pub(crate) fn new(object: ObjectName, message: String) -> Self {
        Self {
            object,
            for_others: false,
            location: None,
            operator_policy: None,
            message,
            help: None,
            path: Vec::new(),
        }
    }

    pub(crate) fn queue(name: &str, message: String) -> Self {
        Self::new(ObjectName::Queue(name.to_owned()), message)
    }

    pub(crate) fn exchange(name: &str, message: String) -> Self {
        Self::new(ObjectName::Exchange(name.to_owned()), message)
    }

    pub(crate) fn policy(name: &str, message: String) -> Self {
        Self::new(ObjectName::Policy(name.to_owned()), message)
    }

    pub(crate) fn for_others(self) -> Self {
        Self {
            for_others: true,
            ..self
        }
    }

    pub(crate) fn at(self, location: &Location) -> Self {
        Self {
            location: Some(location.clone()),
            ..self
        }
    }

    /// Replaces the rule's general advice, where there is something better to say.
    pub(crate) fn help(self, help: impl Into<Option<String>>) -> Self {
        Self {
            help: help.into(),
            ..self
        }
    }

    /// Says what set the value that is at fault.
    pub(crate) fn caused_by(self, set_by: SetBy<'_>) -> Self {
        let operator_policy = match set_by {
            SetBy::OperatorPolicy(name) => Some(name.to_owned()),
            _ => None,
        };
        Self {
            operator_policy,
            ..self
        }
    }

    pub(crate) fn path(self, path: Vec<Hop>) -> Self {
        Self { path, ..self }
    }

    pub(super) fn finish(self, rule: &'static Rule, place: Option<&Location>) -> Finding {
        let printable = |text: &str| escape(&truncate(text, MAX_TEXT_BYTES)).into_owned();
        Finding {
            rule,
            object: self.object,
            message: printable(&self.message),
            help: printable(self.help.as_deref().unwrap_or(rule.help)),
            path: self.path,
            location: self.location.or_else(|| place.cloned()),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}[{}]: {}",
            self.severity(),
            self.rule.name,
            self.message
        )
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Finding", 9)?;
        fields.serialize_field("severity", &self.severity())?;
        fields.serialize_field("rule", self.rule.name)?;
        fields.serialize_field("object", &self.object)?;
        fields.serialize_field("message", &self.message)?;
        fields.serialize_field("help", &self.help)?;
        fields.serialize_field("path", &self.path)?;
        fields.serialize_field("file", &self.location().map(Location::file))?;
        fields.serialize_field("line", &self.location().map(Location::line))?;
        fields.serialize_field("column", &self.location().map(Location::column))?;
        fields.end()
    }
}
