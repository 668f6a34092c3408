//! Feeds a migration's machine its events, and carries out its commands.

use std::{collections::BTreeMap, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use lapin::message::Delivery;
use rehop_broker::{Backoff, Chain, Outgoing, Pending, PublishError, Publisher};
use rehop_model::names;
use tokio::time::{Instant, sleep};

use super::{
    Checked,
    copy::{Copier, property_bytes},
    machine::{Answer, Command, Damage, Event, Machine, MoverEvent, Outcome, Request},
    requests::Requests,
};
use crate::{
    ApplyProgress, ProvisionError,
    execute::{
        Context,
        consumers::{Arrivals, CONSUMERS_PER_CHANNEL, Deliveries, Priority, QueueConsumers},
    },
    plan::Migration,
    session::AdminSession,
};

struct Driver<'a> {
    requests: &'a Requests<'a>,
    copier: &'a Copier<'a>,
    publisher: &'a Publisher,
    /// Taken, and neither acked nor left; each with its copy, until that is sent.
    messages: BTreeMap<u64, (Delivery, Option<Outgoing>)>,
    /// What the mover's commands will come to.
    moving: FuturesUnordered<BoxFuture<'a, MoverEvent>>,
    /// The answer to the one request, and the signal to stop.
    asking: FuturesUnordered<BoxFuture<'a, Event>>,
}

pub(super) async fn run(
    context: Context<'_>,
    migration: &Migration,
    checked: &Checked,
) -> Result<(Outcome, Damage), ProvisionError> {
    let (broker, holding) = (context.session.broker(), names::holding(&migration.queue));
    // Large messages pause the reading of their connection, so they get one of their own.
    let source = AdminSession::open(broker.clone(), "rehop migration").await?;
    let publisher = Publisher::new(broker.clone(), "rehop migration");
    let (consumers, deliveries) = QueueConsumers::new(&source, checked.window, Priority::First, 1);
    let channels = migration.feeders.len().div_ceil(CONSUMERS_PER_CHANNEL);
    let (holders, held) = QueueConsumers::new(context.session, u16::MAX, Priority::First, channels);
    let arrivals = Arrivals::default();
    let requests = Requests {
        context,
        migration,
        holding: &holding,
        source: &source,
        consumers,
        holders,
        arrivals: &arrivals,
        state: Default::default(),
    };
    let driver = Driver {
        requests: &requests,
        copier: &Copier {
            exchange: &holding,
            user: (!checked.may_impersonate).then(|| broker.username()),
            counts_for: migration.counts_for.as_deref(),
            drops_expired: migration.is_consumed && migration.counts_for.is_none(),
        },
        publisher: &publisher,
        messages: BTreeMap::new(),
        moving: FuturesUnordered::new(),
        asking: FuturesUnordered::new(),
    };
    let machine = Machine::new(migration, &holding, checked.window);
    let ended = arrivals.during(held, driver.run(machine, deliveries)).await;
    futures::join!(source.close(), publisher.close());
    Ok(ended)
}

