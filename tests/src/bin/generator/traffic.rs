//! Publishing with confirms, into the ledger.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::join_all;
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::{Channel, Confirmation};
use rehop_tests::{Vhost, within};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::QUEUE;
use crate::file::TIGHT_LIMIT;
use crate::ledger::{Home, Ledger};
use crate::message::{Fate, Message, Route};
use crate::scenario::{Change, OperatorPolicy, Scenario};

const PAUSE: Duration = Duration::from_millis(40);
const CONFIRM_PATIENCE: Duration = Duration::from_secs(10);

/// A route, and the queues that it leads to.
#[derive(Clone)]
pub(crate) struct Inflow {
    pub(crate) route: Route,
    pub(crate) homes: BTreeSet<Home>,
    /// It leads through a wait queue.
    pub(crate) waits: bool,
}

/// A channel in confirm mode, opened again after an error. It has its own connection, which the
/// broker may close over a queue that is being deleted.
pub(crate) struct Sender<'a> {
    vhost: &'a Vhost,
    channel: Mutex<Option<Channel>>,
}

impl<'a> Sender<'a> {
    pub(crate) fn new(vhost: &'a Vhost) -> Self {
        Self {
            vhost,
            channel: Mutex::default(),
        }
    }

    async fn channel(&self) -> Channel {
        let mut slot = self.channel.lock().await;
        if let Some(channel) = slot.as_ref().filter(|c| c.status().connected()) {
            return channel.clone();
        }
        slot.insert(self.vhost.channel().await).clone()
    }

    /// Whether the broker confirmed the message. A mandatory one must be the only one in flight.
    pub(crate) async fn send(&self, message: &Message, mandatory: bool) -> bool {
        let channel = self.channel().await;
        let options = BasicPublishOptions {
            mandatory,
            ..Default::default()
        };
        let Route { exchange, key, .. } = &message.route;
        let (exchange, key) = (exchange.as_str().into(), key.as_str().into());
        let properties = message.properties.clone();
        let sending = channel.basic_publish(exchange, key, options, &message.body, properties);
        let answer = timeout(CONFIRM_PATIENCE, async { sending.await?.await }).await;
        if answer.is_err() {
            self.channel.lock().await.take();
        }
        matches!(answer, Ok(Ok(Confirmation::Ack(None))))
    }

    /// The ready messages of a queue, or none where it does not exist.
    async fn depth(&self, queue: &str) -> usize {
        let passive = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let channel = self.channel().await;
        let found = channel.queue_declare(queue.into(), passive, Default::default());
        let found = within("a queue's depth", found).await;
        found.map_or(0, |queue| queue.message_count() as usize)
    }
}

pub(crate) struct Traffic<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) vhost: &'a Vhost,
    pub(crate) ledger: RefCell<Ledger>,
    pub(crate) inflows: Vec<Inflow>,
    /// The user that the connection logged in as.
    pub(crate) user: String,
    pub(crate) rng: RefCell<Rng>,
    pub(crate) start: Instant,
    pub(crate) migrating: Cell<bool>,
}

impl Traffic<'_> {
    /// Publishes the backlog.
    pub(crate) async fn fill(&self) {
        let sender = Sender::new(self.vhost);
        join_all((0..self.scenario.backlog).map(|_| self.send_any(&sender))).await;
    }

    /// Publishes to a queue by name, and gives the number that it confirmed.
    pub(crate) async fn fill_queue(&self, queue: &str, count: usize) -> usize {
        let sender = Sender::new(self.vhost);
        let inflow = Inflow {
            route: Route::new("", queue),
            homes: [Home::of(queue)].into(),
            waits: false,
        };
        let sending = (0..count).map(|_| self.send(&sender, &inflow, Fate::Good, false));
        let answers = join_all(sending).await;
        answers.into_iter().filter(|confirmed| *confirmed).count()
    }

    /// Publishes one message that need not find a queue.
    pub(crate) async fn offer(&self, route: Route, home: Home) {
        let inflow = Inflow {
            route,
            homes: [home].into(),
            waits: false,
        };
        let sender = Sender::new(self.vhost);
        self.send(&sender, &inflow, Fate::Good, true).await;
    }

    /// Publishes steadily, but never so that this traffic alone would overflow the queue.
    pub(crate) async fn flow(&self, stop: &CancellationToken) {
        if matches!(self.scenario.change, Change::Shrink(_)) {
            return;
        }
        let sender = Sender::new(self.vhost);
        while !stop.is_cancelled() {
            if !self.scenario.queue.is_tight() || sender.depth(QUEUE).await < TIGHT_LIMIT / 2 {
                self.send_any(&sender).await;
            }
            sleep(PAUSE).await;
        }
    }

    async fn send_any(&self, sender: &Sender<'_>) -> bool {
        let inflow = &self.inflows[self.rng.borrow_mut().usize(..self.inflows.len())];
        let fate = match self.rng.borrow_mut().u8(..10) {
            0 | 1 => Fate::Flaky,
            2 => Fate::Failing,
            3 => Fate::Invalid,
            _ => Fate::Good,
        };
        // Not mandatory: a message that finds its binding gone is confirmed, and lost.
        self.send(sender, inflow, fate, false).await
    }

    async fn send(
        &self,
        sender: &Sender<'_>,
        inflow: &Inflow,
        fate: Fate,
        mandatory: bool,
    ) -> bool {
        let scenario = self.scenario;
        let id = self.ledger.borrow().next_id();
        let user = scenario.user_ids.then_some(self.user.as_str());
        let message = Message::plain(id, fate, &inflow.route);
        let message = message.awkward(&mut self.rng.borrow_mut(), user);
        let retried =
            fate != Fate::Good && (scenario.consumer.is_some() || scenario.queue.has_ladder());
        let expires = scenario.operator_policy == Some(OperatorPolicy::ShortTtl);
        let in_motion = self.migrating.get() || inflow.waits || retried || expires;
        let homes = inflow.homes.clone();
        (self.ledger.borrow_mut()).enter(message.clone(), homes, in_motion);
        let confirmed = sender.send(&message, mandatory).await;
        if let Some(entry) = self.ledger.borrow_mut().entry(&message.id) {
            entry.confirmed = confirmed.then(|| self.start.elapsed());
            entry.in_motion |= self.migrating.get();
        }
        confirmed
    }
}
