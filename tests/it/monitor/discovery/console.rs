//! The console on a broker that rehop never touched.

use super::*;

#[tokio::test]
async fn the_console_replays_a_shared_error_queue_to_two_origins() {
    let foreign = Foreign::new().await;
    let vhost = &foreign.vhost;
    for (name, arguments) in [
        ("Sales", json!({})),
        ("Billing", json!({})),
        ("error", json!({})),
        ("audit.dlq", json!({"x-queue-type": "quorum"})),
        ("lossy", json!({"x-dead-letter-exchange": "absent"})),
    ] {
        declare(vhost, name, arguments).await;
    }
    let policy = json!({"pattern": "audit", "definition": {"delivery-limit": 3}});
    vhost.management().put("policies/{vhost}/p", policy).await;
    vhost.publish("", "audit.dlq", "a").await;
    let large = json!({"id": 2, "padding": "x".repeat(70_000)}).to_string();
    let mut zipped = Vec::new();
    (GzEncoder::new(large.as_bytes(), Compression::fast()).read_to_end(&mut zipped)).unwrap();
    let (sale, bill) = (br#"{"id":1}"#.to_vec(), br#"{"id":3}"#.to_vec());
    let messages = [
        (
            sale.clone(),
            nservicebus("sale-1", "Sales", "System.TimeoutException"),
        ),
        (
            zipped.clone(),
            nservicebus("sale-2", "Sales", "System.TimeoutException")
                .with_content_encoding("gzip".into()),
        ),
        (
            bill.clone(),
            nservicebus("bill-1", "Billing", "System.FormatException"),
        ),
    ];
    vhost.publish_all("", "error", messages).await;
    vhost.publish("", "error", "from nowhere").await;
    let server = foreign.serve(&["--allow-writes"]).await;
    let browser = Browser::start().await;

    browser.visit(&server.link).await;
    for shown in [
        "The error queue holds 4",
        "not scanned",
        "missing-dead-letter-exchange",
    ] {
        browser.sees(shown).await;
    }
    browser.photograph("discovered").await;
    browser.click("audit.dlq").await;
    browser.sees("rabbitmqctl set_policy").await;
    browser.photograph("unsafe").await;
    browser.click("Look now").await;
    browser.sees("cannot be read").await;

    browser.click("Overview").await;
    browser.click("error").await;
    browser.sees("Browse messages").await;
    browser.photograph("error-queue").await;
    browser.click("System.TimeoutException").await;
    browser.sees("2 messages").await;
    browser
        .eval("document.querySelector('[name=json]').focus()")
        .await;
    browser.write("/id=2").await;
    browser.press("Enter").await;
    browser.sees("1 message\n").await;
    browser.photograph("json-field").await;
    browser.click("Replay matches").await;
    browser.sees("1 of 4 parked messages").await;
    browser.click("Cancel").await;
    browser.click("sale-2").await;
    browser
        .sees("decoded from gzip; only its start is shown")
        .await;
    browser.sees("Framework\nNServiceBus").await;
    browser
        .eval("document.querySelector('summary').click()")
        .await;
    browser.sees("at Shop.Handler.Handle()").await;
    browser.photograph("foreign-message").await;
    let wrong = server.request(reqwest::Method::GET, "api/groups?queue=error&json=id=2");
    assert_eq!(wrong.send().await.unwrap().status(), 400);

    browser.click("error").await;
    browser.click("Replay all").await;
    for shown in [
        "3 of 4 parked messages",
        "2\nto Sales",
        "1\nto Billing",
        "1\nstays",
        "rehop replay --from=error --id=ID --to=QUEUE",
    ] {
        browser.sees(shown).await;
    }
    browser.photograph("origins").await;
    browser.click("Try one message").await;
    browser.click("Replay 3 messages").await;
    browser
        .sees("The replay is done. It left 1 message, as its preview said.")
        .await;
    browser.photograph("origins-replayed").await;

    browser.click("Back to error").await;
    browser.click("Discard all").await;
    browser.click("These messages will not be handled").await;
    browser.click("Discard 1 message").await;
    browser.sees("Discarded 1 message").await;
    browser.close().await;

    for (name, expected) in [
        ("Sales", vec![sale, zipped]),
        ("Billing", vec![bill]),
        ("error", vec![]),
    ] {
        let arrived = vhost.drain(name).await;
        assert!((arrived.iter()).all(|it| header(it, "NServiceBus.FailedQ").is_none()));
        assert_eq!(
            Vec::from_iter(arrived.into_iter().map(|it| it.data)),
            expected,
            "{name}"
        );
    }
    assert!(!vhost.take("audit.dlq").await.redelivered);
}
