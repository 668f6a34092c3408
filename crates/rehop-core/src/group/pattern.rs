//! An error's text without its ids and numbers.

use super::status_code;
use crate::text::truncate;

const MAX_PATTERN_BYTES: usize = 300;
const FOLDED: char = '#';

/// A text with its status codes, and with `#` for every other number and each id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Folded {
    pub pattern: String,
    /// Whether all texts with the same [`pattern`] fold to this too: it is not cut, and has no
    /// number where a status code could stand.
    pub is_plain: bool,
}

/// Folds the text as groups show it.
pub fn fold(text: &str) -> Folded {
    let mut is_plain = true;
    let pattern = fold_unless(text, |before, word, after| {
        let is_place = status_code::can_stand_between(before, after);
        is_plain &= !is_place;
        is_place && status_code::is_known(word)
    });
    is_plain &= !pattern.ends_with('…');
    Folded { pattern, is_plain }
}

/// The text with every id and number folded. Users keep ids that derive from it, so it never changes.
pub fn pattern(text: &str) -> String {
    fold_unless(text, |_, _, _| false)
}

pub(super) fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '-' | '_' | '@' | '.' | '+')
}

/// `keeps` gets the pattern so far, a word that would be folded, and the text after it.
fn fold_unless(text: &str, mut keeps: impl FnMut(&str, &str, &str) -> bool) -> String {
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
        if !is_variable(word) || keeps(&pattern, word, &rest[word.len()..]) {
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

    #[test]
    fn a_status_code_stays_and_an_equal_number_does_not() {
        for (text, folded) in [
            ("HTTP 429 from 10.0.0.7", "HTTP 429 from #"),
            ("HTTP/1.1 503 after 200 ms", "HTTP/# 503 after # ms"),
            ("failed with status code 502", "failed with status code 502"),
            ("status=404, order=404", "status=404, order=#"),
            ("{\"statusCode\":500}", "{\"statusCode\":500}"),
            (
                "success: 429 (Too Many Requests).",
                "success: 429 (Too Many Requests).",
            ),
            ("503 Server Error for /o/503", "503 Server Error for /o/#"),
            ("gateway returned 429", "gateway returned 429"),
            ("query returned 429 rows", "query returned # rows"),
            ("order 404 not found", "order # not found"),
            ("status 77123", "status #"),
        ] {
            assert_eq!(fold(text).pattern, folded);
        }
        assert!(fold("order 404 not found").is_plain);
        assert!(!fold("status 77123").is_plain && !fold(&"long ".repeat(99)).is_plain);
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
