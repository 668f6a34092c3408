use proptest::prelude::*;
use rehop_model::{
    Definitions, Topology,
    objects::{Binding, Exchange, ExchangeKind, QueueKind, Value},
};
use serde_json::json;

use super::*;
use crate::{
    fixture::{V3_13, V4_2, policy, queue, seeded},
    rules::tests::EVERY_SHAPE,
};

fn objects(text: &str) -> Objects {
    let topology: Topology = text
        .parse()
        .unwrap_or_else(|error| panic!("{text}\n{error}"));
    topology.objects().clone()
}

/// Exports the objects, and sees that the document loads as them.
fn exactly(wanted: &Objects) -> Export {
    let export = Export::new(Some("v"), wanted, V4_2);
    assert_eq!(export.faults(), [""; 0], "{}", export.yaml());
    assert_eq!(&objects(export.yaml()), wanted, "{}", export.yaml());
    export
}

#[test]
fn ladders_delays_and_schedulers_are_folded_back() {
    let export = exactly(&objects(EVERY_SHAPE));
    insta::assert_snapshot!(format!(
        "{}\n# {}",
        export.yaml(),
        export.notes().join("\n# ")
    ));
}

#[test]
fn a_plain_queue_gets_nothing_that_it_did_not_have() {
    let mut wanted = objects("exchanges: {dead: {type: fanout}}");
    for (number, (kind, arguments)) in [
        (QueueKind::Quorum, json!({})),
        (
            QueueKind::Quorum,
            json!({"x-dead-letter-exchange": "dead", "x-delivery-limit": -1}),
        ),
        (
            QueueKind::Quorum,
            json!({"x-dead-letter-exchange": "dead", "x-delivery-limit": 20,
            "x-overflow": "drop-head", "x-dead-letter-strategy": "at-least-once"}),
        ),
        (
            QueueKind::Classic,
            json!({"x-dead-letter-exchange": "gone", "x-message-ttl": 0}),
        ),
        (
            QueueKind::Classic,
            json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "10"}),
        ),
        (
            QueueKind::Classic,
            json!({"x-max-priority": 0, "x-single-active-consumer": false}),
        ),
        (
            QueueKind::Classic,
            json!({"x-mesage-ttl": 5, "mine": [1.0, 1e300, null, {"a": "no"}]}),
        ),
        (
            QueueKind::Stream,
            json!({"x-max-age": "7D", "x-max-length-bytes": 5_000_000_000_u64}),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        wanted
            .queues
            .insert(format!("q{number}"), queue(kind, arguments));
    }
    let export = exactly(&wanted);
    assert!(
        matches!(export.notes(), [misspelt] if misspelt.ends_with("in `q6`")),
        "{:?}",
        export.notes()
    );
}

#[test]
fn a_number_that_a_tool_has_respelt_is_the_same_number() {
    let with = |ttl: serde_json::Value| {
        let mut objects = Objects::default();
        let arguments = json!({"x-message-ttl": ttl, "x-dead-letter-routing-key": "7"});
        objects
            .queues
            .insert("q".into(), queue(QueueKind::Classic, arguments));
        objects
            .policies
            .insert("p".into(), policy("", 0, json!({"message-ttl": ttl})));
        objects
    };
    for respelt in [json!("30000"), json!(30000.0)] {
        let export = Export::new(None, &with(respelt), V4_2);
        assert_eq!(objects(export.yaml()), with(json!(30000)));
        assert!(
            export.notes()[0].ends_with("whole numbers in `q` and `p`"),
            "{:?}",
            export.notes()
        );
    }
}

