use std::{
    fmt, io,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use futures::future::BoxFuture;
use lapin::{
    BasicProperties,
    message::Delivery,
    types::{AMQPValue, FieldTable},
};
use rehop_broker::{Body, Envelope, SendError};
use rehop_core::{
    Death, DeathReason, Failure, FailureKind, Journey, LadderKind, Route, headers,
    order::{OrderBy, OrderKey},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::HandlerError;

/// What a handler is given. Cloning it copies nothing.
#[derive(Clone)]
pub struct Message(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    body: Arc<Vec<u8>>,
    properties: BasicProperties,
    journey: Journey,
    id: Option<String>,
    source: Arc<Source>,
    delivery_tag: u64,
    is_redelivered: bool,
    order_key: Option<OrderKey>,
    has_waited_in_place: bool,
}

/// Sends a follow-up, and gives its id once a queue has it.
pub type Outbox =
    Box<dyn Fn(Envelope) -> BoxFuture<'static, Result<String, SendError>> + Send + Sync>;

/// What the messages of one queue share.
pub(crate) struct Source {
    pub(crate) queue: String,
    pub(crate) id_header: Option<String>,
    pub(crate) attempts: u32,
    pub(crate) ladder: LadderKind,
    pub(crate) order_by: Option<OrderBy>,
    /// Before RabbitMQ 4.3, that header can only be a publisher's.
    pub(crate) has_acquired_count: AtomicBool,
    pub(crate) outbox: AssertUnwindSafe<Outbox>,
}

impl Message {
    pub(crate) fn new(source: &Arc<Source>, delivery: Delivery) -> Self {
        let Delivery {
            delivery_tag,
            exchange,
            routing_key,
            redelivered,
            properties,
            data,
            ..
        } = delivery;
        let table = properties.headers().as_ref();
        let id = match source.id_header.as_deref() {
            None => properties.message_id().as_ref().map(ToString::to_string),
            Some(name) => table
                .and_then(|table| table.inner().get(name))
                .and_then(|value| {
                    headers::as_text(value)
                        .map(str::to_owned)
                        .or_else(|| Some(headers::as_integer(value)?.to_string()))
                }),
        };
        let mut journey = Journey::read(&source.queue, Route::new(exchange, routing_key), table);
        if let Some(table) = table {
            journey.restart_if_moved_back(table, source.ladder);
        }
        let key_of = |by: &OrderBy| by.key(&journey.published_route().routing_key, table, &data);
        Self(Arc::new(Parts {
            order_key: source.order_by.as_ref().and_then(key_of),
            has_waited_in_place: false,
            journey,
            body: Arc::new(data),
            id: id.filter(|id| !id.is_empty()),
            source: source.clone(),
            properties,
            delivery_tag,
            is_redelivered: redelivered,
        }))
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// The body as JSON. With `?`, a body that does not decode is parked at once.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, HandlerError> {
        let body = self
            .body()
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(self.body());
        serde_json::from_slice(body).map_err(|error| {
            HandlerError::new(FailureKind::Undecodable, "Decode", &error.to_string())
        })
    }

    /// The publisher's `message_id`, or the header that [`id_header`](crate::Queue::id_header) names: the same
    /// through retries, parking and replay. None is made up, since equal bodies are not one message.
    pub fn id(&self) -> Option<&str> {
        self.0.id.as_deref()
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.journey()
            .failed_attempts()
            .unwrap_or(0)
            .saturating_add(1)
    }

    /// Whether a failure now parks the message.
    pub fn is_last_attempt(&self) -> bool {
        self.attempt() >= self.0.source.attempts
    }

    /// The work queue.
    pub fn queue(&self) -> &str {
        self.journey().queue()
    }

    /// The exchange that it was first published to.
    pub fn exchange(&self) -> &str {
        &self.journey().published_route().exchange
    }

    /// The routing key that it was first published with.
    pub fn routing_key(&self) -> &str {
        &self.journey().published_route().routing_key
    }

    /// Its properties, as delivered.
    pub fn properties(&self) -> &BasicProperties {
        &self.0.properties
    }

    /// The header of this name.
    pub fn header(&self, name: &str) -> Option<&AMQPValue> {
        self.headers()?.inner().get(name)
    }

    /// The header of this name, if it is text.
    pub fn header_text(&self, name: &str) -> Option<&str> {
        self.header(name).and_then(headers::as_text)
    }

    /// Each queue that it left and why, also from before a retry or replay republished it.
    pub fn history(&self) -> &[Death] {
        self.journey().history()
    }

    /// How often it was replayed from the parking lot.
    pub fn replays(&self) -> u32 {
        self.journey().replays()
    }

    /// Publishes a message that follows from this one, and gives its id once a queue has it.
    ///
    /// Unless it has its own, it gets this message's trace and correlation id, or else this
    /// message's id as its correlation id. Each attempt that gets this far publishes it again.
    pub async fn follow_up(&self, envelope: Envelope) -> Result<String, SendError> {
        (self.0.source.outbox.0)(envelope.following(self.properties())).await
    }

    /// As [`follow_up`](Self::follow_up), for a value as JSON.
    pub async fn follow_up_json(
        &self,
        exchange: &str,
        routing_key: &str,
        body: &(impl Serialize + ?Sized),
    ) -> Result<String, SendError> {
        self.follow_up(Envelope::json(exchange, routing_key, body))
            .await
    }

    /// Whether it has just waited for a retry or a deferral.
    #[doc(hidden)]
    pub fn has_waited(&self) -> bool {
        self.0.has_waited_in_place || self.journey().is_from_rung()
    }

    pub(crate) fn order_key(&self) -> Option<OrderKey> {
        self.0.order_key
    }

    /// Reads its key again, from a body that is kept aside.
    pub(crate) async fn with_key_from(mut self, body: &Body) -> io::Result<Self> {
        if let Some(by @ OrderBy::Json(_)) = &self.0.source.order_by {
            let key = by.key(self.routing_key(), None, &body.peek().await?);
            Arc::make_mut(&mut self.0).order_key = key;
        }
        Ok(self)
    }

    pub(crate) fn after_wait(&self, failure: Option<&Failure>, deferred: Option<Duration>) -> Self {
        let mut parts = Parts {
            has_waited_in_place: true,
            ..Parts::clone(&self.0)
        };
        parts
            .journey
            .wait_in_place(failure, deferred, SystemTime::now());
        Self(Arc::new(parts))
    }

    /// The header of this name, if it has the form of one.
    pub(crate) fn traceparent(&self) -> Option<&str> {
        let is_digit = |byte: u8| byte == b'-' || byte.is_ascii_hexdigit();
        self.header_text("traceparent")
            .filter(|text| text.len() == 55 && text.bytes().all(is_digit))
    }

    pub(crate) fn with_body(self, body: Vec<u8>) -> Self {
        Self(Arc::new(Parts {
            body: Arc::new(body),
            ..Arc::unwrap_or_clone(self.0)
        }))
    }

    pub(crate) fn headers(&self) -> Option<&FieldTable> {
        self.0.properties.headers().as_ref()
    }

    pub(crate) fn journey(&self) -> &Journey {
        &self.0.journey
    }

    pub(crate) fn shared_body(&self) -> Arc<Vec<u8>> {
        self.0.body.clone()
    }

    pub(crate) fn delivery_tag(&self) -> u64 {
        self.0.delivery_tag
    }

    pub(crate) fn is_redelivered(&self) -> bool {
        self.0.is_redelivered
    }

    /// How often a quorum queue says that it has been delivered before.
    pub(crate) fn delivery_count(&self) -> Option<u64> {
        headers::count(self.headers()?, "x-delivery-count")
    }

    /// How often it went back to the queue without that counting toward the delivery limit, as
    /// after a consumer timeout from 4.3 on.
    pub(crate) fn uncounted_returns(&self) -> u64 {
        let counted = self.delivery_count().unwrap_or(0);
        self.acquired_count()
            .map_or(0, |all| all.saturating_sub(counted))
    }

    /// On a first delivery the header can only be a publisher's.
    fn acquired_count(&self) -> Option<u64> {
        let is_brokers =
            self.is_redelivered() && self.0.source.has_acquired_count.load(Ordering::Relaxed);
        headers::count(self.headers()?, "x-acquired-count").filter(|_| is_brokers)
    }

    /// Whether a consumer may have died while holding it.
    ///
    /// From 4.0 to 4.2 each lap of the ladder also marks a message as redelivered, and raises its
    /// count by one. A return restarts that count, so anything but exactly the laps shows one.
    /// 4.3 counts no nack, and has a count of its own for returns.
    pub(crate) fn may_have_crashed(&self) -> bool {
        if self.acquired_count().is_some() {
            return true;
        }
        let rejections = self
            .journey()
            .deaths()
            .iter()
            .filter(|death| death.reason == DeathReason::Rejected);
        let laps = rejections.fold(0u64, |laps, death| laps.saturating_add(death.count));
        self.is_redelivered() && (laps == 0 || self.delivery_count() != Some(laps))
    }
}

/// Leaves out the body and the headers, so that logging a message leaks neither.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("queue", &self.queue())
            .field("id", &self.id())
            .field("attempt", &self.attempt())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Action, Queue, RetryPolicy, handler,
        testing::{TestMessage, accept_all},
    };

    #[test]
    fn returns_are_told_from_laps_on_every_version() {
        let after_one_lap = |is_redelivered, counts: &[(&str, i64)]| {
            let (mut death, mut table) = (FieldTable::default(), FieldTable::default());
            death.insert("queue".into(), AMQPValue::LongString("orders".into()));
            death.insert("reason".into(), AMQPValue::LongString("rejected".into()));
            death.insert("count".into(), AMQPValue::LongLongInt(1));
            table.insert(
                "x-death".into(),
                AMQPValue::FieldArray(vec![AMQPValue::FieldTable(death)].into()),
            );
            for &(name, count) in counts {
                table.insert(name.into(), AMQPValue::LongLongInt(count));
            }
            let mut delivery = Delivery::mock(1, "".into(), "".into(), is_redelivered, Vec::new());
            delivery.properties = BasicProperties::default().with_headers(table);
            let source = Queue::new("orders", RetryPolicy::none()).source(accept_all());
            let message = Message::new(&source, delivery);
            (message.may_have_crashed(), message.uncounted_returns())
        };
        let (counted, acquired) = ("x-delivery-count", "x-acquired-count");
        assert_eq!(after_one_lap(true, &[(counted, 1)]), (false, 0));
        assert_eq!(after_one_lap(true, &[(counted, 2)]), (true, 0));
        assert_eq!(
            after_one_lap(true, &[(counted, 1), (acquired, 1)]),
            (true, 0)
        );
        assert_eq!(
            after_one_lap(true, &[(counted, 1), (acquired, 4)]),
            (true, 3)
        );
        assert_eq!(after_one_lap(false, &[(acquired, 99)]), (false, 0));
    }

    #[tokio::test]
    async fn the_last_attempt_is_the_one_whose_failure_parks() {
        let one_rung = RetryPolicy::new([Duration::from_secs(5)]).unwrap();
        let repeating = one_rung.clone().with_attempts(4).unwrap();
        for (policy, last) in [(RetryPolicy::none(), 1), (one_rung, 2), (repeating, 4)] {
            let queue = Queue::new("orders", policy);
            for attempt in 1..=last {
                let message = TestMessage::new("").attempt(attempt);
                assert_eq!(
                    message.clone().build(&queue).is_last_attempt(),
                    attempt == last
                );
                let action = message.run(&queue, handler(|_| async { Err("no".into()) }));
                assert_eq!(matches!(action.await, Action::Park(_)), attempt == last);
            }
        }
    }
}
