//! Keeping personal data out of the logs. What someone searches for may be the very value that a
//! mask hides, or that is being erased.

use serde_json::Value;

const WITHHELD: &str = "[withheld]";

/// Takes the texts out of a filter, and leaves what they were compared with.
pub(super) fn withhold_texts(filter: &mut Value) {
    for (name, value) in filter.as_object_mut().into_iter().flatten() {
        match (name.as_str(), value) {
            ("error" | "body" | "search" | "key", text) => *text = WITHHELD.into(),
            ("headers" | "json", Value::Object(all)) => {
                all.values_mut().for_each(|it| *it = WITHHELD.into())
            }
            _ => {}
        }
    }
}

/// Takes out of a run's outcome what can quote a message.
pub(super) fn keep_counts(outcome: &mut Value) {
    if let Some(fields) = outcome.as_object_mut() {
        fields.retain(|name, _| !["samples", "notices"].contains(&name.as_str()));
    }
}
