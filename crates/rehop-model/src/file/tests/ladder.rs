//! The objects that work queues, delays and schedulers become.

use std::time::Duration;

use insta::assert_snapshot;
use rehop_core::Rung;
use serde_json::json;

use super::{arguments, listing, load};
use crate::{
    Attach, Parent, Role,
    names::TimerNames,
    objects::{Destination, OWNER_ARGUMENT, ObjectName},
};

fn routes_from(topology: &crate::Topology, exchange: &str) -> Vec<(String, Destination)> {
    let bindings = topology
        .objects()
        .bindings
        .iter()
        .filter(|binding| binding.source == exchange);
    bindings
        .map(|binding| (binding.key.clone(), binding.destination.clone()))
        .collect()
}

#[test]
fn a_quorum_ladder_is_exactly_these_objects() {
    assert_snapshot!(listing(
        load("queues: {orders: {retry: {delays: [5s, 30s, 5m]}}}").objects()
    ));
}

#[test]
fn a_classic_ladder_has_no_quorum_arguments() {
    let topology =
        load("queues: {q: {type: classic, retry: {delays: [5s]}, parking: {retention: 30d}}}");
    assert_eq!(
        arguments(&topology, "q"),
        json!({"x-dead-letter-exchange": "q.dlx"})
    );
    assert_eq!(
        arguments(&topology, "q.retry.1.5s"),
        json!({"x-message-ttl": 5000, "x-dead-letter-exchange": "q.return", "x-dead-letter-routing-key": "q.after.1"})
    );
    assert_eq!(
        arguments(&topology, "q.parked"),
        json!({"x-message-ttl": 2_592_000_000_i64})
    );
    assert!(
        topology
            .objects()
            .queues
            .values()
            .all(|queue| queue.kind.name() == "classic")
    );
    assert_eq!(topology.work_queue("q").unwrap().delivery_limit(), None);
}

#[test]
fn a_retry_policy_changes_neither_the_work_queue_nor_an_exchange() {
    let (without, with) = (
        load("queues: {q: }"),
        load("queues: {q: {retry: {delays: [1s, 2s]}}}"),
    );
    assert_eq!(without.objects().queues["q"], with.objects().queues["q"]);
    assert_eq!(without.objects().exchanges, with.objects().exchanges);
    assert_eq!(routes_from(&without, "q.retry"), []);
    assert_eq!(routes_from(&without, "q.retry.first"), []);
}

#[test]
fn a_repeating_last_rung_leads_back_to_itself() {
    let topology = load("queues: {q: {retry: {delays: [1s, 2s], attempts: 9}}}");
    let last = || Destination::Queue("q.retry.2.2s".into());
    assert_eq!(
        routes_from(&topology, "q.retry"),
        [("q.after.1".into(), last()), ("q.after.2".into(), last())]
    );
}

#[test]
fn the_owner_marks_every_queue_and_exchange_and_no_binding() {
    let topology = load(
        "owner: checkout
exchanges: {e: {type: topic}}
queues: {q: {retry: {delays: [1s]}, bindings: [{exchange: e}]}, plain: {parking: false}}
delays: {d: {after: 1m, exchange: e}}
schedulers: {s: {max: 4s, queue: q}}",
    );
    let objects = topology.objects();
    let marked = objects.queues.values().map(|queue| &queue.arguments).chain(
        objects
            .exchanges
            .values()
            .map(|exchange| &exchange.arguments),
    );
    assert_eq!(
        marked
            .filter(|arguments| arguments[OWNER_ARGUMENT] == "checkout".into())
            .count(),
        26
    );
    assert!(
        objects
            .bindings
            .iter()
            .all(|binding| !binding.arguments.contains_key(OWNER_ARGUMENT))
    );
}

#[test]
fn a_generated_object_knows_its_role_its_parent_and_its_line() {
    let topology =
        load("queues:\n  a:\n  orders:\n    allow: [some-rule]\n    retry: {delays: [5s]}");
    let rung = topology
        .origin(&ObjectName::Queue("orders.retry.1.5s".into()))
        .unwrap();
    assert_eq!(rung.role, Role::Rung(Rung::new(1, Duration::from_secs(5))));
    assert_eq!(
        rung.parent.as_ref(),
        Some(&Parent::WorkQueue("orders".into()))
    );
    assert_eq!(rung.location.to_string(), "t.yaml:3:3");
    assert!(rung.allows("some-rule") && !rung.allows("another"));
}

