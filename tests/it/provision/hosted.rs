//! Brokers that someone else has set up: default policies, limits, and no statistics.

use rehop_tests::{PrivateBroker, Vhost};
use serde_json::json;

use super::support::*;

fn ladders(names: &[&str], settings: &str) -> String {
    let queue = |name| format!("{name}: {{retry: {{delays: [1s, 2s, 3s]}}{settings}}}");
    let queues: Vec<_> = names.iter().map(queue).collect();
    format!("{{owner: a, queues: {{{}}}}}", queues.join(", "))
}

async fn set_operator_policy(vhost: &Vhost, pattern: &str, definition: serde_json::Value) {
    let policy = json!({"pattern": pattern, "apply-to": "queues", "definition": definition});
    let api = vhost.management();
    api.put("operator-policies/{vhost}/plan", policy).await;
}

#[tokio::test]
async fn generous_defaults_block_neither_a_migration_nor_a_prune() {
    let vhost = Vhost::new().await;
    let refusing = json!({"max-length": 8_000_000, "overflow": "reject-publish"});
    set_policy(&vhost, "default", ".*", refusing).await;
    set_operator_policy(&vhost, ".*", json!({"expires": 2_419_200_000_u64})).await;
    apply(&vhost, &ladders(&["a", "b"], "")).await;
    publish_numbers(&vhost, "", "a", 0..300).await;

    let yaml = ladders(&["a"], ", message_ttl: 1d");
    let applied = rehop(&vhost, &MIGRATE, &yaml).arg("--prune").run().await;
    applied
        .success()
        .says("expiring-dead-letter-queue")
        .says("deletes the holding queue after 28d");
    assert_no_drift(&vhost, &yaml).await;
    assert_eq!(numbers(&vhost.drain("a").await), Vec::from_iter(0..300));
}

#[tokio::test]
async fn the_advice_about_an_operator_policy_works() {
    let vhost = Vhost::new().await;
    vhost.declare_queue("q", Default::default()).await;
    set_operator_policy(&vhost, "q$", json!({"message-ttl": 60_000})).await;
    let yaml = "queues: {q: {type: quorum, parking: false}}";
    let refused = rehop(&vhost, &MIGRATE, yaml).run().await.exits(1);
    let pattern = "^(?!rehop[.]).*(?:q$)";
    refused.says("ask whoever runs the broker").says(pattern);

    set_operator_policy(&vhost, pattern, json!({"message-ttl": 60_000})).await;
    rehop(&vhost, &MIGRATE, yaml).run().await.success();
}

#[tokio::test]
async fn a_vhost_over_its_queue_limit_can_be_pruned() {
    let vhost = Vhost::new().await;
    apply(&vhost, &ladders(&["a", "b"], "")).await;
    let limit = json!({"value": 6});
    let api = vhost.management();
    api.put("vhost-limits/{vhost}/max-queues", limit).await;

    let more = rehop(&vhost, &["apply"], &ladders(&["a", "b", "c"], ""))
        .run()
        .await;
    more.exits(1).says("remove some first");
    rehop(&vhost, &PRUNE, &ladders(&["a"], ""))
        .run()
        .await
        .success();
    assert_eq!(
        &objects(&vhost).await,
        topology(&ladders(&["a"], "")).objects()
    );
}

#[tokio::test]
async fn few_channels_with_ten_consumers_each_are_enough() {
    // Before 3.13 a broker has no limit on consumers.
    let has_limit = Vhost::new().await.at_least(3, 13);
    let config = ["", "consumer_max_per_channel = 10"][usize::from(has_limit)];
    let broker = PrivateBroker::with_config(config).await;
    let vhost = broker.vhost().await;
    let user = vhost.user("management", ".*", ".*", ".*").await;
    let path = format!("user-limits/{}/max-channels", user.name);
    vhost.management().put(&path, json!({"value": 6})).await;
    let deploy = |yaml: &str| {
        rehop(&vhost, &MIGRATE, yaml)
            .arg("--prune")
            .env("REHOP_URL", &user.url)
    };

    deploy(&ladders(&["a", "b", "c"], "")).run().await.success();
    publish_numbers(&vhost, "", "a", 0..10).await;
    let yaml = ladders(&["a"], ", message_ttl: 1d");
    deploy(&yaml).run().await.success();
    assert_eq!(&objects(&vhost).await, topology(&yaml).objects());
    assert_eq!(vhost.depth("a").await, 10);
}

#[tokio::test]
async fn without_statistics_nothing_is_migrated_or_deleted() {
    let config = "management_agent.disable_metrics_collector = true";
    let broker = PrivateBroker::with_config(config).await;
    let vhost = broker.vhost().await;
    apply(&vhost, &ladders(&["a", "b"], "")).await;
    let before = objects(&vhost).await;

    let yaml = ladders(&["a", "b"], ", message_ttl: 1d");
    let migrated = rehop(&vhost, &MIGRATE, &yaml).run().await;
    migrated.exits(1).says("the broker gives no statistics");
    let pruned = rehop(&vhost, &PRUNE, &ladders(&["a"], "")).run().await;
    pruned.success().says("the broker gives no statistics");
    assert_eq!(objects(&vhost).await, before);
}

#[tokio::test]
async fn refusals_do_not_use_up_a_connection_of_few_channels() {
    let vhost = Vhost::new().await;
    let url = format!("{}?channel_max=5", vhost.url());
    let deploy = |flags: &[&str], yaml: &str| rehop(&vhost, flags, yaml).env("REHOP_URL", &url);
    // Without the API, each missing object is a refusal.
    let first = deploy(&["apply"], &ladders(&["a", "b"], ""));
    first
        .env_remove("REHOP_MANAGEMENT_URL")
        .run()
        .await
        .success();
    publish_numbers(&vhost, "", "a", 0..10).await;

    let yaml = ladders(&["a"], ", message_ttl: 1d");
    let (provisioner, file) = (provisioner(&vhost), topology(&yaml));
    let holding_the_lock = provisioner.prepare(&file).await.unwrap();
    let waiting = deploy(&MIGRATE, &yaml).arg("--prune").spawn();
    let impatient = deploy(&["apply", "--lock-timeout", "3s"], &yaml)
        .run()
        .await;
    impatient.exits(1).says("still holds the lock");
    drop(holding_the_lock);
    waiting.wait().await.success();
    assert_eq!(&objects(&vhost).await, file.objects());
    assert_eq!(vhost.depth("a").await, 10);
}
