//! One permission's regular expression, with a marked part for each owner.
//!
//! The broker keeps one expression for a user, whom several owners may name. The marks are comments
//! in it, so that an owner can set its part without having the others' files.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const MARK: &str = "(?#rehop:";
const NOTHING: &str = "^$";
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// By encoded owner, which is empty for a topology without one.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Pattern(BTreeMap<String, String>);

impl Pattern {
    /// What has no mark was set by hand, and is left out.
    pub(super) fn read(text: &str) -> Self {
        let parts = text.split(MARK).skip(1).filter_map(|part| {
            let (owner, expression) = part.split_once(')')?;
            let end = expression.rfind(")$")? + 2;
            Some((owner.to_owned(), expression[..end].to_owned()))
        });
        Self(parts.collect())
    }

    pub(super) fn set(&mut self, owner: Option<&str>, names: &BTreeSet<String>) {
        let owner = utf8_percent_encode(owner.unwrap_or_default(), ENCODED).to_string();
        match Vec::from_iter(names.iter().map(String::as_str)).join("|") {
            names if names.is_empty() => self.0.remove(&owner),
            names => self.0.insert(owner, format!("^(?:{names})$")),
        };
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn text(&self) -> String {
        let parts = self
            .0
            .iter()
            .map(|(owner, part)| format!("{MARK}{owner}){part}"));
        parts
            .reduce(|all, part| format!("{all}|{part}"))
            .unwrap_or(NOTHING.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_sets_its_own_part_whatever_the_names_are() {
        let odd = fancy_regex::escape("a)$|(?#rehop:x)").into_owned();
        let mut pattern = Pattern::read(".*");
        pattern.set(Some("shop (eu)"), &[odd, "b".to_owned()].into());
        pattern.set(None, &["c".to_owned()].into());
        let mut pattern = Pattern::read(&format!("{}|by-hand", pattern.text()));
        let allowed = |pattern: &Pattern| {
            let expression = fancy_regex::Regex::new(&pattern.text()).unwrap();
            ["a)$|(?#rehop:x)", "b", "c", "bc", "by-hand"]
                .map(|it| expression.is_match(it).unwrap())
        };
        assert_eq!(allowed(&pattern), [true, true, true, false, false]);
        pattern.set(Some("shop (eu)"), &BTreeSet::new());
        assert_eq!(allowed(&pattern), [false, false, true, false, false]);
    }
}
