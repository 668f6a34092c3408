//! A message's headers against the bindings of one headers exchange.

use super::{MatchMode, Probe};
use crate::objects::{Binding, Value};

/// What one binding asks of a message.
#[derive(Debug)]
pub(super) struct Conditions<'a> {
    any: bool,
    wanted: Vec<(&'a str, &'a Value)>,
}

impl<'a> Conditions<'a> {
    pub(super) fn of(binding: &'a Binding) -> Self {
        let mode = binding.arguments.get("x-match").and_then(Value::as_text);
        let with_x = binding.matches_x_headers();
        let wanted = binding
            .arguments
            .iter()
            .filter(|(name, _)| *name != "x-match" && (with_x || !name.starts_with("x-")));
        Self {
            any: matches!(mode, Some("any" | "any-with-x")),
            wanted: wanted.map(|(name, value)| (name.as_str(), value)).collect(),
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.wanted.iter().map(|(name, _)| *name)
    }

    pub(super) fn hold(&self, probe: &Probe<'_>, mode: MatchMode) -> bool {
        let holds = |&(name, wanted): &(&str, &Value)| {
            // A binding's value of "none" asks only that the header is there.
            let any_value = *wanted == Value::Null;
            match death_header(probe, name) {
                Some(Some(text)) => any_value || wanted.as_text() == Some(text),
                None if mode == MatchMode::Possibly => true,
                _ => (probe.headers.and_then(|headers| headers.get(name)))
                    .is_some_and(|value| any_value || value == wanted),
            }
        };
        if self.any {
            self.wanted.iter().any(holds)
        } else {
            self.wanted.iter().all(holds)
        }
    }
}

/// For one of the headers that the broker writes, the value that it has written.
fn death_header<'p>(probe: &Probe<'p>, name: &str) -> Option<Option<&'p str>> {
    let (death, field) = match name.strip_prefix("x-first-death-") {
        Some(field) => (probe.first_death, field),
        None => (probe.last_death, name.strip_prefix("x-last-death-")?),
    };
    Some(death.and_then(|death| match field {
        "queue" => Some(death.queue),
        "reason" => Some(death.cause.name()),
        "exchange" => Some(death.exchange),
        _ => None,
    }))
}
