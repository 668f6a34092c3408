use std::{
    ops::Deref,
    sync::{Arc, Mutex},
    time::Instant,
};

use futures::TryFutureExt;
use lapin::{BasicProperties, message::Delivery};
use rehop::Rehop;
use rehop_consumer::{
    Broker, Consumer, Error, FailureRecord, Handle, Handler, HandlerError, Message, Queue, State,
    handler,
};
use rehop_tests::{Cli, Vhost, eventually, persistent, until, within};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub(super) const FILE: &str = "rehop.yaml";

/// A vhost in which the exchange `events` feeds the work queue `orders`.
pub(super) struct Shop(Vhost);

/// A consumer in this process.
pub(super) struct Service {
    pub(super) handle: Handle,
    stop: CancellationToken,
    task: JoinHandle<Result<(), Error>>,
}

/// Every call of a handler.
#[derive(Clone, Default)]
pub(super) struct Calls(Arc<Mutex<Vec<(Instant, Message)>>>);

impl Shop {
    /// `keys` are the work queue's, in flow style.
    pub(super) async fn new(keys: &str) -> Self {
        Self::within(Vhost::new().await, keys, "").await
    }

    pub(super) async fn within(vhost: Vhost, keys: &str, more_queues: &str) -> Self {
        let shop = Self(vhost);
        shop.write(FILE, format!(
            "exchanges:\n  events: {{type: topic}}\nqueues:\n  orders: {{bindings: [{{exchange: events, key: 'order.*'}}], {keys}}}\n  {more_queues}\n"
        ));
        shop.apply_again().await;
        shop
    }

    pub(super) async fn apply_again(&self) {
        self.cli(&["apply", FILE]).run().await.success();
    }

    pub(super) fn queue(&self, name: &str) -> Queue {
        Queue::from_file(self.folder().join(FILE), name).unwrap()
    }

    pub(super) fn orders(&self) -> Queue {
        self.queue("orders")
    }

    pub(super) fn serve(&self, queue: Queue, handler: Handler) -> Service {
        Service::on(self.broker(), queue, handler)
    }

    pub(super) fn rehop(&self) -> Rehop {
        Rehop::from_file(self.url(), self.folder().join(FILE)).unwrap()
    }

    /// `rehop consume orders` around a shell script.
    pub(super) fn consume(&self, flags: &[&str], script: &str) -> Cli {
        self.cli(&["consume", "orders", "-f", FILE])
            .args(flags)
            .args(["--", "sh", "-c", script])
    }

    /// The URL of a user with the manual's permissions for a consumer.
    pub(super) async fn least_user(&self) -> String {
        let write = r"^(orders\.retry.*|orders\.parking|orders\.return|orders\.receipts)$";
        self.user("", "^$", write, "^(orders)$").await.url
    }

    pub(super) async fn order(&self, body: impl AsRef<[u8]>) {
        self.order_with(body, persistent()).await;
    }

    pub(super) async fn order_with(&self, body: impl AsRef<[u8]>, properties: BasicProperties) {
        self.publish_with("events", "order.created", body, properties)
            .await;
    }

    /// Publishes one order for each number, which is its body.
    pub(super) async fn number_orders(&self, numbers: impl IntoIterator<Item = u32>) {
        let orders = numbers
            .into_iter()
            .map(|number| (number.to_string(), persistent()));
        self.publish_all("events", "order.created", orders).await;
    }

    pub(super) async fn parked(&self) -> (Delivery, FailureRecord) {
        let delivery = self.take("orders.parked").await;
        let record = record_of(&delivery);
        (delivery, record)
    }

    /// The lines of a file that a script writes.
    pub(super) fn lines(&self, file: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.folder().join(file)).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }
}

impl Deref for Shop {
    type Target = Vhost;

    fn deref(&self) -> &Vhost {
        &self.0
    }
}

impl Service {
    pub(super) fn on(broker: Broker, queue: Queue, handler: Handler) -> Self {
        Self::start(Consumer::new(broker).name("test").queue(queue, handler))
    }

    pub(super) fn start(consumer: Consumer) -> Self {
        let stop = CancellationToken::new();
        Self {
            handle: consumer.handle(),
            task: tokio::spawn(consumer.run_until(stop.clone().cancelled_owned())),
            stop,
        }
    }

