//! The guides to adopting a broker and to teams, run as they are written.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use lapin::options::BasicNackOptions;
use rehop_broker::{Outgoing, Publisher};
use rehop_tests::{Cli, Finished, Vhost, until};
use rehop_topology::{Policies, objects::Objects};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::support::*;

const ADOPTING: &str = include_str!("../../../docs/adopting.md");
const TEAMS: &str = include_str!("../../../docs/teams.md");
/// A definitions file of one vhost, to take through the guide in place of `legacy.json`.
const OTHER_DEFINITIONS: &str = "REHOP_TEST_DEFINITIONS";
/// Queues that one wait queue feeds are migrated one after the other.
const LONGEST_STEP: Duration = Duration::from_mins(20);

/// Each fenced block, with its language.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').unwrap())
}

async fn shell(vhost: &Vhost, script: &str) -> Finished {
    let prelude = "set -e; rehop() { \"$0\" \"$@\"; }\n";
    let shell = Cli::program("sh").args(["-c", &format!("{prelude}{script}")]);
    let running = (shell.arg(Cli::binary()).current_dir(vhost.folder()))
        .env("XDG_STATE_HOME", vhost.folder().join(".state"))
        .env("REHOP_URL", vhost.url())
        .env("REHOP_MANAGEMENT_URL", vhost.management_url())
        .spawn();
    running.wait_within(LONGEST_STEP).await
}

#[tokio::test]
async fn the_teams_guide_ends_with_a_renamed_queue_and_one_handed_over() {
    let vhost = Vhost::new().await;
    let script = blocks(TEAMS).map(|(language, text)| match text.strip_prefix("# ") {
        Some(named) if language == "yaml" => {
            let path = named.lines().next().unwrap();
            format!("mkdir -p $(dirname {path}); cat > {path} <<'END'\n{text}END\n")
        }
        _ => text.to_owned(),
    });
    let finished = shell(&vhost, &script.collect::<String>()).await.success();
    finished.says("queue mails.preview: adopt it for platform, from growth");
    let expected = "bills bills.parked bills.retry.1.1s bills.retry.2.1m mails mails.parked \
                    mails.preview mails.retry.1.1s mails.retry.2.1m";
    assert_eq!(queue_names(&vhost).await.join(" "), expected);

    let status = vhost.cli(&["status", "--json", "-f", "topology", "-f", "staging"]);
    let status = status
        .current_dir(vhost.folder())
        .env("FIRST_DELAY", "1s")
        .env("RETENTION", "1d");
    let status = status.run().await.json();
    let names = status["queues"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["name"]);
    assert_eq!(Vec::from_iter(names), ["bills", "mails"]);
}

#[tokio::test]
async fn a_broker_in_use_goes_to_ladders_and_back_by_the_guide() {
    let vhost = Vhost::new().await;
    let queues = load_definitions(&vhost).await;
    let before = objects(&vhost).await;
    let steps: Vec<_> = blocks(ADOPTING)
        .filter(|it| it.0 == "sh")
        .map(|it| it.1)
        .collect();
    let [export, adopt, plan, migrate, go_back] = steps[..] else {
        panic!("the guide has other steps: {steps:?}");
    };
    let applications = Applications::start(&vhost, &queues).await;

    shell(&vhost, &format!("{export}{adopt}")).await.success();
    let example = blocks(ADOPTING).find(|it| it.0 == "yaml").unwrap().1;
    let example: Value = serde_yaml::from_str(example).unwrap();
    edit(&vhost.folder().join("rehop.yaml"), |file| {
        for queue in &queues {
            let keys = file["queues"][queue].as_object_mut().unwrap();
            keys.retain(|key, _| key != "dead_letter" && key != "parking");
            keys.insert("retry".into(), example["queues"]["orders"]["retry"].clone());
        }
    });
    let mut advice = BTreeSet::new();
    loop {
        let planned = shell(&vhost, plan).await;
        if planned.code == Some(0) {
            break;
        }
        let said = planned.stdout + &planned.stderr;
        assert!(follow_advice(&vhost, &said, &mut advice), "{said}");
    }
    shell(&vhost, migrate).await.success();

    for queue in &queues {
        let key = format!("{queue}.after.1");
        let has_retried = || applications.seen.lock().unwrap().keys.contains(&key);
        until("a retry has come back from its ladder", async || {
            has_retried()
        })
        .await;
    }
    let file = rehop_topology::Topology::load(vhost.folder().join("rehop.yaml")).unwrap();
    let lot = file
        .work_queue(&queues[0])
        .unwrap()
        .names()
        .parking_exchange();
    vhost.publish(&lot, &queues[0], "parked").await;
    shell(&vhost, &format!("QUEUES='{}'\n{go_back}", queues.join(" ")))
        .await
        .success();

    let mut missing = applications.stop().await;
    let mut after = objects(&vhost).await;
    println!("{} queues, advice {advice:?}", queues.len());
    missing.insert("parked".to_owned());
    until("every message is handled or in a queue", async || {
        for queue in after.queues.keys() {
            for left in vhost.drain(queue).await {
                missing.remove(std::str::from_utf8(&left.data).unwrap());
            }
        }
        missing.retain(|body| !applications.seen.lock().unwrap().acked.contains(body));
        missing.is_empty()
    })
    .await;
    for queue in after.queues.values_mut() {
        queue.arguments.remove("x-rehop-owner");
    }
    for (name, policy) in after.policies.iter_mut().filter(|it| advice.contains(it.0)) {
        policy.pattern.clone_from(&before.policies[name].pattern);
    }
    assert_eq!(after, before);
}

