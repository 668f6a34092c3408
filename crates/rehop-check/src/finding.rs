use std::fmt;

use rehop_core::text::{escape, truncate};
use rehop_model::{Location, objects::ObjectName};
use serde::{Serialize, Serializer, ser::SerializeStruct};

use crate::{Hop, Rule, Severity, rule::Draft};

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

impl Finding {
    pub(crate) fn new(rule: &'static Rule, draft: Draft, place: Option<&Location>) -> Self {
        let printable = |text: &str| escape(&truncate(text, MAX_TEXT_BYTES)).into_owned();
        Self {
            rule,
            object: draft.object,
            message: printable(&draft.message),
            help: printable(draft.help.as_deref().unwrap_or(rule.help)),
            path: draft.path,
            location: draft.location.or_else(|| place.cloned()),
        }
    }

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
