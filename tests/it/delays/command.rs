use std::time::Instant;

use rehop_tests::{Cli, Vhost, header, table, text};
use serde_json::json;

use super::{body, ms};

const TOPOLOGY: &str = "
queues: {inbox: {parking: false}}
delays: {fixed: {after: 1m, queue: inbox}}
schedulers: {later: {queue: inbox, resolution: 500ms, max: 1s}}";

fn publish(vhost: &Vhost, flags: &str) -> Cli {
    vhost.cli(&["publish"]).args(flags.split(' '))
}

#[tokio::test]
async fn standard_input_becomes_one_message_byte_for_byte() {
    let vhost = Vhost::new().await;
    vhost.declare_queue("inbox", table([])).await;
    let parent = format!("00-{}-{}-01", "a".repeat(32), "b".repeat(16));
    let command = publish(
        &vhost,
        "--key inbox --header a=b=c --content-type x/y --json",
    );
    let result = command
        .env("TRACEPARENT", &parent)
        .stdin(*b"\xff\r\n\0\n")
        .run()
        .await
        .success()
        .json();

    let message = vhost.take("inbox").await;
    assert_eq!(message.data, b"\xff\r\n\0\n");
    assert_eq!(
        (header(&message, "a"), header(&message, "traceparent")),
        (Some(&text("b=c")), Some(&text(&parent)))
    );
    assert_eq!(message.properties.content_type(), &Some("x/y".into()));
    let id = message.properties.message_id().as_ref().unwrap().as_str();
    assert_eq!(
        result,
        json!({"published": 1, "message_id": id, "failed": [], "last_line": null})
    );
}

#[tokio::test]
async fn each_line_becomes_a_message_however_the_file_was_saved() {
    let vhost = Vhost::new().await;
    vhost.declare_queue("inbox", table([])).await;
    let command = publish(&vhost, "--key inbox --lines").stdin("\u{feff}one\r\n\r\n two \nthree");
    command.run().await.success().says("published 3 messages");
    assert_eq!(
        Vec::from_iter(vhost.drain("inbox").await.iter().map(body)),
        ["one", " two ", "three"]
    );
}

#[tokio::test]
async fn utf16_lines_are_published_as_utf8_up_to_an_invalid_one() {
    let vhost = Vhost::new().await;
    vhost.declare_queue("inbox", table([])).await;
    let units = "\u{feff}größe\r\n".encode_utf16().chain([0xd83e, 0x0a]);
    let saved = Vec::from_iter(units.flat_map(u16::to_le_bytes));
    let command = publish(&vhost, "--key inbox --lines").stdin(saved);
    command.run().await.exits(1).says("line 2").says("iconv");
    assert_eq!(
        Vec::from_iter(vhost.drain("inbox").await.iter().map(body)),
        ["größe"]
    );
}

#[tokio::test]
async fn a_message_that_no_queue_takes_exits_1() {
    let vhost = Vhost::new().await;
    publish(&vhost, "--exchange amq.topic --key lost")
        .stdin("x")
        .run()
        .await
        .exits(1)
        .says("no queue takes");
    publish(&vhost, "--exchange missing")
        .stdin("x")
        .run()
        .await
        .exits(1)
        .says("missing")
        .says("rehop apply");

    let lines = publish(&vhost, "--key lost --lines --json").stdin("x\n".repeat(50_000));
    let result = lines
        .run()
        .await
        .exits(1)
        .says("not confirmed: line 1")
        .json();
    assert_eq!(result["published"], 0);
    assert_eq!(
        result["last_line"],
        result["failed"].as_array().unwrap().len()
    );
    assert!(result["last_line"].as_u64().unwrap() < 50_000);
}

#[tokio::test]
async fn a_scheduler_holds_the_message_and_refuses_a_delay_past_its_max() {
    let vhost = Vhost::new().await;
    vhost.write("t.yaml", TOPOLOGY);
    vhost.apply(TOPOLOGY).await;
    let run = async |flags: &str| {
        publish(&vhost, &format!("-f t.yaml {flags}"))
            .stdin("x")
            .run()
            .await
    };
    run("--scheduler later --delay 1001ms")
        .await
        .exits(1)
        .says("past the `max`");
    run("--scheduler later --at 2999-01-01T00:00:00Z")
        .await
        .exits(1)
        .says("past the `max`");
    run("--scheduler fixed --delay 1s")
        .await
        .exits(2)
        .says("--exchange fixed");
    run("--scheduler later --delay 1s --exchange other")
        .await
        .exits(2)
        .says("not the target");
    run("--scheduler later").await.exits(2).says("--delay");
    run("--key inbox --delay 1s")
        .await
        .exits(2)
        .says("--scheduler");
    run("--key inbox --header x-death=1")
        .await
        .exits(2)
        .says("only rehop and the broker");

    let sent = Instant::now();
    run("--scheduler later --delay 1s --key a.key")
        .await
        .success();
    assert_eq!(vhost.take("inbox").await.routing_key.as_str(), "a.key");
    assert!(sent.elapsed() >= ms(1000));
    assert_eq!(vhost.depth("inbox").await, 0);
}

#[tokio::test]
async fn init_writes_a_file_that_passes_the_check_and_never_overwrites_one() {
    let folder = tempfile::tempdir().unwrap();
    let run = async |arguments: &[&str]| Cli::new(arguments).current_dir(folder.path()).run().await;
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    run(&["init", "deploy/rehop.yaml"]).await.success();
    run(&["check", "deploy"]).await.success();
    assert_eq!(run(&["init"]).await.stdout, read("deploy/rehop.yaml"));
    assert_eq!(
        run(&["schema"]).await.stdout,
        read("deploy/rehop.schema.json")
    );

    std::fs::write(folder.path().join("mine.yaml"), "mine").unwrap();
    run(&["init", "mine.yaml"])
        .await
        .exits(1)
        .says("exists already");
    assert_eq!(read("mine.yaml"), "mine");
}

#[tokio::test]
async fn a_mistake_shows_its_line_but_no_secret_and_no_control_character() {
    let folder = tempfile::tempdir().unwrap();
    let yaml = "url: amqp://me:hunter2@host\nqueues:\n  ö: {typ: classic} # \u{202e}\n";
    std::fs::write(folder.path().join("t.yaml"), yaml).unwrap();
    let command = Cli::new(&["publish", "--key", "k", "-f", "t.yaml"]).current_dir(folder.path());
    let said = command
        .run()
        .await
        .exits(1)
        .says("t.yaml:1:1")
        .says("t.yaml:3:7")
        .says("ö: {typ: classic}")
        .says("did you mean `type`?");
    assert!(!said.stderr.contains("hunter2") && !said.stderr.contains('\u{202e}'));
}
