use std::{
    ops::{Deref, Range},
    sync::{Arc, Mutex},
    time::{Instant, SystemTime},
};

use futures::StreamExt;
use lapin::{
    BasicProperties,
    message::Delivery,
    options::{BasicAckOptions, BasicConsumeOptions, BasicNackOptions, BasicQosOptions},
    types::FieldTable,
};
use rehop_consumer::{Consumer, HandlerError, Message, Queue, handler};
use rehop_core::{Failure, Journey, ParkReason, Route};
use rehop_tests::{Cli, Proxy, User, Vhost, persistent, table, text, until};
use serde_json::{Value, json};
use tokio_util::{sync::CancellationToken, sync::DropGuard, task::AbortOnDropHandle};

pub(super) const LOT: &str = "orders.parked";
pub(super) const FILE: &str = "rehop.yaml";

/// A vhost in which the exchange `events` feeds the work queue `orders` and the queue `audit`.
pub(super) struct Depot(Vhost);

/// The middleware around a handler, in this process.
pub(super) struct Service {
    calls: Arc<Mutex<Vec<(Instant, Message)>>>,
    _stop: DropGuard,
}

impl Depot {
    /// `keys` are the work queue's, in flow style.
    pub(super) async fn new(keys: &str) -> Self {
        Self::within(Vhost::new().await, keys).await
    }

    pub(super) async fn within(vhost: Vhost, keys: &str) -> Self {
        let bound = "bindings: [{exchange: events, key: '#'}]";
        let yaml = format!(
            "exchanges: {{events: {{type: topic}}}}\nqueues:\n  orders: {{{bound}, {keys}}}\n  audit: {{{bound}, type: classic, parking: false}}\n"
        );
        vhost.write(FILE, &yaml);
        vhost.apply(&yaml).await;
        Self(vhost)
    }

    /// The command with these words, whose state is in the scratch folder.
    pub(super) fn rehop(&self, words: &str) -> Cli {
        let words: Vec<_> = words.split_whitespace().collect();
        self.cli(&words).env("XDG_STATE_HOME", self.folder())
    }

    /// The same with no management API: behind a port that is not the standard one, none is guessed.
    pub(super) fn rehop_without_api(&self, proxy: &Proxy, words: &str) -> Cli {
        (self.rehop(words).env("REHOP_URL", proxy.url())).env_remove("REHOP_MANAGEMENT_URL")
    }

    pub(super) fn rehop_as(&self, user: &User, words: &str) -> Cli {
        (self.rehop(words).env("REHOP_URL", &user.url))
            .env("REHOP_MANAGEMENT_URL", &user.management_url)
    }

    /// Sets the one policy of this test, for queues and exchanges.
    pub(super) async fn set_policy(&self, pattern: &str, definition: Value) {
        let policy = json!({"pattern": pattern, "definition": definition});
        self.management().put("policies/{vhost}/test", policy).await;
    }

    /// Parks orders as the middleware does. Even ones have timed out, and odd ones are invalid.
    pub(super) async fn park(&self, numbers: Range<u32>) {
        self.park_as(numbers, 0, SystemTime::now()).await;
    }

    pub(super) async fn park_as(&self, numbers: Range<u32>, body_bytes: usize, at: SystemTime) {
        let orders = numbers.map(|n| (format!("{:body_bytes$}", n.to_string()), parked(n, at)));
        (self.publish_all("orders.parking", "order.created", orders)).await;
    }

    pub(super) async fn parked_ids(&self) -> Vec<String> {
        self.listed("orders").await
    }

    pub(super) async fn listed(&self, words: &str) -> Vec<String> {
        let listing = self
            .rehop(&format!("parked list --json {words}"))
            .run()
            .await;
        let id = |line: &Value| line["id"].as_str().unwrap().to_owned();
        listing.success().json_lines().iter().map(id).collect()
    }

    pub(super) async fn drained_ids(&self, queue: &str) -> Vec<String> {
        self.drain(queue).await.iter().map(id_of).collect()
    }

