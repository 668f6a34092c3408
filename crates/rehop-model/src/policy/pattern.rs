//! A policy's pattern, matched as the broker matches it: unanchored, and byte by byte.

use std::{borrow::Cow, sync::OnceLock};

use fancy_regex::{Regex, RegexBuilder};

const MAX_PATTERN_BYTES: usize = 8_192;
const MAX_COMPILED_BYTES: usize = 4 << 20;
/// Enough for a look-ahead that scans a 255-byte name from each of its positions.
const MAX_BACKTRACKS: usize = 50_000;

/// Why rehop cannot tell which names a policy's pattern matches.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    /// It is not a regular expression that rehop can read.
    #[error("it cannot be read as a regular expression: {0}")]
    Unreadable(String),
    /// It is longer than 8,192 bytes.
    #[error("it is longer than {MAX_PATTERN_BYTES} bytes")]
    TooLong,
    /// Matching it against this name was given up.
    #[error("it backtracks more than {MAX_BACKTRACKS} times on the name `{0}`")]
    TooSlow(String),
}

#[derive(Debug)]
pub(super) struct Pattern {
    prefix: String,
    rest: Rest,
    /// Once set, the pattern is not run again, so a slow one costs its limit only once.
    error: OnceLock<PatternError>,
}

/// What a name must be like, besides starting with the prefix.
#[derive(Debug)]
enum Rest {
    Anything,
    Nothing,
    Matches(Box<Regex>),
}

impl Pattern {
    pub(super) fn new(text: &str) -> Self {
        let (prefix, rest) = split_prefix(text);
        let error = OnceLock::new();
        let rest = match rest {
            "" | ".*" => Rest::Anything,
            "$" if text.starts_with('^') => Rest::Nothing,
            _ => compile(text).unwrap_or_else(|reason| {
                error.get_or_init(|| reason);
                Rest::Anything
            }),
        };
        Self {
            prefix,
            rest,
            error,
        }
    }

    /// Text that every matching name starts with.
    pub(super) fn prefix(&self) -> &str {
        &self.prefix
    }

    pub(super) fn error(&self) -> Option<&PatternError> {
        self.error.get()
    }

    /// `None` if it cannot be told.
    pub(super) fn matches(&self, name: &str) -> Option<bool> {
        if !name.starts_with(&self.prefix) {
            return Some(false);
        }
        if self.error().is_some() {
            return None;
        }
        match &self.rest {
            Rest::Anything => Some(true),
            Rest::Nothing => Some(name.len() == self.prefix.len()),
            Rest::Matches(regex) => {
                let verdict = regex.is_match(&*one_char_a_byte(name)).ok();
                if verdict.is_none() {
                    self.error
                        .get_or_init(|| PatternError::TooSlow(name.to_owned()));
                }
                verdict
            }
        }
    }
}

fn compile(text: &str) -> Result<Rest, PatternError> {
    if text.len() > MAX_PATTERN_BYTES {
        return Err(PatternError::TooLong);
    }
    RegexBuilder::new(&one_char_a_byte(text))
        .backtrack_limit(MAX_BACKTRACKS)
        .delegate_size_limit(MAX_COMPILED_BYTES)
        .build()
        .map(|regex| Rest::Matches(Box::new(regex)))
        .map_err(|error| PatternError::Unreadable(error.to_string()))
}

/// To the broker `ö` is two characters, so each byte past ASCII becomes a private-use character.
fn one_char_a_byte(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return Cow::Borrowed(text);
    }
    let widen = |byte: u8| match char::from_u32(0xE000 + u32::from(byte)) {
        Some(private) if !byte.is_ascii() => private,
        _ => char::from(byte),
    };
    text.bytes().map(widen).collect()
}

/// Splits an anchored pattern into its literal start and the rest.
fn split_prefix(text: &str) -> (String, &str) {
    let mut prefix = String::new();
    let Some(mut rest) = text.strip_prefix('^').filter(|_| !text.contains('|')) else {
        return (prefix, text);
    };
    loop {
        let mut chars = rest.chars();
        let literal = match chars.next() {
            Some('\\') => chars.next().filter(char::is_ascii_punctuation),
            other => other.filter(|c| !".^$*+?()[]{}".contains(*c)),
        };
        match literal {
            Some(c) if !chars.as_str().starts_with(['*', '+', '?', '{']) => prefix.push(c),
            _ => return (prefix, rest),
        }
        rest = chars.as_str();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn patterns_match_as_on_the_broker() {
        for (pattern, name, expected) in [
            ("orders", "eu.orders.parked", true),
            (r"^orders\.", "orders.parked", true),
            ("^orders$", "orders.parked", false),
            ("^orders?$", "order", true),
            ("^a|b", "xb", true),
            ("", "anything", true),
            (r"^(?!amq\.).*", "amq.gen-1", false),
            (r"^(?!.*\.parked$)", "orders", true),
            ("^k.ln$", "köln", false),
            ("^k..ln$", "köln", true),
            ("köln$", "in.köln", true),
        ] {
            let matched = Pattern::new(pattern).matches(name);
            assert_eq!(matched, Some(expected), "{pattern} on {name}");
        }
    }

    #[test]
    fn a_pattern_that_backtracks_without_end_is_given_up_once() {
        let pattern = Pattern::new(r"^(a|aa|(?=a)a)+(?!a)\1b$");
        let name = "a".repeat(200);
        assert_eq!(pattern.matches(&name), None);
        assert_eq!(pattern.error(), Some(&PatternError::TooSlow(name)));
        assert_eq!(pattern.matches("b"), None);
    }

    #[test]
    fn what_cannot_be_compiled_is_undecided() {
        for text in ["(", &"(".repeat(5_000), &"(a)".repeat(5_000)] {
            let pattern = Pattern::new(text);
            assert!(pattern.error().is_some());
            assert_eq!(pattern.matches("a"), None);
        }
    }

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn the_prefix_shortcut_changes_no_verdict(
            text in r"\^?([ab]|\\\.|\.|[ab][*+?]|\|){0,4}(\$|\.\*)?",
            name in "[ab.]{0,4}",
        ) {
            let expected = Regex::new(&text).unwrap().is_match(&name).unwrap();
            prop_assert_eq!(Pattern::new(&text).matches(&name), Some(expected));
        }
    }
}
