//! Each rule has a topology that breaks it, and a near twin that does not.

mod strangers;
mod triage;
mod version_4_3;

use std::collections::BTreeSet;

use rehop_core::BrokerVersion;
use rehop_model::{Definitions, Topology, objects::ObjectName};
use serde_json::json;

use crate::{
    Checker, Finding, Rule,
    fixture::{V3_13, V4_2, policy},
};

const V3_12: BrokerVersion = BrokerVersion::new(3, 12, 0);

/// A topology with `@` in it, and for each text in the place of `@`, the rules that it breaks.
type Case = (
    &'static str,
    &'static [(&'static str, &'static [&'static str])],
);

const CASES: &[Case] = &[
    (
        "queues: {q: {order: {by: routing-key, on_park: halt}, @}}",
        &[
            ("max_length: 9", &[]),
            ("message_ttl: 1h", &["order-skips-despite-halt"]),
            ("delivery_limit: 3", &["order-skips-despite-halt"]),
            ("type: classic, max_length: 9, overflow: drop-head", &["order-skips-despite-halt"]),
        ],
    ),
    (
        "queues: {q: {order: {by: routing-key}, retry: {delays: [1m, 10m], attempts: @}}}",
        &[("4", &[]), ("5", &["order-outlasts-consumer-timeout"])],
    ),
    (
        "queues: {q: {order: {by: routing-key}, retry: {delays: [1h]}}}
policies: {p: {pattern: '^q$', definition: {consumer-timeout: @}}}",
        &[("7200000", &[]), ("3600000", &["order-outlasts-consumer-timeout"])],
    ),
    (
        "exchanges: {dead: @}
queues: {q: {type: classic, parking: false, arguments: {x-dead-letter-exchange: dead}}}",
        &[("{external: true}", &[]), ("{type: fanout}", &["unroutable-dead-letter"])],
    ),
    (
        "queues: {q: {type: classic, parking: false, arguments: {x-dead-letter-exchange: @}}}",
        &[("gone", &["missing-dead-letter-exchange"]), ("amq.direct", &["unroutable-dead-letter"])],
    ),
    (
        "exchanges: {in: {type: topic}, dead: {type: topic}}
defaults: {type: classic}
queues:
  q: {bindings: [{exchange: in, key: order.*}], dead_letter: {exchange: dead}}
  dlq: {bindings: [{exchange: dead, key: '@'}], parking: false}",
        &[("*.*", &[]), ("order.new", &["partly-routable-dead-letter"]), ("dead", &["unroutable-dead-letter"])],
    ),
    (
        // A binding that matches keeps the message from the alternate exchange.
        "exchanges:
  dead: {type: direct, alternate_exchange: rest}
  rest: {type: fanout}
  onward: {type: direct, bindings: [{exchange: dead, key: k}]}
defaults: {type: classic}
queues:
  q: {dead_letter: {exchange: dead, key: @}}
  dlq: {bindings: [{exchange: rest}], parking: false}",
        &[("other", &[]), ("k", &["unroutable-dead-letter"])],
    ),
    (
        "exchanges: {dead: {type: headers}}
defaults: {type: classic}
queues:
  q: {dead_letter: {exchange: dead}}
  dlq: {bindings: [{exchange: dead, arguments: {x-match: all-with-x, @}}], parking: false}",
        &[
            ("x-last-death-reason: rejected", &[]),
            ("x-last-death-reason: expired", &["unroutable-dead-letter"]),
            ("tenant: a", &["partly-routable-dead-letter"]),
        ],
    ),
    (
        // The key that a message keeps is followed through the retry queue.
        "exchanges: {in: {type: direct}, wait: {type: fanout}, back: {type: direct}}
defaults: {type: classic, allow: [endless-retry]}
queues:
  q: {bindings: [{exchange: in, key: a}, {exchange: back, key: @}], dead_letter: {exchange: wait}}
  later: {bindings: [{exchange: wait}], message_ttl: 5s, dead_letter: {exchange: back}}",
        &[("a", &[]), ("b", &["unroutable-dead-letter"])],
    ),
    (
        "queues:
  q: {dead_letter: {exchange: '', key: later}, @}
  later: {type: classic, message_ttl: 5s, dead_letter: {exchange: '', key: q}}",
        &[
            ("type: classic", &["endless-retry"]),
            ("type: classic, allow: [endless-retry]", &[]),
            ("type: quorum", &["dead-letter-cycle", "endless-retry"]),
            ("type: classic, max_length: 5", &["dead-letter-cycle", "endless-retry"]),
        ],
    ),
    (
        // A hand-made ladder of one rung ends, since its retry comes back with another key.
        "exchanges: {dead: {type: direct}, back: {type: fanout}}
defaults: {type: classic}
queues:
  q: {bindings: [{exchange: back}, {exchange: amq.direct, key: new}], dead_letter: {exchange: dead}}
  later: {bindings: [{exchange: dead, key: new}], message_ttl: 5s, dead_letter: {exchange: back, key: @}}
  lot: {bindings: [{exchange: dead, key: again}], parking: false}",
        &[("again", &[]), ("new", &["endless-retry"])],
    ),
    (
        "exchanges: {in: {type: topic}}
defaults: {type: classic, allow: [endless-retry]}
queues:
  q: {bindings: [{exchange: in, key: a}], dead_letter: {exchange: wait}}
  other: {bindings: [{exchange: in, key: @}], parking: false}
  later: {bindings: [{exchange: wait}], message_ttl: 5s, dead_letter: {exchange: in}}
---
exchanges: {wait: {type: fanout}}",
        &[("b", &[]), ("'#'", &["retry-reaches-other-queues"])],
    ),
    (
        "queues: {q: {parking: false, @}}",
        &[
            ("type: classic", &[]),
            ("type: classic, message_ttl: 1h", &["silent-expiry"]),
            ("type: classic, max_length_bytes: 5", &["silent-overflow"]),
            ("type: classic, max_length: 5, overflow: reject-publish", &[]),
            ("type: quorum", &["silent-delivery-limit"]),
            ("delivery_limit: 2147483647", &[]),
            ("type: stream, max_length_bytes: 5", &[]),
            ("type: classic, allow: [silent-expiri]", &["unknown-rule"]),
        ],
    ),
    (
        "queues:
  q: {dead_letter: {exchange: '', key: dlq}}
  dlq: {parking: false, @}",
        &[
            ("type: classic", &[]),
            ("type: quorum", &["delivery-limit-on-dead-letter-queue"]),
            ("type: classic, arguments: {x-expires: 60000}", &["expiring-dead-letter-queue"]),
            ("type: classic, max_length: 1, overflow: reject-publish", &["full-queue-refuses-dead-letters"]),
        ],
    ),
    (
        "queues: {q: {retry: {delays: [1s]}, max_length: 5, @}}",
        &[
            ("overflow: drop-head", &[]),
            ("type: quorum", &["full-queue-refuses-dead-letters"]),
            ("type: classic, overflow: reject-publish", &["full-queue-drops-retries"]),
            ("type: classic, overflow: reject-publish-dlx", &[]),
        ],
    ),
    (
        "queues: {q: {retry: {delays: [1m]}, parking: {retention: 7d}}}
policies: {p: {pattern: '.*', definition: {@}}}",
        &[
            ("dead-letter-exchange: elsewhere", &[]),
            ("message-ttl: 604800000", &[]),
            ("dead-letter-routing-key: k", &["broken-ladder"]),
            ("message-ttl: 3600000", &["broken-ladder"]),
            ("expires: 60000", &["broken-ladder"]),
            ("delivery-limit: 5", &["broken-ladder"]),
            ("overflow: drop-head", &["at-least-once-fallback"]),
            ("max-length: 5, queue-mode: lazy", &["skipped-policy"]),
            ("queue-mode: lazy", &[]),
            ("max-lenght: 5", &["unknown-policy-key"]),
            ("ha-mode: all", &["removed-feature"]),
        ],
    ),
    (
        "queues: {q: {attach: policy}}
policies: {p: {pattern: '^q$', priority: @, definition: {consumer-timeout: 60000}}}",
        &[
            ("101", &["broken-ladder", "shadowed-policy"]),
            ("100", &["broken-ladder", "policy-tie-decides-route"]),
            ("99", &["shadowed-policy"]),
        ],
    ),
    (
        "queues: {q: {type: classic, parking: false}}
policies:
  a: {pattern: q, definition: {queue-mode: lazy}}
  b: {pattern: @}",
        &[
            ("q, definition: {queue-mode: lazy}", &[]),
            ("q, definition: {queue-version: 2}", &["policy-tie"]),
            ("q, priority: 1, definition: {queue-version: 2, queue-mode: default}", &[]),
            ("'(', definition: {queue-version: 2}", &["unusable-policy-pattern"]),
        ],
    ),
    (
        "exchanges: {x: {@}}",
        &[
            ("type: direct, arguments: {alternate-exchange: gone}", &["missing-alternate-exchange"]),
            ("type: x-delayed-message, arguments: {x-delayed-type: direct}", &["delayed-message-exchange"]),
        ],
    ),
    (
        "exchanges: {dead: {type: @}}
defaults: {type: classic}
queues: {q: {dead_letter: {exchange: dead}}, dlq: {bindings: [{exchange: dead}], parking: false}}",
        &[("x-consistent-hash", &[]), ("x-lottery", &["unproven-route"])],
    ),
    (
        "delays: {soon: {after: 1m, exchange: amq.topic, key: @}}
queues: {q: {bindings: [{exchange: amq.topic, key: due}]}}",
        &[("due", &[]), ("dew", &["unroutable-dead-letter"])],
    ),
];

