//! The rules of a filter for parked messages, whether flags, a triage rule or the console give it.
//!
//! The `Filter` itself is in `rehop-parking`: its times are jiff's, which a consumer does not compile.

use crate::record::PARK_REASONS;

/// Why a filter would not take the messages that it is meant for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FilterFault {
    #[error("empty text matches every message")]
    EmptyText,
    #[error("no message can match, because `since` is later than `until`")]
    SinceAfterUntil,
    #[error("a JSON field is named by a pointer that starts with `/`, such as `/customer/id`")]
    NoPointer,
}

/// Every text contains the empty one, so an unset variable could widen a filter to all messages.
pub fn check_text(wanted: &str) -> Result<(), FilterFault> {
    match wanted {
        "" => Err(FilterFault::EmptyText),
        _ => Ok(()),
    }
}

/// The empty pointer is refused too: it names the whole body.
pub fn check_pointer(pointer: &str) -> Result<(), FilterFault> {
    match pointer.starts_with('/') {
        true => Ok(()),
        false => Err(FilterFault::NoPointer),
    }
}

/// The later of two times is the greater, so give an age as [`Reverse`](std::cmp::Reverse).
pub fn check_times<T: Ord>(since: Option<T>, until: Option<T>) -> Result<(), FilterFault> {
    match since.zip(until) {
        Some((since, until)) if since > until => Err(FilterFault::SinceAfterUntil),
        _ => Ok(()),
    }
}

/// Why a message can be parked: the middleware's reasons, the broker's, and one for neither.
pub fn reasons() -> Vec<&'static str> {
    let own = PARK_REASONS.iter().map(|reason| reason.name());
    (own.chain(["rejected", "expired", "maxlen", "unknown"])).collect()
}

/// How an error's text is searched.
pub fn contains_in_any_case(text: &str, wanted: &str) -> bool {
    small_letters(text).contains(&small_letters(wanted))
}

/// The form in which texts are compared in any case.
pub fn small_letters(text: &str) -> String {
    match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        // `Σ` has another small form at the end of a word, and a part may end where the word does not.
        false => text.to_lowercase().replace('ς', "σ"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sigma_is_found_wherever_the_part_ends() {
        for (text, part) in [("ΑΣΑ", "ΑΣ"), ("ΟΔΟΣ", "Σ"), ("οδος", "ΟΔΟΣ")] {
            assert!(contains_in_any_case(text, part), "{part} in {text}");
        }
    }
}
