//! Values that go to the broker as they are written, typed by the core schema of YAML 1.2.

use rehop_core::MAX_NAME_BYTES;

use super::read::{At, Field, Read, entries, mismatch};
use crate::{
    file::{
        Location,
        node::{Content, Node},
        report::Report,
    },
    objects::{Arguments, Float, Value},
};

/// Arguments, or a policy's definition: each name with its value.
pub(in crate::file) struct RawArguments(Vec<(At<String>, Value)>);

impl Field<RawArguments> {
    /// Each name with its value and its place.
    pub(in crate::file) fn entries(&self) -> impl Iterator<Item = (&str, &Value, &Location)> {
        let all = self.value().into_iter().flat_map(|given| &given.0);
        all.map(|(name, value)| (name.value.as_str(), value, &name.at))
    }

    pub(in crate::file) fn to_arguments(&self) -> Arguments {
        self.value()
            .map_or_else(Arguments::new, RawArguments::to_arguments)
    }
}

impl RawArguments {
    fn to_arguments(&self) -> Arguments {
        (self.0.iter())
            .map(|(name, value)| (name.value.clone(), value.clone()))
            .collect()
    }
}

impl Read for RawArguments {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let help = || "write each as `name: value`".to_owned();
        let arguments = entries(node, "a map", help, report)?
            .into_iter()
            .filter_map(|(name, node)| {
                if name.value.len() > MAX_NAME_BYTES {
                    report.add(
                        &name.at,
                        format!("this name has more than {MAX_NAME_BYTES} bytes"),
                        "shorten it",
                    );
                }
                report.refuse_nul(&name.at, name.value);
                Some((name.into_owned(), value(node, report)?))
            });
        Some(Self(arguments.collect()))
    }
}

fn value(node: &Node, report: &mut Report) -> Option<Value> {
    match &node.content {
        Content::Null => Some(Value::Null),
        Content::Quoted(text) => Some(Value::from(&**text)),
        Content::List(items) => Some(Value::List(
            items
                .iter()
                .filter_map(|item| value(item, report))
                .collect(),
        )),
        Content::Map(_) => {
            RawArguments::read(node, report).map(|table| Value::Table(table.to_arguments()))
        }
        Content::Plain(text) if let Some(value) = plain(text) => Some(value),
        Content::Plain(_) | Content::Faulty(_) => mismatch(
            node,
            "a number that fits 64 bits",
            "put it in quotes if it is text",
            report,
        ),
    }
}

/// `None` is a number that the broker cannot hold.
fn plain(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("", 10)];
    let (digits, radix) = radixes
        .into_iter()
        .find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)))?;
    if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) {
        // Digits with a leading zero, such as a postcode, are text.
        if radix == 10 && digits.len() > 1 && digits.starts_with('0') {
            return Some(text.into());
        }
        let size = i128::from_str_radix(digits, radix).ok()?;
        return i64::try_from(if text.starts_with('-') { -size } else { size })
            .ok()
            .map(Value::Integer);
    }
    let numeric = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    match (text, text.parse::<f64>()) {
        ("true" | "True" | "TRUE", _) => Some(true.into()),
        ("false" | "False" | "FALSE", _) => Some(false.into()),
        (_, Ok(number)) if numeric && number.is_finite() => Some(Value::Float(Float(number))),
        _ if matches!(
            unsigned,
            ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN"
        ) =>
        {
            None
        }
        _ => Some(text.into()),
    }
}
