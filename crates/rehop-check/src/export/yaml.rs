//! YAML as a person would write it: short things on one line, and quotes only where needed.

use std::{fmt::Write, time::Duration};

use rehop_core::{duration, text::escape};
use rehop_model::objects::{Arguments, Value};

const WIDTH: usize = 100;
/// What some YAML reader takes for a boolean or for null, in any case.
const RESERVED: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

#[derive(Debug, Clone)]
pub(super) enum Yaml {
    /// As it is written, with its quotes.
    Scalar(String),
    List(Vec<Yaml>),
    Map(Map),
}

/// Keys in the order in which they were set.
#[derive(Debug, Clone, Default)]
pub(super) struct Map(Vec<(String, Yaml)>);

impl Map {
    pub(super) fn set(&mut self, key: &str, value: impl Into<Yaml>) {
        self.0.push((text(key), value.into()));
    }

    pub(super) fn set_if(&mut self, wanted: bool, key: &str, value: impl Into<Yaml>) {
        if wanted {
            self.set(key, value);
        }
    }

    /// Sets a list or a map, unless it is empty.
    pub(super) fn set_filled(&mut self, key: &str, value: impl Into<Yaml>) {
        let value = value.into();
        self.set_if(!value.is_empty(), key, value);
    }

    /// A whole document, with an empty line before each section.
    pub(super) fn document(&self) -> String {
        let mut out = String::new();
        for (key, value) in &self.0 {
            match value {
                Yaml::Map(section) => {
                    let _ = writeln!(out, "\n{key}:");
                    section.block(2, &mut out);
                }
                _ => value.entry(&format!("{key}:"), 0, &mut out),
            }
        }
        out
    }

    fn block(&self, indent: usize, out: &mut String) {
        for (key, value) in &self.0 {
            value.entry(&format!("{key}:"), indent, out);
        }
    }
}

impl Yaml {
    fn is_empty(&self) -> bool {
        match self {
            Self::Scalar(_) => false,
            Self::List(items) => items.is_empty(),
            Self::Map(map) => map.0.is_empty(),
        }
    }

    /// Writes the value after a key or a dash.
    fn entry(&self, lead: &str, indent: usize, out: &mut String) {
        let inline = self.inline();
        let fits = indent + lead.len() + inline.len() < WIDTH && !self.has_list_of_maps();
        if fits || self.is_empty() || matches!(self, Self::Scalar(_)) {
            let _ = writeln!(out, "{:indent$}{lead} {inline}", "");
            return;
        }
        let mut body = String::new();
        match self {
            Self::Map(map) => map.block(indent + 2, &mut body),
            Self::List(items) => items
                .iter()
                .for_each(|item| item.entry("-", indent + 2, &mut body)),
            Self::Scalar(_) => {}
        }
        let _ = match lead {
            "-" => write!(out, "{:indent$}- {}", "", body.trim_start()),
            _ => write!(out, "{:indent$}{lead}\n{body}", ""),
        };
    }

    fn has_list_of_maps(&self) -> bool {
        match self {
            Self::Scalar(_) => false,
            Self::List(items) => items.iter().any(|item| matches!(item, Self::Map(_))),
            Self::Map(map) => map.0.iter().any(|(_, value)| value.has_list_of_maps()),
        }
    }

    fn inline(&self) -> String {
        match self {
            Self::Scalar(written) => written.clone(),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::inline).collect();
                format!("[{}]", items.join(", "))
            }
            Self::Map(map) => {
                let entries = map
                    .0
                    .iter()
                    .map(|(key, value)| format!("{key}: {}", value.inline()));
                format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

fn text(value: &str) -> String {
    let plain = value.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && value
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-/*#".contains(c))
        && !RESERVED.iter().any(|word| word.eq_ignore_ascii_case(value));
    if plain {
        return value.to_owned();
    }
    let mut quoted = String::from('"');
    for c in value.replace("${", "$${").chars() {
        let unprintable = matches!(c, '\u{feff}' | '\u{fffd}'..='\u{ffff}')
            || escape(c.encode_utf8(&mut [0; 4])).len() != c.len_utf8();
        let _ = match c {
            '"' | '\\' => write!(quoted, "\\{c}"),
            _ if unprintable => write!(quoted, "\\u{:04x}", u32::from(c)),
            _ => write!(quoted, "{c}"),
        };
    }
    quoted + "\""
}

impl From<&str> for Yaml {
    fn from(value: &str) -> Self {
        Self::Scalar(text(value))
    }
}

impl From<bool> for Yaml {
    fn from(value: bool) -> Self {
        Self::Scalar(value.to_string())
    }
}

impl From<i64> for Yaml {
    fn from(value: i64) -> Self {
        Self::Scalar(value.to_string())
    }
}

impl From<Duration> for Yaml {
    fn from(value: Duration) -> Self {
        Self::Scalar(duration::format(value))
    }
}

impl From<Map> for Yaml {
    fn from(map: Map) -> Self {
        Self::Map(map)
    }
}

impl<T: Into<Self>> From<Vec<T>> for Yaml {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl From<&Arguments> for Yaml {
    fn from(arguments: &Arguments) -> Self {
        Self::Map(Map(arguments
            .iter()
            .map(|(name, value)| (text(name), value.into()))
            .collect()))
    }
}

impl From<&Value> for Yaml {
    fn from(value: &Value) -> Self {
        match value {
            Value::Text(value) => value.as_str().into(),
            Value::List(items) => items.iter().collect::<Vec<_>>().into(),
            Value::Table(table) => table.into(),
            other => Self::Scalar(other.to_string()),
        }
    }
}
