//! Reading a plan, and applying the one that was read.

use rehop_tests::{Finished, Vhost};

fn file(queues: u32, delay: &str) -> String {
    let queue = |n| {
        format!(
            "  q{n}: {{bindings: [{{exchange: events, key: k{n}}}], retry: {{delays: [5s, {delay}]}}}}\n"
        )
    };
    let queues: String = (0..queues).map(queue).collect();
    format!(
        "defaults: {{type: classic}}\nexchanges: {{events: {{type: topic}}}}\nqueues:\n{queues}"
    )
}

async fn rehop(vhost: &Vhost, words: &str) -> Finished {
    vhost.cli(&Vec::from_iter(words.split(' '))).run().await
}

#[tokio::test]
async fn a_new_ladder_is_one_line_unless_all_is_asked_for() {
    let vhost = Vhost::new().await;
    vhost.write(
        "t.yaml",
        file(25, "1m").replace("type: classic", "max_length: 9"),
    );
    let plan = rehop(&vhost, "plan t.yaml").await.success();
    let line = "+ queue q7 (quorum, x-max-length=9) from events (k7): 3 attempts with waits of 5s, 1m, then q7.parked; 19 parts";
    assert!(plan.stdout.lines().any(|it| it == line), "{}", plan.stdout);
    assert_eq!(
        plan.stdout
            .lines()
            .filter(|it| it.trim_start().starts_with('+'))
            .count(),
        26
    );
    rehop(&vhost, "plan t.yaml --full")
        .await
        .says("+ queue q7.retry.2.1m");
    let page = rehop(&vhost, "plan t.yaml --format markdown")
        .await
        .success();
    page.says("```diff\n")
        .says(line)
        .says("\n+ exchange events");
}

#[tokio::test]
async fn an_apply_changes_nothing_if_the_plan_has_become_another() {
    let vhost = Vhost::new().await;
    let id = async || {
        rehop(&vhost, "plan t.yaml --migrate --json").await.json()["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let apply =
        async |id: &str| rehop(&vhost, &format!("apply t.yaml --migrate -y --expect {id}")).await;
    vhost.write("t.yaml", file(2, "1m"));
    let reviewed = id().await;
    rehop(&vhost, "plan t.yaml")
        .await
        .says(&format!("Plan id: {reviewed}"));
    vhost.write("t.yaml", file(2, "2m"));
    apply(&reviewed).await.exits(1).says("the plan is now");
    assert_eq!(
        vhost.management().get("queues/{vhost}").await,
        serde_json::json!([])
    );
    vhost.write("t.yaml", file(2, "1m"));
    apply(&reviewed).await.success();
    apply(&reviewed).await.exits(1);

    // Traffic does not make it another plan.
    vhost.write(
        "t.yaml",
        file(2, "1m").replace("classic", "classic, max_priority: 3"),
    );
    let reviewed = id().await;
    vhost.publish("events", "k0", "kept").await;
    apply(&reviewed).await.success();
    assert_eq!(vhost.take("q0").await.data, b"kept");
}
