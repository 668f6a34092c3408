//! Says whether a nack is known to reach the ladder. The broker drops a rejected message that has
//! no way there without a word, so in every other case the consumer publishes a copy.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use rehop_broker::{Broker, Connection};
use rehop_core::Safety;
use tokio::{sync::Mutex, time::Instant};

use crate::{
    Queue,
    attachment::{self, Attachment},
    obstacle::Obstacle,
    preflight::{self, Presence},
    queue::Ladder,
};

/// How long a look holds, unless a nack on its word could be lost.
const FRESH: Duration = Duration::from_secs(2);
/// How long one holds that will hardly change, and that the broker logs as an error.
const SETTLED: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct NackGuard {
    broker: Broker,
    scope: Scope,
    last: Mutex<Option<Look>>,
}

/// The deliveries that a guard is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// A subscription ends with its queue, so its queue's arguments are read once.
    Subscription,
    /// The layer cannot tell when its queue is replaced, so a look vouches only for earlier deliveries.
    Layer,
    /// The broker has cancelled their subscription, so no nack is safe.
    Cancelled,
}

#[derive(Debug)]
struct Look {
    started: Instant,
    expires: Instant,
    /// What the queue's arguments said, and when they were asked for.
    attachment: Option<(Attachment, Instant)>,
    verdict: Safety<Obstacle>,
    /// Open for a moment more, where each nack needs a look of its own.
    connection: Weak<Connection>,
}

impl NackGuard {
    pub(crate) fn new(broker: &Broker, scope: Scope) -> Arc<Self> {
        Arc::new(Self {
            broker: broker.clone(),
            scope,
            last: Mutex::new(None),
        })
    }

    /// Whether to nack a message that had been delivered by `received`.
    pub(crate) async fn check(&self, queue: &Queue, received: Instant) -> Safety<Obstacle> {
        if self.scope == Scope::Cancelled {
            return Safety::Unsafe(Obstacle::Gone);
        }
        if matches!(queue.ladder, Ladder::HandWritten(_)) {
            return Safety::Unknown(Obstacle::HandWritten);
        }
        let asked = Instant::now();
        let mut last = self.last.lock().await;
        let mut attachment = None;
        if let Some(look) = &*last {
            let is_current = asked < look.expires;
            attachment = look
                .attachment
                .clone()
                .filter(|_| is_current || self.scope == Scope::Subscription);
            match &attachment {
                _ if !is_current => {}
                _ if !look.verdict.is_verified() => return look.verdict.clone(),
                Some((_, read)) if self.scope == Scope::Layer && *read < received => {
                    return Safety::Unknown(Obstacle::Stale);
                }
                // Failures that waited for this turn share the look that it takes.
                Some((Attachment::AtMostOnce, _)) if look.started < asked => {}
                _ => return Safety::Verified,
            }
        }
        let open = last.as_ref().and_then(|look| look.connection.upgrade());
        // Boxed, since every move's task would otherwise be as large as a connect.
        let look = Box::pin(self.look(queue, open, attachment)).await;
        last.insert(look).verdict.clone()
    }

    /// On a connection of its own, since a channel too many closes the one that it is opened on.
    async fn look(
        &self,
        queue: &Queue,
        open: Option<Arc<Connection>>,
        mut attachment: Option<(Attachment, Instant)>,
    ) -> Look {
        let started = Instant::now();
        let is_new = open.is_none();
        let name = format!("rehop checks {}", queue.name);
        let connection = match open {
            None => self.broker.connect(&name).await.ok().map(Arc::new),
            open => open,
        };
        let mut verdict = Safety::Unknown(Obstacle::NoAnswer);
        if let Some(connection) = &connection {
            if attachment.is_none() {
                let read = match queue.ladder {
                    Ladder::ByArguments => attachment::read(connection, queue.names()).await.ok(),
                    _ => Some(Attachment::Unknown(Obstacle::ByPolicy)),
                };
                attachment = read.map(|read| (read, started));
            }
            if let Some((attachment, _)) = &attachment {
                verdict = inspect(connection, queue, attachment)
                    .await
                    .unwrap_or(verdict);
            }
        }
        let holds_for = match verdict {
            Safety::Unknown(Obstacle::Hidden(_)) => SETTLED,
            Safety::Unknown(Obstacle::MayNotDeclare) if self.scope == Scope::Layer => SETTLED,
            _ => FRESH,
        };
        let mut kept = Weak::new();
        match connection {
            Some(connection) if !is_new => kept = Arc::downgrade(&connection),
            Some(connection)
                if verdict.is_verified()
                    && matches!(attachment, Some((Attachment::AtMostOnce, _))) =>
            {
                kept = Arc::downgrade(&connection);
                tokio::spawn(close_later(connection));
            }
            Some(connection) => connection.close().await,
            None => {}
        }
        Look {
            started,
            expires: Instant::now() + holds_for,
            attachment,
            verdict,
            connection: kept,
        }
    }
}

/// Under a limit on connections, the one that parks may need its place.
async fn close_later(connection: Arc<Connection>) {
    tokio::time::sleep(FRESH).await;
    // A look that is still using it closes it by dropping it.
    if let Some(connection) = Arc::into_inner(connection) {
        connection.close().await;
    }
}

/// Looks for the way back from the rungs, and if a nack is in question, for all the rest.
async fn inspect(
    connection: &Connection,
    queue: &Queue,
    attachment: &Attachment,
) -> Result<Safety<Obstacle>, lapin::Error> {
    let way_back = queue.names().return_exchange();
    let mut needs = preflight::needs(queue);
    needs.retain(|needed| match attachment {
        // A missing rung's messages take another, or are parked.
        Attachment::AtLeastOnce => !needed.is_rung(),
        Attachment::AtMostOnce => true,
        _ => needed.name == way_back,
    });
    needs.sort_by_key(|needed| needed.name != way_back);
    let found = preflight::look_for_all(connection, &needs).await?;
    let each = needs
        .into_iter()
        .zip(found)
        .map(|(needed, presence)| match presence {
            Presence::Present => Safety::Verified,
            Presence::Hidden => Safety::Unknown(Obstacle::Hidden(needed.name)),
            _ if needed.name == way_back => Safety::Unsafe(Obstacle::NoWayBack(needed.name)),
            _ => Safety::Unsafe(Obstacle::Missing(needed.role, needed.name)),
        });
    let objects: Safety<_> = each.collect();
    Ok(match attachment {
        Attachment::AtMostOnce if objects.is_verified() => {
            attachment::verify_alternates(connection, queue.names()).await?
        }
        Attachment::AtLeastOnce | Attachment::AtMostOnce => objects,
        Attachment::Detached => objects.and(Safety::Unsafe(Obstacle::Detached)),
        Attachment::Unknown(why) => objects.and(Safety::Unknown(why.clone())),
    })
}
