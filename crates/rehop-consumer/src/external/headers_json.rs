use base64::prelude::{BASE64_STANDARD, Engine};
use rehop_core::headers;
use serde_json::{Map, Value, json};

use crate::Message;

/// The application's headers that fit into `room`, by the size that `measure` gives to JSON, and how
/// many do not.
pub(super) fn within(
    message: &Message,
    mut room: usize,
    measure: impl Fn(&str) -> usize,
) -> (Map<String, Value>, usize) {
    let own = message
        .headers()
        .map(headers::of_application)
        .unwrap_or_default();
    let binary = |bytes: &[u8]| json!({"base64": BASE64_STANDARD.encode(bytes)});
    let mut all = headers::table_to_json(&own, binary);
    let count = all.len();
    all.retain(|name, value| {
        let left =
            room.checked_sub(measure(&json!(name).to_string()) + measure(&value.to_string()) + 2);
        room = left.unwrap_or(room);
        left.is_some()
    });
    let omitted = count - all.len();
    (all, omitted)
}
