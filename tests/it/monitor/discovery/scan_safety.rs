//! Discovered queues that a look would change.

use super::*;

#[tokio::test]
async fn a_queue_is_not_scanned_where_that_would_change_anything() {
    let foreign = Foreign::new().await;
    let vhost = &foreign.vhost;
    let cases = [
        (
            "limited.dlq",
            json!({"x-queue-type": "quorum", "x-delivery-limit": 1}),
            "no policy raises",
        ),
        (
            "expiring.dlq",
            json!({"x-expires": 3_600_000}),
            "count as use",
        ),
        ("stream.dlq", json!({"x-queue-type": "stream"}), "a stream"),
        ("consumed.dlq", json!({}), "consumers of its own"),
    ];
    for (name, arguments, _) in &cases {
        declare(vhost, name, arguments.clone()).await;
        let messages = ["a", "b"].map(|body| (body, persistent()));
        vhost.publish_all("", name, messages).await;
    }
    let channel = vhost.channel().await;
    let options = BasicConsumeOptions::default();
    let consuming = channel.basic_consume(
        "consumed.dlq".into(),
        "".into(),
        options,
        FieldTable::default(),
    );
    let _consumer = consuming.await.unwrap();

    let is_counted = |status: &Value| {
        cases.iter().all(|(name, _, why)| {
            let (queue, found) = (queue(status, name), &queue(status, name)["discovered"]);
            queue["parked"] == 2
                && found["not_scanned"]
                    .as_str()
                    .is_some_and(|it| it.contains(why))
        })
    };
    let status = foreign.status(is_counted).await;
    for (name, ..) in &cases {
        let queue = queue(&status, name);
        let traces = [
            &queue["scanned_at"],
            &queue["scan_error"],
            &queue["discovered"]["policy_command"],
        ];
        assert_eq!(traces, [&Value::Null; 3], "{name}");
    }
    for name in ["limited.dlq", "expiring.dlq"] {
        let redelivered = vhost.drain(name).await.into_iter().map(|it| it.redelivered);
        assert_eq!(Vec::from_iter(redelivered), [false; 2], "{name}");
    }
}

#[tokio::test]
async fn the_policy_that_is_shown_makes_looking_safe() {
    let broker = PrivateBroker::start().await;
    let foreign = Foreign::on(broker.vhost().await).await;
    let vhost = &foreign.vhost;
    let odd = "it's (ö) $HOME+.dlq";
    let twin = odd.replace("+.", "E.");
    let definition = json!({"delivery-limit": 2, "max-length": 99});
    let policy = json!({"pattern": "dlq$", "priority": 5, "definition": definition});
    vhost.management().put("policies/{vhost}/p", policy).await;
    for name in [odd, &twin] {
        declare(vhost, name, json!({"x-queue-type": "quorum"})).await;
    }
    let messages = ["a", "b", "c"].map(|body| (body, persistent()));
    vhost.publish_all("", odd, messages).await;

    let status = foreign.status(|it| queue(it, odd)["parked"] == 3).await;
    assert_eq!(queue(&status, odd)["scanned_at"], Value::Null);
    let command = queue(&status, odd)["discovered"]["policy_command"]
        .as_str()
        .unwrap();
    foreign.cli(&["status"]).run().await.says(command);
    let look = || {
        foreign
            .cli(&["parked", "groups", "--json", "--from", odd])
            .run()
    };
    look().await.exits(1).says("delivery limit is 2");

    let script = format!(r#"rabbitmqctl() {{ printf '%s\n' "$@"; }}; {command}"#);
    let words = Cli::program("sh")
        .args(["-c", &script])
        .run()
        .await
        .success();
    broker.ctl(&Vec::from_iter(words.stdout.lines())).await;

    let status = foreign
        .status(|it| queue(it, odd)["scanned_at"].is_string())
        .await;
    assert!(queue(&status, &twin)["discovered"]["policy_command"].is_string());
    // More looks than the old policy's limit, and than the broker's default.
    for _ in 0..22 {
        assert_eq!(look().await.success().json()["depth"], 3);
    }
    let path = format!("queues/{{vhost}}/{}", Management::encode(odd));
    let kept = json!({"delivery-limit": i32::MAX, "max-length": 99});
    until("the old policy's other key", async || {
        vhost.management().get(&path).await["effective_policy_definition"] == kept
    })
    .await;
    let bodies = vhost.drain(odd).await.into_iter().map(|it| it.data);
    assert_eq!(Vec::from_iter(bodies), [b"a", b"b", b"c"]);
}
