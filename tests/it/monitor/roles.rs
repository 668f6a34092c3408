//! People and roles: behind a proxy that proves itself, and with the token for counts.

use std::time::Duration;

use rehop_tests::until;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{
    browser::Browser,
    login::{LoginProxy, People},
    shop::{Serving, Shop},
};

const FILE: &str = "queues:\n  orders: {}\n  payroll: {}\n";
const SECRET: &str = "known:to-the-proxy-alone";
const TOKEN: &str = "correct-horse-battery";
const COUNTS_TOKEN: &str = "only-for-prometheus";
const READS: [&str; 3] = [
    "api/groups?queue=orders",
    "api/messages?queue=orders",
    "api/message?queue=orders&id=Timeout-0",
];

async fn open() -> (Shop, Serving) {
    let shop = Shop::open(FILE).await;
    shop.park("orders", "Timeout", 3, Duration::ZERO).await;
    shop.park("payroll", "Salary", 40, Duration::ZERO).await;
    for (name, secret) in [
        ("secret", SECRET),
        ("token", TOKEN),
        ("counts", COUNTS_TOKEN),
    ] {
        shop.vhost.write(name, secret);
    }
    let flags = "--no-scan --allow-writes --token-file token --counts-token-file counts \
        --proxy-secret-file secret --grant role=counts,group=staff --grant role=messages,group=support,queue=ord* \
        --grant role=act,user=ann@example.com,queue=orders";
    let server = shop.serve(&Vec::from_iter(flags.split_whitespace())).await;
    (shop, server)
}

fn proxied(request: RequestBuilder, user: &str, groups: &str) -> RequestBuilder {
    request
        .header("rehop-proxy-secret", SECRET)
        .header("x-forwarded-user", user)
        .header("x-forwarded-groups", groups)
}

