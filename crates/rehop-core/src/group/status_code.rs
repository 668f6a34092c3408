//! Telling an HTTP status code from any other number.

use super::pattern::is_in_word;

/// In small letters.
const NAMES: [&str; 9] = [
    "http",
    "https",
    "status",
    "statuscode",
    "status_code",
    "status-code",
    "code",
    "httpstatus",
    "http_status",
];
/// These stand before counts too, as in "returned 429 rows".
const VERBS: [&str; 7] = [
    "error",
    "returned",
    "responded",
    "answered",
    "response",
    "got",
    "received",
];
const FILLERS: [&str; 7] = ["#", "with", "of", "was", "is", "a", "an"];
/// The first words of reason phrases.
const PHRASES: [&str; 19] = [
    "Bad",
    "Client",
    "Conflict",
    "Forbidden",
    "Gateway",
    "Gone",
    "Internal",
    "Locked",
    "Method",
    "Not",
    "Payload",
    "Payment",
    "Precondition",
    "Server",
    "Service",
    "Too",
    "Unauthorized",
    "Unprocessable",
    "Unsupported",
];

/// Whether the words around a number call it a status code. `before` is already folded.
pub(super) fn can_stand_between(before: &str, after: &str) -> bool {
    let is_among =
        |words: &[&str], word: &str| words.iter().any(|it| it.eq_ignore_ascii_case(word));
    let words_before = before.rsplit(|c| !is_in_word(c) && c != '#');
    let previous = (words_before.filter(|word| !word.is_empty()).take(3))
        .find(|word| !is_among(&FILLERS, word))
        .unwrap_or_default();
    let next = after.trim_start_matches([' ', '(', ':', '-', '"']);
    let next = &next[..next
        .find(|c: char| !c.is_alphabetic())
        .unwrap_or(next.len())];
    is_among(&NAMES, previous)
        || PHRASES.contains(&next)
        || is_among(&VERBS, previous) && !(after.starts_with(' ') && next.ends_with('s'))
}

pub(super) fn is_known(word: &str) -> bool {
    word.len() == 3
        && matches!(
            word.parse(),
            Ok(200..=208 | 300..=308 | 400..=451 | 499..=530)
        )
}
