//! Every way into a migrating queue is carried over, or the migration is refused.

use std::collections::BTreeSet;

use lapin::{
    ExchangeKind,
    options::ExchangeDeclareOptions,
    types::{AMQPValue, DecimalValue},
};
use rehop_broker::{Outgoing, Publisher};
use rehop_tests::{Vhost, eventually, persistent, table, text};
use serde_json::{Value, json};

use super::support::*;

fn plain(kind: &str) -> String {
    format!("queues: {{q: {{type: {kind}, parking: false}}}}")
}

/// The broker's own names for the bindings, which tell the types of their arguments apart.
async fn binding_keys(vhost: &Vhost, queue: &str) -> BTreeSet<String> {
    let path = format!("queues/{{vhost}}/{queue}/bindings");
    let listed = vhost.management().get(&path).await;
    let name = |binding: &Value| format!("{} {}", binding["source"], binding["properties_key"]);
    listed.as_array().unwrap().iter().map(name).collect()
}

#[tokio::test]
async fn header_bindings_keep_the_type_of_every_value() {
    let vhost = Vhost::new().await;
    apply(&vhost, &plain("classic")).await;
    let decimal = DecimalValue {
        scale: 2,
        value: 150,
    };
    let nested = table([("a", AMQPValue::Void), ("b", AMQPValue::ShortUInt(2))]);
    let values = [
        AMQPValue::Void,
        text("undefined"),
        AMQPValue::ByteArray(vec![0xff, 0xfe].into()),
        AMQPValue::DecimalValue(decimal),
        AMQPValue::Float(0.1),
        AMQPValue::Timestamp(1_700_000_000),
        AMQPValue::FieldArray(vec![text("a"), AMQPValue::LongInt(1)].into()),
        AMQPValue::FieldTable(nested),
    ];
    for value in &values {
        let arguments = table([("tenant", value.clone())]);
        bind(&vhost, "amq.headers", "q", "", arguments).await;
    }
    let before = binding_keys(&vhost, "q").await;
    assert_eq!(before.len(), values.len() + 1);

    rehop(&vhost, &MIGRATE, &plain("quorum"))
        .run()
        .await
        .success();
    assert_eq!(binding_keys(&vhost, "q").await, before);
    assert_eq!(objects(&vhost).await.exchanges.len(), 0);
    let any_tenant = persistent().with_headers(table([("tenant", text("acme"))]));
    vhost.publish_with("amq.headers", "", "m", any_tenant).await;
}

#[tokio::test]
async fn a_binding_that_cannot_be_read_back_is_refused_before_the_first_step() {
    let vhost = Vhost::new().await;
    apply(&vhost, &plain("classic")).await;
    let list = AMQPValue::FieldArray(vec![AMQPValue::LongUInt(1); 9].into());
    bind(&vhost, "amq.headers", "q", "", table([("ids", list)])).await;
    let before = objects(&vhost).await;

    let refused = rehop(&vhost, &MIGRATE, "queues: {q: {}}").run().await;
    let refused = refused.exits(1).says("nothing was changed");
    refused.says("cannot carry over binding amq.headers -> queue q");
    assert_eq!(objects(&vhost).await, before);
}

#[tokio::test]
async fn a_void_value_in_the_file_is_neither_drift_nor_pruned() {
    let vhost = Vhost::new().await;
    let yaml =
        "{owner: a, queues: {q: {bindings: [{exchange: amq.headers, arguments: {tenant: null}}]}}}";
    apply(&vhost, yaml).await;
    assert_no_drift(&vhost, yaml).await;
    rehop(&vhost, &PRUNE, yaml).run().await.success();
    let any_tenant = persistent().with_headers(table([("tenant", text("acme"))]));
    vhost.publish_with("amq.headers", "", "m", any_tenant).await;
}

fn shards(weights: [u32; 2], kind: &str) -> String {
    let queue = |weight| {
        format!("{{type: {kind}, parking: false, bindings: [{{exchange: hash, key: '{weight}'}}]}}")
    };
    let [a, b] = weights.map(queue);
    format!("{{exchanges: {{hash: {{type: x-consistent-hash}}}}, queues: {{a: {a}, b: {b}}}}}")
}

#[tokio::test]
async fn a_hash_ring_changes_only_when_the_file_changes_a_weight() {
    let vhost = Vhost::new().await;
    apply(&vhost, &shards([1, 1], "classic")).await;
    let before = objects(&vhost).await;
    let migrated = rehop(&vhost, &MIGRATE, &shards([1, 1], "quorum"))
        .run()
        .await;
    migrated.exits(1).says("would send keys to other queues");
    let both = rehop(&vhost, &["apply"], &shards([2, 3], "classic"))
        .run()
        .await;
    both.exits(1).says("in two applies");
    assert_eq!(objects(&vhost).await, before);

    apply(&vhost, &shards([9, 1], "classic")).await;
    assert_no_drift(&vhost, &shards([9, 1], "classic")).await;
    for user in 0..200 {
        vhost.publish("hash", &format!("user-{user}"), "m").await;
    }
    assert!(vhost.depth("a").await > 160);
}

