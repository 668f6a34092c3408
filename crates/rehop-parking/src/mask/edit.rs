//! From an edited text with markers back to a body with the values that they stand for.

use lapin::BasicProperties;
use rehop_model::Mask;

use super::{Masking, text::MARKER_START};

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
    let mut restored = edited.to_owned();
    for (marker, value) in &before.hidden {
        restored = restored.replace(marker, value);
    }
    if restored.contains(MARKER_START) {
        return Err("a marker was changed; keep each as it is, or replace all of it");
    }
    // A marker that is moved out from under the mask would show its value at the next failure.
    let after =
        masked(restored.as_bytes()).ok_or("the body is no longer JSON, which the mask needs")?;
    for (marker, value) in &before.hidden {
        let value = value.trim_matches('"');
        let times = |body: &str| body.matches(value).count();
        if edited.contains(marker) && !value.is_empty() && times(&after.text) > times(edited) {
            return Err("a masked value was moved to where the mask does not cover it");
        }
    }
    Ok(restored)
}
