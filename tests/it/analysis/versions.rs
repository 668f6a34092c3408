//! What `check` says that a release refuses, held against what the broker does refuse.

use lapin::options::BasicRejectOptions;
use rehop_broker::management::Management;
use rehop_tests::{Vhost, eventually, table, text};
use rehop_topology::{Checker, Definitions, Policies, read_vhost};
use reqwest::Method;
use serde_json::{Value, json};

/// Whether the rules say that this broker refuses the definitions.
fn is_said_to_be_refused(vhost: &Vhost, file: &Value) -> bool {
    let definitions = Definitions::parse("one.json", file.to_string().as_bytes()).unwrap();
    let checker = Checker::new(vhost.version().parse().unwrap());
    let findings = checker.definitions(&definitions.vhosts()[0]);
    let refusals = ["removed-feature", "unsupported-feature", "suspect-argument"];
    (findings.iter()).any(|finding| refusals.contains(&finding.rule().name()))
}

async fn is_refused(vhost: &Vhost, path: &str, body: Value) -> bool {
    let put = vhost.management().request(Method::PUT, path, Some(body));
    !put.await.unwrap().0.is_success()
}

#[tokio::test]
async fn the_rules_know_which_queues_and_policies_the_broker_refuses() {
    let vhost = Vhost::new().await;
    let mut queues = vec![json!({"durable": false, "arguments": {"x-queue-type": "classic"}})];
    for kind in ["classic", "quorum"] {
        for (name, value) in [
            ("x-queue-version", json!(1)),
            ("x-queue-version", json!(2)),
            ("x-queue-master-locator", json!("client-local")),
            ("x-queue-leader-locator", json!("balanced")),
            ("x-consumer-timeout", json!(60_000)),
            ("x-consumer-disconnected-timeout", json!(60_000)),
            ("x-max-in-memory-length", json!(5)),
        ] {
            queues.push(json!({"durable": true, "arguments": {"x-queue-type": kind, name: value}}));
        }
    }
    for (number, mut queue) in queues.into_iter().enumerate() {
        let path = format!("queues/{{vhost}}/q{number}");
        let refused = is_refused(&vhost, &path, queue.clone()).await;
        queue["name"] = "q".into();
        let file = json!({"queues": [queue]});
        assert_eq!(is_said_to_be_refused(&vhost, &file), refused, "{file}");
    }
    for definition in [
        json!({"queue-master-locator": "client-local"}),
        json!({"queue-version": 1}),
        json!({"ha-mode": "all"}),
        json!({"consumer-disconnected-timeout": 1000}),
        json!({"delayed-retry-type": "all", "delayed-retry-min": 5}),
        json!({"delayed-retry-type": "disabled"}),
        json!({"delayed-retry-type": "all"}),
        json!({"delayed-retry-type": "always", "delayed-retry-min": 5}),
        json!({"delayed-retry-min": 5, "delayed-retry-max": 4}),
    ] {
        let policy = json!({"name": "p", "pattern": "^none", "definition": definition});
        let refused = is_refused(&vhost, "policies/{vhost}/p", policy.clone()).await;
        let file = json!({"policies": [policy]});
        assert_eq!(is_said_to_be_refused(&vhost, &file), refused, "{file}");
    }
}

#[tokio::test]
async fn a_delayed_retry_is_said_to_be_in_effect_just_where_it_holds_a_message_back() {
    let vhost = Vhost::new().await;
    let quorum = || ("x-queue-type", text("quorum"));
    let kind = || ("x-delayed-retry-type", text("all"));
    let min = ("x-delayed-retry-min", 3_600_000.into());
    vhost
        .declare_queue("whole", table([quorum(), kind(), min]))
        .await;
    vhost.declare_queue("half", table([quorum(), kind()])).await;
    let management = Management::new(&vhost.broker(), Some(vhost.management_url())).unwrap();
    let objects = read_vhost(&management).await.unwrap();
    let policies = Policies::new(&objects, vhost.version().parse().unwrap());

    let channel = vhost.channel().await;
    for (queue, is_delayed) in [("whole", vhost.at_least(4, 3)), ("half", false)] {
        let settings = policies.queue(queue, &objects.queues[queue]);
        assert_eq!(settings.delayed_retry.is_some(), is_delayed, "{queue}");
        vhost.publish("", queue, "first").await;
        vhost.publish("", queue, "second").await;
        let get = async || {
            let getting = channel.basic_get(queue.into(), Default::default());
            getting.await.unwrap()
        };
        let first = eventually("a message", get).await;
        first
            .reject(BasicRejectOptions { requeue: true })
            .await
            .unwrap();
        let next = eventually("another message", get).await;
        let mut bodies = vec![next.data.clone()];
        bodies.extend(get().await.map(|last| last.data.clone()));
        assert_eq!(bodies.contains(&b"first".to_vec()), !is_delayed, "{queue}");
    }
}
