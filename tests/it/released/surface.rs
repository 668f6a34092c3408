//! Features, flags, exit codes, routes and metric names.

use std::collections::HashSet;

use rehop_tests::{Cli, Port, Vhost, eventually, until, within};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{applied, read};

/// Each crate's features, and those of them that are on by default.
const FEATURES: [(&str, &[&str], &[&str]); 3] = [
    ("rehop-broker", &["management", "rustls"], &["rustls"]),
    (
        "rehop-consumer",
        &["rustls", "topology"],
        &["rustls", "topology"],
    ),
    ("rehop-topology", &["live", "schema"], &["live", "schema"]),
];

const ROUTES: [&str; 13] = [
    "GET /",
    "GET /healthz",
    "GET /metrics",
    "GET /api/status",
    "GET /api/groups",
    "GET /api/messages",
    "GET /api/message",
    "GET /api/audit",
    "POST /api/previews",
    "GET /api/runs",
    "POST /api/runs",
    "GET /api/runs/1",
    "POST /api/runs/1/stop",
];

#[tokio::test]
async fn features_remain() {
    let cargo = Cli::program(env!("CARGO")).current_dir(env!("CARGO_MANIFEST_DIR"));
    let cargo = cargo.args(["metadata", "--offline", "--no-deps", "--format-version=1"]);
    let metadata = cargo.run().await.success().json();
    for (name, all, defaults) in FEATURES {
        let mut packages = metadata["packages"].as_array().unwrap().iter();
        let features = &packages.find(|it| it["name"] == name).unwrap()["features"];
        for feature in all {
            assert!(features[feature].is_array(), "{name} lost `{feature}`");
        }
        for &feature in defaults {
            let is_on = features["default"]
                .as_array()
                .unwrap()
                .contains(&feature.into());
            assert!(is_on, "{name} lost `{feature}` from its defaults");
        }
    }
}

/// A line has a command, then its flags, variables and named values.
#[tokio::test]
async fn commands_and_flags_remain() {
    for line in read("commands.txt").lines() {
        let (command, released) = line.split_once(':').unwrap();
        let arguments: Vec<_> = command.split(' ').skip(1).chain(["-h"]).collect();
        let help = Cli::new(&arguments).run().await.success().stdout;
        // A flag counts where it is defined, not where a sentence or an example names it.
        let defined = help.lines().map(str::split_whitespace);
        let flags = defined.flat_map(|words| words.take_while(|word| word.starts_with('-')));
        let words = help.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let flags = flags.map(|flag| flag.trim_end_matches(','));
        let offered: HashSet<_> = flags.chain(words).collect();
        for word in released.split_whitespace() {
            assert!(offered.contains(word), "`{command}` lost `{word}`");
        }
    }
}

#[tokio::test]
async fn exit_codes_remain() {
    let vhost = Vhost::new().await;
    vhost.write("rehop.yaml", read("topology/ladders.yaml"));
    vhost.write("wrong.yaml", "queues: 1");
    for (arguments, code) in [
        ("check rehop.yaml", 0),
        ("plan rehop.yaml", 0),
        ("check wrong.yaml", 1),
        ("parked list absent", 1),
        ("check --no-such-flag", 2),
        ("plan rehop.yaml --exit-code", 3),
    ] {
        let command = vhost.cli(&[]).args(arguments.split(' '));
        command.run().await.exits(code);
    }
}

const TOKEN: &str = "0123456789abcdef0123456789abcdef";

/// The status and the body, once the server listens.
async fn ask(port: &Port, route: &str) -> (u16, String) {
    let connect = async || TcpStream::connect(("127.0.0.1", port.number())).await.ok();
    let mut stream = eventually("a server", connect).await;
    let request = format!(
        "{route} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {TOKEN}\r\n\
         Content-Type: application/json\r\n\r\n"
    );
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    within(route, stream.read_to_string(&mut response))
        .await
        .unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    (status, body.to_owned())
}

#[tokio::test]
async fn routes_and_metrics_remain() {
    let vhost = applied("ladders").await;
    let (monitor, probes) = (Port::reserve().unwrap(), Port::reserve().unwrap());
    let listening = |command: &[&str], port: &Port| {
        let flags = ["-f", "rehop.yaml", "--listen", &format!("127.0.0.1:{port}")];
        vhost.cli(command).args(flags).env("REHOP_TOKEN", TOKEN)
    };
    let _server = listening(&["serve", "--allow-writes"], &monitor).spawn();
    let consumer = listening(&["consume", "orders"], &probes);
    let _consumer = consumer.args(["--", "true"]).spawn();

    // A route may well refuse these bare requests, but not as it refuses an unknown address.
    let unknown = ask(&monitor, "GET /api/unknown").await;
    assert_eq!(unknown.0, 404);
    for route in ROUTES {
        let answer = ask(&monitor, route).await;
        assert_ne!(answer, unknown, "{route}");
        assert!(![401, 403, 405].contains(&answer.0), "{route}: {answer:?}");
    }

    vhost.publish("events", "order.created", "{}").await;
    for metric in read("metrics.txt").lines() {
        let is_consumers = metric.starts_with("rehop_consumer_");
        let port = if is_consumers { &probes } else { &monitor };
        let line = format!("# TYPE {metric}\n");
        until(metric, async || {
            ask(port, "GET /metrics").await.1.contains(&line)
        })
        .await;
    }
    assert_eq!(ask(&probes, "GET /healthz").await.0, 200);
}
