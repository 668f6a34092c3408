//! Creating, finding nothing to do, and refusing.

use lapin::types::AMQPValue;
use rehop_tests::{Vhost, table, text};
use serde_json::json;

use super::support::*;

const SHOP: &str = "
exchanges: {events: {type: topic}}
queues:
  orders:
    bindings: [{exchange: events, key: order.*}]
    message_ttl: 1m
    retry: {delays: [1s, 10s]}
";

#[tokio::test]
async fn a_plan_changes_nothing_and_a_second_apply_neither() {
    let vhost = Vhost::new().await;
    let planned = rehop(&vhost, &["plan", "--exit-code", "--full"], SHOP)
        .run()
        .await
        .exits(3);
    planned
        .says("+ queue orders.retry.2.10s")
        .says("+ binding events -> queue orders (key order.*)");
    assert_eq!(objects(&vhost).await, Default::default());

    rehop(&vhost, &["apply"], SHOP)
        .run()
        .await
        .success()
        .says("Applied 22 changes");
    assert_eq!(&objects(&vhost).await, topology(SHOP).objects());

    let again = rehop(&vhost, &["apply", "--json"], SHOP)
        .run()
        .await
        .success()
        .json();
    assert_eq!(again["vhosts"][0]["changes"], 0);
    assert_eq!(again["vhosts"][0]["plan"]["steps"], json!([]));
    assert_eq!(&objects(&vhost).await, topology(SHOP).objects());
    rehop(&vhost, &["plan", "--exit-code"], SHOP)
        .run()
        .await
        .success()
        .says("Nothing to change");
}

