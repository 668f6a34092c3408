//! Which parts of a queue's messages the console and webhooks must not show.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use fancy_regex::Regex;

/// A queue's `mask`. The default hides nothing.
#[derive(Debug, Clone, Default)]
pub struct Mask {
    /// In small letters.
    pub(crate) headers: BTreeSet<String>,
    pub(crate) json: BTreeSet<String>,
    pub(crate) patterns: Vec<Arc<Regex>>,
}

impl Mask {
    /// Whether it hides nothing.
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.json.is_empty() && self.patterns.is_empty()
    }

    /// In any case.
    pub fn hides_header(&self, name: &str) -> bool {
        self.headers.contains(&name.to_lowercase())
    }

    /// JSON pointers, in which the step `*` stands for every key or index.
    pub fn pointers(&self) -> impl Iterator<Item = &str> {
        self.json.iter().map(String::as_str)
    }

    /// Where its patterns match. A search that has to give up hides the whole text.
    pub fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> {
        let found = self.patterns.iter().flat_map(|it| it.find_iter(text));
        (found.map(|found| found.map_or(0..text.len(), |it| it.range())))
            .filter(|range| !range.is_empty())
    }

    /// Also hides all that the other does.
    pub fn extend(&mut self, other: &Self) {
        self.headers.extend(other.headers.iter().cloned());
        self.json.extend(other.json.iter().cloned());
        for pattern in &other.patterns {
            if !self
                .patterns
                .iter()
                .any(|it| it.as_str() == pattern.as_str())
            {
                self.patterns.push(Arc::clone(pattern));
            }
        }
    }
}
