//! `--prune`.

use rehop_tests::{Vhost, until};
use rehop_topology::NoteKind;

use super::support::*;

const ONLY_AN_EXCHANGE: &str = "{owner: a, exchanges: {stays: {type: topic}}}";

fn team(owner: &str, queues: &[&str]) -> String {
    let source = if owner == "a" {
        "type: topic"
    } else {
        "external: true"
    };
    let mut yaml = format!("owner: {owner}\nexchanges: {{events: {{{source}}}}}\nqueues:\n");
    for queue in queues {
        yaml += &format!(
            "  {queue}: {{retry: {{delays: [1s]}}, bindings: [{{exchange: events, key: {queue}}}]}}\n"
        );
    }
    yaml += "policies:\n";
    for queue in queues {
        yaml += &format!(
            "  {queue}: {{pattern: '^{queue}$', definition: {{max-length-bytes: 1000000}}}}\n"
        );
    }
    yaml
}

#[tokio::test]
async fn two_owners_share_a_vhost_and_neither_prunes_the_others_objects() {
    let (vhost, expected) = (Vhost::new().await, Vhost::new().await);
    for each in [&vhost, &expected] {
        each.declare_queue("by-hand", Default::default()).await;
        set_policy(
            each,
            "by-hand",
            "^by-hand$",
            serde_json::json!({"max-length": 1}),
        )
        .await;
    }
    apply(&vhost, &team("a", &["a1", "a2"])).await;
    apply(&vhost, &team("b", &["b1", "b2"])).await;
    let before = objects(&vhost).await;

    let fewer = team("a", &["a1"]);
    rehop(&vhost, &["plan", "--exit-code"], &fewer)
        .run()
        .await
        .exits(3)
        .says("--prune removes it");
    rehop(&vhost, &["apply"], &fewer).run().await.success();
    rehop(&vhost, &["apply", "--prune"], &fewer)
        .run()
        .await
        .exits(1)
        .says("--yes");
    assert_eq!(objects(&vhost).await, before);

    for yaml in [fewer, team("b", &["b2"])] {
        rehop(&vhost, &["apply", "--prune", "--yes"], &yaml)
            .run()
            .await
            .success();
        apply(&expected, &yaml).await;
        assert_no_drift(&vhost, &yaml).await;
    }
    assert_eq!(objects(&vhost).await, objects(&expected).await);

    // Its own exchange stays for as long as the other owner is bound to it.
    let planned = rehop(&vhost, &["plan", "--prune"], ONLY_AN_EXCHANGE)
        .run()
        .await
        .success();
    planned.says(
        "exchange events is no longer in the file, but someone else has binding events -> queue b2",
    );
}

#[tokio::test]
async fn a_queue_in_use_stays_with_its_ladder_and_is_unbound_unless_it_has_a_consumer() {
    let vhost = Vhost::new().await;
    let busy = ["ready", "consumed", "unacked", "parked", "waiting"];
    let yaml = |queues: &[&str]| team("a", queues).replace("1s", "1h");
    apply(&vhost, &yaml(&[&busy[..], &["idle"]].concat())).await;
    for exchange in [
        "ready.return",
        "unacked.return",
        "parked.parking",
        "waiting.retry.first",
    ] {
        vhost.publish(exchange, "", "precious").await;
    }
    let _consumer = Plain::on(&vhost, "consumed").await;
    let channel = vhost.channel().await;
    let _held = channel
        .basic_get("unacked".into(), Default::default())
        .await
        .unwrap()
        .unwrap();

    let file = topology(ONLY_AN_EXCHANGE);
    let report = provisioner(&vhost)
        .with_prune(true)
        .apply(&file)
        .await
        .unwrap();
    let mut left = objects(&vhost).await;
    left.exchanges.remove("stays");
    // Where a queue is found busy only at the last moment, no policy is pruned in that run.
    left.policies.remove("idle");
    let mut expected = topology(&yaml(&busy)).objects().clone();
    (expected.bindings).retain(|it| it.source != "events" || it.key == "consumed");
    // The broker may count a `basic.get` as a consumer, or show its message too late for the plan.
    left.bindings.retain(|it| it.key != "unacked");
    assert_eq!(left, expected, "{}", report.plan());
}

