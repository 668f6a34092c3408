//! Reading nodes into types. Unlike serde, this goes on after a mistake.

use std::collections::HashMap;

use crate::file::{
    Location,
    node::{Content, Node},
    report::{Report, alternatives, closest, folded},
};

/// Words that people bring from other tools, each with keys that may be meant.
const SYNONYMS: &[(&[&str], &str)] = &[
    (&["routingkey", "bindingkey"], "key"),
    (&["routingkeys"], "keys"),
    (&["source", "from"], "exchange"),
    (&["args", "headers"], "arguments"),
    (&["headers"], "header"),
    (&["ttl", "xmessagettl"], "message_ttl"),
    (&["ttl"], "retention"),
    (&["ttl", "delay"], "after"),
    (&["dlx", "deadletterexchange"], "dead_letter"),
    (&["dlq", "parkinglot"], "parking"),
    (&["kind", "queuetype"], "type"),
    (&["retries"], "retry"),
    (&["retries", "maxretries", "maxattempts"], "attempts"),
    (&["multiplier"], "factor"),
];

/// A type that the file can hold.
pub(in crate::file) trait Read: Sized {
    /// `None` means that a mistake was reported.
    fn read(node: &Node, report: &mut Report) -> Option<Self>;
}

/// A value, and where it is written.
pub(in crate::file) struct At<T> {
    pub(in crate::file) value: T,
    pub(in crate::file) at: Location,
}

/// One key of a map.
#[derive(Default)]
pub(in crate::file) enum Field<T> {
    #[default]
    Absent,
    /// Written, but wrongly. That is reported, and nothing that follows from it should be.
    Unreadable,
    Given {
        key: Location,
        value: At<T>,
    },
}

/// A map from names to definitions. A name stays when its definition is unreadable.
pub(in crate::file) struct Named<T>(pub(in crate::file) Vec<(At<String>, Option<T>)>);

/// A value, or `false` for none.
pub(in crate::file) struct OrFalse<T>(pub(in crate::file) Option<T>);

/// A value, and its size as the limits count it.
pub(in crate::file) struct Measured<T> {
    pub(in crate::file) value: T,
    pub(in crate::file) size: usize,
}

