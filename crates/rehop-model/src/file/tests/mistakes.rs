//! What people are told about a file that is wrong.

use insta::assert_snapshot;
use proptest::prelude::*;

use super::{load, mistakes, try_load};

#[test]
fn one_run_finds_all_mistakes_and_nothing_that_only_follows_from_one() {
    assert_snapshot!(mistakes(
        r#"version: 1
retry_policies:
  standard: {delays: [5s, 30]}
  short: {delays: [1s, 2s], attempts: 2}
  both: {delays: [1s], backoff: {initial: 1s, max: 2s}}
exchanges:
  shop.events: {type: topik}
  untyped:
  fallback: {type: fanout, arguments: {x-alternate-exchange: a}}
queues:
  orders:
    retyr: standard
    bindings:
      - {exchange: shop.event, routing_key: a}
      - {exchange: nowhere, arguments: {x-match: most}}
      - exchange: shop.events
        key: #
      - {key: a}
  mail:
    retry: standrad
    max_priority: 5
    durable: false
    x-max-length: 5
    message_ttl: 4000d
    arguments: {x-mesage-ttl: 5, x-max-length: "10", x-queue-mode: lazy, x-dead-letter-exchange: a}
  mail.parked: {parking: false, halt: {above: 2%}}
  log: {type: stream, retry: standard, message_ttl: 1s}
  typo: {type: clasic, max_priority: 5}
  amq.mine: {parking: false}
  env: {max_length: "${UNSET}", halt: {above: 0.02}}
  env: {}
delays:
  late: {after: 0s, exchange: shop.events, queue: orders}
schedulers:
  soon: {max: 1s, resolution: 1m, queue: order}
policies:
  cap: {pattern: x, apply-to: queues, definition: {}}
"#
    ));
}

#[test]
fn each_mistake_has_its_place_its_cause_and_a_way_out() {
    let cases = [
        "",
        "# only a comment",
        "- a",
        "version: 2\nwhatever: 1",
        "version: one",
        "```yaml\nversion: 1\n```",
        "version:\u{a0}1\nowner: me",
        "REHOP_URL=amqp://me:secret@host",
        r#"{"rabbit_version": "4.2.5", "queues": [], "users": []}"#,
        "queues:\n  - name: orders",
        "queues:\n\torders:",
        "queues: {q: {max_length: ${LIMIT}}}",
        "queues: {q: {bindings: [{exchange: amq.topic, key: *.a}]}}",
        "queues: {q: {bindings: [{exchange: amq.topic, key: “a”}]}}",
        "queues: {q: {bindings: [{exchange: amq.topic, key: a, keys: [b]}, {exchange: ''}]}}",
        "queues:\n<<<<<<< ours\n  a:\n=======\n  b:\n>>>>>>> theirs",
        "queues: !include queues.yaml",
        "queues: &all {q: *all}",
        "queues: {q: {retry: [5s]}}",
        "queues: {q: {retry: {attempts: 3}}}",
        "queues: {q: {retry: {delays: [1s], attempts: 1000000}}}",
        "queues: {q: {retry: {delays: [1s]}, parking: false}}",
        "queues: {q: {retry: {delays: [1s]}, dead_letter: {exchange: amq.fanout}}}",
        "queues: {q: {parking: {retention: 0s}}}",
        "queues: {q: {type: classic, auto_delete: true, delivery_limit: 3}}",
        "queues: {q: {overflow: reject-publish-dlx}}",
        "queues: {q: {max_length: 010, arguments: {big: 9223372036854775808}}}",
        "queues: {q: {max_length: 1, arguments: {x-max-length: 2}}}",
        "queues: {q: {policy: {priority: 1}}}",
        "queues: {q: {attach: policy, policy: {definition: {dead-letter-routing-key: k}}}}",
        "queues: {q: {triage: [{match: {error: ''}}, {escalate: {webhook: 'hooks/secret'}}]}}",
        "queues: {'': {parking: false}, '${1}': }",
        "defaults: {max_priority: 1}\nqueues: {a: , b: }",
        "exchanges: {q.receipts: {type: direct}, e: {external: true, durable: true}}\nqueues: {q: }",
        "exchanges: {d: {type: direct}}\ndelays: {d: {after: 1s, exchange: d}}",
        "owner: a\n---\nowner: b\n---\naudit: true",
        "vhost: a\n---\nvhost: b\n---\nowner: c",
        "vhost: a\n---\nvhost: b",
        "queues: {q: }\n---\nqueues: {q: }",
        "defaults: {}\n---\ndefaults: {}\n---\nqueues: {q: }",
        "retry_policies: {p: {delays: [1s]}}\n---\nretry_policies: {p: {delays: [2s]}}",
    ];
    let said = cases.map(|text| format!("{}\n{}\n", text.replace('\n', "⏎"), mistakes(text)));
    assert_snapshot!(said.join("\n"));
}

