//! Policies that a broker has before rehop comes: federation's, a host's and an operator's.

use lapin::options::BasicNackOptions;
use rehop_tests::{Finished, Vhost, eventually, until};
use serde_json::{Value, json};

const ORDERS: &str = "
exchanges: {events: {type: topic}}
queues:
  orders: {bindings: [{exchange: events, key: '#'}], retry: {delays: [100ms]}}
";

async fn run(vhost: &Vhost, command: &[&str], yaml: &str) -> Finished {
    let file = vhost.write("t.yaml", yaml);
    vhost.cli(command).arg(file).run().await
}

async fn set(vhost: &Vhost, path: &str, pattern: &str, apply_to: &str, definition: Value) {
    let policy = json!({"pattern": pattern, "apply-to": apply_to, "definition": definition});
    vhost.management().put(path, policy).await;
}

/// Rejects the next message of `orders`.
async fn reject(vhost: &Vhost) {
    let channel = vhost.channel().await;
    let get = async || (channel.basic_get("orders".into(), Default::default()).await).unwrap();
    let message = eventually("an order", get).await;
    message.nack(BasicNackOptions::default()).await.unwrap();
}

/// The sources that a link has bound in this upstream vhost.
async fn linked(upstream: &Vhost) -> Vec<String> {
    let bindings = upstream.management().get("bindings/{vhost}").await;
    let is_link = |it: &&Value| {
        it["destination"]
            .as_str()
            .unwrap()
            .starts_with("federation: ")
    };
    let sources = bindings.as_array().unwrap().iter().filter(is_link);
    let mut sources: Vec<_> = sources
        .map(|it| it["source"].as_str().unwrap().to_owned())
        .collect();
    sources.retain(|source| !source.is_empty() && !source.starts_with("federation: "));
    sources
}

#[tokio::test]
async fn a_federated_ladder_is_refused_with_a_pattern_that_keeps_the_sites_apart() {
    let (up, down) = (Vhost::new().await, Vhost::new().await);
    up.apply(ORDERS).await;
    // With no host, the link stays inside the broker, wherever that runs.
    let upstream = json!({"value": {"uri": format!("amqp:///{}", up.name())}});
    (down
        .management()
        .put("parameters/federation-upstream/{vhost}/up", upstream))
    .await;
    let federate = async |pattern: &str| {
        let definition = json!({"federation-upstream-set": "all"});
        set(
            &down,
            "policies/{vhost}/federate",
            pattern,
            "exchanges",
            definition,
        )
        .await;
    };
    federate(".*").await;

    let refused = run(&down, &["apply"], ORDERS).await;
    assert!(
        down.management()
            .find("queues/{vhost}/orders")
            .await
            .is_none()
    );
    let refused = refused.exits(1).says("[federated-ladder]");
    let printed = refused.stdout + &refused.stderr;
    let pattern = printed
        .split('`')
        .find(|part| part.starts_with('^'))
        .unwrap();
    federate(pattern).await;
    run(&down, &["apply"], ORDERS).await.success();
    until("the link", async || {
        linked(&up).await.contains(&"events".into())
    })
    .await;

    up.publish("events", "order.created", "fails upstream")
        .await;
    reject(&up).await;
    reject(&up).await;
    up.wait_for_depth("orders.parked", 1).await;
    down.wait_for_depth("orders", 1).await;
    assert_eq!(down.depth("orders.parked").await, 0);
    assert_eq!(linked(&up).await, ["events"]);
    run(&up, &["plan"], ORDERS).await.success();

    // Widened afterwards, the policy is found from both sites.
    federate(".*").await;
    until("the ladder's link", async || {
        linked(&up).await.contains(&"orders.dlx".into())
    })
    .await;
    for site in [&up, &down] {
        run(site, &["apply"], ORDERS)
            .await
            .exits(1)
            .says("[federated-ladder]");
    }
}

#[tokio::test]
async fn a_hosts_length_limit_blocks_no_apply_and_is_no_drift() {
    for kind in ["quorum", "classic"] {
        let vhost = Vhost::new().await;
        let limit = json!({"max-length": 8_000_000, "overflow": "reject-publish"});
        set(&vhost, "policies/{vhost}/hosted", ".*", "queues", limit).await;
        let yaml = format!("defaults: {{type: {kind}}}{ORDERS}");
        run(&vhost, &["apply"], &yaml).await.success();
        let planned = run(&vhost, &["plan", "--exit-code"], &yaml).await.success();
        assert_eq!(
            planned.stdout.contains("is lost"),
            kind == "classic",
            "{}",
            planned.stdout
        );
    }
}

