//! Single values. The key decides the type, so `"100"` is a number where one is expected, and
//! `1.10` is text where text is.

use std::time::Duration;

use rehop_core::{
    Share,
    duration::{self, DurationError},
};

use super::read::{Read, flag, mismatch, text};
use crate::file::{
    node::{Content, Node},
    report::Report,
};

/// A whole number within these bounds.
pub(in crate::file) struct Whole<const MIN: i64, const MAX: i64>(pub(in crate::file) i64);

pub(super) type Priority = Whole<{ i64::MIN }, { i64::MAX }>;

/// A whole number from `MIN` up that fits 32 bits, signed or not.
pub(in crate::file) type Count<const MIN: i64> = Whole<MIN, { i32::MAX as i64 }>;

pub(in crate::file) struct Time(pub(in crate::file) Duration);
pub(in crate::file) struct Percentage(pub(in crate::file) Share);
pub(in crate::file) struct Bytes(pub(in crate::file) i64);
pub(in crate::file) struct Flag(pub(in crate::file) bool);
pub(in crate::file) struct Number(pub(in crate::file) f64);
pub(in crate::file) struct Text(pub(in crate::file) String);

/// One text, or a list of them.
pub(in crate::file) struct Texts(pub(in crate::file) Vec<String>);

impl<const MIN: i64> Count<MIN> {
    pub(in crate::file) fn get(&self) -> u32 {
        u32::try_from(self.0).unwrap_or_default()
    }
}

/// The text as `parse` reads it. If it does not, reports what was expected and the help.
fn parsed<T>(
    node: &Node,
    expected: &str,
    help: &str,
    report: &mut Report,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Option<T> {
    let value = node.text().and_then(|text| parse(text.trim()));
    value.or_else(|| mismatch(node, expected, help, report))
}

fn whole(text: &str) -> Option<i64> {
    // YAML 1.1 reads a leading zero as octal, and 1.2 does not.
    let ambiguous = text.len() > 1 && text.starts_with('0');
    text.replace('_', "").parse().ok().filter(|_| !ambiguous)
}

impl<const MIN: i64, const MAX: i64> Read for Whole<MIN, MAX> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let expected = match MAX {
            i64::MAX if MIN == i64::MIN => "a whole number".to_owned(),
            i64::MAX => format!("a whole number from {MIN} up"),
            _ if MIN == MAX => MIN.to_string(),
            _ => format!("a whole number from {MIN} to {MAX}"),
        };
        let help = "write it in plain digits, with no leading zero";
        let within = |text: &str| whole(text).filter(|number| (MIN..=MAX).contains(number));
        parsed(node, &expected, help, report, within).map(Self)
    }
}

impl Read for Time {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let help = "write a number and a unit, such as `30s`";
        let text = text(node, "a duration", help, report)?;
        let help = match duration::parse(text) {
            Ok(time) => return Some(Self(time)),
            Err(DurationError::MissingUnit) if text.len() < 20 && text.parse::<f64>().is_ok() => {
                format!("add a unit, as in `{text}ms` or `{text}s`; there are also m, h and d")
            }
            Err(error) => error.to_string(),
        };
        report.add(
            &node.at,
            format!("{} is not a duration that rehop can use", node.describe()),
            help,
        );
        None
    }
}

impl Read for Percentage {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let expected = "a percentage from 0% to 100%";
        let help = "write it with its sign, such as `2%` or `0.5%`";
        parsed(node, expected, help, report, |text| text.parse().ok()).map(Self)
    }
}

impl Read for Bytes {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        const UNITS: [(&str, i64); 10] = [
            ("", 1),
            ("B", 1),
            ("kB", 1_000),
            ("MB", 1_000_000),
            ("GB", 1_000_000_000),
            ("TB", 1_000_000_000_000),
            ("KiB", 1 << 10),
            ("MiB", 1 << 20),
            ("GiB", 1 << 30),
            ("TiB", 1 << 40),
        ];
        let help = "write whole bytes, or a whole number with a unit, such as `500MB` or `2GiB`";
        let bytes = parsed(node, "a size", help, report, |text| {
            let (number, unit) =
                text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
            let (_, size) = UNITS
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
            whole(number.trim_end())
                .filter(|number| *number >= 0)?
                .checked_mul(*size)
        });
        bytes.map(Self)
    }
}

impl Read for Flag {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        flag(node)
            .map(Self)
            .or_else(|| mismatch(node, "true or false", "write `true` or `false`", report))
    }
}

impl Read for Number {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let help = "write it as in `2` or `1.5`";
        parsed(node, "a number", help, report, |text| text.parse().ok()).map(Self)
    }
}

impl Read for Text {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let help = match node.content {
            Content::Null => {
                "write a value, or remove the key; `#` starts a comment unless it is in quotes, and \"\" is empty text"
            }
            _ => "write one value here, in quotes if it has brackets or a colon",
        };
        text(node, "text", help, report).map(|text| Self(text.to_owned()))
    }
}

impl Read for Texts {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let texts = match node.content {
            Content::List(_) => Vec::<Text>::read(node, report)?,
            _ => vec![Text::read(node, report)?],
        };
        Some(Self(texts.into_iter().map(|text| text.0).collect()))
    }
}