/// The rules that the other tests here cover.
const TESTED_APART: [&str; 11] = [
    "ignored-queue-type",
    "far-reaching-defaults",
    "broken-triage-rule",
    "delayed-retry-on-dead-letter-queue",
    "federated-ladder",
    "incomplete-delayed-retry",
    "suspect-triage-rule",
    "dangling-binding",
    "ladder-on-old-broker",
    "suspect-argument",
    "unsupported-feature",
];

pub(crate) const EVERY_SHAPE: &str = "
owner: shop
exchanges: {events: {type: topic}, commands: {type: direct}}
queues:
  orders:
    bindings: [{exchange: events, keys: [order.*, eu.#]}, {exchange: commands, key: order}]
    retry: {delays: [5s, 30s, 5m]}
    parking: {retention: 30d}
    message_ttl: 1h
  mail: {type: classic, retry: {delays: [1s, 1m], attempts: 4}, max_length: 10}
  feed: {retry: {delays: [1s]}, max_length: 10, overflow: drop-head, delivery_limit: 3}
  once: {}
  old: {attach: policy, retry: {delays: [1s]}}
  older: {attach: policy, type: classic, policy: {priority: 7, definition: {queue-version: 2}}}
  log: {type: stream, bindings: [{exchange: events, key: audit.#}]}
delays:
  unpaid: {after: 30m, exchange: events, key: order.expired}
  later: {after: 1m, exchange: commands, type: classic}
schedulers:
  reminders: {queue: mail, max: 7d}
  any: {exchange: events, resolution: 100ms, max: 1m}
";

fn check(text: &str, version: BrokerVersion) -> Vec<Finding> {
    let topology: Topology = text
        .parse()
        .unwrap_or_else(|error| panic!("{text}\n{error}"));
    Checker::new(version).topology(&topology)
}

fn names(findings: &[Finding]) -> BTreeSet<&'static str> {
    findings
        .iter()
        .map(|finding| finding.rule().name())
        .collect()
}

#[test]
fn each_topology_breaks_just_the_rules_that_it_should() {
    let mut wrong = Vec::new();
    for (template, variants) in CASES {
        for (filling, expected) in *variants {
            let text = template.replace('@', filling);
            let findings = check(&text, V4_2);
            if names(&findings) != expected.iter().copied().collect() {
                let found: Vec<_> = findings.iter().map(Finding::to_string).collect();
                wrong.push(format!("{text}\nexpected {expected:?}, found {found:#?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn every_rule_has_a_case() {
    let variants = CASES.iter().flat_map(|(_, variants)| *variants);
    let tested: BTreeSet<_> = variants
        .flat_map(|(_, rules)| *rules)
        .copied()
        .chain(TESTED_APART)
        .collect();
    assert_eq!(tested, Rule::all().iter().map(Rule::name).collect());
}

#[test]
fn what_rehop_generates_is_clean_also_as_a_definitions_file() {
    let topology: Topology = EVERY_SHAPE.parse().unwrap();
    let text = Definitions::write([(None, topology.objects())]);
    let definitions = Definitions::parse("all.json", text.as_bytes()).unwrap();
    for version in [V3_13, V4_2, BrokerVersion::new(4, 3, 0)] {
        assert_eq!(Checker::new(version).topology(&topology), []);
        assert_eq!(
            Checker::new(version).definitions(&definitions.vhosts()[0]),
            []
        );
    }
}

#[test]
fn older_brokers_are_told_what_they_lack() {
    let on_old = check(EVERY_SHAPE, V3_12);
    assert_eq!(
        (on_old.len(), names(&on_old)),
        (1, ["ladder-on-old-broker"].into())
    );
    let too_old = check("queues: {q: {}}", BrokerVersion::new(3, 9, 0));
    assert_eq!(names(&too_old), ["unsupported-feature"].into());

    let unlimited = "queues: {q: {parking: false, arguments: {x-delivery-limit: -1}}}";
    assert_eq!(check(unlimited, V4_2), []);
    assert!(names(&check(unlimited, V3_13)).contains("unsupported-feature"));
    assert_eq!(check("queues: {q: {parking: false}}", V3_13), []);

    let transient = "queues: {q: {type: classic, durable: false, parking: false}}";
    assert_eq!(check(transient, V4_2), []);
    assert_eq!(
        names(&check(transient, BrokerVersion::new(4, 3, 0))),
        ["removed-feature"].into()
    );
}

#[test]
fn a_definitions_file_is_checked_for_what_the_loader_would_refuse() {
    let file = json!({
        "queues": [{"name": "q", "arguments": {"x-dead-letter-exchang": "dead"}}],
        "bindings": [{"source": "gone", "destination": "q", "destination_type": "queue"}],
    });
    let definitions = Definitions::parse("d.json", file.to_string().as_bytes()).unwrap();
    let (checker, vhost) = (Checker::new(V4_2), &definitions.vhosts()[0]);
    assert_eq!(
        names(&checker.definitions(vhost)),
        ["dangling-binding", "suspect-argument"].into()
    );

    let rule = |name| Rule::from_name(name).unwrap();
    let lenient = checker
        .allow_for(rule("dangling-binding"), "q")
        .allow_for(rule("suspect-argument"), "other");
    assert_eq!(
        names(&lenient.definitions(vhost)),
        ["suspect-argument"].into()
    );
}

#[test]
fn a_type_field_is_reported_where_the_queue_gets_another_type() {
    for (arguments, expected) in [
        (json!({}), &["ignored-queue-type"][..]),
        (json!({"x-queue-type": "stream"}), &[]),
    ] {
        let file = json!({"queues": [{"name": "q", "type": "stream", "arguments": arguments}]});
        let definitions = Definitions::parse("d.json", file.to_string().as_bytes()).unwrap();
        let findings = Checker::new(V4_2).definitions(&definitions.vhosts()[0]);
        assert_eq!(Vec::from_iter(names(&findings)), expected);
    }
}

#[test]
fn among_strangers_only_what_touches_the_file_is_reported() {
    let mine: Topology = "queues: {orders: {retry: {delays: [1s]}}}".parse().unwrap();
    let theirs: Topology = "queues: {logs: {type: classic, parking: false}}"
        .parse()
        .unwrap();
    let mut vhost = mine.objects().clone();
    vhost.queues.extend(theirs.objects().queues.clone());
    vhost.operator_policies.insert(
        "day".into(),
        policy(".*", 0, json!({"message-ttl": 86_400_000})),
    );

    let findings = Checker::new(V4_2).outcome(&mine, &vhost);
    let [lot] = &findings[..] else {
        panic!("{findings:#?}")
    };
    assert_eq!(lot.object(), &ObjectName::Queue("orders.parked".into()));
    assert!(
        lot.message()
            .contains("TTL of 1d from operator policy `day`"),
        "{lot}"
    );
}

#[test]
fn a_search_that_is_given_up_says_so() {
    let ring = (0..300).map(|n| {
        let next = (n + 1) % 300;
        format!("  q{n}: {{message_ttl: 1s, dead_letter: {{exchange: '', key: q{next}}}}}\n")
    });
    let text = format!(
        "defaults: {{type: classic}}\nqueues:\n{}",
        ring.collect::<String>()
    );
    assert_eq!(names(&check(&text, V4_2)), ["unproven-route"].into());
}