#[test]
fn a_ladder_that_someone_has_changed_is_written_out() {
    let ladders = objects("defaults: {retry: {delays: [5s]}}\nqueues: {a: {}, b: {}}");
    let mut changed_rung = ladders.clone();
    let rung = changed_rung.queues.get_mut("a.retry.1.5s").unwrap();
    rung.arguments
        .insert("x-message-ttl".into(), Value::Integer(6_000));
    let mut bound_lot = ladders.clone();
    bound_lot
        .bindings
        .insert(Binding::to_queue("amq.fanout", "a.parked", ""));
    for wanted in [changed_rung, bound_lot] {
        let export = exactly(&wanted);
        assert!(
            export.yaml().contains("  b: {retry: {delays: [5s]}}"),
            "{}",
            export.yaml()
        );
        assert!(
            export.notes()[0].ends_with("written one by one: `a`"),
            "{:?}",
            export.notes()
        );
    }
}

#[test]
fn a_rung_that_is_draining_is_left_out() {
    let now = objects("queues: {a: {retry: {delays: [5s]}}}");
    let mut live = now.clone();
    live.queues
        .extend(objects("queues: {a: {retry: {delays: [1s, 1m]}}}").queues);
    let export = Export::new(None, &live, V4_2);
    assert_eq!(objects(export.yaml()), now);
    assert!(
        export.notes()[0].ends_with("`a.retry.1.1s` and `a.retry.2.1m`"),
        "{:?}",
        export.notes()
    );
}

#[test]
fn keys_that_the_broker_no_longer_has_are_left_out_with_a_note() {
    let mut mirrored = Objects::default();
    mirrored
        .policies
        .insert("ha".into(), policy(".*", 0, json!({"ha-mode": "all"})));
    mirrored.policies.insert(
        "cap".into(),
        policy("^a", 1, json!({"ha-mode": "all", "max-length": 5})),
    );
    assert_eq!(
        objects(Export::new(None, &mirrored, V3_13).yaml()),
        mirrored
    );

    let export = Export::new(None, &mirrored, V4_2);
    let kept = [("cap".to_owned(), policy("^a", 1, json!({"max-length": 5})))];
    assert_eq!(objects(export.yaml()).policies, kept.into());
    assert_eq!(export.notes().len(), 2);
}

#[test]
fn a_shared_vhost_gets_no_owner() {
    let mut shared = objects("owner: a\nqueues: {one: {}}");
    shared
        .exchanges
        .extend(objects("owner: b\nexchanges: {two: {type: topic}}").exchanges);
    let export = Export::new(None, &shared, V4_2);
    assert!(!export.yaml().contains("owner"), "{}", export.yaml());
    assert!(export.notes()[0].contains("`a` and `b`"));
}

