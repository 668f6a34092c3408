//! Tells a program about its message, through the environment.

use base64::prelude::{BASE64_STANDARD, Engine};
use rehop_consumer::Message;
use rehop_core::headers;
use serde_json::{Value, json};
use tokio::process::Command;

const HEADER_PREFIX: &str = "REHOP_HEADER_";
/// Linux starts no program with a variable above 128 KiB. Headers past this total are left out.
const MAX_HEADER_BYTES: usize = 96 * 1024;

pub(super) fn describe(command: &mut Command, message: &Message) {
    // Inherited ones would pass for this message's.
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with(HEADER_PREFIX) || name == "REHOP_MESSAGE_ID")
        {
            command.env_remove(name);
        }
    }
    command.envs(variables(message));
}

fn variables(message: &Message) -> Vec<(String, String)> {
    let mut variables = vec![
        ("REHOP_QUEUE".to_owned(), message.queue().to_owned()),
        ("REHOP_ATTEMPT".to_owned(), message.attempt().to_string()),
        ("REHOP_EXCHANGE".to_owned(), message.exchange().to_owned()),
        (
            "REHOP_ROUTING_KEY".to_owned(),
            message.routing_key().to_owned(),
        ),
    ];
    let id = message.id().filter(|id| id.len() <= MAX_HEADER_BYTES / 4);
    variables.extend(id.map(|id| ("REHOP_MESSAGE_ID".to_owned(), id.to_owned())));

    let own = message
        .properties()
        .headers()
        .as_ref()
        .map(headers::of_application)
        .unwrap_or_default();
    let mut room = MAX_HEADER_BYTES;
    let binary = |bytes: &[u8]| json!({"base64": BASE64_STANDARD.encode(bytes)});
    let mut all = headers::table_to_json(&own, binary);
    all.retain(|name, value| {
        let left = room.checked_sub(json!(name).to_string().len() + value.to_string().len() + 2);
        room = left.unwrap_or(room);
        left.is_some()
    });
    for (name, value) in &all {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        variables.push((format!("{HEADER_PREFIX}{}", name.to_uppercase()), text));
    }
    variables.push(("REHOP_HEADERS".to_owned(), Value::Object(all).to_string()));
    // No variable can hold a NUL.
    variables
        .into_iter()
        .map(|(name, value)| (name, value.replace('\0', "\u{fffd}")))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rehop_consumer::{Queue, RetryPolicy, testing::TestMessage};

    use super::*;

    #[test]
    fn no_header_keeps_the_program_from_starting() {
        let message = TestMessage::new("")
            .header("a=b c", "x\0y")
            .header("huge", &"\u{1}".repeat(100_000))
            .header("x-death", "the broker's")
            .build(&Queue::new("orders", RetryPolicy::none()));
        let variables: BTreeMap<_, _> = variables(&message).into_iter().collect();
        assert_eq!(variables["REHOP_HEADER_A_B_C"], "x\u{fffd}y");
        assert_eq!(variables["REHOP_HEADERS"], r#"{"a=b c":"x\u0000y"}"#);
        assert!(!variables.contains_key("REHOP_MESSAGE_ID"));
    }
}