/// Gives the queues that do work: they dead-letter, and are no wait queues. Each gets a binding
/// from `amq.direct`, for the traffic.
async fn load_definitions(vhost: &Vhost) -> Vec<String> {
    let other =
        std::env::var_os(OTHER_DEFINITIONS).map(|path| std::fs::read_to_string(path).unwrap());
    let text = other.as_deref().unwrap_or(include_str!("legacy.json"));
    let file: Value = serde_json::from_str(text).unwrap();
    let list = |name: &str| file[name].as_array().cloned().unwrap_or_default();
    let (queues, mut bindings, mut policies) = (list("queues"), list("bindings"), list("policies"));
    // No broker takes a binding to a missing queue, and RabbitMQ 4 takes no mirroring.
    bindings.retain(|it| {
        it["destination_type"] != "queue"
            || queues
                .iter()
                .any(|queue| queue["name"] == it["destination"])
    });
    policies.retain_mut(|policy| {
        let keys = policy["definition"].as_object_mut().unwrap();
        keys.retain(|key, _| !key.starts_with("ha-"));
        !keys.is_empty()
    });
    let definitions = json!({"queues": queues, "exchanges": list("exchanges"), "bindings": bindings, "policies": policies});
    vhost
        .management()
        .post("definitions/{vhost}", definitions)
        .await;

    let working = working_queues(&objects(vhost).await, vhost.version());
    for queue in &working {
        bind(vhost, "amq.direct", queue, queue, Default::default()).await;
    }
    working
}

fn working_queues(objects: &Objects, version: &str) -> Vec<String> {
    let policies = Policies::new(objects, version.parse().unwrap());
    let working = objects.queues.iter().filter(|(name, queue)| {
        let settings = policies.queue(name, queue);
        let dead_letters =
            settings.dead_letter_exchange.is_some() && settings.message_ttl.is_none();
        // A policy for a prefix may give a dead-letter queue its own exchange.
        let is_own_target = settings.dead_letter_exchange.is_some_and(|exchange| {
            (objects.bindings.iter())
                .any(|it| it.source == exchange.value && it.destination.name() == *name)
        });
        dead_letters && !is_own_target
    });
    working.map(|(name, _)| name.clone()).collect()
}

fn edit(path: &Path, change: impl FnOnce(&mut Value)) {
    let mut file = serde_yaml::from_slice(&std::fs::read(path).unwrap()).unwrap();
    change(&mut file);
    std::fs::write(path, serde_yaml::to_string(&file).unwrap()).unwrap();
}

