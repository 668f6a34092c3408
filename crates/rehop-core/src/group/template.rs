//! A pattern with one word left open, which many patterns can have in common.

use std::ops::Range;

use super::{GroupId, pattern::is_in_word};
use crate::{names::fnv_of_bytes, trace};

/// Bounds the work for one message.
const MAX_WORDS: usize = 40;
/// Without as many other words, nothing shows that two texts mean the same.
const MIN_FIXED_WORDS: usize = 2;

/// A pattern, and the word in it that may be any other. Quoted text counts as one word, and so
/// does a run of words with capitals, such as a full name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template<'a> {
    pattern: &'a str,
    start: usize,
    /// Which word is open, and its bytes.
    index: usize,
    open: Range<usize>,
}

impl<'a> Template<'a> {
    /// One for each word from byte `start` on that could be a value.
    pub fn all_of(pattern: &'a str, start: usize) -> impl Iterator<Item = Self> {
        let words = words(pattern, start);
        let has_context = words.len() > MIN_FIXED_WORDS;
        (words.into_iter().enumerate())
            .filter(move |(_, word)| {
                let word = &pattern[word.clone()];
                word.starts_with(is_quote) || has_context && !names_a_cause(word)
            })
            .map(move |(index, open)| Self {
                pattern,
                start,
                index,
                open,
            })
    }

    /// The id of the group of all messages of this class whose patterns fit.
    pub fn id(&self, class: &str) -> GroupId {
        let parts = [class, self.before(), self.after()];
        // No text has this byte.
        let bytes = parts.into_iter().flat_map(|it| it.bytes().chain([0xff]));
        let hash = fnv_of_bytes(bytes);
        GroupId((hash ^ (hash >> 32)) as u32)
    }

    /// The pattern with `*` for the open word.
    pub fn text(&self) -> String {
        format!("{}*{}", self.before(), self.after())
    }

    /// Whether some pattern fits both.
    pub fn overlaps(&self, other: &Template<'_>) -> bool {
        let open = [self.index, other.index];
        self.fixed_parts(open) == other.fixed_parts(open)
    }

    /// The text around these words.
    fn fixed_parts(&self, open: [usize; 2]) -> Vec<&'a str> {
        let (mut parts, mut from) = (Vec::new(), 0);
        for (index, word) in words(self.pattern, self.start).into_iter().enumerate() {
            if open.contains(&index) {
                parts.push(&self.pattern[from..word.start]);
                from = word.end;
            }
        }
        parts.push(&self.pattern[from..]);
        parts
    }

    fn before(&self) -> &'a str {
        &self.pattern[..self.open.start]
    }

    fn after(&self) -> &'a str {
        &self.pattern[self.open.end..]
    }
}

fn words(pattern: &str, start: usize) -> Vec<Range<usize>> {
    let mut words = Vec::<Range<usize>>::new();
    let mut at = start;
    while let Some(first) = pattern[at..].chars().next()
        && words.len() < MAX_WORDS
    {
        let Some(length) = quoted(&pattern[at..]).or_else(|| word(&pattern[at..])) else {
            at += first.len_utf8();
            continue;
        };
        // The first word has a capital whatever it is.
        let has_earlier = words.len() > 1;
        match words.last_mut() {
            Some(last)
                if has_earlier
                    && first.is_uppercase()
                    && &pattern[last.end..at] == " "
                    && pattern[last.clone()].starts_with(char::is_uppercase) =>
            {
                last.end = at + length;
            }
            _ => words.push(at..at + length),
        }
        at += length;
    }
    words
}

/// The length of the quoted text at the start. The apostrophe of `O'Brien` closes nothing.
fn quoted(text: &str) -> Option<usize> {
    let quote = text.chars().next().filter(|c| is_quote(*c))?;
    let mut ends = text.match_indices(quote).skip(1).map(|(at, _)| at + 1);
    ends.find(|end| !text[*end..].starts_with(char::is_alphanumeric))
}

/// The length of the word at the start, which may hold folded parts and apostrophes.
fn word(text: &str) -> Option<usize> {
    let is_inside = |c: char| is_in_word(c) || matches!(c, '#' | '\'' | '’');
    let word = &text[..text.find(|c| !is_inside(c)).unwrap_or(text.len())];
    let length = word.trim_end_matches(['.', '\'', '’']).len();
    (length > 0 && !word.starts_with('\'')).then_some(length)
}

fn is_quote(c: char) -> bool {
    matches!(c, '"' | '\'' | '`')
}

/// A status code, an exception's class, or a code such as `ECONNRESET`.
fn names_a_cause(word: &str) -> bool {
    let is_code = word.len() > 5
        && word.starts_with('E')
        && word
            .bytes()
            .all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    is_code || word.contains(|c: char| c.is_ascii_digit()) || trace::is_named_like_exception(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template<'a>(pattern: &'a str, text: &str) -> Template<'a> {
        let found = Template::all_of(pattern, 0).find(|template| template.text() == text);
        found.unwrap_or_else(|| panic!("{pattern:?} has no template {text:?}"))
    }

    #[test]
    fn a_value_is_one_word_however_it_is_written() {
        for name in [
            "Berg",
            "Ann Berg",
            "O'Brien",
            "'van der Berg'",
            "'O'Brien'",
            "#",
            "Åström",
        ] {
            let pattern = format!("no customer named {name}.");
            let found = template(&pattern, "no customer named *.");
            let other = template("no customer named x.", "no customer named *.");
            assert_eq!(found.id("Lookup"), other.id("Lookup"));
            assert_ne!(found.id("Lookup"), other.id("Timeout"));
        }
    }

    #[test]
    fn what_tells_causes_apart_is_never_open() {
        let texts = |pattern| Vec::from_iter(Template::all_of(pattern, 0).map(|it| it.text()));
        assert_eq!(
            texts("got 429 ECONNRESET TypeError"),
            ["* 429 ECONNRESET TypeError"]
        );
        assert_eq!(texts("connection refused"), [""; 0]);
    }

    #[test]
    fn templates_overlap_where_one_text_fits_both() {
        let name = template("pay ann in oslo", "pay * in oslo");
        assert!(name.overlaps(&template("pay bob in rome", "pay bob in *")));
        assert!(!name.overlaps(&template("pay bob in rome", "pay * in rome")));
        assert!(!name.overlaps(&template("pay bob at rome", "pay bob at *")));
        assert!(!name.overlaps(&template("pay ann in oslo now", "pay * in oslo now")));
    }
}