fn with_wait_queue(wait: &str, work: &str) -> String {
    format!(
        "exchanges: {{wait: {{type: fanout}}}}
queues:
  wait: {{type: {wait}, bindings: [{{exchange: wait}}], message_ttl: 200ms, dead_letter: {{exchange: ''}}}}
  work: {{type: {work}, dead_letter: {{exchange: wait, key: work}}}}"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_shared_wait_queue_dead_letters_meanwhile_arrives() {
    let kinds = [
        ("classic", "classic", "quorum"),
        ("quorum", "quorum", "classic"),
    ];
    let each = kinds.map(async |(wait, old, new)| {
        let vhost = Vhost::new().await;
        apply(&vhost, &with_wait_queue(wait, old)).await;
        let traffic = Traffic::start(&vhost, "wait", "work", 0);
        let migrated = rehop(&vhost, &MIGRATE, &with_wait_queue(wait, new))
            .run()
            .await;
        migrated.success().says("kept from expiring");
        let mut missing = traffic.stop().await;
        assert!(missing.len() > 50);
        eventually("every confirmed message", async || {
            for number in numbers(&vhost.drain("work").await) {
                missing.remove(&number);
            }
            missing.is_empty().then_some(())
        })
        .await;
    });
    futures::future::join_all(each).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_publisher_on_the_default_exchange_undoes_the_migration() {
    let vhost = Vhost::new().await;
    apply(&vhost, &plain("classic")).await;
    bind(&vhost, "amq.fanout", "q", "", Default::default()).await;
    let before = objects(&vhost).await;
    let traffic = Traffic::start(&vhost, "", "q", 0);
    let undone = rehop(&vhost, &MIGRATE, &plain("quorum")).run().await;
    undone
        .exits(1)
        .says("was undone")
        .says("pause that publisher");
    let confirmed = traffic.stop().await;
    assert_eq!(objects(&vhost).await, before);
    let mut found = numbers(&vhost.drain("q").await);
    found.sort();
    assert_eq!(found, Vec::from_iter(confirmed));
}

#[tokio::test]
async fn a_missing_permission_is_found_before_the_first_step() {
    let vhost = Vhost::new().await;
    apply(&vhost, &plain("classic")).await;
    bind(&vhost, "amq.topic", "q", "a", Default::default()).await;
    let before = objects(&vhost).await;
    let own = r"^(q|q\..*|rehop\..*)$";
    for (configure, read) in [(own, own), (r"^(q|rehop)\..*", ".*")] {
        let user = vhost.user("management", configure, own, read).await;
        let migrating = rehop(&vhost, &MIGRATE, "queues: {q: {}}").env("REHOP_URL", &user.url);
        let refused = migrating.run().await.exits(1);
        refused.says("nothing was changed").says("permission");
        assert_eq!(objects(&vhost).await, before);
    }
}

#[tokio::test]
async fn federation_gets_no_copy_of_a_lock_and_an_old_copy_locks_nobody_out() {
    let (up, down) = (Vhost::new().await, Vhost::new().await);
    let upstream = json!({"value": {"uri": up.url()}});
    let api = down.management();
    api.put("parameters/federation-upstream/{vhost}/up", upstream)
        .await;
    set_policy(
        &down,
        "all",
        ".*",
        json!({"federation-upstream-set": "all"}),
    )
    .await;
    let (provisioner, file) = (provisioner(&down), topology(&plain("classic")));
    let holding_the_lock = provisioner.prepare(&file).await.unwrap();
    // Declared later, so its link is up no sooner than the lock's would be.
    down.declare_queue("q", Default::default()).await;
    eventually("the copy of a queue", async || {
        up.management().find("queues/{vhost}/q").await
    })
    .await;
    drop(holding_the_lock);
    assert_eq!(queue_names(&up).await, ["q"]);
    let migrated = rehop(&down, &MIGRATE, &plain("quorum")).run().await;
    migrated.exits(1).says("policy `all` federates it");

    up.declare_queue("rehop.lock", Default::default()).await;
    apply(&up, &plain("classic")).await;
    assert_eq!(queue_names(&up).await, ["q"]);
}

#[tokio::test]
async fn a_queue_that_is_kept_at_the_last_moment_gets_its_typed_bindings_back() {
    let vhost = Vhost::new().await;
    apply(&vhost, "{owner: a, queues: {q: {parking: false}}}").await;
    let options = ExchangeDeclareOptions::default();
    let channel = vhost.channel().await;
    let declaring = channel.exchange_declare(
        "h".into(),
        ExchangeKind::Headers,
        options,
        Default::default(),
    );
    declaring.await.unwrap();
    bind(&vhost, "h", "q", "", table([("tenant", AMQPValue::Void)])).await;
    let before = binding_keys(&vhost, "q").await;
    let publisher = Publisher::new(vhost.broker(), "late");
    let connecting = Outgoing::new("", "nowhere", Vec::new());
    publisher.publish(connecting).await.unwrap_err();

    // The proxy holds the apply still between its last unbind and its last look.
    let proxy = vhost.proxy().await;
    let pruning = rehop(
        &vhost,
        &PRUNE,
        "{owner: a, exchanges: {stays: {type: topic}}}",
    );
    let pruning = pruning.env("REHOP_URL", proxy.url()).spawn();
    let unbinding = async { while binding_keys(&vhost, "q").await.len() > 1 {} };
    rehop_tests::within("the unbind", unbinding).await;
    proxy.freeze();
    let late = Outgoing::new("", "q", b"late".to_vec());
    publisher.publish(late).await.unwrap();
    proxy.resume();
    pruning
        .wait()
        .await
        .success()
        .says("a message has reached it");
    assert_eq!(binding_keys(&vhost, "q").await, before);
    assert_eq!(vhost.take("q").await.data, b"late");
}
