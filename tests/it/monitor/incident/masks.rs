//! What the API shows of a queue with a mask, and what it records.

use super::*;

#[tokio::test]
async fn the_api_gives_no_masked_value_away_and_takes_no_command() {
    let shop = Shop::open(FILE).await;
    park(&shop, 3).await;
    let fails = |_: &_| {
        Some(HandlerError::from(std::io::Error::other(format!(
            "no account {IBAN}"
        ))))
    };
    let _worker = shop.consume("payments", fails).await;
    // A command logs its filter and its sample's error as they are. This one is not in the stream.
    let replay = shop.vhost.cli(&[
        "replay", "payments", "--body", IBAN, "--limit", "1", "--yes",
    ]);
    let log = shop.vhost.folder().join("audit.jsonl");
    replay.env("REHOP_AUDIT_LOG", &log).run().await.exits(1);
    let lines = std::fs::read_to_string(&log).unwrap();
    assert!(lines.contains(IBAN));
    std::fs::write(&log, lines.replace(r#""run":""#, r#""run":"local-"#)).unwrap();
    let server = shop.serve(&["--allow-writes"]).await;

    let run = server
        .run(
            "payments",
            json!({"ids": ["pay-1"]}),
            json!({"action": "replay"}),
        )
        .await;
    assert_eq!(
        run["report"]["samples"][0]["error"],
        "io::Error: no account [masked]"
    );
    shop.vhost.wait_for_depth(RUNG, 2).await;
    for path in [
        "api/groups?queue=payments",
        "api/messages?queue=payments",
        "api/message?queue=payments&id=refund-1",
        "api/messages?queue=payments&rung=1.1h",
        "api/message?queue=payments&rung=1.1h&id=pay-1",
        "api/edits?queue=payments&id=refund-1",
        "api/runs",
        "api/audit",
        "api/status",
    ] {
        assert_masked(&server.text(path).await);
    }
    assert!(server.text("api/audit").await.contains(r#""run":"local-"#));
    for guess in [
        format!("search={IBAN}"),
        format!("json=/iban={IBAN}"),
        format!("rung=1.1h&search={IBAN}"),
    ] {
        let found = server
            .get(&format!("api/messages?queue=payments&{guess}"))
            .await;
        assert_eq!(found["matched"], 0, "{guess}");
    }

    let status = async |path: &str, body: Value| {
        let request = server
            .request(Method::POST, path)
            .bearer_auth(server.made_token());
        request.json(&body).send().await.unwrap().status().as_u16()
    };
    let edit_of = |opened: &Value, body: &str| json!({"queue": "payments", "id": "refund-1", "version": opened["version"], "body": body});
    let opened = server.get("api/edits?queue=payments&id=refund-1").await;
    let other = server.get("api/edits?queue=payments&id=pay-2").await;
    for stale in [&other, &Value::Null] {
        assert_eq!(status("api/edits", edit_of(stale, "{}")).await, 409);
    }
    let edit = |body: &str| edit_of(&opened, body);
    for body in [
        r#"{"iban":"[masked 2]"}"#,
        r#"{"iban":"[masked]"}"#,
        r#"{"note":"[masked 1]"}"#,
    ] {
        assert_eq!(status("api/edits", edit(body)).await, 422, "{body}");
    }
    let edited = server
        .post("api/edits", edit(r#"{"iban":"[masked 1]"}"#))
        .await;
    let rung = server
        .post("api/previews", json!({"queue": "payments", "rung": "1.1h"}))
        .await;
    assert_masked(&format!("{edited}{rung}"));
    for (order, refusal) in [
        (
            json!({"preview": edited["id"], "action": "replay", "transform": "true"}),
            422,
        ),
        (json!({"preview": edited["id"], "action": "discard"}), 400),
        (json!({"preview": edited["id"], "action": "retry_now"}), 400),
        (json!({"preview": rung["id"], "action": "discard"}), 400),
    ] {
        assert_eq!(status("api/runs", order.clone()).await, refusal, "{order}");
    }
    assert_eq!(shop.vhost.depth(LOT).await, 2);
}

#[tokio::test]
async fn a_discovered_error_queue_gets_the_masks_of_its_vhost() {
    let shop = Shop::open(FILE).await;
    let durable = lapin::options::QueueDeclareOptions::durable();
    let channel = shop.vhost.channel().await;
    channel
        .queue_declare("error".into(), durable, Default::default())
        .await
        .unwrap();
    let id = persistent().with_message_id("stray".into());
    shop.vhost.publish_with("", "error", payment(1), id).await;
    let server = shop.serve(&["--discover", "--no-scan"]).await;
    let path = format!(
        "api/message?vhost={}&queue=error&id=stray",
        shop.vhost.name()
    );
    let message = server.get(&path).await;
    assert_masked(&message.to_string());
    assert!(message["body"].as_str().unwrap().contains(r#""amount":1"#));
    assert_eq!(
        message["replay_command"],
        "rehop replay --from=error --id=stray --to=QUEUE"
    );
}

#[tokio::test]
async fn a_message_whose_opening_cannot_be_recorded_is_not_shown() {
    let shop = Shop::open(FILE).await;
    park(&shop, 1).await;
    let server = shop.serve(&["--no-scan"]).await;
    shop.vhost
        .management()
        .delete("queues/{vhost}/rehop.audit")
        .await;
    for route in ["message", "edits"] {
        let path = format!("api/{route}?queue=payments&id=pay-0");
        let answer = server.request(Method::GET, &path).send().await.unwrap();
        assert_eq!(answer.status(), 502);
        assert!(answer.text().await.unwrap().contains("shared audit log"));
    }
}
