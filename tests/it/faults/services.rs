//! Real users with the permissions that follow from `services`.

use rehop_tests::{Cli, User, Vhost, until};
use serde_json::{Value, json};

const BILLING: &str = "
owner: billing
audit: true
exchanges: {events: {type: topic}}
schedulers: {later: {exchange: events, resolution: 100ms, max: 1m}}
queues:
  bills: {bindings: [{exchange: events, key: bill}], retry: {delays: [50ms, 1h]}, halt: {above: 90%}}
  bills.eu: {retry: {delays: [1h]}}
";

struct Team {
    vhost: Vhost,
    worker: User,
    on_call: User,
}

impl Team {
    async fn new() -> Self {
        let vhost = Vhost::new().await;
        let worker = vhost.user("", ".*", ".*", ".*").await;
        let on_call = vhost.user("management", "^$", "^$", "^$").await;
        let services = format!(
            "services:\n  {}: {{consumes: [bills], publishes: [events, later]}}\n  {}: {{operates: [bills]}}",
            worker.name, on_call.name
        );
        vhost.write("billing.yaml", format!("{BILLING}{services}"));
        let team = Self {
            vhost,
            worker,
            on_call,
        };
        team.admin("apply billing.yaml").run().await.success();
        team
    }

    fn admin(&self, words: &str) -> Cli {
        self.vhost.cli(&Vec::from_iter(words.split(' ')))
    }

    fn as_user(&self, user: &User, words: &str) -> Cli {
        (self.admin(words).env("REHOP_URL", &user.url))
            .env("REHOP_MANAGEMENT_URL", &user.management_url)
    }

    async fn permissions(&self, user: &User) -> Option<Value> {
        let path = format!("permissions/{{vhost}}/{}", user.name);
        self.vhost.management().find(&path).await
    }
}

#[tokio::test]
async fn each_does_its_job_and_is_refused_on_another_service_s_queues() {
    let team = Team::new().await;
    let (worker, on_call) = (&team.worker, &team.on_call);
    team.admin("plan billing.yaml --exit-code")
        .run()
        .await
        .exits(3)
        .says("permissions: user");
    team.admin("permissions billing.yaml --apply")
        .run()
        .await
        .success()
        .says("of 2 users");
    team.admin("plan billing.yaml --exit-code")
        .run()
        .await
        .success();
    let blind = team
        .as_user(on_call, "plan billing.yaml --exit-code")
        .run()
        .await;
    blind.success().says("not seen: the permissions");

    for words in [
        "publish --exchange events --key bill",
        "publish -f billing.yaml --scheduler later --delay 300ms --key bill",
    ] {
        team.as_user(worker, words)
            .stdin("{}")
            .run()
            .await
            .success();
    }
    let consumer = team
        .as_user(worker, "consume bills -f billing.yaml -- test -e fixed")
        .spawn();
    team.vhost.wait_for_depth("bills.retry.2.1h", 2).await;
    let early = team
        .as_user(on_call, "retry-now bills -y --json")
        .run()
        .await;
    assert_eq!(early.json()["rungs"][0]["evidence"], "receipts");
    team.vhost.wait_for_depth("bills.parked", 2).await;
    for words in [
        "parked discard bills -y --limit 1 --archive a.jsonl",
        "parked import bills a.jsonl",
    ] {
        team.as_user(on_call, words).run().await.success();
    }
    team.vhost.write("fixed", "");
    team.as_user(on_call, "replay bills -y")
        .run()
        .await
        .success()
        .says("2 succeeded");
    let audit = team.as_user(on_call, "audit --audit-log none").run().await;
    audit.success().says("4 run(s)");
    until("the acks", async || team.vhost.depth("bills").await == 0).await;
    consumer.terminate().await.success();

    team.vhost.publish("bills.eu.parking", "", "theirs").await;
    for (user, words) in [
        (worker, "consume bills.eu -f billing.yaml -- true"),
        (worker, "publish --exchange bills.eu.return"),
        (worker, "publish --key bills.eu"),
        (on_call, "parked list bills.eu"),
        (on_call, "consume bills -f billing.yaml -- true"),
        (on_call, "publish --exchange events --key bill"),
    ] {
        let refused = team.as_user(user, words).stdin("{}").run().await.exits(1);
        assert!(
            refused.stderr.contains("permission") || refused.stderr.contains("refused"),
            "{words}: {}",
            refused.stderr
        );
    }
    let connection = lapin::Connection::connect(&worker.url, Default::default())
        .await
        .unwrap();
    let channel = connection.create_channel().await.unwrap();
    assert!(
        channel
            .basic_get("bills.parked".into(), Default::default())
            .await
            .is_err()
    );
}

#[tokio::test]
async fn owners_who_apply_alone_keep_each_other_s_grants() {
    let team = Team::new().await;
    let growth = |services: &str| {
        let file = format!("owner: growth\nqueues: {{mails: {{}}}}\nservices: {{{services}}}");
        team.vhost.write("growth.yaml", file);
        team.admin("permissions growth.yaml --apply").run()
    };
    let (on_call, sender) = (&team.on_call, team.vhost.user("", "^$", "^$", "^$").await);
    growth(&format!(
        "{}: {{operates: [mails]}}, {}: {{consumes: [mails]}}",
        on_call.name, sender.name
    ))
    .await
    .success();
    team.admin("apply growth.yaml").run().await.success();
    team.admin("permissions billing.yaml --apply")
        .run()
        .await
        .success();
    let look = async |queue: &str| {
        team.as_user(on_call, &format!("parked list {queue}"))
            .run()
            .await
            .code
    };
    assert_eq!(
        (look("bills").await, look("mails").await),
        (Some(0), Some(0))
    );

    growth("").await.success().says("clear_permissions");
    assert_eq!(
        (look("bills").await, look("mails").await),
        (Some(0), Some(1))
    );
    assert_eq!(team.permissions(&sender).await, None);
}

#[tokio::test]
async fn nobody_locks_themselves_out_and_a_missing_user_changes_nothing() {
    let team = Team::new().await;
    let admin = team.vhost.user("administrator", ".*", ".*", ".*").await;
    let before = (
        team.permissions(&admin).await,
        team.permissions(&team.worker).await,
    );
    let apply = |more: &str| {
        let services = format!(
            "{{{}: {{consumes: [q]}}, {}: {{consumes: [q]}}{more}}}",
            admin.name, team.worker.name
        );
        team.vhost.write(
            "t.yaml",
            format!("queues: {{q: {{}}}}\nservices: {services}"),
        );
        team.as_user(&admin, "permissions t.yaml --apply --json")
            .run()
    };
    apply(", nobody: {consumes: [q]}")
        .await
        .exits(1)
        .says("no user [\"nobody\"]");
    assert_eq!(team.permissions(&team.worker).await, before.1);
    apply("").await.success().says("left as they are");
    assert_eq!(team.permissions(&admin).await, before.0);
    assert_eq!(
        team.permissions(&team.worker).await.unwrap()["read"],
        json!("(?#rehop:)^(?:q)$")
    );
    let refused = team
        .as_user(&team.on_call, "permissions t.yaml --apply")
        .run()
        .await;
    refused.exits(1).says("`administrator` tag");

    let offline = Cli::new(&["permissions"]).arg(team.vhost.folder().join("t.yaml"));
    offline
        .run()
        .await
        .success()
        .says("rabbitmqctl set_permissions -- ");
}
