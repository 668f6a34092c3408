//! The release's own binary and this one, on one broker.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;

use rehop_tests::{Cli, Finished, Running, Vhost, persistent, until};

const TOPOLOGY: &str = "
owner: shop
exchanges: {events: {type: topic}}
queues:
  orders:
    bindings: [{exchange: events, key: 'order.*'}]
    retry: {delays: [300ms, 3s]}
";

/// Of three messages, one succeeds, one succeeds at its last attempt, and one needs a fix.
const HANDLER: &str = r#"
number=$(cat)
case $((number % 3)) in
  0) true ;;
  1) [ "$REHOP_ATTEMPT" = 3 ] ;;
  2) [ -e fixed ] ;;
esac
code=$?
echo "$number $REHOP_ATTEMPT $code $0 $REHOP_ROUTING_KEY" >> calls
exit $code
"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Version {
    Released,
    Current,
}
use Version::{Current, Released};

#[derive(Debug)]
struct Call {
    attempt: u32,
    has_succeeded: bool,
    by: Version,
}

struct Shop {
    vhost: Vhost,
    released: PathBuf,
}

impl Shop {
    fn cli(&self, version: Version, arguments: &str) -> Cli {
        let program = match version {
            Released => self.released.clone(),
            Current => Cli::binary(),
        };
        self.vhost.cli_of(program).args(arguments.split(' '))
    }

    async fn run(&self, version: Version, arguments: &str) -> Finished {
        self.cli(version, arguments).run().await.success()
    }

    async fn consume(&self, version: Version) -> Running {
        let consume = self.cli(version, "consume orders -f rehop.yaml --prefetch 2 --");
        let consumer = consume.args(["sh", "-c", HANDLER, &format!("{version:?}")]);
        let consumer = consumer.spawn();
        consumer.wait_for("consuming").await;
        consumer
    }

    async fn publish(&self, numbers: Range<u32>) {
        let with_id = |body: String| (body.clone(), persistent().with_message_id(body.into()));
        let messages = numbers.map(|number| with_id(number.to_string()));
        (self.vhost.publish_all("events", "order.paid", messages)).await;
    }

    /// By the number of each message, in order.
    fn calls(&self) -> BTreeMap<u32, Vec<Call>> {
        let text = std::fs::read_to_string(self.vhost.folder().join("calls")).unwrap_or_default();
        let mut calls = BTreeMap::<_, Vec<_>>::new();
        for line in text.split_inclusive('\n').filter(|it| it.ends_with('\n')) {
            let [number, attempt, code, by, "order.paid"] =
                Vec::from_iter(line.split_whitespace())[..]
            else {
                panic!("a call has lost its route: {line}");
            };
            calls
                .entry(number.parse().unwrap())
                .or_default()
                .push(Call {
                    attempt: attempt.parse().unwrap(),
                    has_succeeded: code == "0",
                    by: if by == "Released" { Released } else { Current },
                });
        }
        calls
    }
}

#[tokio::test]
#[ignore = "scale"]
async fn a_running_release_is_taken_over_with_its_messages_archive_and_audit_log() {
    let shop = Shop {
        released: xtask::released_cli().unwrap(),
        vhost: Vhost::new().await,
    };
    let vhost = &shop.vhost;
    vhost.write("rehop.yaml", TOPOLOGY);
    shop.run(Released, "apply rehop.yaml").await;
    let old = shop.consume(Released).await;
    shop.publish(0..60).await;
    vhost.wait_for_depth("orders.parked", 20).await;
    shop.run(
        Released,
        "parked discard orders --limit 5 --archive old.jsonl --yes",
    )
    .await;

    // The new consumer comes while retries wait in the rungs.
    shop.publish(60..180).await;
    until("retries on the last rung", async || {
        vhost.depth("orders.retry.2.3s").await > 0
    })
    .await;
    let new = shop.consume(Current).await;
    shop.run(Current, "plan rehop.yaml --prune --exit-code")
        .await;
    shop.publish(180..300).await;
    vhost.wait_for_depth("orders.parked", 95).await;
    let imported = shop.run(Current, "parked import orders old.jsonl").await;
    vhost.wait_for_depth("orders.parked", 100).await;
    for version in [Released, Current] {
        let listed = shop
            .run(version, "parked list orders --json")
            .await
            .json_lines();
        assert_eq!(listed.len(), 100, "{version:?} after {imported:?}");
        assert!(listed.iter().all(|it| it["attempts"] == 3), "{listed:?}");
    }

    // Each replays, and gets its receipts from both consumers.
    vhost.write("fixed", "");
    for (version, limit) in [(Released, 30), (Current, 70)] {
        let replay = format!("replay orders --yes --rate 0 --json --limit {limit}");
        let report = shop.run(version, &replay).await.json();
        assert!(
            report["succeeded"] == limit && report["evidence"] == "receipts",
            "{report}"
        );
    }
    let has_succeeded = |calls: &Vec<Call>| calls.iter().any(|call| call.has_succeeded);
    until("every success", async || {
        shop.calls().values().all(has_succeeded)
    })
    .await;
    for consumer in [old, new] {
        consumer.terminate().await.success();
    }

    let (calls, mut handovers) = (shop.calls(), BTreeSet::new());
    assert!(calls.keys().copied().eq(0..300));
    for (number, calls) in &calls {
        let attempts = Vec::from_iter(calls.iter().map(|call| call.attempt));
        let expected = [&[1][..], &[1, 2, 3], &[1, 2, 3, 1]][*number as usize % 3];
        assert_eq!(attempts, expected, "{number}: {calls:?}");
        let retries = calls.windows(2).filter(|pair| pair[1].attempt > 1);
        handovers.extend(retries.map(|pair| (pair[0].by, pair[1].by)));
    }
    assert_eq!(
        handovers.len(),
        4,
        "each retries for the other: {handovers:?}"
    );

    let runs = shop.run(Current, "audit --json").await.json_lines();
    let mut actions = Vec::from_iter(runs.iter().map(|run| run["action"].as_str().unwrap()));
    actions.sort_unstable();
    assert_eq!(actions, ["discard", "import", "replay", "replay"]);
    assert!(
        runs.iter().all(|run| run["outcome"].is_object()),
        "{runs:?}"
    );

    vhost.write("rehop.yaml", TOPOLOGY.replace("3s", "4s"));
    // A plan's counts are some seconds old, so the emptied rung may be kept once more.
    until("the new delay, with the old rung gone", async || {
        shop.run(Current, "apply rehop.yaml --prune --yes").await;
        let plan = shop.cli(Current, "plan rehop.yaml --prune --exit-code");
        plan.run().await.code == Some(0)
    })
    .await;
}