#[test]
fn what_no_broker_would_hold_is_a_fault() {
    let mut wrong = objects("queues: {q: {parking: false}}");
    wrong.queues.get_mut("q").unwrap().durable = false;
    assert_eq!(
        Export::new(None, &wrong, V4_2).faults(),
        ["a quorum queue is always durable"]
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_survives_and_reads_the_same_in_another_yaml_library(
        text in r#"(no|~|null|1e3|0x1|010|<<|\$\{A\}|[ -~ö“”\t\n\x1b\x7f\u{85}\u{a0}\u{2028}\u{feff}\u{fffd}😀]{0,6})"#,
    ) {
        let mut wanted = Objects::default();
        let arguments = json!({"note": text, format!("a{text}"): [text]});
        wanted.queues.insert("q".into(), queue(QueueKind::Classic, arguments.clone()));
        let export = exactly(&wanted);
        let other: serde_json::Value = serde_yaml::from_str(&export.yaml().replace("$${", "${")).unwrap();
        prop_assert_eq!(&other["queues"]["q"]["arguments"], &arguments);
    }
}

#[test]
fn a_definitions_file_reads_back() {
    let mut objects = EVERY_SHAPE.parse::<Topology>().unwrap().objects().clone();
    objects.operator_policies = objects.policies.clone();
    let text = Definitions::write([(Some("shop"), &objects)]);
    let definitions = Definitions::parse("d.json", text.as_bytes()).unwrap();
    assert_eq!(definitions.vhosts()[0].objects(), &objects);
}

#[test]
fn the_audit_log_is_written_as_its_key() {
    for audit in ["audit: true\n", "audit:\n  retention: 30d\n"] {
        let wanted = objects(&format!("owner: shop\n{audit}queues: {{q: {{}}}}"));
        let export = exactly(&wanted);
        let yaml = export.yaml();
        assert!(
            yaml.contains(audit) && !yaml.contains("rehop.audit"),
            "{yaml}"
        );
    }
}

#[test]
fn a_queue_is_left_out_only_if_it_was_made_up_and_goes_away() {
    const UUID: &str = "3f1c9a52-7b0e-4d6a-9c21-5e8f0a1b2c3d";
    for (name, arguments, is_kept) in [
        (
            "celery@host.celery.pidbox",
            json!({"x-expires": 10_000}),
            false,
        ),
        (UUID, json!({"x-expires": 86_400_000}), false),
        ("mqtt-subscription-pumpqos1", json!({}), false),
        (
            "federation: x -> b",
            json!({"x-internal-purpose": "federation"}),
            false,
        ),
        (
            "q.parked.lock",
            json!({"x-internal-purpose": "rehop"}),
            false,
        ),
        ("rehop.trial.q", json!({}), false),
        (UUID, json!({}), true),
        ("tips.anonymous.in", json!({}), true),
        ("sessions", json!({"x-expires": 60_000}), true),
        (UUID, json!({"x-expires": 1, "x-rehop-owner": "shop"}), true),
    ] {
        let mut all = Objects::default();
        (all.queues).insert(name.into(), queue(QueueKind::Classic, arguments));
        (all.bindings).insert(Binding::to_queue("amq.topic", name, "k"));
        let (kept, notes) = Export::topology_of(&all);
        match is_kept {
            true => assert_eq!((kept, notes), (all, Vec::new())),
            false => assert!(
                kept == Objects::default() && notes[0].contains(name),
                "{name}"
            ),
        }
    }
}

#[test]
fn an_exchange_of_a_process_a_plugin_or_a_replay_is_left_out_with_its_bindings() {
    let wanted = objects("queues: {error: {parking: false}}");
    for (name, kind) in [
        ("web1_Api_bus_yryyyyd", "fanout"),
        ("error.replay.orders", "fanout"),
        ("federation: x -> b A", "x-federation-upstream"),
    ] {
        let (mut all, mut exchange) =
            (wanted.clone(), Exchange::new(ExchangeKind::from_name(kind)));
        exchange.auto_delete = true;
        all.exchanges.insert(name.into(), exchange);
        all.bindings.insert(Binding::to_queue(name, "error", ""));
        let (kept, notes) = Export::topology_of(&all);
        assert!(kept == wanted && notes[0].contains(name), "{name}");
    }
}

#[test]
fn a_half_done_migration_keeps_the_queue_and_its_bindings() {
    let wanted = objects("queues: {q: {retry: {delays: [1s]}, bindings: [{exchange: amq.topic}]}}");
    for is_deleted in [false, true] {
        let mut half = wanted.clone();
        let mut holding = wanted.queues["q"].clone();
        holding
            .arguments
            .extend([rehop_model::names::unfederated()]);
        half.queues.insert("rehop.migrate.q".into(), holding);
        half.queues.retain(|name, _| name != "q" || !is_deleted);
        let moved = wanted
            .bindings
            .iter()
            .map(|it| match it.destination.name() {
                "q" => Binding::to_queue(&it.source, "rehop.migrate.q", &it.key),
                _ => it.clone(),
            });
        half.bindings = moved.collect();

        let export = Export::new(None, &half, V4_2);
        assert_eq!(objects(export.yaml()).bindings, wanted.bindings);
        assert!(export.yaml().contains("retry: {delays: [1s]}") || is_deleted);
        let note = &export.notes()[0];
        assert!(note.starts_with("the migration of `q` has not finished"));
        assert_eq!(note.contains("has been deleted"), is_deleted);
    }
}
