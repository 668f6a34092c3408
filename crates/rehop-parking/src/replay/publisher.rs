//! The way out to the work queues, and the way back for receipts.

use std::collections::{BTreeMap, VecDeque};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use lapin::Consumer;
use rehop_broker::{Chain, Copied, Outgoing, PublishError, Publisher, admin::Lock};
use rehop_core::{Names, Receipt};

use crate::{
    Error,
    access::{Load, LotSession, PublishTarget, Role, fitted},
    error::Result,
};

/// A message's index comes back only with the confirm of its copy.
pub(super) type Confirm = Result<Copied<usize>, PublishError>;

pub(super) struct ReplayPublisher {
    publisher: Publisher,
    targets: BTreeMap<String, PublishTarget>,
    /// Each with its message's index.
    in_flight: VecDeque<(usize, BoxFuture<'static, Confirm>)>,
    receipts: Option<Consumer>,
}

pub(super) enum News {
    Confirm(usize, Confirm),
    Receipt(Option<Receipt>),
}

impl ReplayPublisher {
    pub(super) fn new(session: &LotSession) -> Self {
        Self {
            publisher: Publisher::new(session.lot.broker.clone(), "rehop replay"),
            targets: BTreeMap::new(),
            in_flight: VecDeque::new(),
            receipts: None,
        }
    }

    /// Prepares the way to each queue, and returns what the user should know about that.
    pub(super) async fn open(
        &mut self,
        session: &mut LotSession,
        queues: BTreeMap<String, Load>,
        replay_id: &str,
    ) -> Result<Vec<String>> {
        let mut notices = Vec::new();
        for (queue, load) in queues {
            if session.counts(&queue).await?.is_none() {
                notices.push(super::rehearsal::missing(&queue));
                continue;
            }
            let target = open_target(session, &queue).await?;
            if let PublishTarget::Default { denied, .. } = &target {
                notices.push(format!(
                    "the routing key becomes {queue:?}, since this user may not declare and bind \
                     exchange {denied:?}; the original is in the header rehop-routing-key"
                ));
            }
            let checked = session.check_destination(&queue, Role::WorkQueue, &target, load);
            let checked = checked.await;
            // Also one that is refused must be closed.
            self.targets.insert(queue, target);
            notices.extend(checked?);
        }
        if !session.has_channel_to_spare() {
            notices.push("outcomes can only be inferred: no channel is left for receipts".into());
            return Ok(notices);
        }
        match self.listen(session, replay_id).await {
            Ok(receipts) => self.receipts = Some(receipts),
            Err(error) => notices.push(format!("outcomes can only be inferred: {}", Chain(&error))),
        }
        Ok(notices)
    }

    pub(super) fn queues(&self) -> impl Iterator<Item = &String> {
        self.targets.keys()
    }

    pub(super) fn is_listening(&self) -> bool {
        self.receipts.is_some()
    }

    /// The way to one of its [`queues`](Self::queues).
    pub(super) fn target(&self, queue: &str) -> &PublishTarget {
        &self.targets[queue]
    }

    pub(super) async fn send(&mut self, index: usize, copy: Outgoing) {
        let confirm = self.publisher.copy(index, copy).await.boxed();
        self.in_flight.push_back((index, confirm));
    }

    /// The next confirm, in the order of sending, or the next receipt. It may be cancelled.
    pub(super) async fn news(&mut self) -> News {
        std::future::poll_fn(|cx| {
            use std::task::Poll::{Pending, Ready};
            if let Some(&mut (index, ref mut flight)) = self.in_flight.front_mut()
                && let Ready(confirm) = flight.poll_unpin(cx)
            {
                self.in_flight.pop_front();
                return Ready(News::Confirm(index, confirm));
            }
            match self.receipts.as_mut().map(|it| it.poll_next_unpin(cx)) {
                Some(Ready(Some(Ok(delivery)))) => {
                    let headers = delivery.properties.headers().as_ref();
                    Ready(News::Receipt(headers.and_then(Receipt::read)))
                }
                Some(Ready(_)) => {
                    self.receipts = None;
                    Pending
                }
                _ => Pending,
            }
        })
        .await
    }

    pub(super) async fn close(&mut self, session: &mut LotSession) {
        self.publisher.close().await;
        for target in self.targets.values() {
            target.close(session).await;
        }
    }

    async fn listen(&mut self, session: &LotSession, replay_id: &str) -> Result<Consumer> {
        let name = fitted(&format!("{}.replay.{replay_id}", session.queue()));
        let queue = Lock::new(name.as_str(), "a replay".to_owned());
        let exchanges: Vec<_> = (self.queues())
            .map(|queue| fitted(&Names::of(queue).receipt_exchange()).into())
            .collect();
        Ok(session.admin.listen(&queue, &exchanges, replay_id).await?)
    }
}

async fn open_target(session: &mut LotSession, queue: &str) -> Result<PublishTarget> {
    if let Some(names) = session.lot.lot.names() {
        return Ok(PublishTarget::Ladder(names.return_exchange()));
    }
    let exchange = format!("{}.replay.{queue}", session.queue());
    let target = PublishTarget::open(session, queue, &exchange).await?;
    match target {
        PublishTarget::Default { queue, denied }
            if !session.dead_letters_by_any_key(&queue).await =>
        {
            Err(Error::KeyWouldChange {
                queue,
                exchange: denied,
            })
        }
        target => Ok(target),
    }
}
