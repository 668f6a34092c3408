//! An incident that several people work on at once, on a queue with a mask.

mod masks;
mod scans;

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