    /// Of the crate `rehop`.
    pub(super) fn run<S: Clone + Send + Sync + 'static>(consumer: rehop::Consumer<S>) -> Self {
        let (stop, handle) = (CancellationToken::new(), consumer.handle());
        let running = consumer.run_until(stop.clone().cancelled_owned());
        let task = tokio::spawn(running.map_err(|error| match error {
            rehop::Error::Consumer(error) => error,
            other => panic!("{other}"),
        }));
        Self { handle, stop, task }
    }

    pub(super) async fn ready(&self) {
        until("the consumer to be ready", async || self.handle.is_ready()).await;
    }

    pub(super) async fn reaches(&self, is_it: impl Fn(&State) -> bool) -> State {
        eventually("the consumer's state", async || {
            self.handle.state("orders").filter(&is_it)
        })
        .await
    }

    pub(super) async fn stop(self) {
        self.stop.cancel();
        within("the shutdown", self.task).await.unwrap().unwrap();
    }

    pub(super) async fn error(self) -> Error {
        within("the consumer to fail", self.task)
            .await
            .unwrap()
            .unwrap_err()
    }
}

impl Calls {
    pub(super) fn handler(
        &self,
        decide: impl Fn(&Message) -> Result<(), HandlerError> + Send + Sync + 'static,
    ) -> Handler {
        let calls = self.clone();
        handler(move |message| {
            calls.add(&message);
            std::future::ready(decide(&message))
        })
    }

    pub(super) fn succeeding(&self) -> Handler {
        self.handler(|_| Ok(()))
    }

    pub(super) fn failing(&self) -> Handler {
        self.handler(|_| Err("out of stock".into()))
    }

    pub(super) fn add(&self, message: &Message) {
        self.0
            .lock()
            .unwrap()
            .push((Instant::now(), message.clone()));
    }

    pub(super) fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub(super) async fn reach(&self, count: usize) {
        until(&format!("{count} calls"), async || self.len() >= count).await;
    }

    pub(super) fn map<T>(&self, read: impl Fn(&Message) -> T) -> Vec<T> {
        self.0
            .lock()
            .unwrap()
            .iter()
            .map(|(_, message)| read(message))
            .collect()
    }

    pub(super) fn attempts(&self) -> Vec<u32> {
        self.map(Message::attempt)
    }

    pub(super) fn sorted_numbers(&self) -> Vec<u32> {
        sorted(self.map(|message| number(message.body())))
    }

    /// The milliseconds between one call and the next.
    pub(super) fn gaps(&self) -> Vec<u128> {
        self.0
            .lock()
            .unwrap()
            .windows(2)
            .map(|pair| (pair[1].0 - pair[0].0).as_millis())
            .collect()
    }
}

/// The audit log's `broker_user` after a discard by a command with these flags.
pub(super) async fn audited_user(shop: &Shop, flags: &[&str]) -> String {
    shop.publish("orders.parking", "order.created", "stale")
        .await;
    let log = shop.write("audit.jsonl", "");
    let discard = shop.cli(&[
        "parked",
        "discard",
        "orders",
        "--body",
        "stale",
        "--yes",
        "--audit-log",
    ]);
    discard.arg(log).args(flags).run().await.success();
    let first: serde_json::Value = serde_json::from_str(&shop.lines("audit.jsonl")[0]).unwrap();
    first["broker_user"].as_str().unwrap().to_owned()
}

pub(super) fn record_of(delivery: &Delivery) -> FailureRecord {
    FailureRecord::read(delivery.properties.headers().as_ref().unwrap()).expect("a failure record")
}

pub(super) fn number(body: &[u8]) -> u32 {
    std::str::from_utf8(body).unwrap().parse().unwrap()
}

pub(super) fn numbers(deliveries: &[Delivery]) -> Vec<u32> {
    deliveries
        .iter()
        .map(|delivery| number(&delivery.data))
        .collect()
}

pub(super) fn sorted(mut numbers: Vec<u32>) -> Vec<u32> {
    numbers.sort_unstable();
    numbers
}
