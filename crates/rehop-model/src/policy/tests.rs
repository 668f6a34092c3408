use std::time::Duration;

use serde_json::json;

use super::*;
use crate::{
    fixture::{V3_13, V4_2, V4_3, policy, queue},
    objects::QueueKind::{Classic, Quorum},
};

fn with_policies<const N: usize>(policies: [(&str, Policy); N]) -> Objects {
    Objects {
        policies: policies.map(|(name, p)| (name.to_owned(), p)).into(),
        ..Objects::default()
    }
}

#[test]
fn one_policy_applies_and_the_rest_are_accounted_for() {
    let objects = with_policies([
        ("lazy", policy("^ord", 9, json!({"queue-mode": "lazy"}))),
        ("b", policy("^orders$", 5, json!({"max-length": 2}))),
        ("a", policy("ers", 5, json!({"max-length": 7}))),
        ("low", policy(".*", 0, json!({"message-ttl": 1}))),
        ("other", policy("^mail", 9, json!({"message-ttl": 1}))),
        ("odd", policy("(", 6, json!({"max-length": 1}))),
    ]);
    let policies = Policies::new(&objects, V4_2);
    let orders = queue(Quorum, json!({}));
    let settings = policies.queue("orders", &orders);
    let expected = PolicyChoice {
        applied: Some("a"),
        tied: vec!["b"],
        shadowed: vec!["low"],
        skipped: vec![("lazy", "queue-mode")],
        undecided: vec!["odd"],
    };
    assert_eq!(settings.policy, expected);
    assert_eq!(settings.message_ttl, None);

    let outcomes = policies.queue_outcomes("orders", &orders);
    let lengths = outcomes.iter().map(|s| s.max_length.unwrap().value);
    assert_eq!(lengths.collect::<Vec<_>>(), [7, 2, 1]);
    assert!(policies.pattern_error("odd").is_some());
}

#[test]
fn the_argument_wins_the_exchange_and_the_lowest_wins_a_limit() {
    let definition = json!({
        "dead-letter-exchange": "theirs", "dead-letter-routing-key": "k", "message-ttl": 50,
    });
    let mut objects = with_policies([("p", policy("", 0, definition))]);
    let cap = policy("", 0, json!({"message-ttl": 70, "max-length": 3}));
    objects.operator_policies.insert("cap".into(), cap);
    let arguments =
        json!({"x-dead-letter-exchange": "mine", "x-message-ttl": 60, "x-max-length": 4});
    let orders = queue(Classic, arguments);
    let settings = Policies::new(&objects, V4_2).queue("orders", &orders);

    let by_policy = SetBy::Policy("p");
    let mine = Setting::new("mine", SetBy::Argument);
    assert_eq!(settings.dead_letter_exchange, Some(mine));
    assert_eq!(settings.dead_letter_key, Some(Setting::new("k", by_policy)));
    let ttl = Setting::new(Duration::from_millis(50), by_policy);
    assert_eq!(settings.message_ttl, Some(ttl));
    let capped = Setting::new(3, SetBy::OperatorPolicy("cap"));
    assert_eq!(settings.max_length, Some(capped));
}

#[test]
fn a_policy_overrides_the_overflow_of_a_quorum_queue_only() {
    let objects = with_policies([("p", policy("", 0, json!({"overflow": "drop-head"})))]);
    let policies = Policies::new(&objects, V4_2);
    let arguments = json!({
        "x-overflow": "reject-publish",
        "x-dead-letter-exchange": "dlx",
        "x-dead-letter-strategy": "at-least-once",
    });
    let (quorum, classic) = (queue(Quorum, arguments.clone()), queue(Classic, arguments));
    assert_eq!(
        policies.queue("q", &quorum).overflow.value,
        Overflow::DropHead
    );
    assert!(!policies.queue("q", &quorum).dead_letters_at_least_once());
    assert_eq!(
        policies.queue("q", &classic).overflow.value,
        Overflow::RejectPublish
    );
    assert!(!policies.queue("q", &classic).dead_letters_at_least_once());

    let none = Objects::default();
    let alone = Policies::new(&none, V4_2).queue("q", &quorum);
    assert!(alone.dead_letters_at_least_once());
}

#[test]
fn the_delivery_limit_depends_on_the_version() {
    let objects = with_policies([("p", policy("^capped", 0, json!({"delivery-limit": 5})))]);
    for (name, arguments, on_3, on_4) in [
        ("q", json!({}), None, Some(20)),
        ("q", json!({"x-delivery-limit": -1}), Some(0), None),
        ("capped", json!({"x-delivery-limit": -1}), Some(0), Some(5)),
        ("capped", json!({"x-delivery-limit": 99}), Some(5), Some(5)),
    ] {
        let queue = queue(Quorum, arguments);
        let limits = [V3_13, V4_2].map(|version| {
            let settings = Policies::new(&objects, version).queue(name, &queue);
            settings.delivery_limit.map(|limit| limit.value)
        });
        assert_eq!(limits, [on_3, on_4], "{name} {queue:?}");
    }
}

#[test]
fn a_delayed_retry_takes_a_type_and_a_minimum_from_any_layer_of_a_quorum_queue_on_4_3() {
    let on = json!({"x-delayed-retry-type": "all", "x-delayed-retry-min": 5});
    let longest = |kind, version, arguments, user, operator| {
        let mut objects = Objects::default();
        objects
            .policies
            .insert("user".into(), policy(".*", 0, user));
        (objects.operator_policies).insert("operator".into(), policy(".*", 0, operator));
        let queue = queue(kind, arguments);
        let settings = Policies::new(&objects, version).queue("q", &queue);
        settings.delayed_retry.map(|delay| delay.value.as_millis())
    };
    for (arguments, user, operator, expected) in [
        (on.clone(), json!({}), json!({}), Some(5)),
        (
            on.clone(),
            json!({"delayed-retry-max": 9}),
            json!({"delayed-retry-max": 7}),
            Some(7),
        ),
        (
            on.clone(),
            json!({"delayed-retry-type": "disabled"}),
            json!({}),
            None,
        ),
        (
            json!({"x-delayed-retry-type": "all"}),
            json!({}),
            json!({}),
            None,
        ),
        (
            json!({"x-delayed-retry-type": "returned"}),
            json!({"delayed-retry-min": 2}),
            json!({"delayed-retry-min": 3}),
            Some(3),
        ),
    ] {
        assert_eq!(
            longest(QueueKind::Quorum, V4_3, arguments, user, operator),
            expected
        );
    }
    for (kind, version) in [(QueueKind::Classic, V4_3), (QueueKind::Quorum, V4_2)] {
        assert_eq!(
            longest(kind, version, on.clone(), json!({}), json!({})),
            None
        );
    }
}

#[test]
fn a_broker_that_hides_its_version_has_the_limits_of_every_release() {
    let objects = Objects::default();
    let policies = Policies::live(&objects, None);
    for (arguments, lowest) in [(json!({}), 20), (json!({"x-delivery-limit": -1}), 0)] {
        let queue = queue(QueueKind::Quorum, arguments);
        let outcomes = policies.queue_outcomes("q", &queue);
        let limits = outcomes
            .iter()
            .filter_map(|it| Some(it.delivery_limit?.value));
        assert_eq!(limits.min(), Some(lowest));
    }
}