#[tokio::test]
async fn a_removed_queue_gets_no_more_messages_and_is_drift_until_it_is_gone() {
    let vhost = Vhost::new().await;
    let rest = "owner: a\nexchanges: {events: {type: topic}}\n";
    let old = "queues: {old: {type: classic, bindings: [{exchange: events, keys: [x, y]}]}}";
    apply(&vhost, &format!("{rest}{old}")).await;
    vhost.publish("events", "x", "before").await;

    // Killed after the first of its two steps.
    let killed = provisioner(&vhost)
        .with_prune(true)
        .with_progress(|progress| {
            if matches!(progress, rehop_topology::ApplyProgress::Finished { .. }) {
                std::panic::resume_unwind(Box::new(()));
            }
        });
    let ended = tokio::spawn(async move { killed.apply(&topology(rest)).await }).await;
    assert!(ended.is_err());
    rehop(&vhost, &PRUNE, rest).run().await.success();
    assert!((objects(&vhost).await.bindings.iter()).all(|it| it.source != "events"));
    let planned = rehop(&vhost, &["plan", "--exit-code"], rest).run().await;
    planned
        .exits(3)
        .says("queue old is no longer in the file, but it has 1 message");

    assert_eq!(vhost.take("old").await.data, b"before");
    prune_until_no_drift(&vhost, rest).await;
    assert!(queue_names(&vhost).await.is_empty());
}

#[tokio::test]
async fn a_message_that_comes_after_the_plan_saves_its_queue() {
    let vhost = Vhost::new().await;
    let before = team("a", &["late"]);
    apply(&vhost, &before).await;
    let (provisioner, file) = (
        provisioner(&vhost).with_prune(true),
        topology(ONLY_AN_EXCHANGE),
    );
    let prepared = provisioner.prepare(&file).await.unwrap();
    assert!(prepared.plan().needs_consent());
    vhost.publish("events", "late", "precious").await;

    let report = prepared.apply().await.unwrap();
    assert!(
        report
            .notes()
            .iter()
            .any(|note| note.kind == NoteKind::Kept)
    );
    assert!(plan(&vhost, &before).await.steps().is_empty());
    assert_eq!(vhost.take("late").await.data, b"precious");
}

#[tokio::test]
async fn a_message_that_reaches_a_rung_as_the_prune_is_killed_keeps_its_way_back() {
    const RUNG: &str = "late.retry.1.1s";
    let cases = ["classic", "quorum"].map(async |kind| {
        let vhost = Vhost::new().await;
        let before =
            format!("{{owner: a, queues: {{late: {{type: {kind}, retry: {{delays: [1s]}}}}}}}}");
        let is_bound = async |queue| {
            let bindings = api(&vhost).bindings_to_queue(queue).await;
            bindings.is_ok_and(|it| !it.is_empty())
        };
        // On a busy machine, a kill can come after the work queue's turn.
        for tries_left in (0..4).rev() {
            apply(&vhost, &before).await;
            let pruning = rehop(&vhost, &["apply", "--prune", "--yes"], ONLY_AN_EXCHANGE).spawn();
            until("the rung to be unbound", async || !is_bound(RUNG).await).await;
            pruning.kill().await;
            if is_bound("late").await && is_bound("late.parked").await {
                break;
            }
            assert!(tries_left > 0, "the whole ladder is unbound at once");
        }
        vhost.publish("", RUNG, "precious").await;
        vhost.wait_for_depth("late", 1).await;
        let again = rehop(&vhost, &["apply", "--prune", "--yes"], ONLY_AN_EXCHANGE);
        again.run().await.success();
        let channel = vhost.channel().await;
        let got = channel.basic_get("late".into(), Default::default()).await;
        got.unwrap()
            .unwrap()
            .reject(Default::default())
            .await
            .unwrap();
        assert_eq!(vhost.take("late.parked").await.data, b"precious");
    });
    futures::future::join_all(cases).await;
}