/// Declares a map with fixed keys: the struct, its reader and its schema.
macro_rules! record {
    (
        $(#[$doc:meta])*
        $name:ident as $what:literal {
            $(required $(#[$required_doc:meta])* $required:ident: $required_type:ty,)*
            $(; $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty,)*)?
        }
    ) => {
        $(#[$doc])*
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
        #[derive(Default)]
        pub(in crate::file) struct $name {
            $($(#[$required_doc])* pub(in crate::file) $required: super::Field<$required_type>,)*
            $($(
                $(#[$optional_doc])*
                #[cfg_attr(feature = "schema", schemars(default))]
                pub(in crate::file) $optional: super::Field<$optional_type>,
            )*)?
        }

        impl super::read::Read for $name {
            fn read(node: &crate::file::node::Node, report: &mut crate::file::report::Report) -> Option<Self> {
                let keys = [$(stringify!($required),)* $($(stringify!($optional),)*)?].map(|key| key.trim_start_matches("r#"));
                let mut fields = super::read::fields(node, $what, keys, report)?.into_iter();
                Some(Self {
                    $($required: fields.next()?.required(stringify!($required), $what, node, report).read(report),)*
                    $($($optional: fields.next()?.read(report),)*)?
                })
            }
        }
    };
}

/// Declares a choice among fixed words.
macro_rules! words {
    ($name:ident($inner:ty) as $what:literal { $($word:literal => $value:expr,)* }) => {
        pub(in crate::file) struct $name(pub(in crate::file) $inner);

        impl super::read::Read for $name {
            fn read(node: &crate::file::node::Node, report: &mut crate::file::report::Report) -> Option<Self> {
                match super::read::word(node, $what, &[$($word),*], report)? {
                    $($word => Some(Self($value)),)*
                    _ => None,
                }
            }
        }

        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                super::read::or_variable(schemars::json_schema!({"enum": [$($word),*]}))
            }
        }
    };
}

impl At<&str> {
    pub(super) fn into_owned(self) -> At<String> {
        At {
            value: self.value.to_owned(),
            at: self.at,
        }
    }
}

impl<T> Field<T> {
    pub(in crate::file) fn get(&self) -> Option<&At<T>> {
        match self {
            Self::Given { value, .. } => Some(value),
            _ => None,
        }
    }

    pub(in crate::file) fn value(&self) -> Option<&T> {
        self.get().map(|given| &given.value)
    }

    /// Where the key is written.
    pub(in crate::file) fn key(&self) -> Option<&Location> {
        match self {
            Self::Given { key, .. } => Some(key),
            _ => None,
        }
    }

    pub(in crate::file) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// This field, or the other where this one is not written.
    pub(in crate::file) fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_absent() { other } else { self }
    }
}

impl<T> Field<OrFalse<T>> {
    /// The value, unless it is `false` or not there.
    pub(in crate::file) fn enabled(&self) -> Option<&T> {
        self.value()?.0.as_ref()
    }

    /// Where the key is written, unless its value is `false`.
    pub(in crate::file) fn enabled_key(&self) -> Option<&Location> {
        self.enabled().and(self.key())
    }
}

impl<T> Field<Vec<T>> {
    pub(in crate::file) fn items(&self) -> &[T] {
        self.value().map_or(&[], Vec::as_slice)
    }
}

impl<T> Field<Named<T>> {
    pub(in crate::file) fn named(&self) -> &[(At<String>, Option<T>)] {
        self.value().map_or(&[], |named| &named.0)
    }
}

impl Field<&Node> {
    pub(super) fn required(self, key: &str, what: &str, map: &Node, report: &mut Report) -> Self {
        if self.is_absent() {
            report.add(
                &map.at,
                format!("{what} needs `{key}`"),
                format!("add the key `{key}`"),
            );
        }
        self
    }

    pub(super) fn read<T: Read>(self, report: &mut Report) -> Field<T> {
        match self {
            Self::Absent => Field::Absent,
            Self::Unreadable => Field::Unreadable,
            Self::Given { key, value } => At::read(value.value, report)
                .map_or(Field::Unreadable, |value| Field::Given { key, value }),
        }
    }
}

/// Reports that the node is not what its place calls for.
pub(super) fn mismatch<T>(
    node: &Node,
    expected: &str,
    help: &str,
    report: &mut Report,
) -> Option<T> {
    match &node.content {
        Content::Faulty(fault) => report.add(&node.at, &fault.0, &fault.1),
        _ => report.add(
            &node.at,
            format!("expected {expected}, found {}", node.describe()),
            help,
        ),
    }
    None
}

/// The node's text. If it has none, reports what was expected.
pub(super) fn text<'a>(
    node: &'a Node,
    what: &str,
    help: &str,
    report: &mut Report,
) -> Option<&'a str> {
    node.text().or_else(|| mismatch(node, what, help, report))
}

/// A map's entries, each key once. No value is an empty map.
pub(super) fn entries<'a>(
    node: &'a Node,
    expected: &str,
    help: impl FnOnce() -> String,
    report: &mut Report,
) -> Option<Vec<(At<&'a str>, &'a Node)>> {
    let entries = match &node.content {
        Content::Map(entries) => &**entries,
        Content::Null => &[],
        _ => return mismatch(node, expected, &help(), report),
    };
    let mut first_uses = HashMap::with_capacity(entries.len());
    let unique = entries.iter().filter_map(|(key, value)| {
        let name = text(key, "a key", "put the key in quotes", report)?;
        if let Some(first) = first_uses.get(name) {
            report.add(
                &key.at,
                format!("`{name}` is written twice"),
                format!("the first is at {first}; merge the two, or remove one"),
            );
            return None;
        }
        first_uses.insert(name, &key.at);
        Some((
            At {
                value: name,
                at: key.at.clone(),
            },
            value,
        ))
    });
    Some(unique.collect())
}