async fn answer(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn json_of(request: RequestBuilder) -> Value {
    let (code, text) = answer(request).await;
    assert!(code < 300, "{code}: {text}");
    serde_json::from_str(&text).unwrap()
}

#[tokio::test]
async fn an_identity_counts_only_with_the_proxys_secret() {
    let (_shop, server) = open().await;
    let forged =
        || (server.request(Method::GET, READS[0])).header("x-forwarded-user", "ann@example.com");
    let nameless = server.request(Method::GET, READS[0]);
    for (case, request, expected) in [
        ("no secret", forged(), 401),
        (
            "a wrong one",
            forged().header("rehop-proxy-secret", TOKEN),
            401,
        ),
        (
            "a wrong password",
            forged().basic_auth("ann", Some(format!("x{SECRET}"))),
            401,
        ),
        ("the secret as a token", forged().bearer_auth(SECRET), 401),
        (
            "the token for counts",
            forged().bearer_auth(COUNTS_TOKEN),
            403,
        ),
        ("two users", proxied(forged(), "eve", "support"), 401),
        (
            "no user",
            nameless.header("rehop-proxy-secret", SECRET),
            401,
        ),
        (
            "the password",
            forged().basic_auth("a:b", Some(SECRET)),
            200,
        ),
        (
            "the header",
            forged().header("rehop-proxy-secret", SECRET),
            200,
        ),
    ] {
        let (code, text) = answer(request).await;
        assert_eq!(code, expected, "{case}: {text}");
        assert!(!text.contains(SECRET));
    }
    let stranger = proxied(server.request(Method::GET, "api/status"), "eve", "guests");
    let (code, text) = answer(stranger).await;
    assert!(code == 403 && text.contains("eve has no role"), "{text}");
}

#[tokio::test]
async fn each_role_is_refused_what_it_may_not_do() {
    let (shop, server) = open().await;
    let get = |path: &str| server.request(Method::GET, path);
    let post = |path: &str, body: &Value| server.request(Method::POST, path).json(body);
    type Login = fn(RequestBuilder) -> RequestBuilder;
    let owner: Login = |it| it.bearer_auth(TOKEN);
    let prometheus: Login = |it| it.bearer_auth(COUNTS_TOKEN);
    let staff: Login = |it| proxied(it, "sam", "guests, staff");
    let support: Login = |it| proxied(it, "bob", "support");
    let ann: Login = |it| proxied(it, "ann@example.com", "");
    let order = async |queue: &str| {
        let asked = json!({"queue": queue, "filter": {"limit": 1}});
        let preview = json_of(owner(post("api/previews", &asked))).await;
        json!({"preview": preview["id"], "action": "discard"})
    };
    let run = async |login: Login, order: &Value| {
        let started = json_of(login(post("api/runs", order))).await;
        let path = format!("api/runs/{}", started["id"].as_str().unwrap());
        let has_ended = async || json_of(login(get(&path))).await["ended_at"].is_string();
        until("the run's end", has_ended).await;
        path
    };

    let (orders, payroll) = (order("orders").await, order("payroll").await);
    for (login, reading) in [(prometheus, 403), (staff, 403), (support, 200)] {
        for path in READS {
            assert_eq!(answer(login(get(path))).await.0, reading, "{path}");
        }
        let preview = post("api/previews", &json!({"queue": "orders"}));
        assert_eq!(answer(login(preview)).await.0, 403);
        assert_eq!(answer(login(post("api/runs", &orders))).await.0, 403);
    }
    assert_eq!(answer(ann(post("api/runs", &payroll))).await.0, 403);
    // The refusals have not used the previews up.
    let (anns, owners) = (run(ann, &orders).await, run(owner, &payroll).await);
    assert_eq!(shop.vhost.depth("orders.parked").await, 2);
    assert_eq!(shop.vhost.depth("payroll.parked").await, 39);

    for (login, path, reading, stopping) in [
        (staff, &anns, 403, 403),
        (support, &anns, 200, 403),
        (ann, &anns, 200, 200),
        (ann, &owners, 403, 403),
    ] {
        assert_eq!(answer(login(get(path))).await.0, reading);
        let stop = post(&format!("{path}/stop"), &json!({}));
        assert_eq!(answer(login(stop)).await.0, stopping);
    }
    for path in ["api/runs", "api/audit"] {
        for (login, seen) in [(prometheus, 0), (staff, 0), (support, 1), (owner, 2)] {
            assert_eq!(
                json_of(login(get(path))).await.as_array().unwrap().len(),
                seen,
                "{path}"
            );
        }
    }
    let audit = json_of(support(get("api/audit"))).await;
    assert_eq!(audit[0]["who"], "ann@example.com, in the console");

    for path in ["api/status", "metrics"] {
        for (login, sees_all) in [
            (prometheus, true),
            (staff, true),
            (support, false),
            (ann, false),
        ] {
            let (_, text) = answer(login(get(path))).await;
            assert_eq!(
                (text.contains("orders"), text.contains("payroll")),
                (true, sees_all)
            );
        }
    }
    assert_eq!(answer(ann(get("api/groups?queue=payroll"))).await.0, 404);
    let last = |series: &Value| series["parked"].as_array().unwrap().last().cloned();
    until("the trend of all queues", async || {
        last(&json_of(staff(get("console/trends"))).await[0]) == Some(json!(41))
    })
    .await;
    let trends = json_of(ann(get("console/trends?rows=0,1"))).await;
    let ends = Vec::from_iter(trends.as_array().unwrap().iter().filter_map(last));
    assert_eq!(ends, [json!(2), json!(2), Value::Null]);
}

#[tokio::test]
async fn settings_that_would_give_too_much_are_refused_at_the_start() {
    let shop = Shop::open(FILE).await;
    shop.vhost.write("token", TOKEN);
    shop.vhost.write("short", "short");
    for (flags, error) in [
        (
            "--token-file token --counts-token-file token",
            "must differ",
        ),
        (
            "--counts-token-file token --proxy-secret-file token --grant role=act,user=*",
            "must differ",
        ),
        (
            "--proxy-secret-file short --grant role=act,user=*",
            "16 to 512",
        ),
        ("--grant role=act,user=*", "--proxy-secret-file"),
        ("--proxy-secret-file token", "--grant"),
        (
            "--proxy-secret-file token --grant role=act",
            "a user or a group",
        ),
    ] {
        let serve = shop.cli("serve").args(["--listen", "127.0.0.1:0"]);
        serve
            .args(flags.split(' '))
            .run()
            .await
            .exits(2)
            .says(error);
    }
}

#[tokio::test]
async fn two_people_work_side_by_side_behind_oauth2_proxy() {
    let (shop, server) = open().await;
    let _worker = shop.consume("orders", |_| None).await;
    let people: People = &[("ann", &[]), ("bob", &["staff", "support"]), ("eve", &[])];
    let proxy = LoginProxy::start(server.url(), SECRET, people).await;
    let (ann, bob) = tokio::join!(Browser::start(), Browser::start());
    // The script of someone who has logged in can send any header.
    let forging = |method: &str, path: &str| {
        let headers = json!({
            "x-forwarded-user": "ann@example.com",
            "x-forwarded-email": "ann@example.com",
            "x-forwarded-groups": "support",
            "content-type": "application/json",
        });
        let body = (method == "POST").then(|| json!({"queue": "orders"}).to_string());
        let options = json!({"method": method, "headers": headers, "body": body});
        format!("fetch({}, {options}).then(it => it.status)", json!(path))
    };

    ann.visit(&proxy.url).await;
    ann.click("Log in as eve").await;
    ann.sees("eve@example.com has no role here").await;
    ann.photograph("no-role").await;
    assert_eq!(ann.eval(&forging("GET", READS[0])).await, 403);
    ann.visit(&format!("{}oauth2/sign_out", proxy.url)).await;

    bob.visit(&proxy.url).await;
    for (browser, name) in [(&ann, "ann"), (&bob, "bob")] {
        browser.click(&format!("Log in as {name}")).await;
        browser.sees(&format!("{name}@example.com")).await;
        browser.sees("orders").await;
    }
    assert_eq!(
        ann.eval("document.body.innerText.includes('payroll')")
            .await,
        false
    );

    bob.click("payroll").await;
    bob.sees("Your role shows only the counts").await;
    bob.photograph("counts-only").await;
    assert_eq!(
        bob.eval(&forging("GET", "api/groups?queue=payroll")).await,
        403
    );
    bob.click("Overview").await;
    bob.click("orders").await;
    bob.click("Browse messages").await;
    bob.click("Timeout-1").await;
    bob.sees(r#""order": 1"#).await;
    let disabled =
        "[...document.querySelectorAll('.heading button:not(.quiet)')].map(it => it.disabled)";
    assert_eq!(bob.eval(disabled).await, json!([true, true]));
    assert_eq!(bob.eval(&forging("POST", "api/previews")).await, 403);

    ann.click("orders").await;
    ann.click("Replay all").await;
    ann.click("Replay 3 messages").await;
    ann.sees("The replay is done").await;
    ann.sees("Reported by the consumer").await;
    ann.photograph("replayed-by-person").await;
    bob.click("Activity").await;
    bob.sees("ann@example.com, in the console").await;
    bob.photograph("activity-of-person").await;
    tokio::join!(ann.close(), bob.close());
    assert_eq!(shop.vhost.depth("orders.parked").await, 0);
    assert_eq!(shop.vhost.depth("payroll.parked").await, 40);
}
