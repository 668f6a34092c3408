use rehop_model::{
    Location, SetBy,
    flow::{Edge, Flow},
    objects::ObjectName,
};

use crate::path::{Hop, path};

/// A finding as a rule words it.
#[derive(Debug)]
pub(crate) struct Draft {
    pub(crate) object: ObjectName,
    /// It is about a policy's effect on objects that the rule has already found to be of concern.
    pub(crate) for_others: bool,
    pub(crate) location: Option<Location>,
    /// The operator policy that is to blame, against which the usual advice is of no use.
    pub(crate) operator_policy: Option<String>,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
    pub(crate) path: Vec<Hop>,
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

    pub(crate) fn for_others(mut self) -> Self {
        self.for_others = true;
        self
    }

    pub(crate) fn at(mut self, location: &Location) -> Self {
        self.location = Some(location.clone());
        self
    }

    /// Replaces the rule's general advice, where there is something better to say.
    pub(crate) fn help(mut self, help: impl Into<Option<String>>) -> Self {
        self.help = help.into();
        self
    }

    /// Says what set the value that is at fault.
    pub(crate) fn caused_by(mut self, set_by: SetBy<'_>) -> Self {
        self.operator_policy = match set_by {
            SetBy::OperatorPolicy(name) => Some(name.to_owned()),
            _ => None,
        };
        self
    }

    pub(crate) fn path(self, flow: &Flow<'_, '_>, edges: &[&Edge], end: Option<usize>) -> Self {
        let path = path(flow, edges, end);
        Self { path, ..self }
    }
}
