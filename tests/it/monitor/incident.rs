//! An incident that several people work on at once, on a queue with a mask.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rehop_consumer::HandlerError;
use rehop_tests::{persistent, table, text, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    browser::Browser,
    login::{LoginProxy, People},
    shop::{Serving, Shop, parked},
};

const FILE: &str = "
audit: {retention: 400d}
queues:
  payments:
    retry: {delays: [1h]}
    mask: {headers: [authorization], json: [/iban]}
";
const LOT: &str = "payments.parked";
const RUNG: &str = "payments.retry.1.1h";
const IBAN: &str = "DE89370400440532013000";
const BEARER: &str = "Bearer of-a-customer";
const SECRET: &str = "known-to-the-proxy-alone";
const TIMEOUTS: usize = 900;

fn payment(amount: i64) -> String {
    format!(r#"{{"amount":{amount},"currency":"EUR","iban":"{IBAN}"}}"#)
}

/// Parks timeouts `pay-0` and up, and `refund-1`, whose amount is wrong. Each error quotes the IBAN.
async fn park(shop: &Shop, timeouts: usize) {
    let message = |id: &str, amount, class, error: &str| {
        let error = format!("{error} for {IBAN}");
        let properties = parked("payments", id, class, &error, Duration::from_mins(40));
        let mut headers = properties.headers().clone().unwrap();
        headers.insert("authorization".into(), text(BEARER));
        (payment(amount), properties.with_headers(headers))
    };
    let timeout = |at| {
        message(
            &format!("pay-{at}"),
            20,
            "Timeout",
            "the bank did not answer",
        )
    };
    let invalid = message("refund-1", -5, "Invalid", "the amount is negative");
    let all = (0..timeouts).map(timeout).chain([invalid]);
    shop.vhost.publish_all("payments.parking", "", all).await;
}

fn assert_masked(shown: &str) {
    assert!(!shown.contains(IBAN) && !shown.contains(BEARER), "{shown}");
}

async fn shows_no_secret(browser: &Browser, picture: &str) {
    let page = "document.body.innerHTML + document.querySelector('textarea')?.value";
    assert_masked(browser.eval(page).await.as_str().unwrap());
    browser.photograph(picture).await;
}

async fn search(browser: &Browser, text: &str) {
    browser
        .eval("document.querySelector('[type=search]').select()")
        .await;
    browser.write(text).await;
    browser.press("Enter").await;
}

/// The status of a request in which someone who has logged in claims to be ann.
async fn forge(browser: &Browser, path: &str, body: Option<Value>) -> Value {
    let options = json!({
        "method": if body.is_some() { "POST" } else { "GET" },
        "headers": {
            "x-forwarded-user": "ann@example.com",
            "x-forwarded-groups": "on-call",
            "content-type": "application/json",
        },
        "body": body.map(|it| it.to_string()),
    });
    let script = format!("fetch({}, {options}).then(it => it.status)", json!(path));
    browser.eval(&script).await
}

#[tokio::test]
async fn one_replays_while_another_looks_retries_and_edits_behind_oauth2_proxy() {
    let shop = Shop::open(FILE).await;
    park(&shop, TIMEOUTS).await;
    let is_down = Arc::new(AtomicBool::new(true));
    let bank = Arc::clone(&is_down);
    let worker = shop.consume("payments", move |_| {
        let error = || HandlerError::from(std::io::Error::other("the bank did not answer"));
        bank.load(Ordering::Relaxed).then(error)
    });
    let worker = worker.await;
    let late = |at| {
        let properties = persistent().with_message_id(format!("late-{at}").into());
        (
            payment(77),
            properties.with_headers(table([("authorization", text(BEARER))])),
        )
    };
    shop.vhost
        .publish_all("", "payments", (0..5).map(late))
        .await;
    shop.vhost.wait_for_depth(RUNG, 5).await;
    is_down.store(false, Ordering::Relaxed);

    shop.vhost.write("secret", SECRET);
    let flags = "--allow-writes --proxy-secret-file secret --grant role=act,group=on-call \
        --grant role=messages,group=support --grant role=counts,group=staff";
    let serve = shop.cli("serve").args(["--interval", "300ms"]);
    let server = Serving::start(serve.args(flags.split_whitespace())).await;
    let people: People = &[
        ("ann", &["on-call"]),
        ("bob", &["on-call"]),
        ("sue", &["support"]),
        ("sam", &["staff"]),
    ];
    let proxy = LoginProxy::start(server.url(), SECRET, people).await;
    let (ann, bob) = tokio::join!(Browser::start(), Browser::start());
    let log_in = async |browser: &Browser, name: &str| {
        // A page that still polls would start a second login, whose cookie spoils the first.
        browser.visit("about:blank").await;
        browser
            .visit(&format!("{}oauth2/sign_out", proxy.url))
            .await;
        browser.click(&format!("Log in as {name}")).await;
        browser.sees(&format!("{name}@example.com")).await;
    };

    let waiting = "api/message?queue=payments&rung=1.1h&id=late-0";
    let unproven = server
        .request(Method::GET, waiting)
        .header("x-forwarded-user", "ann@example.com");
    assert_eq!(unproven.send().await.unwrap().status(), 401);
    for (name, reading) in [("sam", 403), ("sue", 200)] {
        log_in(&bob, name).await;
        for path in [
            waiting,
            "api/groups?queue=payments&rung=1.1h",
            "console/work?queue=payments",
        ] {
            assert_eq!(forge(&bob, path, None).await, reading, "{name} {path}");
        }
        for (path, body) in [
            ("api/edits?queue=payments&id=refund-1", None),
            (
                "api/edits",
                Some(json!({"queue": "payments", "id": "refund-1", "body": "{}"})),
            ),
            (
                "api/previews",
                Some(json!({"queue": "payments", "rung": "1.1h"})),
            ),
        ] {
            assert_eq!(forge(&bob, path, body).await, 403, "{name} {path}");
        }
        if name == "sue" {
            log_in(&ann, "sam").await;
            ann.click("Activity").await;
            ann.sees("Nothing has been replayed").await;
        }
    }

    tokio::join!(log_in(&ann, "ann"), log_in(&bob, "bob"));
    ann.sees("901").await;
    ann.photograph("overview").await;
    for browser in [&ann, &bob] {
        browser.click("payments").await;
        browser.sees("the bank did not answer for").await;
    }
    bob.sees("Rung 1").await;
    shows_no_secret(&bob, "queue").await;
    ann.click("Timeout").await;
    ann.click("Replay group").await;
    ann.sees("900 of 901 parked messages").await;
    ann.write("the bank is back").await;
    ann.eval("document.querySelector('[name=rate]').value = 2")
        .await;
    shows_no_secret(&ann, "replay-dialog").await;
    ann.click("Replay 900 messages").await;
    ann.sees("Replaying").await;

    bob.sees("In use by a replay of ann@example.com").await;
    bob.sees("What you see was scanned").await;
    shows_no_secret(&bob, "in-use").await;
    bob.click("Refresh").await;
    let first_count = "document.querySelector('td.number b')?.innerText";
    until("a scan during the replay", async || {
        bob.eval(first_count)
            .await
            .as_str()
            .is_some_and(|it| it != "900")
    })
    .await;
    bob.click("Browse messages").await;
    bob.sees("1 to 50 of").await;
    shows_no_secret(&bob, "messages").await;
    search(&bob, &IBAN[4..]).await;
    bob.sees("No message matches").await;

    bob.click("payments").await;
    bob.click("Rung 1").await;
    bob.sees("5 messages").await;
    shows_no_secret(&bob, "waiting").await;
    bob.click("late-3").await;
    bob.sees(r#""amount": 77"#).await;
    shows_no_secret(&bob, "waiting-message").await;
    bob.click("Waiting").await;
    bob.click("Retry all now").await;
    bob.sees("5 of 5 waiting messages").await;
    shows_no_secret(&bob, "retry-dialog").await;
    bob.click("Retry 5 messages now").await;
    bob.sees("The retry is done. No check failed.").await;
    shows_no_secret(&bob, "retried").await;

    bob.click("Back to payments").await;
    bob.click("Browse messages").await;
    bob.sees("1 to 50 of").await;
    search(&bob, "negative").await;
    bob.click("refund-1").await;
    bob.sees("authorization\n[masked]").await;
    shows_no_secret(&bob, "message").await;
    bob.click("Edit").await;
    bob.sees("Each numbered marker").await;
    let select =
        "(it => (it.focus(), it.setSelectionRange(10, 12)))(document.querySelector('textarea'))";
    bob.eval(select).await;
    bob.write("50").await;
    shows_no_secret(&bob, "editor").await;
    bob.click("Review the change").await;
    // A lot takes one run at a time, which also shows that ann's has gone on until now.
    bob.sees("is in use by a replay of ann@example.com").await;
    ann.click("Stop").await;
    ann.sees("It was stopped").await;
    bob.click("Try again").await;
    bob.sees("Replay 1 edited message").await;
    let marked = "[...document.querySelectorAll('del, ins')].map(it => it.innerText)";
    assert_eq!(bob.eval(marked).await, json!(["-5", "50"]));
    shows_no_secret(&bob, "diff").await;
    bob.click("Replay 1 edited message").await;
    bob.sees("The replay is done. No check failed.").await;
    shows_no_secret(&bob, "edited").await;

    ann.click("Activity").await;
    for row in [
        "1 edited, 1 succeeded\tbob@example.com",
        "5 succeeded\tbob@example.com",
        "Opened refund-1\tbob@example.com",
        "Opened late-3\tbob@example.com",
        "Opened late-0\tsue@example.com",
        "the bank is back\n\tann@example.com",
    ] {
        ann.sees(row).await;
    }
    shows_no_secret(&ann, "activity").await;
    tokio::join!(ann.close(), bob.close());

    let handled = worker.handled.lock().unwrap().clone();
    let count = |amount| {
        handled
            .iter()
            .filter(|it| **it == payment(amount).into_bytes())
            .count()
    };
    assert_eq!([count(77), count(50), count(-5)], [5, 1, 0]);
    assert_eq!(count(20) + shop.vhost.depth(LOT).await as usize, TIMEOUTS);
    let mut archives = std::fs::read_dir(shop.vhost.folder().join("edited")).unwrap();
    let original = std::fs::read_to_string(archives.next().unwrap().unwrap().path()).unwrap();
    assert!(original.contains("refund-1") && original.contains(IBAN));
}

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
async fn one_scan_answers_until_a_refresh_or_a_run() {
    let shop = Shop::open(FILE).await;
    park(&shop, 3).await;
    let server = shop.serve(&["--allow-writes", "--no-scan"]).await;
    let ask = async |query: &str| {
        server
            .get(&format!("api/messages?queue=payments&{query}"))
            .await
    };
    let first = ask("").await;
    park(&shop, 1).await;
    for (query, matched) in [
        ("", 4),
        ("search=negative", 1),
        ("json=/amount=20", 3),
        ("offset=2", 4),
    ] {
        let page = ask(&format!("kept=true&{query}")).await;
        assert_eq!(
            (&page["scanned_at"], &page["matched"]),
            (&first["scanned_at"], &json!(matched))
        );
    }
    until("a script to see the new ones", async || {
        ask("").await["depth"] == 6
    })
    .await;
    park(&shop, 0).await;
    assert_eq!(ask("kept=true&fresh=true").await["depth"], 7);

    server
        .run(
            "payments",
            json!({"class": "Invalid"}),
            json!({"action": "discard"}),
        )
        .await;
    for query in ["kept=true", ""] {
        assert_eq!(ask(query).await["depth"], 4);
    }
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
async fn the_console_names_a_command_that_has_the_lot_and_scans_beside_it() {
    let shop = Shop::open(FILE).await;
    park(&shop, TIMEOUTS).await;
    let server = shop.serve(&["--no-scan"]).await;
    let replay = ["replay", "payments", "--no-sample", "--rate", "2", "--yes"];
    let log = shop.vhost.folder().join("laptop.jsonl");
    let _replay = shop.vhost.cli(&replay).env("REHOP_AUDIT_LOG", log).spawn();
    until("the replay's progress", async || {
        let work = server.get("console/work?queue=payments").await;
        (work["holder"].as_str())
            .is_some_and(|it| it.starts_with("a replay of") && it.contains("of 901 moved"))
    })
    .await;
    let depth = server.get("api/groups?queue=payments").await["depth"].as_u64();
    assert!(matches!(depth, Some(1..=900)), "{depth:?}");
    assert_eq!(server.get("api/audit").await[0]["action"], "replay");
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
