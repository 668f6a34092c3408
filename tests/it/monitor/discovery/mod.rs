//! `status`, `serve` and `parked` with no file. Each test's user sees only that test's vhosts.

mod console;
mod scan_safety;

use std::io::Read;

use flate2::{Compression, read::GzEncoder};
use lapin::{
    options::{BasicConsumeOptions, BasicGetOptions, BasicRejectOptions},
    types::FieldTable,
};
use rehop_tests::{
    Cli, Management, PrivateBroker, User, Vhost, eventually, header, persistent, table, text, until,
};
use serde_json::{Value, json};

use super::{
    browser::Browser,
    shop::{ORDERS, Serving, names},
};

/// A vhost with what other tools have declared, and a user who can see it.
struct Foreign {
    vhost: Vhost,
    user: User,
}

impl Foreign {
    async fn new() -> Self {
        Self::on(Vhost::new().await).await
    }

    async fn on(vhost: Vhost) -> Self {
        let user = vhost.user("management", ".*", ".*", ".*").await;
        Self { vhost, user }
    }

    fn cli(&self, arguments: &[&str]) -> Cli {
        (self.vhost.cli(arguments))
            .env("REHOP_URL", &self.user.url)
            .env("REHOP_MANAGEMENT_URL", &self.user.management_url)
    }

    async fn serve(&self, arguments: &[&str]) -> Serving {
        let often = ["serve", "--interval", "300ms", "--scan-interval", "1s"];
        Serving::start(self.cli(&often).args(arguments)).await
    }

    fn permissions(&self) -> String {
        format!("permissions/{{vhost}}/{}", self.user.name)
    }

    async fn admit_to(&self, other: &Vhost) {
        let all = json!({"configure": ".*", "write": ".*", "read": ".*"});
        other.management().put(&self.permissions(), all).await;
    }

    /// Has the broker dead-letter these messages out of `queue`.
    async fn reject(&self, queue: &str, bodies: &[&str]) {
        let channel = self.vhost.channel().await;
        for body in bodies {
            self.vhost.publish("", queue, body).await;
            let getting = channel.basic_get(queue.into(), BasicGetOptions::default());
            let message = getting.await.unwrap().unwrap();
            let options = BasicRejectOptions { requeue: false };
            message.reject(options).await.unwrap();
        }
    }

    /// The status, once it has what `is_ready` waits for.
    async fn status(&self, is_ready: impl Fn(&Value) -> bool) -> Value {
        eventually("the statistics", async || {
            Some(self.cli(&["status", "--json"]).run().await.json()).filter(&is_ready)
        })
        .await
    }
}

async fn declare(vhost: &Vhost, queue: &str, arguments: Value) {
    let path = format!("queues/{{vhost}}/{}", Management::encode(queue));
    let mut all = json!({"x-queue-type": "classic"});
    (all.as_object_mut().unwrap()).extend(arguments.as_object().unwrap().clone());
    let queue = json!({"durable": true, "arguments": all});
    vhost.management().put(&path, queue).await;
}

fn to(queue: &str) -> Value {
    json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue})
}

/// The properties with which NServiceBus moves a message to its error queue.
fn nservicebus(id: &str, queue: &str, class: &str) -> lapin::BasicProperties {
    let error = format!("{id} was not taken");
    let stack = format!("{class}: {error}\n   at Shop.Handler.Handle()");
    persistent().with_message_id(id.into()).with_headers(table([
        ("NServiceBus.FailedQ", text(queue)),
        (
            "NServiceBus.TimeOfFailure",
            text("2026-03-01 04:00:00:123456 Z"),
        ),
        ("NServiceBus.ExceptionInfo.ExceptionType", text(class)),
        ("NServiceBus.ExceptionInfo.Message", text(&error)),
        ("NServiceBus.ExceptionInfo.StackTrace", text(&stack)),
    ]))
}

fn queue<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut queues = status["queues"].as_array().unwrap().iter();
    queues.find(|it| it["name"] == name).unwrap_or(&Value::Null)
}

fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let entries = list.as_array().unwrap().iter();
    entries.map(|it| it[field].as_str().unwrap()).collect()
}