#[tokio::test]
async fn a_conflicting_apply_changes_nothing_and_explains_each_conflict() {
    let vhost = Vhost::new().await;
    apply(&vhost, SHOP).await;
    let before = objects(&vhost).await;
    let changed = SHOP.replace("1m", "2m").replace("topic", "direct") + "  mails: {}\n";

    let refused = rehop(&vhost, &["apply"], &changed).run().await.exits(1);
    refused
        .says("queue orders exists, and differs")
        .says("x-message-ttl: 60000 on the broker, 120000 in the file")
        .says(r#"type: "topic" on the broker, "direct" in the file"#)
        .says("--migrate");
    let json = rehop(&vhost, &["plan", "--json"], &changed)
        .run()
        .await
        .exits(1)
        .json();
    assert_eq!(
        json["vhosts"][0]["conflicts"][1]["differences"],
        json!([{"property": "x-message-ttl", "broker": 60000, "file": 120000}])
    );
    assert_eq!(objects(&vhost).await, before);
}

#[tokio::test]
async fn an_argument_that_the_broker_does_not_compare_is_a_conflict_too() {
    let vhost = Vhost::new().await;
    vhost
        .declare_queue(
            "plain",
            table([("x-queue-type", text("quorum")), ("team", text("a"))]),
        )
        .await;
    let plan = plan(
        &vhost,
        "queues: {plain: {parking: false, arguments: {team: b}}}",
    )
    .await;
    assert!(
        plan.conflicts()[0]
            .to_string()
            .contains(r#"team: "a" on the broker"#),
        "{plan}"
    );
}

#[tokio::test]
async fn odd_names_a_long_ttl_and_bindings_that_differ_in_arguments_plan_as_unchanged() {
    let yaml = |last: &str| {
        format!(
            "
            owner: 'team (ö)'
            exchanges: {{'a@b/c %2F ö': {{type: headers}}}}
            queues:
              'größe 100% a/b@c':
                message_ttl: 30d
                retry: {{delays: [30d]}}
                parking: {{retention: 3650d}}
                bindings:
                  - {{exchange: amq.topic, key: 'ö.*.%.#'}}
                  - {{exchange: 'a@b/c %2F ö', arguments: {{x-match: all, size: 1}}}}
                  - {{exchange: 'a@b/c %2F ö', arguments: {{x-match: all, size: '1'}}}}
                  - {{exchange: 'a@b/c %2F ö', arguments: {{x-match: any, size: 1.5, on: true, n: 5000000000}}}}
                  {last}
            policies:
              'p/ö %': {{pattern: '^nothing ö/%', definition: {{max-length: 5000000000}}}}"
        )
    };
    let with_one_more = yaml("- {exchange: 'a@b/c %2F ö', key: 'k/%ö ~', arguments: {size: 2}}");
    let vhost = Vhost::new().await;
    apply(&vhost, &with_one_more).await;
    assert_no_drift(&vhost, &with_one_more).await;
    assert_eq!(&objects(&vhost).await, topology(&with_one_more).objects());

    let fewer = topology(&yaml(""));
    assert_eq!(
        provisioner(&vhost)
            .with_prune(true)
            .apply(&fewer)
            .await
            .unwrap()
            .changes(),
        1
    );
    assert_eq!(&objects(&vhost).await, fewer.objects());
}

#[tokio::test]
async fn drift_in_bindings_is_shown_and_what_is_missing_is_put_back() {
    let vhost = Vhost::new().await;
    apply(&vhost, SHOP).await;
    vhost
        .management()
        .delete("bindings/{vhost}/e/orders.parking/q/orders.parked/~")
        .await;
    bind(
        &vhost,
        "events",
        "orders",
        "by.hand",
        table([("n", AMQPValue::ShortInt(1))]),
    )
    .await;

    let planned = rehop(&vhost, &["plan", "--exit-code", "--full"], SHOP)
        .run()
        .await
        .exits(3);
    planned
        .says("+ binding orders.parking -> queue orders.parked")
        .says("extra: binding events -> queue orders (key by.hand, n=1)");
    assert_eq!(apply(&vhost, SHOP).await.changes(), 1);
    let left = plan(&vhost, SHOP).await;
    assert!(left.steps().is_empty() && left.has_drift(), "{left}");
}

#[tokio::test]
async fn a_missing_vhost_is_created_unless_another_vhost_has_a_conflict() {
    let (vhost, missing) = (Vhost::new().await, Vhost::new().await);
    missing.management().delete("vhosts/{vhost}").await;
    apply(&vhost, SHOP).await;
    let both = |shop: &str| {
        format!(
            "vhost: {}\n{SHOP}---\nvhost: {}\n{shop}",
            missing.name(),
            vhost.name()
        )
    };

    rehop(&vhost, &["plan"], &both(SHOP))
        .run()
        .await
        .success()
        .says("+ the vhost");
    rehop(&vhost, &["apply"], &both(&SHOP.replace("1m", "2m")))
        .run()
        .await
        .exits(1);
    assert_eq!(missing.management().find("vhosts/{vhost}").await, None);

    rehop(&vhost, &["apply"], &both(SHOP))
        .run()
        .await
        .success()
        .says("Applied 23 changes");
    assert_eq!(&objects(&missing).await, topology(SHOP).objects());
}

#[tokio::test]
async fn a_vhosts_default_queue_type_does_not_change_a_classic_queue() {
    let vhost = Vhost::new().await;
    vhost
        .management()
        .put("vhosts/{vhost}", json!({"default_queue_type": "quorum"}))
        .await;
    let yaml = "queues: {orders: {type: classic}, log: {type: stream}}";
    apply(&vhost, yaml).await;
    assert_eq!(&objects(&vhost).await, topology(yaml).objects());
}

#[tokio::test]
async fn a_missing_plugin_or_external_exchange_stops_an_apply_before_it_begins() {
    let vhost = Vhost::new().await;
    let plugin = "
        exchanges: {later: {type: x-delayed-message, arguments: {x-delayed-type: direct}}}
        queues: {orders: {}}";
    let external = "
        exchanges: {theirs: {external: true}}
        queues: {orders: {bindings: [{exchange: theirs, key: a}]}}";
    for (yaml, cause) in [
        (
            plugin,
            r#"the broker has no exchange type "x-delayed-message""#,
        ),
        (external, "exchange theirs is external, and does not exist"),
    ] {
        rehop(&vhost, &["apply"], yaml)
            .run()
            .await
            .exits(1)
            .says(cause);
        without_api(&vhost, &["apply"], yaml)
            .await
            .exits(1)
            .says(cause);
    }
    assert_eq!(objects(&vhost).await, Default::default());
}

#[tokio::test]
async fn control_characters_in_the_brokers_names_stay_text() {
    let vhost = Vhost::new().await;
    apply(&vhost, SHOP).await;
    bind(&vhost, "events", "orders", "a\u{1b}[2J", Default::default()).await;
    let planned = rehop(&vhost, &["plan"], SHOP)
        .run()
        .await
        .success()
        .says(r"a\u{1b}[2J");
    assert!(!planned.stdout.contains('\u{1b}'));
}
