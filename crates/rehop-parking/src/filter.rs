use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use rehop_core::{
    filter::{FilterFault, check_pointer, check_text, check_times, contains_in_any_case},
    json,
};
use rehop_model::TriageMatch;
use serde::{Deserialize, Serialize};

use crate::{GroupId, ParkedMessage};

/// Which messages to take. All that are given must hold; the default takes every message.
///
/// An empty `error`, `body` or `search` matches no message, so that a missing value takes nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Filter {
    /// The message has one of these ids or fingerprints.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ids: BTreeSet<String>,
    /// Its error contains this text, in any case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Its error has this class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// It was parked for this reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// It is in this failure group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<GroupId>,
    /// Its original routing key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// It has each of these headers, with this value as text.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// Its body is JSON, and has each of these values, as text, at its pointer.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub json: BTreeMap<String, String>,
    /// Its body contains this text, as it is or once it is inflated or unwrapped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// Its id, class, error, routing key or body contains this text, in any case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<String>,
    /// It was parked at or after this time. A message of unknown age does not match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// It was parked at or before this time. A message of unknown age does not match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Only the first this many that match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
}

impl Filter {
    /// Whether the message matches. The limit plays no part.
    pub fn matches(&self, message: &ParkedMessage) -> bool {
        let failure = message.failure();
        let key = &message.origin().routing_key;
        let equals =
            |wanted: &Option<String>, text: &str| wanted.as_ref().is_none_or(|w| w == text);
        let content = LazyCell::new(|| message.content());
        let has_field = |(pointer, wanted): (&String, &String)| {
            let body = content.as_ref().map_or(message.body(), |it| &it.bytes);
            json::at(body, pointer).is_some_and(|value| json::text(value) == *wanted)
        };
        let is_found = |text: &String| {
            message
                .has_searched_text(|field| !field.is_empty() && contains_in_any_case(field, text))
        };
        let parked_at = message.parked_at();
        self.check().is_ok()
            && equals(&self.class, &failure.class)
            && equals(&self.reason, message.reason())
            && equals(&self.key, key)
            && (self.since).is_none_or(|since| parked_at.is_some_and(|at| at >= since))
            && (self.until).is_none_or(|until| parked_at.is_some_and(|at| at <= until))
            && (self.headers.iter())
                .all(|(name, value)| message.header_text(name).is_some_and(|it| it == *value))
            && (self.error.as_ref()).is_none_or(|text| contains_in_any_case(&failure.text, text))
            && (self.ids.is_empty() || self.ids.contains(&*message.id()))
            && self.group.is_none_or(|group| message.is_in_group(group))
            && self.json.iter().all(has_field)
            && self
                .body
                .as_ref()
                .is_none_or(|text| message.has_body_text(|part| part.contains(text)))
            && self.search.as_ref().is_none_or(is_found)
    }

    /// Whether it is a filter that someone can have meant. One that is not matches no message.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), FilterFault> {
        let texts = [&self.error, &self.body, &self.search];
        (texts.into_iter().flatten()).try_for_each(|text| check_text(text))?;
        self.json.keys().try_for_each(|it| check_pointer(it))?;
        check_times(self.since, self.until)
    }

    /// What a triage rule takes at this time, or why it cannot take what it is meant for.
    pub(crate) fn of_rule(rule: &TriageMatch, now: Timestamp) -> Result<Self, String> {
        let group = |text: &String| {
            text.parse().map_err(|_| {
                format!("{text:?} is not a group's id; `rehop parked groups` shows them")
            })
        };
        let filter = Self {
            ids: rule.ids.iter().cloned().collect(),
            error: rule.error.clone(),
            class: rule.class.clone(),
            reason: rule.reason.clone(),
            group: rule.group.as_ref().map(group).transpose()?,
            key: rule.key.clone(),
            headers: rule.headers.clone(),
            json: rule.json.clone(),
            body: rule.body.clone(),
            search: None,
            since: rule.since.map(|age| before(now, age)),
            until: rule.until.map(|age| before(now, age)),
            limit: rule.limit.map(u64::from),
        };
        filter.check().map_err(|fault| fault.to_string())?;
        Ok(filter)
    }

    /// Whether the message is taken, after `taken` others were.
    pub(crate) fn takes(&self, message: &ParkedMessage, taken: u64) -> bool {
        self.limit.is_none_or(|limit| taken < limit) && self.matches(message)
    }
}

pub(crate) fn before(now: Timestamp, age: Duration) -> Timestamp {
    now.checked_sub(age).unwrap_or(Timestamp::MIN)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::message::fixture::parked;

    #[test]
    fn each_field_takes_and_leaves() {
        let message = parked("o-1", "Timeout", "Gateway 7 is slow", 60);
        let (before, after) = ("1970-01-01T00:00:59Z", "1970-01-01T00:01:01Z");
        for (name, takes, leaves) in [
            ("ids", json!(["x", "o-1"]), json!(["o-"])),
            ("error", json!("gateway 7"), json!("Timeout")),
            ("class", json!("Timeout"), json!("Time")),
            ("reason", json!("exhausted"), json!("rejected")),
            ("group", json!(message.group()), json!("00000000")),
            ("key", json!("order.created"), json!("order")),
            (
                "headers",
                json!({"tenant": "7"}),
                json!({"tenant": "7", "x": ""}),
            ),
            ("json", json!({"/sku": "A-1"}), json!({"/sku": "A"})),
            ("json", json!({"/sku": "A-1"}), json!({"sku": "A-1"})),
            ("body", json!("A-1"), json!("a-1")),
            ("search", json!("a-1"), json!("b-2")),
            ("error", json!("G"), json!("")),
            ("body", json!("A"), json!("")),
            ("search", json!("a"), json!("")),
            ("since", json!(before), json!(after)),
            ("until", json!(after), json!(before)),
            ("limit", json!(2), json!(1)),
        ] {
            let filter = |value| serde_json::from_value::<Filter>(json!({name: value})).unwrap();
            assert!(filter(takes).takes(&message, 1), "{name}");
            assert!(!filter(leaves).takes(&message, 1), "{name}");
        }
    }
}