#[test]
fn attaching_by_policy_leaves_the_queue_as_it_is() {
    let topology = load(
        "owner: me
queues:
  a.b: {attach: policy, message_ttl: 1m, policy: {priority: 7, displaces: [all], definition: {expires: 9000}}}
  capped: {attach: policy, max_length: 10}",
    );
    assert_eq!(arguments(&topology, "a.b"), json!({"x-message-ttl": 60000}));
    let queue = topology.work_queue("a.b").unwrap();
    assert_eq!(
        queue.attach(),
        &Attach::Policy {
            name: "a.b.ladder".into(),
            displaces: vec!["all".into()]
        }
    );
    assert_eq!(queue.delivery_limit(), Some(20));

    let policy = &topology.objects().policies["a.b.ladder"];
    assert_eq!((policy.pattern.as_str(), policy.priority), (r"^a\.b$", 7));
    assert_eq!(
        json!(policy.definition),
        json!({"dead-letter-exchange": "a.b.dlx", "dead-letter-strategy": "at-least-once", "overflow": "reject-publish", "delivery-limit": 20, "expires": 9000})
    );
    let keeps_dropping_its_head = &topology.objects().policies["capped.ladder"];
    assert_eq!(
        json!(keeps_dropping_its_head.definition),
        json!({"dead-letter-exchange": "capped.dlx", "delivery-limit": 20})
    );
}

#[test]
fn a_delay_is_exactly_these_objects() {
    let topology = load(
        "exchanges: {events: {type: topic}}
queues: {orders: {parking: false, bindings: [{exchange: events, key: order.*}]}}
delays: {unpaid: {after: 30m, exchange: events, key: order.expired}}",
    );
    assert_snapshot!(listing(topology.objects()));
}

#[test]
fn a_scheduler_is_exactly_these_objects() {
    let topology =
        load("queues: {emails: {parking: false}}\nschedulers: {later: {queue: emails, max: 5s}}");
    assert_snapshot!(listing(topology.objects()));
}

#[test]
fn another_time_or_resolution_changes_no_existing_object() {
    let file = |after, resolution, max| {
        load(format!(
            "queues: {{q: }}\ndelays: {{d: {{after: {after}, queue: q}}}}\nschedulers: {{s: {{queue: q, resolution: {resolution}, max: {max}}}}}"
        ))
    };
    let before = file("30m", "1s", "1m");
    for after in [file("1h", "2s", "1m"), file("1m", "1s", "7d")] {
        let (old, new) = (before.objects(), after.objects());
        assert!(
            old.queues
                .iter()
                .all(|(name, queue)| new.queues.get(name).is_none_or(|same| same == queue))
        );
        assert!(
            old.exchanges.iter().all(|(name, exchange)| new
                .exchanges
                .get(name)
                .is_none_or(|same| same == exchange))
        );
        assert!(!new.queues.contains_key("d.wait.30m"));
    }
}

#[test]
fn only_a_target_whose_bindings_are_known_gets_a_twin() {
    for (exchange, extra, has_twin) in [
        ("{type: direct}", "", true),
        ("{type: direct}", "keep_unroutable: false", false),
        ("{type: direct, alternate_exchange: amq.fanout}", "", false),
        ("{type: x-random}", "", false),
        ("{external: true}", "", false),
    ] {
        let topology = load(format!(
            "exchanges: {{e: {exchange}}}\ndelays: {{d: {{after: 1s, exchange: e, {extra}}}}}"
        ));
        assert_eq!(
            topology.objects().exchanges.contains_key("d.routes"),
            has_twin,
            "{exchange} {extra}"
        );
    }
}

#[test]
fn a_wait_queue_is_known_by_its_exact_name() {
    let names = TimerNames("d");
    assert!(names.is_wait("d.wait.30m") && names.is_wait("d.wait.1s.12"));
    for other in [
        "d.wait.1800s",
        "d.wait.1s.01",
        "d.wait.",
        "d.x.wait.1s",
        "d.due",
    ] {
        assert!(!names.is_wait(other), "{other}");
    }
}
