//! What rehop's crates ask of objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use crate::objects::{Arguments, Binding, Destination, Exchange, ObjectName, Objects, Policy};

#[doc(hidden)]
impl Objects {
    /// Every queue, exchange and user policy.
    pub fn names(&self) -> impl Iterator<Item = ObjectName> {
        let queues = self.queues.keys().cloned().map(ObjectName::Queue);
        let exchanges = self.exchanges.keys().cloned().map(ObjectName::Exchange);
        let policies = self.policies.keys().cloned().map(ObjectName::Policy);
        queues.chain(exchanges).chain(policies)
    }

    /// The arguments of a queue or exchange, or the definition of a user policy.
    pub fn arguments(&self, object: &ObjectName) -> Option<&Arguments> {
        Some(match object {
            ObjectName::Exchange(name) => &self.exchanges.get(name)?.arguments,
            ObjectName::Queue(name) => &self.queues.get(name)?.arguments,
            ObjectName::Policy(name) => &self.policies.get(name)?.definition,
        })
    }

    pub fn contains(&self, object: &ObjectName) -> bool {
        self.arguments(object).is_some()
    }
}

#[doc(hidden)]
impl ObjectName {
    /// The name, without the kind.
    pub fn name(&self) -> &str {
        let (Self::Exchange(name) | Self::Queue(name) | Self::Policy(name)) = self;
        name
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Exchange(_) => "exchange",
            Self::Queue(_) => "queue",
            Self::Policy(_) => "policy",
        }
    }
}

#[doc(hidden)]
impl Destination {
    pub fn name(&self) -> &str {
        let (Self::Queue(name) | Self::Exchange(name)) = self;
        name
    }

    pub fn object(&self) -> ObjectName {
        match self {
            Self::Queue(name) => ObjectName::Queue(name.clone()),
            Self::Exchange(name) => ObjectName::Exchange(name.clone()),
        }
    }
}

#[doc(hidden)]
impl Exchange {
    /// The type that it routes as. The delayed-message plugin's takes that from an argument.
    pub fn routing_type(&self) -> &str {
        match (self.kind.name(), text(&self.arguments, "x-delayed-type")) {
            ("x-delayed-message", Some(inner)) => inner,
            (own, _) => own,
        }
    }
}

#[doc(hidden)]
impl Binding {
    /// Whether a headers exchange compares its arguments that start with `x-` too.
    pub fn matches_x_headers(&self) -> bool {
        text(&self.arguments, "x-match").is_some_and(|mode| mode.ends_with("-with-x"))
    }
}

#[doc(hidden)]
impl Policy {
    pub fn federates(&self) -> bool {
        (self.definition.keys()).any(|key| key.starts_with("federation-upstream"))
    }
}

pub fn text<'a>(arguments: &'a Arguments, name: &str) -> Option<&'a str> {
    arguments.get(name)?.as_text()
}

pub fn bindings_from<'a>(
    bindings: &'a BTreeSet<Binding>,
    source: &str,
) -> impl Iterator<Item = &'a Binding> {
    let least = Binding::to_queue(source, "", "");
    (bindings.range(least..)).take_while(move |binding| binding.source == source)
}

pub(crate) fn names_starting_with<T>(
    objects: &BTreeMap<String, T>,
    prefix: String,
) -> impl Iterator<Item = &str> {
    objects
        .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded))
        .map(|(name, _)| name.as_str())
        .take_while(move |name| name.starts_with(&prefix))
}
