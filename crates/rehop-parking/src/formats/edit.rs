//! Changing part of a message, and leaving the rest as it is.

use std::collections::BTreeMap;

use lapin::types::FieldTable;
use serde_json::value::{RawValue, to_raw_value};

/// A JSON object whose values stay as they are written, so that no number is rounded.
pub(super) type Object = BTreeMap<String, Box<RawValue>>;

pub(super) fn remove_headers(table: &mut FieldTable, is_mark: impl Fn(&str) -> bool) {
    let mut all = table.inner().clone();
    all.retain(|name, _| !is_mark(name.as_str()));
    *table = all.into();
}

/// Rewrites a body that is a JSON object, if `change` says that it has changed something.
pub(super) fn edit_json(body: &mut Vec<u8>, change: impl FnOnce(&mut Object) -> bool) {
    if let Ok(mut object) = serde_json::from_slice(body)
        && change(&mut object)
        && let Ok(changed) = serde_json::to_vec(&object)
    {
        *body = changed;
    }
}

/// Removes these keys from the object under `field`, and says whether it had any.
pub(super) fn remove_keys(object: &mut Object, field: &str, keys: &[&str]) -> bool {
    let mut remove = || {
        let value = object.get_mut(field)?;
        let mut inner: Object = serde_json::from_str(value.get()).ok()?;
        let before = inner.len();
        inner.retain(|key, _| !keys.contains(&key.as_str()));
        *value = to_raw_value(&inner).ok().filter(|_| inner.len() < before)?;
        Some(())
    };
    remove().is_some()
}
