use std::collections::BTreeSet;

use futures::StreamExt;
use lapin::{Channel, Consumer, message::Delivery, options::*, types::FieldTable};
use rehop_broker::{Outgoing, Publisher, management::Management};
use rehop_tests::{Cli, Finished, Vhost, persistent, within};
use rehop_topology::{
    ApplyProgress, ApplyReport, MigrationPhase, Plan, Provisioner, Topology, objects::Objects,
    read_vhost,
};
use serde_json::json;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub(super) const MIGRATE: [&str; 3] = ["apply", "--migrate", "--yes"];
pub(super) const PRUNE: [&str; 3] = ["apply", "--prune", "--yes"];

pub(super) fn topology(yaml: &str) -> Topology {
    yaml.parse().unwrap_or_else(|error| panic!("{error:#?}"))
}

pub(super) fn api(vhost: &Vhost) -> Management {
    Management::new(&vhost.broker(), Some(vhost.management_url())).unwrap()
}

pub(super) fn provisioner(vhost: &Vhost) -> Provisioner {
    Provisioner::new(vhost.broker()).with_management(api(vhost))
}

pub(super) async fn apply(vhost: &Vhost, yaml: &str) -> ApplyReport {
    provisioner(vhost).apply(&topology(yaml)).await.unwrap()
}

/// Ends a migration as a kill would, at exactly the start of a phase.
pub(super) async fn stop_migration_at(vhost: &Vhost, yaml: &str, stop_at: MigrationPhase) {
    let provisioner = provisioner(vhost)
        .with_migrate(true)
        .with_progress(move |progress| {
            if matches!(progress, ApplyProgress::Migrating { phase, .. } if phase == stop_at) {
                std::panic::resume_unwind(Box::new(()));
            }
        });
    let file = topology(yaml);
    let ended = tokio::spawn(async move { provisioner.apply(&file).await }).await;
    assert!(ended.is_err(), "{stop_at} was never reached: {ended:?}");
}

pub(super) async fn plan(vhost: &Vhost, yaml: &str) -> Plan {
    provisioner(vhost).plan(&topology(yaml)).await.unwrap()
}

pub(super) async fn assert_no_drift(vhost: &Vhost, yaml: &str) {
    let plan = plan(vhost, yaml).await;
    assert!(!plan.has_drift(), "{plan}");
}

pub(super) async fn objects(vhost: &Vhost) -> Objects {
    read_vhost(&api(vhost)).await.unwrap()
}

pub(super) async fn queue_names(vhost: &Vhost) -> Vec<String> {
    objects(vhost).await.queues.into_keys().collect()
}

/// The command, with this text as its file.
pub(super) fn rehop(vhost: &Vhost, arguments: &[&str], yaml: &str) -> Cli {
    vhost.cli(arguments).arg("-").stdin(yaml)
}

/// A proxy's port is never the standard one, so no address is guessed for the API.
pub(super) async fn without_api(vhost: &Vhost, arguments: &[&str], yaml: &str) -> Finished {
    let proxy = vhost.proxy().await;
    let cli = rehop(vhost, arguments, yaml).env_remove("REHOP_MANAGEMENT_URL");
    cli.env("REHOP_URL", proxy.url()).run().await
}

pub(super) async fn set_policy(
    vhost: &Vhost,
    name: &str,
    pattern: &str,
    definition: serde_json::Value,
) {
    let policy =
        json!({"pattern": pattern, "apply-to": "queues", "priority": 0, "definition": definition});
    vhost
        .management()
        .put(&format!("policies/{{vhost}}/{name}"), policy)
        .await;
}

pub(super) async fn bind(
    vhost: &Vhost,
    exchange: &str,
    queue: &str,
    key: &str,
    arguments: FieldTable,
) {
    let channel = vhost.channel().await;
    let bound = channel.queue_bind(
        queue.into(),
        exchange.into(),
        key.into(),
        Default::default(),
        arguments,
    );
    bound.await.unwrap();
}

/// Publishes messages whose bodies are these numbers.
pub(super) async fn publish_numbers(
    vhost: &Vhost,
    exchange: &str,
    key: &str,
    numbers: std::ops::Range<u64>,
) {
    let messages = numbers.map(|number| (number.to_string(), persistent()));
    vhost.publish_all(exchange, key, messages).await;
}

pub(super) fn number(body: &[u8]) -> u64 {
    std::str::from_utf8(body).unwrap().parse().unwrap()
}

pub(super) fn numbers(deliveries: &[Delivery]) -> Vec<u64> {
    deliveries
        .iter()
        .map(|delivery| number(&delivery.data))
        .collect()
}

/// A consumer that knows nothing of rehop.
pub(super) struct Plain {
    channel: Channel,
    consumer: Consumer,
}

impl Plain {
    pub(super) async fn on(vhost: &Vhost, queue: &str) -> Self {
        let channel = vhost.channel().await;
        let consuming = channel.basic_consume(
            queue.into(),
            "".into(),
            Default::default(),
            Default::default(),
        );
        Self {
            consumer: consuming.await.unwrap(),
            channel,
        }
    }

    pub(super) async fn next(&mut self) -> Delivery {
        within("a delivery", self.consumer.next())
            .await
            .unwrap()
            .unwrap()
    }

    pub(super) async fn reject_next(&mut self) -> Delivery {
        let delivery = self.next().await;
        reject(&delivery).await;
        delivery
    }

    pub(super) async fn close(self) {
        self.channel.close(200, "done".into()).await.unwrap();
    }
}

pub(super) async fn reject(delivery: &Delivery) {
    assert!(delivery.nack(BasicNackOptions::default()).await.unwrap());
}

/// Publishes numbered messages until it is stopped, and remembers which were confirmed.
pub(super) struct Traffic {
    stop: CancellationToken,
    task: JoinHandle<BTreeSet<u64>>,
}

impl Traffic {
    pub(super) fn start(
        vhost: &Vhost,
        exchange: &'static str,
        key: &'static str,
        first: u64,
    ) -> Self {
        let (publisher, stop) = (
            Publisher::new(vhost.broker(), "traffic"),
            CancellationToken::new(),
        );
        let stopped = stop.clone();
        let task = tokio::spawn(async move {
            let mut confirmed = BTreeSet::new();
            let mut pace = tokio::time::interval(std::time::Duration::from_millis(20));
            pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            for number in (first..).take_while(|_| !stopped.is_cancelled()) {
                let message = Outgoing::new(exchange, key, number.to_string().into_bytes());
                // Unroutable or refused is a failure too: no apply may open such a gap.
                publisher.publish(message).await.unwrap();
                confirmed.insert(number);
                pace.tick().await;
            }
            publisher.close().await;
            confirmed
        });
        Self { stop, task }
    }

    pub(super) async fn stop(self) -> BTreeSet<u64> {
        self.stop.cancel();
        self.task.await.unwrap()
    }
}

/// A plan's counts are some seconds old, so an emptied queue may be kept once more.
pub(super) async fn prune_until_no_drift(vhost: &Vhost, yaml: &str) {
    let pruning = provisioner(vhost).with_prune(true);
    rehop_tests::until("all that was removed is pruned", async || {
        pruning.apply(&topology(yaml)).await.unwrap();
        !plan(vhost, yaml).await.has_drift()
    })
    .await;
}
