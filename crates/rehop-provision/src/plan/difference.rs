use std::{collections::BTreeSet, fmt};

use rehop_core::text::escape;
use rehop_model::{
    objects::{Arguments, Exchange, OWNER_ARGUMENT, Policy, Queue, Value},
    owner,
};
use serde::Serialize;

/// One property or argument that the broker and the topology disagree on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// `type`, `durable` and the like, an argument's name, or a policy's key.
    pub property: String,
    /// Its value on the broker, if it is set there.
    pub broker: Option<Value>,
    /// Its value in the topology, if it is set there.
    pub file: Option<Value>,
}

/// An object as named values, which is how it is compared. Owner marks are not compared.
pub(crate) trait Properties: PartialEq {
    fn fixed(&self) -> Vec<(&'static str, Value)>;

    fn arguments(&self) -> &Arguments;

    fn property(&self, name: &str) -> Option<Value> {
        let fixed = self.fixed().into_iter().find(|(known, _)| *known == name);
        fixed
            .map(|(_, value)| value)
            .or_else(|| self.arguments().get(name).cloned())
    }

    fn differences_on(&self, broker: &Self) -> Vec<Difference> {
        if self == broker {
            return Vec::new();
        }
        let fixed = (broker.fixed().into_iter().zip(self.fixed()))
            .map(|((name, broker), (_, file))| (name, Some(broker), Some(file)));
        let (theirs, ours) = (broker.arguments(), self.arguments());
        let names: BTreeSet<&str> = theirs
            .keys()
            .chain(ours.keys())
            .map(String::as_str)
            .collect();
        let arguments = names
            .into_iter()
            .filter(|name| *name != OWNER_ARGUMENT)
            .map(|name| (name, theirs.get(name).cloned(), ours.get(name).cloned()));
        let differing = (fixed.chain(arguments)).filter(|(_, broker, file)| broker != file);
        differing
            .map(|(property, broker, file)| Difference {
                property: property.to_owned(),
                broker,
                file,
            })
            .collect()
    }
}

impl Properties for Queue {
    fn fixed(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("type", self.kind.name().into()),
            ("durable", self.durable.into()),
            ("auto_delete", self.auto_delete.into()),
        ]
    }

    fn arguments(&self) -> &Arguments {
        &self.arguments
    }
}

impl Properties for Exchange {
    fn fixed(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("type", self.kind.name().into()),
            ("durable", self.durable.into()),
            ("auto_delete", self.auto_delete.into()),
            ("internal", self.internal.into()),
        ]
    }

    fn arguments(&self) -> &Arguments {
        &self.arguments
    }
}

impl Properties for Policy {
    fn fixed(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("pattern", owner::unmarked_policy(self).pattern.into()),
            ("apply_to", super::wording::apply_to(self).into()),
            ("priority", self.priority.into()),
        ]
    }

    fn arguments(&self) -> &Arguments {
        &self.definition
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = |value: &Option<Value>| {
            value
                .as_ref()
                .map_or("not set".to_owned(), Value::to_string)
        };
        let (broker, file) = (side(&self.broker), side(&self.file));
        let line = format!(
            "{}: {broker} on the broker, {file} in the file",
            self.property
        );
        f.write_str(&escape(&line))
    }
}