#[tokio::test]
async fn a_removed_delay_keeps_its_way_out_while_a_message_waits() {
    let vhost = Vhost::new().await;
    let yaml = "
        owner: a
        exchanges: {stays: {type: topic}}
        delays: {later: {after: 1h, exchange: stays, key: due}}";
    apply(&vhost, yaml).await;
    let before = objects(&vhost).await;
    vhost.publish("later", "", "precious").await;

    let pruning = provisioner(&vhost).with_prune(true);
    let report = pruning.apply(&topology(ONLY_AN_EXCHANGE)).await.unwrap();
    assert_eq!(objects(&vhost).await, before, "{}", report.plan());
}

#[tokio::test]
async fn a_queue_that_is_saved_late_keeps_its_dead_letter_queue() {
    let by_argument = "
          work: {type: classic, parking: false, dead_letter: {exchange: dlx}}";
    let by_policy = "
          work: {type: classic, parking: false}
        policies:
          dying: {pattern: '^work$', definition: {dead-letter-exchange: dlx}}";
    let cases = [by_argument, by_policy].map(async |work| {
        let vhost = Vhost::new().await;
        let yaml = format!(
            "
        owner: a
        exchanges: {{stays: {{type: topic}}, dlx: {{type: topic}}}}
        queues:
          dead: {{type: classic, parking: false, bindings: [{{exchange: dlx, key: '#'}}]}}{work}"
        );
        apply(&vhost, &yaml).await;
        let before = objects(&vhost).await;
        let pruning = provisioner(&vhost).with_prune(true);
        let file = topology(ONLY_AN_EXCHANGE);
        let prepared = pruning.prepare(&file).await.unwrap();
        assert!(prepared.plan().needs_consent());
        vhost.publish("", "work", "precious").await;

        let report = prepared.apply().await.unwrap();
        assert_eq!(objects(&vhost).await, before, "{}", report.plan());
    });
    futures::future::join_all(cases).await;
}

#[tokio::test]
async fn an_empty_file_and_one_without_an_owner_are_refused() {
    let vhost = Vhost::new().await;
    apply(&vhost, &team("a", &["a1"])).await;
    let before = objects(&vhost).await;
    for yaml in ["", "# nothing\n", "owner: a", "{owner: a, queues: {}}"] {
        rehop(&vhost, &["apply", "--prune", "--yes"], yaml)
            .run()
            .await
            .exits(1);
    }
    let ownerless = rehop(
        &vhost,
        &["apply", "--prune", "--yes"],
        "queues: {other: {}}",
    )
    .run()
    .await;
    ownerless.exits(1).says("needs an `owner`");
    assert_eq!(objects(&vhost).await, before);
}

#[tokio::test]
async fn an_empty_queue_stays_while_someone_elses_dead_letters_need_it() {
    let vhost = Vhost::new().await;
    let queue =
        |key| format!("{{parking: false, bindings: [{{exchange: amq.direct, key: {key}}}]}}");
    let [by_argument, by_policy, unused] = ["x", "y", "z"].map(queue);
    let queues = format!("x: {by_argument}, y: {by_policy}, z: {unused}");
    apply(&vhost, &format!("{{owner: a, queues: {{{queues}}}}}")).await;
    let theirs = "
        owner: b
        queues:
          first: {type: classic, parking: false, dead_letter: {exchange: amq.direct, key: x}}
          second: {type: classic, parking: false}
        policies:
          dying:
            pattern: '^second$'
            definition: {dead-letter-exchange: amq.direct, dead-letter-routing-key: y}";
    apply(&vhost, theirs).await;

    let pruned = rehop(&vhost, &PRUNE, ONLY_AN_EXCHANGE)
        .run()
        .await
        .success();
    pruned.says("queue x is no longer in the file, but queue first dead-letters to it");
    assert_eq!(queue_names(&vhost).await, ["first", "second", "x", "y"]);
    for (from, to) in [("first", "x"), ("second", "y")] {
        vhost.publish("", from, "dying").await;
        Plain::on(&vhost, from).await.reject_next().await;
        assert_eq!(vhost.take(to).await.data, b"dying");
    }
}