#[tokio::test]
async fn ladders_and_error_queues_are_found_by_routes_policies_and_names() {
    let foreign = Foreign::new().await;
    let vhost = &foreign.vhost;
    vhost.apply(ORDERS).await;
    let mut waits = to("mail");
    waits["x-message-ttl"] = 60_000.into();
    for (name, arguments) in [
        ("mail", to("mail.later")),
        ("mail.later", waits),
        ("bills", json!({})),
        ("graveyard", json!({})),
        ("Sales", json!({})),
        ("Sales_error", json!({})),
        ("error-reports-to-send", json!({})),
        ("lossy", json!({"x-dead-letter-exchange": "absent"})),
    ] {
        declare(vhost, name, arguments).await;
    }
    let definition = json!({"dead-letter-exchange": "", "dead-letter-routing-key": "graveyard"});
    let policy = json!({"pattern": "^bills$", "definition": definition});
    vhost.management().put("policies/{vhost}/p", policy).await;
    foreign.reject("bills", &["a", "b"]).await;

    let is_scanned = |it: &Value| {
        let graveyard = queue(it, "graveyard");
        graveyard["parked"] == 2 && graveyard["scanned_at"].is_string()
    };
    let status = foreign.status(is_scanned).await;
    assert_eq!(column(&status["vhosts"], "name"), [vhost.name()]);
    assert_eq!(
        column(&status["queues"], "name"),
        ["Sales_error", "graveyard", "orders"]
    );
    for (name, found_by, sources) in [
        ("Sales_error", "name", json!(["Sales"])),
        ("graveyard", "dead_letters", json!(["bills"])),
        ("orders", "ladder", json!([])),
    ] {
        let found = &queue(&status, name)["discovered"];
        assert_eq!(
            (&found["found_by"], &found["sources"]),
            (&json!(found_by), &sources)
        );
    }
    assert_eq!(
        column(&queue(&status, "orders")["rungs"], "delay"),
        ["100ms", "200ms"]
    );
    let alerts = names(status["alerts"].as_array().unwrap().iter());
    assert!(
        alerts.contains(&"graveyard parked_for".into()),
        "{alerts:?}"
    );
    assert!(!alerts.contains(&"graveyard no_consumer_for".into()));

    (foreign.cli(&["status"]).run().await)
        .says("ERROR QUEUE")
        .says("graveyard: the error queue holds 2")
        .says("error[missing-dead-letter-exchange]");

    for (flags, expected) in [
        (&[][..], &["orders"][..]),
        (&["--discover"], &["Sales_error", "graveyard", "orders"]),
    ] {
        let with_file = foreign.cli(&["status", "--json", "-f", "-"]).args(flags);
        let status = with_file.stdin(ORDERS).run().await.json();
        assert_eq!(column(&status["queues"], "name"), expected);
        assert_eq!(queue(&status, "orders")["discovered"], Value::Null);
        assert_eq!(status["vhosts"][0]["drift"], 0);
    }
    let bodies = vhost.drain("graveyard").await.into_iter().map(|it| it.data);
    assert_eq!(Vec::from_iter(bodies), [b"a", b"b"]);
}