#[test]
fn a_name_must_leave_room_for_the_names_made_from_it() {
    let file = |bytes: usize| {
        format!(
            "queues:\n  {}: {{retry: {{delays: [1s]}}}}",
            "q".repeat(bytes)
        )
    };
    assert!(
        load(file(243))
            .objects()
            .exchanges
            .keys()
            .any(|name| name.len() == 255)
    );
    assert_eq!(
        mistakes(file(244)),
        "t.yaml:2:3: the names generated from this one pass the broker's limit of 255 bytes; shorten it, to leave room for endings such as `.retry.first`"
    );
    assert_eq!(
        mistakes(file(256)),
        "t.yaml:2:3: this name has 256 bytes, and the limit is 255; shorten it"
    );
}

#[test]
fn an_argument_that_is_nothing_like_a_known_one_may_be_a_plugins() {
    let topology = load(
        "queues: {q: {parking: false, arguments: {x-message-deduplication: true, x-ha-policy: all, x-cache-ttl: 5}}}",
    );
    assert_eq!(topology.objects().queues["q"].arguments.len(), 3);
}

#[test]
fn a_column_counts_characters_and_a_message_holds_no_control_character() {
    assert_eq!(
        mistakes("queues: {öö: {type: \"\\e[2J\"}}"),
        "t.yaml:1:21: `\\u{1b}[2J` is not a queue type; use `quorum`, `classic` or `stream`"
    );
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn a_damaged_file_loads_or_is_refused_with_places_inside_it(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..40usize, "[ \n\t\r:{}\\[\\]$&*!|>'\"#,?ö0-]{0,4}"), 1..5),
    ) {
        let mut bytes = super::examples::read("topology/payments.yaml").into_bytes();
        for (at, length, new) in edits {
            let start = at.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + length), new.bytes());
        }
        for mistake in try_load(bytes).err().iter().flat_map(|error| error.mistakes()) {
            let place = mistake.location().unwrap();
            prop_assert!(mistake.help().is_some() && place.file_text().get(place.span()).is_some());
            prop_assert!(place.line() <= place.file_text().split('\n').count() && place.column() >= 1);
        }
    }
}

#[test]
fn a_discard_rule_needs_a_condition() {
    for condition in [
        "",
        "match: ,",
        "match: {},",
        "match: {header: },",
        "match: {limit: 5},",
    ] {
        let file = format!("queues: {{orders: {{triage: [{{{condition} discard: true}}]}}}}");
        let error = file.parse::<crate::Topology>().unwrap_err();
        assert!(
            format!("{error:?}").contains("would discard every"),
            "{condition}: {error:?}"
        );
    }
}

#[test]
fn a_nul_is_refused_wherever_it_could_not_be_sent() {
    for text in [
        r#"queues: {"a\0": {}}"#,
        r#"exchanges: {"a\0": {type: topic}}"#,
        r#"exchanges: {e: {type: "x-\0"}}"#,
        r#"exchanges: {e: {type: topic, arguments: {a: [{"b\0": 1}]}}}"#,
        r#"queues: {q: {bindings: [{exchange: amq.topic, key: "\0"}]}}"#,
        r#"delays: {d: {after: 1s, exchange: amq.topic, key: "\0"}}"#,
    ] {
        assert!(mistakes(text).contains("cannot have a NUL"), "{text}");
    }
    load(r#"exchanges: {e: {type: topic, arguments: {a: "\0"}}}"#);
}
