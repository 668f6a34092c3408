//! Feeds a migration's machine its events, and carries out its commands.

use std::collections::BTreeMap;

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use lapin::{Acker, message::Delivery};
use rehop_broker::{Chain, Copied, Outgoing, PublishError, Publisher, Retry};
use rehop_core::MAX_NAME_BYTES;
use tokio::time::{Instant, sleep};

use super::{
    Checked,
    copy::{Copier, property_bytes},
    machine::{Answer, Command, Damage, Event, Machine, MoverEvent, Outcome, Request},
    requests::Requests,
};
use crate::{
    ApplyProgress, ProvisionError, Result,
    execute::{
        Context,
        consumers::{Arrivals, CONSUMERS_PER_CHANNEL, Deliveries, Priority, QueueConsumers},
    },
    plan::Migration,
    session::AdminSession,
};

type Confirm = Result<Copied<Acker>, PublishError>;

struct Driver<'a> {
    requests: &'a Requests<'a>,
    copier: &'a Copier<'a>,
    publisher: &'a Publisher,
    /// Taken and not yet sent, each with its copy.
    waiting: BTreeMap<u64, (Delivery, Outgoing)>,
    copying: FuturesUnordered<BoxFuture<'a, (u64, Confirm)>>,
    /// The only ones that can be acked.
    copied: BTreeMap<u64, Copied<Acker>>,
    /// What the mover's other commands will come to.
    moving: FuturesUnordered<BoxFuture<'a, MoverEvent>>,
    /// The answer to the one request, and the signal to stop.
    asking: FuturesUnordered<BoxFuture<'a, Event>>,
}

pub(super) async fn run(
    context: Context<'_>,
    migration: &Migration,
    checked: &Checked,
) -> Result<(Outcome, Damage)> {
    let (broker, holding) = (context.session.broker(), migration.holding_name.clone());
    // Large messages pause the reading of their connection, so they get one of their own.
    let mut source = AdminSession::open(broker, "rehop migration").await?;
    keep_scans_out(context, migration, &mut source).await?;
    let publisher = Publisher::new(broker.clone(), "rehop migration");
    let (consumers, deliveries) = QueueConsumers::new(&source, 1, Priority::First, 1);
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
            former: migration.former.as_ref(),
            counts_for: migration.counts_for.as_deref(),
            drops_expired: migration.is_consumed && migration.counts_for.is_none(),
        },
        publisher: &publisher,
        waiting: BTreeMap::new(),
        copying: FuturesUnordered::new(),
        copied: BTreeMap::new(),
        moving: FuturesUnordered::new(),
        asking: FuturesUnordered::new(),
    };
    let machine = Machine::new(migration, &holding, checked.windows);
    let ended = arrivals.during(held, driver.run(machine, deliveries)).await;
    futures::join!(source.admin.unlock_and_close(), publisher.close());
    Ok(ended)
}

/// A scan or a replay would see half a parking lot.
async fn keep_scans_out(
    context: Context<'_>,
    migration: &Migration,
    source: &mut AdminSession,
) -> Result<()> {
    let name = format!("{}.lock", migration.queue);
    if !migration.is_parking_lot || name.len() > MAX_NAME_BYTES {
        return Ok(());
    }
    let locking = source.lock(
        &name,
        context.lock_timeout,
        context.management,
        context.listener,
    );
    tokio::select! {
        lock = locking => lock.map(drop),
        stopped = context.until_stopped() => Err(stopped),
    }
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
                    Some((id, copied)) = self.copying.next() => {
                        break Event::Mover(self.land(id, copied));
                    }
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
        let may_be_rewritten = self.requests.source.connection().has_changed_a_message();
        let copy = self.copier.copy(&mut delivery);
        let mut bytes = copy.body.len();
        if self.requests.migration.counts_properties {
            bytes += property_bytes(&copy);
        }
        let described = self
            .copier
            .describe(id, bytes as u64, &delivery, may_be_rewritten);
        self.waiting.insert(id, (delivery, copy));
        MoverEvent::Delivered(described)
    }

    fn land(&mut self, id: u64, copied: Confirm) -> MoverEvent {
        match copied {
            Ok(copied) => {
                self.copied.insert(id, copied);
                MoverEvent::Confirmed(id)
            }
            Err(error) if error.is_about_the_message() => {
                let reason = format!("{}; let a consumer take it first", Chain(&error));
                MoverEvent::Unsendable(id, reason)
            }
            Err(error) => MoverEvent::Failed(ProvisionError::Move(error)),
        }
    }

    async fn carry_out(&mut self, command: Command, from: &str) {
        let (requests, copier, publisher) = (self.requests, self.copier, self.publisher);
        let queue = &requests.migration.queue;
        let report = |progress: ApplyProgress<'_>| requests.context.listener.report(progress);
        match command {
            Command::Ask(delay, request) => {
                if request == Request::Close {
                    self.moving.clear();
                    self.waiting.clear();
                    self.copying.clear();
                    self.copied.clear();
                }
                let answering = sleep(delay).then(move |()| requests.answer(request));
                self.asking.push(answering.map(Event::Answered).boxed());
            }
            Command::Publish(id) => {
                if let Some((delivery, copy)) = self.waiting.remove(&id) {
                    let mut original = Some(delivery.properties);
                    let plain = move |copy: &Outgoing| Some(copier.plain(copy, &original.take()?));
                    // Put in line here, so that the copies keep their order.
                    let (acker, retry) = (delivery.acker, Retry::WhileFull);
                    let copying = publisher.copy_with_retries(acker, copy, retry, plain, |_| ());
                    let copying = copying.await.map(move |copied| (id, copied));
                    self.copying.push(copying.boxed());
                }
            }
            Command::Ack(id) => {
                if let Some(acker) = self.copied.remove(&id).map(Copied::into_original) {
                    let acking = async move { acker.ack(Default::default()).await };
                    let acked =
                        |it: lapin::Result<_>| it.map_or_else(disconnected, |_| MoverEvent::Acked);
                    self.moving.push(acking.map(acked).boxed());
                }
            }
            Command::Leave(id) => drop(self.waiting.remove(&id)),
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

fn disconnected(source: lapin::Error) -> MoverEvent {
    let action = "move messages".to_owned();
    MoverEvent::Failed(ProvisionError::Disconnected { action, source })
}