/// Does what the guide's table says, and tells whether there was anything new to do.
fn follow_advice(vhost: &Vhost, said: &str, followed: &mut BTreeSet<String>) -> bool {
    let known = followed.len();
    for line in said.lines() {
        let quoted: Vec<_> = line.split('`').skip(1).step_by(2).collect();
        match quoted[..] {
            [.., queue, "ladder_prefix", prefix] if followed.insert(prefix.to_owned()) => {
                edit(&vhost.folder().join("rehop.yaml"), |file| {
                    file["queues"][queue]["ladder_prefix"] = prefix.into();
                });
            }
            [.., policy, pattern]
                if line.contains("this pattern") && followed.insert(policy.to_owned()) =>
            {
                for name in ["rehop.yaml", "before.yaml"] {
                    edit(&vhost.folder().join(name), |file| {
                        file["policies"][policy]["pattern"] = pattern.into();
                    });
                }
            }
            _ => {}
        }
    }
    followed.len() > known
}

/// A publisher, and for each queue a consumer that knows nothing of rehop. It rejects some messages
/// once, and subscribes again when it is cancelled.
struct Applications {
    seen: Arc<Mutex<Seen>>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Seen {
    confirmed: BTreeSet<String>,
    rejected: BTreeSet<String>,
    acked: BTreeSet<String>,
    keys: BTreeSet<String>,
    has_stopped: bool,
}

impl Applications {
    async fn start(vhost: &Vhost, queues: &[String]) -> Self {
        let (seen, stop) = (Arc::<Mutex<Seen>>::default(), CancellationToken::new());
        for queue in queues {
            tokio::spawn(consume(
                vhost.connection().await,
                queue.clone(),
                seen.clone(),
            ));
        }
        let publisher = Publisher::new(vhost.broker(), "traffic");
        let (queues, record, stopped) = (queues.to_vec(), seen.clone(), stop.clone());
        tokio::spawn(async move {
            let mut pace = tokio::time::interval(Duration::from_millis(50));
            pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            for number in (0..).take_while(|_| !stopped.is_cancelled()) {
                let (round, queue) = (number / queues.len(), &queues[number % queues.len()]);
                let body = format!(
                    "{queue} {round} {}",
                    if round % 4 == 0 { "fails" } else { "works" }
                );
                let message = Outgoing::new("amq.direct", queue, body.clone().into_bytes());
                // Unroutable or refused is a failure too, and shows as a publisher that never stops.
                publisher.publish(message).await.unwrap();
                record.lock().unwrap().confirmed.insert(body);
                pace.tick().await;
            }
            publisher.close().await;
            record.lock().unwrap().has_stopped = true;
        });
        Self { seen, stop }
    }

    /// Stops the publisher, and gives the bodies that were confirmed to it.
    async fn stop(&self) -> BTreeSet<String> {
        self.stop.cancel();
        until("the publisher has stopped", async || {
            self.seen.lock().unwrap().has_stopped
        })
        .await;
        let seen = self.seen.lock().unwrap();
        println!(
            "{} confirmed, {} rejected once",
            seen.confirmed.len(),
            seen.rejected.len()
        );
        seen.confirmed.clone()
    }
}

async fn consume(connection: lapin::Connection, queue: String, seen: Arc<Mutex<Seen>>) {
    let mut pace = tokio::time::interval(Duration::from_millis(200));
    while let Ok(channel) = connection.create_channel().await {
        pace.tick().await;
        let consuming = channel.basic_consume(
            queue.as_str().into(),
            "".into(),
            Default::default(),
            Default::default(),
        );
        let Ok(mut deliveries) = consuming.await else {
            continue;
        };
        while let Some(Ok(delivery)) = deliveries.next().await {
            let body = String::from_utf8(delivery.data.clone()).unwrap();
            let fails = {
                let mut seen = seen.lock().unwrap();
                seen.keys.insert(delivery.routing_key.to_string());
                let fails = body.ends_with("fails") && seen.rejected.insert(body.clone());
                seen.acked.extend((!fails).then_some(body));
                fails
            };
            let _ = match fails {
                true => delivery.nack(BasicNackOptions::default()).await,
                false => delivery.ack(Default::default()).await,
            };
        }
        let _ = channel.close(200, "cancelled".into()).await;
    }
}
