use rehop_model::Topology;

use super::{check, names};
use crate::fixture::V4_2;

const BROKEN: &[&str] = &["broken-triage-rule"];
const SUSPECT: &[&str] = &["suspect-triage-rule"];

fn expect(rules: &str, expected: &[&str]) {
    let text = format!("queues: {{q: {{parking: {{retention: 7d}}, triage: [{rules}]}}}}");
    let findings = check(&text, V4_2);
    assert_eq!(Vec::from_iter(names(&findings)), expected, "{rules}");
    let topology: Topology = text.parse().unwrap();
    let mut rules = topology.work_queue("q").unwrap().triage().iter();
    assert_eq!(rules.any(|rule| rule.fault().is_some()), expected == BROKEN);
}

#[test]
fn a_match_that_no_message_can_meet_is_an_error_and_one_that_looks_odd_a_warning() {
    let long = |key, bytes| format!("{key}: {}", "x".repeat(bytes));
    for (matches, expected) in [
        ("group: 5D41402a", &[][..]),
        ("group: 00000123", &[]),
        ("group: 5d41402", BROKEN),
        ("group: '+d41402a'", BROKEN),
        ("group: ''", BROKEN),
        ("reason: maxlen", &[]),
        ("reason: Exhausted", BROKEN),
        ("reason: delivery-limit", BROKEN),
        ("class: ''", BROKEN),
        ("class: 'Timeout '", SUSPECT),
        (&long("class", 128), &[]),
        (&long("class", 129), BROKEN),
        (&long("error", 4097), BROKEN),
        (&long("id", 256), BROKEN),
        ("id: [a, '']", BROKEN),
        ("key: ''", &[]),
        ("key: order.*", SUSPECT),
        ("key: eu.#", SUSPECT),
        ("error: 'status 503 (retry later)'", &[]),
        ("error: 'timed? out|refused'", SUSPECT),
        ("body: '^test'", SUSPECT),
        ("body: ' '", SUSPECT),
        ("header: {tenant: ''}", &[]),
        ("header: {'': a}", BROKEN),
        ("header: {BCC: a}", BROKEN),
        ("header: {tenant: test-*}", SUSPECT),
        ("header: {}", SUSPECT),
        ("since: 2h, until: 1h", &[]),
        ("since: 1h, until: 1h", BROKEN),
        ("since: 0s", BROKEN),
        ("until: 7d", SUSPECT),
    ] {
        expect(&format!("{{match: {{{matches}}}, replay: true}}"), expected);
    }
    expect("{match: {since: 1h}, replay: {after: 2h}}", BROKEN);
}

#[test]
fn every_reason_that_the_middleware_or_the_broker_gives_is_known() {
    use rehop_core::{DeathReason as Death, ParkReason as Park};
    let parks = [
        Park::Exhausted,
        Park::Permanent,
        Park::Undecodable,
        Park::Malformed,
        Park::DeliveryLimit,
        Park::WaitTooLong,
    ];
    let deaths = [Death::Rejected, Death::Expired, Death::MaxLength];
    for reason in (parks.iter().map(Park::name)).chain(deaths.iter().map(Death::name)) {
        expect(
            &format!("{{match: {{reason: {reason}}}, replay: true}}"),
            &[],
        );
    }
}

#[test]
fn a_rule_is_told_when_an_earlier_one_takes_all_its_messages() {
    let page = "escalate: {program: [page]}";
    for (first, then, expected) in [
        (
            "match: {error: TIME}, discard: true",
            "match: {error: timeout}, replay: true",
            BROKEN,
        ),
        (
            "match: {error: timeout}, discard: true",
            "match: {error: time}, replay: true",
            &[],
        ),
        (
            "match: {until: 1d, limit: 1}, discard: true",
            &format!("match: {{until: 2d}}, {page}"),
            BROKEN,
        ),
        (
            "match: {until: 2d}, discard: true",
            &format!("match: {{until: 1d}}, {page}"),
            &[],
        ),
        (
            "match: {id: [a, b]}, discard: true",
            "match: {id: a}, replay: true",
            BROKEN,
        ),
        ("match: {id: [a, b]}, discard: true", "replay: true", &[]),
        (
            "match: {header: {a: b}}, discard: true",
            "match: {header: {a: b, c: d}}, discard: true",
            SUSPECT,
        ),
        (
            "match: {class: A}, discard: {archive: false}",
            "match: {class: A, key: k}, discard: true",
            BROKEN,
        ),
        (page, "match: {class: A}, discard: true", SUSPECT),
        ("replay: true", "match: {class: A}, discard: true", &[]),
        (
            "replay: {max: 2}",
            "match: {class: A}, replay: {max: 3}",
            &[],
        ),
        (
            "replay: {max: 3}",
            "match: {class: A}, replay: {max: 3}",
            SUSPECT,
        ),
    ] {
        expect(&format!("{{{first}}}, {{{then}}}"), expected);
    }
}

#[test]
fn a_fault_in_the_defaults_is_told_once_at_its_value_and_can_be_allowed() {
    let text = "defaults:
  triage:
    - {name: keep, match: {reason: exausted}, replay: true}
queues: {a: {allow: [broken-triage-rule]}, b: {}, c: {}}";
    let [finding] = &check(text, V4_2)[..] else {
        panic!("not one finding")
    };
    let at = finding.location().unwrap();
    assert_eq!(&at.file_text()[at.span()], "exausted");
    assert_eq!(finding.help(), "did you mean `exhausted`?");
    assert!(
        finding.message().contains("`keep` of queue `b`"),
        "{finding}"
    );

    let topology: Topology = text.parse().unwrap();
    let fault = |queue| topology.work_queue(queue).unwrap().triage()[0].fault();
    assert_eq!(fault("a"), None);
    assert!(fault("c").unwrap().contains(":3:36: "), "{:?}", fault("c"));
}
