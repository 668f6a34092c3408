//! One field of a JSON body.

use std::{borrow::Cow, collections::HashMap};

use serde_json::value::RawValue;

/// The value at a JSON pointer, as it is written. Nothing beside the pointer's way is decoded, so
/// no other field can hide it.
pub fn at<'a>(body: &'a [u8], pointer: &str) -> Option<&'a RawValue> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let whole = serde_json::from_slice(body).ok()?;
    pointer
        .split('/')
        .skip(1)
        .try_fold(whole, |value: &RawValue, step| match value.get() {
            list if list.starts_with('[') => serde_json::from_str::<Vec<_>>(list)
                .ok()?
                .get(step.parse::<usize>().ok()?)
                .copied(),
            map => serde_json::from_str::<HashMap<String, _>>(map)
                .ok()?
                .remove(&step.replace("~1", "/").replace("~0", "~")),
        })
}

/// A string without its quotes and escapes, and any other value as it is written.
pub fn text(value: &RawValue) -> Cow<'_, str> {
    serde_json::from_str::<String>(value.get()).map_or(value.get().into(), Cow::Owned)
}
