//! What keys, defaults and variables come to.

use std::time::Duration;

use rehop_core::HaltCount;
use serde_json::json;

use super::{arguments, listing, load};
use crate::{Alerts, Escalation, TriageAction, TriageMatch, objects::QueueKind};

const fn s(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[test]
fn each_queue_key_becomes_its_argument() {
    let topology = load(
        "queues:
  q:
    {type: classic, parking: false, message_ttl: 30d, max_length: 1_000, max_length_bytes: 2GiB,
     overflow: reject-publish-dlx, single_active_consumer: yes, max_priority: '9', dead_letter: {exchange: '', key: 1.10}}",
    );
    assert_eq!(
        arguments(&topology, "q"),
        json!({
            "x-message-ttl": 2_592_000_000_i64, "x-max-length": 1000, "x-max-length-bytes": 2_147_483_648_i64,
            "x-overflow": "reject-publish-dlx", "x-single-active-consumer": true, "x-max-priority": 9,
            "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "1.10",
        })
    );
}

#[test]
fn a_quorum_queue_dead_letters_at_least_once_unless_it_drops_its_head() {
    let topology = load(
        "queues:
  own-route: {dead_letter: {exchange: amq.fanout}}
  dropping: {overflow: drop-head, max_length: 5, delivery_limit: 3}
  raw: {arguments: {x-overflow: drop-head, x-delivery-limit: 4}}",
    );
    assert_eq!(
        arguments(&topology, "own-route"),
        json!({"x-dead-letter-exchange": "amq.fanout", "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish", "x-delivery-limit": 20})
    );
    assert_eq!(
        arguments(&topology, "dropping"),
        json!({"x-dead-letter-exchange": "dropping.dlx", "x-overflow": "drop-head", "x-max-length": 5, "x-delivery-limit": 3})
    );
    assert_eq!(
        arguments(&topology, "raw"),
        json!({"x-dead-letter-exchange": "raw.dlx", "x-overflow": "drop-head", "x-delivery-limit": 4})
    );
    let limits: Vec<_> = topology
        .work_queues()
        .map(|queue| (queue.name(), queue.delivery_limit()))
        .collect();
    assert_eq!(limits, [("dropping", Some(3)), ("raw", Some(4))]);
}

#[test]
fn any_real_queue_can_be_said_exactly() {
    let topology = load(
        r#"exchanges:
  amq.topic: {bindings: [{exchange: amq.direct, key: k}]}
  theirs: {external: true}
queues:
  "a $${b} ö/%@":
    {type: classic, parking: false, durable: false, auto_delete: true, allow: [suspect-argument],
     arguments: {x-mesage-ttl: "5", x-dead-letter-exchange: gone, odd: [1.5, null, {a: 007}]},
     bindings: [{exchange: theirs}, {exchange: amq.match, arguments: {n: 1}}, {exchange: amq.match, arguments: {n: "1"}}]}
  bare: {parking: false}"#,
    );
    assert_eq!(
        listing(topology.objects()),
        r#"classic queue a ${b} ö/%@ {"odd":[1.5,null,{"a":"007"}],"x-dead-letter-exchange":"gone","x-mesage-ttl":"5"}
quorum queue bare {}
amq.direct -> exchange amq.topic "k" {}
amq.match -> queue a ${b} ö/%@ "" {"n":1}
amq.match -> queue a ${b} ö/%@ "" {"n":"1"}
theirs -> queue a ${b} ö/%@ "" {}"#
    );
    let queue = topology.objects().queues.values().next().unwrap();
    assert!(!queue.durable && queue.auto_delete);
    assert_eq!(
        Vec::from_iter(topology.external_exchanges()),
        [("theirs", None)]
    );
}

#[test]
fn a_queue_overrides_its_defaults_key_by_key() {
    let topology = load(
        "retry_policies: {slow: {backoff: {initial: 1s, max: 4s}}}
defaults: {retry: slow, type: classic, message_ttl: 1m, max_length: 9, parking: {retention: 1d}, arguments: {a: 1, b: 1}}
queues:
  inherits:
  own: {retry: false, message_ttl: false, parking: {retention: false}, arguments: {b: 2, x-max-length: 3}}",
    );
    let (inherits, own) = (
        topology.work_queue("inherits").unwrap(),
        topology.work_queue("own").unwrap(),
    );
    assert_eq!(
        (inherits.retry().delays(), inherits.retention()),
        (&[s(1), s(2), s(4)][..], Some(s(86_400)))
    );
    assert_eq!(
        (own.retry().attempts(), own.retention(), own.kind()),
        (1, None, QueueKind::Classic)
    );
    assert_eq!(
        arguments(&topology, "own"),
        json!({"a": 1, "b": 2, "x-max-length": 3, "x-dead-letter-exchange": "own.dlx"})
    );
}

#[test]
fn defaults_pass_by_a_queue_that_cannot_use_them() {
    let topology = load(
        "defaults: {retry: {delays: [1s]}, halt: {above: 1%}, delivery_limit: 5, message_ttl: 1s}
queues:
  log: {type: stream}
  old: {type: classic, parking: false}",
    );
    assert_eq!(
        listing(topology.objects()),
        "stream queue log {}\nclassic queue old {\"x-message-ttl\":1000}"
    );

    let topology = load(
        "defaults: {dead_letter: {exchange: amq.direct, key: k}}\nqueues: {q: {retry: {delays: [1s]}}, other: {dead_letter: {exchange: amq.topic}}}",
    );
    assert_eq!(arguments(&topology, "q")["x-dead-letter-exchange"], "q.dlx");
    for queue in ["q", "other"] {
        assert_eq!(
            arguments(&topology, queue).get("x-dead-letter-routing-key"),
            None
        );
    }
}

#[test]
fn variables_fill_names_and_values_and_are_typed_like_any_text() {
    let topology = load(
        "vhost: ${VHOST:-shop}
queues:
  orders-${ENV}: # ${NOT_IN_A_COMMENT}
    parking: false
    max_length: '${LIMIT}'
    arguments:
      number: ${LIMIT}
      text: '${LIMIT}'",
    );
    assert_eq!(topology.vhost(), Some("shop"));
    assert_eq!(
        arguments(&topology, "orders-prod"),
        json!({"x-max-length": 500, "number": 500, "text": "500"})
    );
}

#[test]
fn anchors_and_merge_keys_are_followed() {
    let topology = load(
        "queues:\n  a: &base {parking: false, max_length: 1, message_ttl: 1s}\n  b: {max_length: 2, <<: *base}\n  c: *base",
    );
    assert_eq!(
        arguments(&topology, "b"),
        json!({"x-max-length": 2, "x-message-ttl": 1000})
    );
    assert_eq!(arguments(&topology, "c"), arguments(&topology, "a"));
}

#[test]
fn a_halt_has_its_options() {
    let topology = load(
        "queues: {a: {halt: {above: 2%}}, b: {halt: {above: 0.5%, window: 10, count: parked, probe_after: 30s}}}",
    );
    let halts = topology.work_queues().map(|queue| queue.halt().unwrap());
    let halts: Vec<_> = halts
        .map(|halt| {
            (
                halt.above().as_fraction(),
                halt.window(),
                halt.count(),
                halt.probe_after(),
            )
        })
        .collect();
    assert_eq!(
        halts,
        [
            (0.02, 1000, HaltCount::FirstAttempts, None),
            (0.005, 10, HaltCount::Parked, Some(s(30)))
        ]
    );
}

#[test]
fn alerts_start_from_the_built_in_thresholds() {
    let topology = load(
        "defaults: {alerts: {parked_for: 1m, drift: false}}
queues: {loud: {alerts: {parked_share: 5%, oldest_parked: false}}, silent: {alerts: false}}",
    );
    let expected = Alerts {
        parked_for: Some(s(60)),
        drift: false,
        parked_share: Some(0.05),
        oldest_parked: None,
        ..Alerts::default()
    };
    assert_eq!(topology.work_queue("loud").unwrap().alerts(), &expected);
    assert_eq!(
        topology.work_queue("silent").unwrap().alerts(),
        &Alerts::OFF
    );
}

#[test]
fn triage_rules_keep_their_order() {
    let topology = load(
        "queues:
  q:
    triage:
      - name: timeouts
        match: {id: a, error: timed out, class: Io, reason: expired, group: g, key: k, header: {n: 1}, json: {/sku: 7}, body: b, since: 2h, until: 1h, limit: 5}
        replay: {max: 3, after: 10m}
      - {match: {class: Test}, discard: true}
      - {escalate: {program: [./page, q]}}",
    );
    let rules = topology.work_queue("q").unwrap().triage();
    let text = |text: &str| Some(text.to_owned());
    let expected = TriageMatch {
        json: [("/sku".to_owned(), "7".to_owned())].into(),
        ids: vec!["a".into()],
        error: text("timed out"),
        class: text("Io"),
        reason: text("expired"),
        group: text("g"),
        key: text("k"),
        headers: [("n".into(), "1".into())].into(),
        body: text("b"),
        since: Some(s(7200)),
        until: Some(s(3600)),
        limit: Some(5),
    };
    assert_eq!(rules[0].matches, expected);
    assert_eq!(
        Vec::from_iter(
            rules
                .iter()
                .map(|rule| (rule.name.as_str(), rule.action.clone()))
        ),
        [
            (
                "timeouts",
                TriageAction::Replay {
                    max: 3,
                    after: s(600)
                }
            ),
            ("rule 2", TriageAction::Discard { archive: true }),
            (
                "rule 3",
                TriageAction::Escalate(Escalation::Program(vec!["./page".into(), "q".into()]))
            ),
        ]
    );
}
