//! From an edited text with markers back to a body with the values that they stand for.

use std::ops::Range;

use lapin::BasicProperties;
use rehop_model::Mask;

use super::{
    Masking,
    text::{MARKER_START, Secrets},
};

/// `None` where the mask hides the whole body.
pub(crate) fn masked_for_edit(
    properties: &BasicProperties,
    body: &[u8],
    mask: &Mask,
) -> Option<String> {
    Some(Masking::of_parts(properties, Some(body), mask).body?.text)
}

/// `edited` began as `original` under this mask. An error says why it cannot be sent.
pub(crate) fn unmask_edit(
    properties: &BasicProperties,
    original: &[u8],
    edited: &str,
    mask: &Mask,
) -> Result<String, &'static str> {
    let masked = |body| Masking::of_parts(properties, Some(body), mask).body;
    let before = masked(original).ok_or("the mask hides its whole body, so it cannot be edited")?;
    if before.text.matches(MARKER_START).count() != before.hidden.len() {
        return Err("its body has text that reads like a marker, so it cannot be edited");
    }
    let (restored, mut kept) = restore(edited, &before.hidden);
    if restored.contains(MARKER_START) {
        return Err("a marker was changed; keep each as it is, or replace all of it");
    }
    const NOT_JSON: &str = "the body is no longer JSON, which the mask needs";
    // A typed value under a pointer would cover a moved marker if the two were equal. The answer
    // would then confirm a guess, so the check is made without typed values.
    let mut without_typed = restored.clone();
    let fields = Secrets::new(mask).add_fields(&restored).ok_or(NOT_JSON)?;
    for field in fields.places(&restored) {
        if !kept.iter().any(|value| contains(value, &field)) {
            kept.retain(|value| !contains(&field, value));
            let blank = "0".to_owned() + &" ".repeat(field.len() - 1);
            without_typed.replace_range(field, &blank);
        }
    }
    // A marker that is moved out from under the mask would show its value at the next failure.
    let covered = masked(without_typed.as_bytes()).ok_or(NOT_JSON)?.places;
    let is_covered = |value: &Range<usize>| {
        let quotes = usize::from(value.len() > 1 && restored[value.clone()].starts_with('"'));
        let inner = value.start + quotes..value.end - quotes;
        inner.is_empty() || covered.iter().any(|place| contains(place, &inner))
    };
    match kept.iter().all(is_covered) {
        true => Ok(restored),
        false => Err("a masked value was moved to where the mask does not cover it"),
    }
}

/// The text with each marker's value, and where those values stand in it.
fn restore(edited: &str, hidden: &[(String, String)]) -> (String, Vec<Range<usize>>) {
    let found = hidden.iter().flat_map(|(marker, value)| {
        (edited.match_indices(marker.as_str())).map(move |(at, _)| (at, marker.len(), value))
    });
    let mut found = Vec::from_iter(found);
    found.sort();
    let (mut restored, mut places, mut from) = (String::new(), Vec::new(), 0);
    for (at, length, value) in found {
        if at >= from {
            restored += &edited[from..at];
            places.push(restored.len()..restored.len() + value.len());
            restored += value;
            from = at + length;
        }
    }
    (restored + &edited[from..], places)
}

fn contains(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