/// The value of each of these keys. Any other key is a mistake.
pub(super) fn fields<'a, const N: usize>(
    node: &'a Node,
    what: &str,
    keys: [&str; N],
    report: &mut Report,
) -> Option<[Field<&'a Node>; N]> {
    let help = || {
        format!(
            "{what} is a map with the keys {}",
            alternatives(&keys).replace(" or ", " and ")
        )
    };
    let index = |name: &str| keys.iter().position(|key| *key == name);
    let mut fields = [const { Field::Absent }; N];
    for (key, value) in entries(node, what, help, report)? {
        if let Some(index) = index(key.value) {
            fields[index] = Field::Given {
                key: key.at,
                value: At {
                    value,
                    at: value.at.clone(),
                },
            };
            continue;
        }
        let message = format!("{what} has no key `{}`", key.value);
        let plain = folded(key.value);
        let synonyms = SYNONYMS
            .iter()
            .filter(|(words, _)| words.contains(&plain.as_str()));
        match synonyms
            .map(|(_, key)| *key)
            .chain(closest(key.value, keys))
            .find_map(index)
        {
            Some(meant) => {
                report.add(&key.at, message, format!("did you mean `{}`?", keys[meant]));
                if fields[meant].is_absent() {
                    fields[meant] = Field::Unreadable;
                }
            }
            None if key.value.starts_with("x-") && index("arguments").is_some() => {
                report.add(&key.at, message, "put it under `arguments`")
            }
            None if key.value.contains(':') => {
                report.add(&key.at, message, "put a space after the colon")
            }
            None => report.add(&key.at, message, help()),
        }
    }
    Some(fields)
}

pub(super) fn word<'a>(
    node: &'a Node,
    what: &str,
    words: &[&str],
    report: &mut Report,
) -> Option<&'a str> {
    let help = || format!("use {}", alternatives(words));
    let text = text(node, what, &help(), report)?;
    if !words.contains(&text) {
        report.unknown(
            &node.at,
            format!("{} is not {what}", node.describe()),
            text,
            words.iter().copied(),
            help(),
        );
        return None;
    }
    Some(text)
}

impl<T: Read> Read for At<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        Some(Self {
            value: T::read(node, report)?,
            at: node.at.clone(),
        })
    }
}

impl<T: Read> Read for Vec<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let items = match &node.content {
            Content::List(items) => &**items,
            Content::Null => &[],
            _ => {
                return mismatch(
                    node,
                    "a list",
                    "write `[a, b]`, or start each item's line with `- `",
                    report,
                );
            }
        };
        let read: Vec<_> = items
            .iter()
            .filter_map(|item| T::read(item, report))
            .collect();
        (items.is_empty() || !read.is_empty()).then_some(read)
    }
}

impl<T: Read> Read for Named<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let help =
            || "write each name as a key, as in `orders: {...}`, with no `- ` before it".to_owned();
        let entries = entries(node, "a map of names", help, report)?.into_iter();
        let named = entries.map(|(name, value)| (name.into_owned(), T::read(value, report)));
        Some(Self(named.collect()))
    }
}

impl<T: Read> Read for OrFalse<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match flag(node) {
            Some(false) => Some(Self(None)),
            _ => T::read(node, report).map(|value| Self(Some(value))),
        }
    }
}

impl<T: Read> Read for Measured<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        Some(Self {
            value: T::read(node, report)?,
            size: node.size,
        })
    }
}

/// A map, or `true` for one with every default.
pub(in crate::file) struct OrTrue<T>(pub(in crate::file) T);

impl<T: Read + Default> Read for OrTrue<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match flag(node) {
            Some(true) => Some(Self(T::default())),
            _ => T::read(node, report).map(Self),
        }
    }
}

/// True or false, also in the words of YAML 1.1.
pub(super) fn flag(node: &Node) -> Option<bool> {
    match node.text()?.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Any value may come from the environment.
#[cfg(feature = "schema")]
pub(super) fn or_variable(schema: schemars::Schema) -> schemars::Schema {
    schemars::json_schema!({"anyOf": [schema, {"type": "string", "pattern": r"\$\{"}]})
}