#[tokio::test]
async fn a_full_quorum_lot_that_refuses_loses_no_dead_letter() {
    let vhost = Vhost::new().await;
    let limit = json!({"max-length": 1, "overflow": "reject-publish"});
    set(&vhost, "policies/{vhost}/small", "parked", "queues", limit).await;
    let yaml = "queues: {orders: {}}";
    run(&vhost, &["apply"], yaml)
        .await
        .success()
        .says("waits there");
    for _ in 0..8 {
        vhost.publish("", "orders", "m").await;
        reject(&vhost).await;
    }
    until("the work queue to keep what the lot refuses", async || {
        let work = vhost.management().get("queues/{vhost}/orders").await;
        let kept = work["messages_dlx"].as_u64().unwrap_or(0);
        kept > 0 && kept + u64::from(vhost.depth("orders.parked").await) == 8
    })
    .await;
}

#[tokio::test]
async fn mirroring_that_a_host_adds_to_every_policy_is_no_drift() {
    let vhost = Vhost::new().await;
    let yaml = "policies: {cap: {pattern: '^logs', apply_to: queues, definition: {max-length: 9}}}";
    run(&vhost, &["apply"], yaml).await.success();
    // From 4.0 no policy can have the keys.
    if !vhost.at_least(4, 0) {
        let mirrored = json!({"max-length": 9, "ha-mode": "all", "ha-sync-mode": "automatic"});
        set(&vhost, "policies/{vhost}/cap", "^logs", "queues", mirrored).await;
        run(&vhost, &["plan", "--exit-code"], yaml)
            .await
            .success()
            .says("mirroring keys");

        // Beside a policy without them, they are no host's doing.
        set(
            &vhost,
            "policies/{vhost}/other",
            "^x",
            "queues",
            json!({"max-length": 1}),
        )
        .await;
        run(&vhost, &["apply"], yaml)
            .await
            .success()
            .says("ha-mode");
    }
    let cap = vhost.management().get("policies/{vhost}/cap").await;
    assert_eq!(cap["definition"], json!({"max-length": 9}));
}

#[tokio::test]
async fn an_operators_short_expiry_is_refused_until_the_file_accepts_it_as_advised() {
    let vhost = Vhost::new().await;
    let idle = json!({"expires": 86_400_000});
    set(
        &vhost,
        "operator-policies/{vhost}/idle",
        ".*",
        "queues",
        idle,
    )
    .await;
    let refused = run(&vhost, &["apply"], ORDERS).await.exits(1);
    refused
        .says("`orders.parked` is deleted with its messages by operator policy `idle`, after 1d")
        .says("add `allow: [broken-ladder]` to `orders`");

    let accepted = ORDERS.replace("retry:", "allow: [broken-ladder], retry:");
    run(&vhost, &["apply"], &accepted).await.success();
    run(&vhost, &["plan", "--exit-code"], &accepted)
        .await
        .success();
}

#[tokio::test]
async fn a_mistyped_triage_rule_fails_the_check_stops_triage_and_changes_no_plan() {
    let vhost = Vhost::new().await;
    let yaml = "queues:
  orders:
    triage:
      - {match: {group: '5d41402'}, escalate: {program: ['true']}}
      - {match: {body: m}, discard: {archive: false}}";
    let report = run(&vhost, &["check", "--json"], yaml)
        .await
        .exits(1)
        .json();
    let finding = &report["findings"][0];
    assert_eq!(finding["rule"], "broken-triage-rule");
    assert_eq!(
        (&finding["line"], &finding["column"]),
        (&json!(4), &json!(25))
    );

    run(&vhost, &["apply"], yaml).await.success();
    let planned = run(&vhost, &["plan", "--exit-code"], yaml).await;
    planned.success().says("is not a group's id");

    vhost.publish("", "orders.parked", "m").await;
    for mistake in ["reason: exausted", "class: ''", "since: 0s"] {
        vhost.write("t.yaml", yaml.replace("group: '5d41402'", mistake));
        let triage = vhost.cli(&["triage", "-f", "t.yaml", "--yes"]).run().await;
        triage.exits(1).says("t.yaml:4:");
    }
    vhost.wait_for_depth("orders.parked", 1).await;
}
