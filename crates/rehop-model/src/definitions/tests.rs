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
        untidy.notes().collect::<Vec<_>>(),
        [
            "`shovel` parameters are left out: `s`",
            "server-named, exclusive or plugin queues are left out: `amq.gen-1`, `mine`"
        ]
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
        "queues": [{"name": "a"}, {"name": "b", "auto_delete": true},
            {"name": "c", "arguments": {"x-queue-type": "stream"}}],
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
        ("queues:\n  q: {}", "looks like a topology file"),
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

#[test]
fn the_type_field_decides_nothing_but_tells_a_plugins_queue() {
    let file = read(json!({"queues": [
        {"name": "asked", "type": "quorum"},
        {"name": "both", "type": "rabbit_quorum_queue", "arguments": {"x-queue-type": "quorum"}},
        {"name": "mqtt", "type": "rabbit_mqtt_qos0_queue"},
    ]}));
    let vhost = &file.vhosts()[0];
    let kinds = vhost.objects().queues.values().map(|queue| queue.kind);
    assert!(kinds.eq([QueueKind::Classic, QueueKind::Quorum]));
    assert!(vhost.ignored_types().keys().eq(["asked"]));
}

/// A manifest of the operator's, in the cluster `main` unless the spec names another.
fn manifest(kind: &str, mut spec: serde_json::Value) -> serde_json::Value {
    let fields = spec.as_object_mut().unwrap();
    (fields.entry("rabbitmqClusterReference")).or_insert(json!({"name": "main"}));
    json!({"apiVersion": "rabbitmq.com/v1beta1", "kind": kind, "metadata": {"name": "m"}, "spec": spec})
}

#[test]
fn manifests_read_as_the_definitions_that_the_operator_would_declare() {
    let manifests = [
        manifest(
            "Binding",
            json!({"source": "x", "destination": "${q}", "destinationType": "queue", "routingKey": "k"}),
        ),
        manifest(
            "Queue",
            json!({"name": "${q}", "type": "quorum", "arguments": {"x-queue-type": "classic"}}),
        ),
        manifest(
            "Queue",
            json!({"name": "t", "vhost": "", "durable": false, "autoDelete": true}),
        ),
        manifest("Queue", json!({"name": "d", "vhost": "v", "durable": true})),
        manifest("Exchange", json!({"name": "x"})),
        manifest(
            "Policy",
            json!({"name": "p", "pattern": "^q", "definition": {"max-length": 1}}),
        ),
        manifest(
            "OperatorPolicy",
            json!({"name": "o", "pattern": ".", "priority": 2, "definition": {"expires": 9}}),
        ),
        manifest("Vhost", json!({"name": "v", "defaultQueueType": "quorum"})),
    ];
    let expected = read(json!({
        "queues": [{"vhost": "/", "name": "${q}", "arguments": {"x-queue-type": "quorum"}},
            {"vhost": "/", "name": "t", "durable": false, "auto_delete": true},
            {"vhost": "v", "name": "d", "arguments": {"x-queue-type": "quorum"}}],
        "exchanges": [{"vhost": "/", "name": "x", "type": "direct", "durable": false}],
        "bindings": [{"vhost": "/", "source": "x", "destination": "${q}", "destination_type": "queue", "routing_key": "k"}],
        "policies": [{"vhost": "/", "name": "p", "pattern": "^q", "apply-to": "all", "definition": {"max-length": 1}}],
        "parameters": [{"vhost": "/", "name": "o", "component": "operator_policy",
            "value": {"pattern": ".", "apply-to": "queues", "priority": 2, "definition": {"expires": 9}}}],
    }));
    let documents = (manifests.each_ref()).map(|it| serde_yaml::to_string(it).unwrap());
    let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
    let files = (documents.iter()).fold(Loader::new(), |files, text| files.text("m", &**text));
    let contents = |file: &Definitions| -> Vec<_> {
        let vhosts = file.vhosts().iter().cloned();
        vhosts.map(|vhost| (vhost.name, vhost.objects)).collect()
    };
    for file in [
        Definitions::parse("m.yaml", documents.join("---\n").as_bytes()).unwrap(),
        Definitions::of_manifests(&files).unwrap().unwrap(),
        read(list),
    ] {
        assert_eq!(contents(&file), contents(&expected));
    }
}

#[test]
fn a_broken_manifest_is_refused_in_its_own_words() {
    let queue = manifest("Queue", json!({"name": "q"}));
    let elsewhere = json!({"name": "r", "rabbitmqClusterReference": {"name": "other"}});
    for (second, expected) in [
        (
            manifest("Queue", json!({"name": "r", "autoDelete": 1})),
            "Queue `r` cannot be read: its `autoDelete` takes true or false",
        ),
        (
            manifest("Binding", json!({"source": "x", "destination": "q"})),
            "it has no `destinationType`",
        ),
        (manifest("Queue", elsewhere), "of the cluster `other`"),
        (
            json!({"apiVersion": "rabbitmq.com/v1beta1", "kind": "Queue"}),
            "this Queue has no `spec`",
        ),
        (json!({"queues": {"q": {}}}), "not both"),
        (manifest("queue", json!({})), "did you mean `Queue`?"),
    ] {
        let said = mistakes(format!("{queue}\n---\n{second}"));
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn another_tools_file_is_named_once_by_both_readers() {
    for (text, expected) in [
        (r#"{"vhosts": {"/": {"queues": ["jobs"]}}}"#, "Rascal"),
        (
            "module.exports = {\n  vhosts: {\n    '/': {queues: []},\n  },\n};",
            "Rascal",
        ),
        (
            "resource \"rabbitmq_queue\" \"q\" {\n  name = \"q\"\n}",
            "Terraform",
        ),
        (
            r#"{"terraform_version": "1.9.0", "resources": []}"#,
            "Terraform",
        ),
        (
            "auth: {password: x}\nreplicaCount: 3\nresources: {}",
            "values of a Helm chart",
        ),
        ("apiVersion: v2\nname: chart", "part of a Helm chart"),
        (
            "apiVersion: rabbitmq.com/v1beta1\nkind: Queue\nspec:\n  name: {{ .Values.name }}",
            "part of a Helm chart",
        ),
        (
            "version: '3'\nservices:\n  mq: {image: rabbitmq}",
            "Compose",
        ),
        ("asyncapi: 3.0.0\nchannels: {}", "AsyncAPI"),
        (
            "apiVersion: v1\nkind: Secret\n---\napiVersion: v1\nkind: Pod",
            "Kubernetes",
        ),
        (
            "apiVersion: scheduling.volcano.sh/v1beta1\nkind: Queue",
            "Kubernetes",
        ),
        ("resources: [queues.yaml]", "kustomization"),
        ("- hosts: mq\n  tasks: []", "Ansible"),
        ("spring:\n  rabbitmq: {host: mq}", "Spring"),
        (
            "listeners.tcp.default = 5672",
            "RabbitMQ's own configuration",
        ),
    ] {
        let as_topology = Loader::new().text("a", text).text("b", text).load();
        let as_definitions = Definitions::parse("a", text.as_bytes());
        for error in [as_topology.unwrap_err(), as_definitions.unwrap_err()] {
            assert!(
                matches!(error.mistakes(), [only] if only.message().contains(expected)),
                "{text}\n{error}"
            );
        }
    }
}

#[test]
fn a_stray_key_does_not_make_a_topology_another_tools_file() {
    let error = Loader::new().text("a", "image: x\nqueues: {q: {}}").load();
    assert!(error.unwrap_err().to_string().starts_with("a:1:1: "));
}
