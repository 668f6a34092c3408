//! A monitor's look at many shallow lots, over one connection and with one listing for all.
//!
//! One consumer takes a whole lot under its lock, and stays until the close that hands it back.
//! Whoever gets the lock next sees that consumer, and waits for it.

use std::{collections::HashMap, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use lapin::{Channel, Consumer, message::Delivery};
use rehop_broker::{
    Connection, Refusal, RefusalKind,
    admin::{Lock, depth_on},
    management::QueueInfo,
};
use rehop_core::Names;
use rehop_model::objects::Objects;
use tokio::time::{Instant, timeout};

use super::{Purpose, facts::QueueFacts, lock, safety, signs::Sign, window};
use crate::{Lot, ParkedMessage, ParkingLot, lot::detached, message::MessageReader};

const MAX_MESSAGES: u64 = 1_000;
const MAX_BYTES: u64 = 2 << 20;
const AT_ONCE: usize = 8;
/// No look begins on a listing that is older than this.
const FRESH: Duration = Duration::from_secs(3);
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// The vhost's queues and policies.
struct Listing {
    at: Instant,
    queues: HashMap<String, QueueInfo>,
    objects: Objects,
}

impl ParkingLot {
    /// A [`watch`](Self::watch) of each of these lots, which are of one vhost. The result is `None`
    /// for a lot that is deep, in use or in any way unusual, and so needs a watch of its own.
    #[doc(hidden)]
    pub async fn watch_shallow<S: Send + 'static>(
        lots: Vec<(Self, S)>,
        visit: fn(&mut S, ParkedMessage),
    ) -> Vec<Option<(S, u64)>> {
        let count = lots.len();
        let watching = detached(async move { Ok(watch_all(lots, visit).await) });
        let mut found = watching.await.ok().flatten().unwrap_or_default();
        found.resize_with(count, || None);
        found
    }
}

async fn watch_all<S>(
    lots: Vec<(ParkingLot, S)>,
    visit: fn(&mut S, ParkedMessage),
) -> Option<Vec<Option<(S, u64)>>> {
    let (first, _) = lots.first()?;
    let (broker, api) = (first.broker.clone(), first.management.clone()?);
    let connection = &broker.connect_to_consume("rehop parked").await.ok()?;
    let (mut lots, mut found) = (lots.into_iter(), Vec::new());
    while lots.len() > 0
        && connection.is_open()
        && let Ok((queues, objects)) = api.queues_with_policies().await
    {
        let listing = &Listing {
            at: Instant::now(),
            queues: queues.into_iter().map(|it| (it.name.clone(), it)).collect(),
            objects,
        };
        let due = std::iter::from_fn(|| (listing.at.elapsed() < FRESH).then(|| lots.next())?);
        let looks = due.map(|(lot, state)| watch(connection, listing, lot, state, visit));
        found.append(&mut stream::iter(looks).buffered(AT_ONCE).collect().await);
    }
    connection.close().await;
    Some(found)
}

async fn watch<S>(
    connection: &Connection,
    listing: &Listing,
    lot: ParkingLot,
    mut state: S,
    visit: fn(&mut S, ParkedMessage),
) -> Option<(S, u64)> {
    let depth = listing.shallow_depth(&lot.lot, connection)?;
    let holder = lock::holder(&lot, Purpose::Watch);
    let lock = Lock::new(&lock::name_for(lot.lot.queue()), holder);
    let looking = async {
        let channel = connection.channel().await?;
        let taking = take(&channel, lot.lot.queue(), depth);
        let taken = match lock.hold_during(connection, &channel, taking).await {
            Err(error) if Refusal::of(&error).is_some_and(|it| it.kind == RefusalKind::Locked) => {
                return Ok(None);
            }
            taken => taken??,
        };
        channel.close(200, "done".into()).await?;
        lapin::Result::Ok(taken)
    };
    let Ok(Ok(taken)) = timeout(TIME_LIMIT, looking).await else {
        // That frees the lock, and the other lots get watches of their own.
        connection.abort();
        return None;
    };
    let (_consumer, deliveries) = taken?;
    let mut reader = MessageReader::new(&lot.lot, Some(lot.broker.vhost()));
    reader.mask = lot.known_mask;
    for delivery in deliveries {
        visit(&mut state, reader.read(delivery.into()).into_shown());
    }
    Some((state, depth.into()))
}

/// `None` unless the queue is still as it was listed. A consumer that is dropped is cancelled, so
/// the caller keeps it until the close.
async fn take(
    channel: &Channel,
    queue: &str,
    depth: u16,
) -> lapin::Result<Option<(Consumer, Vec<Delivery>)>> {
    let now = depth_on(channel, queue).await?;
    if now.ready != u64::from(depth) || now.consumers > 0 {
        return Ok(None);
    }
    let mut consumer = window::consume(channel, queue, depth, 0).await?;
    let deliveries = (&mut consumer).take(depth.into()).try_collect().await?;
    Ok(Some((consumer, deliveries)))
}

impl Listing {
    /// The depth of a shallow lot that nobody works on and that is safe to look at.
    fn shallow_depth(&self, lot: &Lot, connection: &Connection) -> Option<u16> {
        let (name, info) = (lot.queue(), self.queues.get(lot.queue())?);
        let in_use = [
            lock::name_for(name),
            Sign::Progress.name_for(name),
            Names::of(name).holding_queue(),
        ];
        let depth =
            (info.total).filter(|it| (1..=MAX_MESSAGES).contains(it) && info.ready == Some(*it))?;
        if info.bytes? > MAX_BYTES || in_use.iter().any(|it| self.queues.contains_key(it)) {
            return None;
        }
        let mut objects = Objects::default();
        (objects.queues).insert(name.to_owned(), self.objects.queues.get(name)?.clone());
        objects.policies = self.objects.policies.clone();
        objects.operator_policies = self.objects.operator_policies.clone();
        let facts = QueueFacts {
            info: info.clone(),
            objects,
            version: connection.server().version,
        };
        safety::allows_plain_look(&facts).then_some(depth.try_into().ok()?)
    }
}