    pub(super) fn audit_lines(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.folder().join("rehop/audit.jsonl")).unwrap();
        let lines = log.lines().map(|line| serde_json::from_str(line).unwrap());
        lines.collect()
    }

    /// Handles one order at a time, and fails those whose number `fails` picks.
    pub(super) async fn serve(
        &self,
        fails: impl Fn(u32) -> bool + Send + Sync + 'static,
    ) -> Service {
        let calls = Arc::<Mutex<Vec<_>>>::default();
        let seen = Arc::clone(&calls);
        let handle =
            handler(move |message: Message| {
                let number = String::from_utf8_lossy(message.body())
                    .trim()
                    .parse()
                    .unwrap();
                seen.lock().unwrap().push((Instant::now(), message));
                std::future::ready(match fails(number) {
                    true => Err(HandlerError::from(format!("order {number} is broken"))
                        .with_class("Broken")),
                    false => Ok(()),
                })
            });
        let queue = Queue::from_file(self.folder().join(FILE), "orders").unwrap();
        let stop = CancellationToken::new();
        let consumer = Consumer::new(self.broker()).queue(queue.concurrency(1), handle);
        tokio::spawn(consumer.run_until(stop.clone().cancelled_owned()));
        until("the consumer", async || self.consumers("orders").await > 0).await;
        Service {
            calls,
            _stop: stop.drop_guard(),
        }
    }

    /// A consumer with no middleware, which acks what it `likes` and nacks the rest.
    pub(super) async fn serve_plainly(
        &self,
        queue: &str,
        mut likes: impl FnMut(&Delivery) -> bool + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let channel = self.channel().await;
        channel
            .basic_qos(1, BasicQosOptions::default())
            .await
            .unwrap();
        let options = BasicConsumeOptions::default();
        let consuming =
            channel.basic_consume(queue.into(), "plain".into(), options, FieldTable::default());
        let mut deliveries = consuming.await.unwrap();
        AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(delivery)) = deliveries.next().await {
                let _ = match likes(&delivery) {
                    true => delivery.ack(BasicAckOptions::default()).await,
                    false => delivery.nack(BasicNackOptions::default()).await,
                };
            }
            drop(channel);
        }))
    }

    /// Has a plain consumer reject these orders until they are all in `lot`.
    pub(super) async fn reject(&self, exchange: &str, queue: &str, lot: &str, numbers: Range<u32>) {
        let expected = self.depth(lot).await + numbers.len() as u32;
        let consumer = self.serve_plainly(queue, |_| false).await;
        let orders = numbers.map(|n| (n.to_string(), with_id(n)));
        self.publish_all(exchange, "order.created", orders).await;
        self.wait_for_depth(lot, expected).await;
        drop(consumer);
        until("the consumer to leave", async || {
            self.consumers(queue).await == 0
        })
        .await;
    }
}

impl Deref for Depot {
    type Target = Vhost;

    fn deref(&self) -> &Vhost {
        &self.0
    }
}

impl Service {
    pub(super) fn calls(&self) -> Vec<(Instant, Message)> {
        self.calls.lock().unwrap().clone()
    }

    pub(super) fn ids(&self) -> Vec<String> {
        let id = |(_, message): &(Instant, Message)| message.id().unwrap().to_owned();
        self.calls().iter().map(id).collect()
    }
}

pub(super) fn with_id(number: u32) -> BasicProperties {
    persistent().with_message_id(format!("o-{number}").into())
}

pub(super) fn parked(number: u32, at: SystemTime) -> BasicProperties {
    let failure = match number % 2 {
        0 => Failure::new(
            "Timeout",
            &format!("gateway 10.0.0.{} took {number}ms", number % 200),
        ),
        _ => Failure::new("Invalid", &format!("order {number} has no sku")),
    };
    let journey = Journey::read("orders", Route::new("events", "order.created"), None);
    let record = journey.failure_record(ParkReason::Exhausted, Some(failure), "test", at);
    let own = table([("tenant", text(&format!("t{}", number % 3)))]);
    with_id(number).with_headers(journey.parked_headers(Some(&own), &record))
}

pub(super) fn ids(numbers: impl IntoIterator<Item = u32>) -> Vec<String> {
    numbers.into_iter().map(|n| format!("o-{n}")).collect()
}

pub(super) fn id_of(delivery: &Delivery) -> String {
    delivery
        .properties
        .message_id()
        .as_ref()
        .unwrap()
        .to_string()
}

/// The verdict of one check in a replay's report.
pub(super) fn verdict<'a>(report: &'a Value, name: &str) -> &'a Value {
    let checks = report["checks"].as_array().unwrap();
    &checks.iter().find(|check| check["name"] == name).unwrap()["verdict"]
}