impl Driver<'_> {
    async fn run(
        mut self,
        mut machine: Machine<'_>,
        mut deliveries: Deliveries,
    ) -> (Outcome, Damage) {
        let context = self.requests.context;
        let stopping = async move { context.until_stopped().await };
        self.asking.push(stopping.map(|_| Event::Stop).boxed());
        let (started, mut last_id) = (Instant::now(), 0);
        let mut event = Event::Answered(Ok(Answer::Done));
        loop {
            for command in machine.step(event, started.elapsed()) {
                match command {
                    Command::End(outcome, damage) => return (outcome, damage),
                    command => self.carry_out(command, machine.source()).await,
                }
            }
            event = loop {
                tokio::select! {
                    Some(event) = self.asking.next() => break event,
                    Some(event) = self.moving.next() => break Event::Mover(event),
                    Some((from, delivery)) = deliveries.next(), if machine.wants_delivery() => {
                        // The other queue's are left over from a transfer that has closed.
                        if *from == *machine.source() {
                            last_id += 1;
                            break Event::Mover(self.take(last_id, delivery));
                        }
                    }
                }
            };
        }
    }

    fn take(&mut self, id: u64, delivery: lapin::Result<Delivery>) -> MoverEvent {
        let mut delivery = match delivery {
            Ok(delivery) => delivery,
            Err(error) => return disconnected(error),
        };
        self.requests.message_taken();
        let may_be_rewritten = self.requests.source.has_changed_a_message();
        let copy = self.copier.copy(&mut delivery);
        let mut bytes = copy.body.len();
        if self.requests.migration.counts_properties {
            bytes += property_bytes(&copy);
        }
        let described = self
            .copier
            .describe(id, bytes as u64, &delivery, may_be_rewritten);
        self.messages.insert(id, (delivery, Some(copy)));
        MoverEvent::Delivered(described)
    }

    async fn carry_out(&mut self, command: Command, from: &str) {
        let (requests, copier, publisher) = (self.requests, self.copier, self.publisher);
        let queue = &requests.migration.queue;
        let report = |progress: ApplyProgress<'_>| requests.context.listener.report(progress);
        match command {
            Command::Ask(delay, request) => {
                if request == Request::Close {
                    self.moving.clear();
                    self.messages.clear();
                }
                let answering = sleep(delay).then(move |()| requests.answer(request));
                self.asking.push(answering.map(Event::Answered).boxed());
            }
            Command::Publish(id) => {
                if let Some((delivery, copy)) = self.messages.get_mut(&id)
                    && let Some(copy) = copy.take()
                {
                    let original = std::mem::take(&mut delivery.properties);
                    let plain = move |copy| copier.plain(copy, &original);
                    // Put in line here, so that the copies keep their order.
                    let pending = publisher.send(copy.clone()).await;
                    (self.moving).push(confirm(id, publisher, pending, copy, plain).boxed());
                }
            }
            Command::Ack(id) => {
                if let Some((Delivery { acker, .. }, _)) = self.messages.remove(&id) {
                    let acking = async move { acker.ack(Default::default()).await };
                    let acked =
                        |it: lapin::Result<_>| it.map_or_else(disconnected, |_| MoverEvent::Acked);
                    self.moving.push(acking.map(acked).boxed());
                }
            }
            Command::Leave(id) => drop(self.messages.remove(&id)),
            Command::LookAtTarget { after, with_bytes } => {
                let looking = sleep(after).then(move |()| requests.look_at_target(with_bytes));
                let looking = looking.map(|it| it.unwrap_or_else(MoverEvent::Failed));
                self.moving.push(looking.boxed());
            }
            Command::WakeAfter(delay) => {
                (self.moving).push(sleep(delay).map(|()| MoverEvent::Woken).boxed());
            }
            Command::Report(phase) => report(ApplyProgress::Migrating { queue, phase }),
            Command::Moved { moved, left } => report(ApplyProgress::Moved { from, moved, left }),
            Command::Undoing => report(ApplyProgress::Undoing { queue }),
            Command::End(..) => {}
        }
    }
}

/// `plain` gives what is sent where rehop's headers do not fit beside the message's own.
async fn confirm(
    id: u64,
    publisher: &Publisher,
    mut pending: Pending,
    mut copy: Outgoing,
    plain: impl FnOnce(Outgoing) -> Outgoing,
) -> MoverEvent {
    let mut plain = Some(plain);
    let mut pauses = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
    loop {
        match pending.patiently().await {
            Ok(()) => return MoverEvent::Confirmed(id),
            // The target is full, and its consumers may make room.
            Err(PublishError::Nacked) => sleep(pauses.next_pause()).await,
            Err(PublishError::HeadersTooLarge { .. }) if let Some(plain) = plain.take() => {
                copy = plain(copy)
            }
            Err(error) if error.is_about_the_message() => {
                let reason = format!("{}; let a consumer take it first", Chain(&error));
                return MoverEvent::Unsendable(id, reason);
            }
            Err(error) => return MoverEvent::Failed(ProvisionError::Move(error)),
        }
        pending = publisher.send(copy.clone()).await;
    }
}

fn disconnected(source: lapin::Error) -> MoverEvent {
    let action = "move messages".to_owned();
    MoverEvent::Failed(ProvisionError::Disconnected { action, source })
}
