use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::{fixture::seeded, objects::QueueKind};

fn read(file: serde_json::Value) -> Definitions {
    Definitions::parse("d.json", file.to_string().as_bytes()).unwrap()
}

fn mistakes(text: impl AsRef<[u8]>) -> String {
    Definitions::parse("d.json", text.as_ref())
        .unwrap_err()
        .to_string()
}

#[test]
fn an_untidy_file_reads_as_the_tidy_one() {
    let tidy = read(json!({
        "exchanges": [{"name": "x", "vhost": "/crm", "type": "topic", "durable": true,
            "auto_delete": false, "internal": false, "arguments": {}}],
        "queues": [{"name": "a/b", "vhost": "/crm", "durable": false, "auto_delete": false,
            "arguments": {"x-queue-type": "classic"}}],
        "bindings": [{"source": "x", "vhost": "/crm", "destination": "a/b",
            "destination_type": "queue", "routing_key": "", "arguments": {}}],
        "policies": [{"name": "p", "vhost": "/crm", "pattern": "^(?!amq)", "apply-to": "all",
            "priority": 0, "definition": {"max-length": 5}}],
    }));
    let binding = json!({"source": "x", "destination": "a/b", "destination_type": "queue"});
    let untidy = read(json!({
        "//": "a comment",
        "users": [{"name": "u", "password_hash": "secret"}],
        "vhosts": [{"name": "/crm"}],
        "exchanges": [{"name": "x", "type": "topic", "description": "d", "auto_delete": "undefined", "arguments": []},
            {"name": "amq.topic", "type": "topic"}, {"name": "", "type": "direct"}],
        "queues": [{"//": "a comment"},
            {"name": "a/b", "durable": "false", "arguments": {"x-queue-type": "undefined"}},
            {"name": "a/b", "durable": true},
            {"name": "amq.gen-1"}, {"name": "mine", "exclusive": true}],
        "bindings": [binding, binding,
            {"source": "", "destination": "a/b", "destination_type": "queue", "routing_key": "a/b"},
            {"source": "x", "destination": "amq.gen-1", "destination_type": "queue"},
            {"source": "x", "destination": "mine", "destination_type": "queue"}],
        "policies": [{"name": "p", "pattern": "^(?!amq)", "definition": [["max-length", 5]]}],
        "parameters": [{"name": "s", "component": "shovel", "value": {"src-uri": "amqp://u:secret@h"}}],
    }));
    let ([tidy], [untidy]) = (tidy.vhosts(), untidy.vhosts()) else {
        panic!("not one vhost each")
    };
    assert_eq!(
        (untidy.name(), untidy.objects()),
        (Some("/crm"), tidy.objects())
    );
    assert_eq!(
        untidy
            .left_out()
            .map(|(_, count)| count)
            .collect::<Vec<_>>(),
        [1, 2]
    );
}

#[test]
fn every_encoding_gives_the_same_objects_and_lines() {
    let text = "{\r\n\"queues\": [\r\n{\"name\": \"köln\"}]}";
    let marked = format!("\u{feff}{text}");
    let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), marked.as_bytes(), &utf16] {
        assert!(Definitions::recognises(bytes));
        let definitions = Definitions::parse("d.json", bytes).unwrap();
        let place = definitions.vhosts()[0].location(&ObjectName::Queue("köln".into()));
        assert_eq!(place.unwrap().to_string(), "d.json:3:2");
    }
    assert!(!Definitions::recognises(
        br#"{"version": 1, "queues": {"q": {"bindings": []}}}"#
    ));
}

#[test]
fn a_queue_without_a_type_takes_its_vhosts_default() {
    let definitions = read(json!({
        "vhosts": [{"name": "v", "metadata": {"default_queue_type": "quorum"}}],
        "queues": [{"name": "a"}, {"name": "b", "auto_delete": true}, {"name": "c", "type": "stream"}],
    }));
    let kinds = definitions.vhosts()[0]
        .objects()
        .queues
        .values()
        .map(|queue| queue.kind);
    assert_eq!(
        kinds.collect::<Vec<_>>(),
        [QueueKind::Quorum, QueueKind::Classic, QueueKind::Stream]
    );
}

#[test]
fn a_broken_file_is_refused_with_the_cause_and_the_place() {
    let deep = format!("{{\"queues\": {}", "[".repeat(100_000));
    let two_vhosts = r#"{"vhosts": [{"name": "a"}, {"name": "b"}], "queues": [{"name": "q"}]}"#;
    for (text, expected) in [
        ("", "the file is empty"),
        ("{\"queues\": [\n{\"name\": \"q\"", "the file is cut short"),
        (
            "{\"queues\": [\n  // none\n]}",
            "d.json:2:3: this is not valid JSON",
        ),
        (
            "{\"queues\": [{\"name\": ${Q}}]}",
            "fill in its placeholders",
        ),
        (&deep, "at most 127 deep"),
        ("{\"name\": \"package\"}", "not a RabbitMQ definitions file"),
        ("{\"queues\": {}}", "`queues` is not a list of objects"),
        (
            "{\"queues\": [{\"name\": 7}]}",
            "its `name` takes text in quotes, not 7",
        ),
        (
            "{\"exchanges\": [\n{\"name\": \"x\"}]}",
            "d.json:2:2: exchange `x` cannot be read: it has no `type`",
        ),
        (two_vhosts, "it names no `vhost`, and the file has several"),
    ] {
        assert!(mistakes(text).contains(expected), "{}", mistakes(text));
    }
    assert!(mistakes(b"{\"queues\": [{\"name\": \"k\xf6ln\"}]}").contains("not UTF-8"));
    assert!(mistakes(vec![b' '; Definitions::MAX_BYTES + 1]).contains("limit of 64 MiB"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_place(at in 0..130usize, byte in 9..=255u8) {
        let mut bytes = r#"{"queues": [{"name": "ö\"", "arguments": {"x-message-ttl": 1}}],
            "policies": [{"name": "p", "pattern": "a", "definition": {"expires": 1}}]}"#.as_bytes().to_vec();
        bytes[at] = byte;
        if let Err(error) = Definitions::parse("d.json", &bytes) {
            prop_assert!(error.mistakes().iter().all(|m| m.location().is_some_and(|at| at.column() > 0)));
        }
    }
}

#[test]
fn a_replacement_character_is_refused_only_where_decoding_made_it() {
    let sound = read(json!({"queues": [{"name": "a\u{fffd}"}]}));
    assert!(sound.vhosts()[0].objects().queues.contains_key("a\u{fffd}"));
    assert!(mistakes(b"{\"queues\": [{\"name\": \"a\xff\"}]}").contains("not UTF-8"));
}

#[test]
fn a_fraction_is_read_exactly() {
    let arguments = json!({"a": 0.999_999_999_999_999_9});
    let file = read(json!({"queues": [{"name": "q", "arguments": arguments}]}));
    let queue = &file.vhosts()[0].objects().queues["q"];
    assert_eq!(queue.arguments["a"].to_string(), "0.9999999999999999");
}
