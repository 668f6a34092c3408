//! Failure groups: messages with one error class, and one text once ids and numbers are folded.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::text::truncate;

const MAX_PATTERN_BYTES: usize = 300;
const FOLDED: char = '#';

/// Names a failure group with eight hex digits, which are the same in every run and queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct GroupId(u32);

impl GroupId {
    /// From the hash of a class and a pattern. The caller computes it, so that a consumer compiles
    /// no SHA-256.
    #[doc(hidden)]
    pub fn from_hash(hash: u128) -> Self {
        Self((hash >> 96) as u32)
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl FromStr for GroupId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_id = text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let id = u32::from_str_radix(text, 16).ok().filter(|_| is_id);
        id.map(Self)
            .ok_or("a group's id is eight hex digits, as `rehop parked groups` shows it")
    }
}

impl TryFrom<String> for GroupId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<GroupId> for String {
    fn from(id: GroupId) -> Self {
        id.to_string()
    }
}

/// The text with every id and number folded. Group ids derive from it, so it never changes.
pub fn pattern(text: &str) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '@' | '.' | '+');
    let mut pattern = String::with_capacity(text.len().min(MAX_PATTERN_BYTES + 8));
    let mut rest = text.trim();
    while let Some(first) = rest.chars().next()
        && pattern.len() <= MAX_PATTERN_BYTES
    {
        let end = rest.find(|c| !is_in_word(c)).unwrap_or(rest.len());
        let word = rest[..end].trim_end_matches('.');
        if word.is_empty() {
            if !first.is_whitespace() {
                pattern.push(first);
            } else if !pattern.ends_with(' ') {
                pattern.push(' ');
            }
            rest = &rest[first.len_utf8()..];
            continue;
        }
        if !is_variable(word) {
            pattern.push_str(word);
        } else if ["#:", "#,", "#/"].iter().any(|run| pattern.ends_with(run)) {
            // Times, addresses and lists of numbers differ in their number of parts.
            pattern.pop();
        } else {
            pattern.push(FOLDED);
        }
        rest = &rest[word.len()..];
    }
    truncate(&pattern, MAX_PATTERN_BYTES).into_owned()
}

fn is_variable(word: &str) -> bool {
    let is_hex = word.len() >= 6 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hex || word.contains(|c: char| c.is_ascii_digit() || c == '@')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ids_and_numbers_fold_and_words_stay() {
        for (text, folded) in [
            ("order 1042 not found.", "order # not found."),
            ("no user 0b9f6c1e-7a52-4d0c-9a77-5f1f3c2b8e10", "no user #"),
            (
                "dial 10.0.0.7:5432:  timeout after 1.5s",
                "dial #: timeout after #",
            ),
            ("at 2026-03-01T04:05:06Z\nfor ann@example.com", "at # for #"),
            (
                "GET /orders/ord_8f3k/items: deadbeef",
                "GET /orders/#/items: #",
            ),
            ("missing field `sku`", "missing field `sku`"),
        ] {
            assert_eq!(pattern(text), folded);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_number_never_changes_the_pattern(around in "\\PC{0,200}", a: u64, b: i32) {
            let with = |number: String| pattern(&format!("{around} {number} {around}"));
            prop_assert_eq!(with(a.to_string()), with(b.to_string()));
            prop_assert!(with(a.to_string()).len() <= MAX_PATTERN_BYTES);
        }
    }
}