#[tokio::test]
async fn parked_with_no_queue_lists_all_with_commands_that_work() {
    let (foreign, other) = (Foreign::new().await, Vhost::new().await);
    foreign.admit_to(&other).await;
    foreign.vhost.apply(ORDERS).await;
    declare(&other, "error", json!({})).await;
    for name in ["-it's $(exit 7).dlq", "\u{1b}[31m.dlq"] {
        declare(&foreign.vhost, name, json!({})).await;
        foreign.vhost.publish("", name, "a").await;
    }

    let listed = foreign
        .cli(&["parked", "--json"])
        .run()
        .await
        .success()
        .json();
    let lots = [
        "\u{1b}[31m.dlq",
        "-it's $(exit 7).dlq",
        "orders.parked",
        "error",
    ];
    assert_eq!(column(&listed["lots"], "lot"), lots);
    for (command, depth) in column(&listed["lots"], "command").iter().zip([1, 1, 0]) {
        let script = format!(r#"rehop() {{ "$0" "$1" "$2" --json "${{@:3}}"; }}; {command}"#);
        let shell = Cli::program("bash")
            .args(["-c", &script])
            .arg(Cli::binary());
        let shell = (shell.env("REHOP_URL", &foreign.user.url))
            .env("REHOP_MANAGEMENT_URL", &foreign.user.management_url);
        assert_eq!(shell.run().await.success().json()["depth"], depth);
    }
    for arguments in [&["parked"][..], &["parked", "groups"], &["parked", "list"]] {
        let printed = (foreign.cli(arguments).run().await.success())
            .says("rehop parked groups orders")
            .says(&format!("--vhost={}", other.name()));
        assert!(!printed.stdout.contains('\u{1b}'));
    }
    let filtered = foreign.cli(&["parked", "list", "--class", "Timeout"]);
    filtered.run().await.exits(2).says("--class needs a QUEUE");
}

#[tokio::test]
async fn what_cannot_be_read_is_never_healthy() {
    let (foreign, other) = (Foreign::new().await, Vhost::new().await);
    let untagged = foreign.vhost.user("", ".*", ".*", ".*").await;
    let watcher = foreign.vhost.user("monitoring", ".*", ".*", ".*").await;
    for command in ["status", "parked"] {
        let as_user = |user: &User| {
            let cli = foreign.cli(&[command]).env("REHOP_URL", &user.url);
            cli.env("REHOP_MANAGEMENT_URL", &user.management_url)
        };
        let refused = as_user(&untagged)
            .run()
            .await
            .exits(1)
            .says("refused the login");
        assert!(!refused.stderr.contains(&untagged.password));
        // This tag lists every vhost, and opens none.
        let partial = as_user(&watcher).arg("--json").run().await.exits(1).json();
        let mut vhosts = partial["vhosts"].as_array().unwrap().iter();
        let closed = vhosts.find(|it| it["name"] == other.name()).unwrap();
        assert!(
            closed["error"].as_str().unwrap().contains("needs"),
            "{closed}"
        );
    }
    foreign
        .vhost
        .management()
        .delete(&foreign.permissions())
        .await;
    foreign.cli(&["status"]).run().await.exits(1).says("needs");
}

#[tokio::test]
async fn counts_take_no_permission_and_ages_take_only_read() {
    let vhost = Vhost::new().await;
    declare(&vhost, "error", json!({})).await;
    vhost.publish("", "error", "a").await;
    let user = vhost.user("management", "^$", "^$", "^$").await;
    let foreign = Foreign { vhost, user };
    let is_refused = |it: &Value| it["queues"][0]["scan_error"].is_string();
    assert_eq!(foreign.status(is_refused).await["queues"][0]["parked"], 1);

    let read = json!({"configure": "^$", "write": "^$", "read": "^error$"});
    let api = foreign.vhost.management();
    api.put(&foreign.permissions(), read).await;
    let is_scanned = |it: &Value| it["queues"][0]["scanned_at"].is_string();
    assert_eq!(foreign.status(is_scanned).await["queues"][0]["parked"], 1);
}

#[tokio::test]
async fn a_server_follows_queues_and_vhosts_that_come_and_go() {
    let foreign = Foreign::new().await;
    let server = foreign.serve(&[]).await;
    let shows = async |list: &str, expected: &[&str]| {
        until(&format!("{list} {expected:?}"), async || {
            column(&server.get("api/status").await[list], "name") == expected
        })
        .await;
    };
    let scrapes = async |sample: String| {
        until(&sample, async || {
            server.text("metrics").await.contains(&sample)
        })
        .await;
    };
    shows("queues", &[]).await;

    let other = Vhost::new().await;
    let name = other.name().to_owned();
    foreign.admit_to(&other).await;
    declare(&foreign.vhost, "a.dlq", json!({})).await;
    declare(&other, "error", json!({"x-dead-letter-exchange": "absent"})).await;
    other.publish("", "error", "a").await;
    shows("queues", &["a.dlq", "error"]).await;
    scrapes(format!(
        r#"rehop_parked_messages{{vhost="{name}",queue="error"}} 1"#
    ))
    .await;
    scrapes(format!(r#"rehop_check_errors{{vhost="{name}"}} 1"#)).await;
    assert_eq!(server.get("api/groups?queue=error").await["depth"], 1);

    foreign
        .vhost
        .management()
        .delete("queues/{vhost}/a.dlq")
        .await;
    shows("queues", &["error"]).await;

    other.management().delete(&foreign.permissions()).await;
    scrapes(format!(r#"rehop_up{{vhost="{name}"}} 0"#)).await;
    // The next discovery no longer lists that vhost, and must not forget it.
    declare(&foreign.vhost, "b.dlq", json!({})).await;
    shows("queues", &["b.dlq", "error"]).await;
    assert_eq!(server.get("healthz").await["broker_reachable"], false);

    drop(other);
    shows("vhosts", &[foreign.vhost.name()]).await;
}

#[tokio::test]
async fn an_error_queue_stays_known_when_the_consumers_of_its_source_go_down() {
    let foreign = Foreign::new().await;
    let (vhost, mut expiring) = (&foreign.vhost, to("graveyard"));
    expiring["x-message-ttl"] = 60_000.into();
    declare(vhost, "work", expiring).await;
    declare(vhost, "graveyard", json!({})).await;
    let channel = vhost.channel().await;
    let (options, none) = (BasicConsumeOptions::default(), FieldTable::default());
    let consumer = channel
        .basic_consume("work".into(), "".into(), options, none)
        .await
        .unwrap();
    let server = foreign.serve(&[]).await;
    let finds = async |name: &str| !queue(&server.get("api/status").await, name).is_null();
    until("the error queue", async || finds("graveyard").await).await;

    drop(consumer);
    until("the statistics", async || {
        let queues = vhost.management().get("queues/{vhost}").await;
        (queues.as_array().unwrap().iter()).all(|it| it["consumers"] == 0)
    })
    .await;
    declare(vhost, "later.dlq", json!({})).await;
    until("the next discovery", async || finds("later.dlq").await).await;
    assert!(finds("graveyard").await);
}
