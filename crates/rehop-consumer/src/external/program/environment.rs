//! Tells a program about its message, through the environment.

use serde_json::Value;
use tokio::process::Command;

use crate::{Message, external::headers_json};

const HEADER_PREFIX: &str = "REHOP_HEADER_";
/// Linux starts no program with a variable above 128 KiB. Headers past this total are left out.
const MAX_HEADER_BYTES: usize = 96 * 1024;

pub(super) fn describe(command: &mut Command, message: &Message) {
    // Inherited ones would pass for this message's.
    let inherited = std::env::vars_os().map(|(name, _)| name);
    for name in inherited.filter(|name| {
        name.as_encoded_bytes()
            .starts_with(HEADER_PREFIX.as_bytes())
    }) {
        command.env_remove(name);
    }
    for (name, value) in variables(message) {
        match value {
            // No variable can hold a NUL.
            Some(value) => command.env(name, value.replace('\0', "\u{fffd}")),
            None => command.env_remove(name),
        };
    }
}

fn variables(message: &Message) -> Vec<(String, Option<String>)> {
    fn text(value: &Option<impl ToString>) -> Option<String> {
        value.as_ref().map(ToString::to_string)
    }
    let (properties, trace) = (message.properties(), message.traceparent());
    let state = message
        .header_text("tracestate")
        .filter(|state| trace.is_some() && state.len() <= 512);
    let fixed = [
        ("REHOP_QUEUE", text(&Some(message.queue()))),
        ("REHOP_ATTEMPT", text(&Some(message.attempt()))),
        ("REHOP_LAST_ATTEMPT", text(&Some(message.is_last_attempt()))),
        ("REHOP_EXCHANGE", text(&Some(message.exchange()))),
        ("REHOP_ROUTING_KEY", text(&Some(message.routing_key()))),
        (
            "REHOP_MESSAGE_ID",
            text(&message.id().filter(|id| id.len() <= MAX_HEADER_BYTES / 4)),
        ),
        ("REHOP_CORRELATION_ID", text(properties.correlation_id())),
        ("REHOP_TYPE", text(properties.kind())),
        ("REHOP_REPLY_TO", text(properties.reply_to())),
        ("REHOP_CONTENT_TYPE", text(properties.content_type())),
        (
            "REHOP_CONTENT_ENCODING",
            text(properties.content_encoding()),
        ),
        ("REHOP_APP_ID", text(properties.app_id())),
        ("REHOP_USER_ID", text(properties.user_id())),
        ("REHOP_PRIORITY", text(properties.priority())),
        ("REHOP_TIMESTAMP", text(properties.timestamp())),
        ("REHOP_EXPIRATION", text(properties.expiration())),
        ("REHOP_DELIVERY_MODE", text(properties.delivery_mode())),
        ("TRACEPARENT", text(&trace)),
        ("TRACESTATE", text(&state)),
    ];
    let mut variables = Vec::from_iter(fixed.map(|(name, value)| (name.to_owned(), value)));
    let (all, omitted) = headers_json::within(message, MAX_HEADER_BYTES, str::len);
    variables.push((
        "REHOP_HEADERS_OMITTED".to_owned(),
        (omitted > 0).then(|| omitted.to_string()),
    ));
    for (name, value) in &all {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        variables.push((
            format!("{HEADER_PREFIX}{}", name.to_uppercase()),
            Some(text),
        ));
    }
    variables.push((
        "REHOP_HEADERS".to_owned(),
        Some(Value::Object(all).to_string()),
    ));
    variables
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use crate::{Queue, RetryPolicy, testing::TestMessage};

    use super::*;

    #[test]
    fn no_header_keeps_the_program_from_starting() {
        let message = TestMessage::new("")
            .header("a=b c", "x\0y")
            .header("huge", &"\u{1}".repeat(100_000))
            .header("x-death", "the broker's")
            .build(&Queue::new("orders", RetryPolicy::none()));
        let mut command = Command::new("true");
        describe(&mut command, &message);
        let set = command
            .as_std()
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_str()?, value?.to_str()?)));
        let variables = BTreeMap::from_iter(set);
        assert_eq!(variables["REHOP_HEADER_A_B_C"], "x\u{fffd}y");
        assert_eq!(variables["REHOP_HEADERS"], r#"{"a=b c":"x\u0000y"}"#);
        assert_eq!(variables["REHOP_HEADERS_OMITTED"], "1");
        assert!(!variables.contains_key("REHOP_MESSAGE_ID"));
    }
}