#[tokio::test]
async fn a_policy_and_its_exchange_stay_while_someone_elses_messages_need_them() {
    let vhost = Vhost::new().await;
    let kept = "dead: {type: classic, parking: false";
    let yaml = format!(
        "
        owner: a
        exchanges: {{dlx: {{type: fanout}}}}
        queues: {{{kept}, bindings: [{{exchange: dlx}}]}}}}
        policies: {{dying: {{pattern: '^theirs$', definition: {{dead-letter-exchange: dlx}}}}}}"
    );
    apply(&vhost, &yaml).await;
    vhost.declare_queue("theirs", Default::default()).await;
    vhost.publish("", "theirs", "precious").await;
    let before = objects(&vhost).await;

    let less = format!("{{owner: a, queues: {{{kept}}}}}}}");
    let pruned = rehop(&vhost, &PRUNE, &less).run().await.success();
    pruned.says("queue theirs dead-letters by it, and has 1 message");
    assert_eq!(objects(&vhost).await, before);
}

#[tokio::test]
async fn a_hundred_ladders_go_in_few_requests_and_those_with_messages_stay() {
    let vhost = Vhost::new().await;
    let ladder = |number| {
        format!(
            "  q{number}: {{retry: {{delays: [1m, 5m, 1h]}}, bindings: [{{exchange: stays}}]}}\n"
        )
    };
    let ladders = String::from_iter((0..100).map(ladder));
    apply(
        &vhost,
        &format!("owner: a\nexchanges: {{stays: {{type: topic}}}}\nqueues:\n{ladders}"),
    )
    .await;
    let api = api(&vhost);
    let replicas = api.all_replica_nodes().await.unwrap();
    assert_eq!(replicas["q7"], api.replica_nodes("q7").await.unwrap());
    assert!(!replicas["q7"].is_empty());
    vhost.publish("", "q7.parked", "kept").await;

    let proxy = rehop_tests::Proxy::to(vhost.management_url()).await;
    let pruning = rehop(&vhost, &["apply", "--prune", "--yes"], ONLY_AN_EXCHANGE);
    let pruning = pruning.env("REHOP_MANAGEMENT_URL", proxy.url()).spawn();
    pruning
        .wait_within(rehop_tests::PATIENCE * 4)
        .await
        .success();
    let requests = proxy.http_requests();
    println!("{requests} requests");
    assert!((1..=500).contains(&requests), "{requests} requests");
    let left = objects(&vhost).await;
    let is_of_q7 = |name: &String| name == "q7" || name.starts_with("q7.") || name == "stays";
    assert!(
        left.queues
            .keys()
            .chain(left.exchanges.keys())
            .all(is_of_q7),
        "{left:?}"
    );
    assert_eq!(vhost.take("q7.parked").await.data, b"kept");
}

#[tokio::test]
async fn an_exchange_goes_whatever_the_types_of_its_bindings_arguments() {
    let vhost = Vhost::new().await;
    let file = "owner: a\nexchanges:\n  stays: {type: topic}\n  old: {type: headers}\n\
                queues: {kept: {parking: false, bindings: [{exchange: old, arguments: {size: 1}}]}}";
    apply(&vhost, file).await;
    let made = api(&vhost).bindings_from("old").await.unwrap().remove(0);
    api(&vhost).unbind(&made).await.unwrap();
    let arguments = made.object.arguments.iter().map(|(name, value)| {
        let narrow = lapin::types::AMQPValue::ShortShortInt(1);
        (
            name.as_str(),
            value.as_text().map_or(narrow, rehop_tests::text),
        )
    });
    let channel = vhost.channel().await;
    let binding = channel.queue_bind(
        "kept".into(),
        "old".into(),
        "".into(),
        Default::default(),
        rehop_tests::table(arguments),
    );
    binding.await.unwrap();
    prune_until_no_drift(
        &vhost,
        "{owner: a, exchanges: {stays: {type: topic}}, queues: {kept: {parking: false}}}",
    )
    .await;
    assert!(!objects(&vhost).await.exchanges.contains_key("old"));
}
