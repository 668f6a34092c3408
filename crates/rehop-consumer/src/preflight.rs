//! Makes sure that a failed message has somewhere to go.

use std::time::Duration;

use rehop_broker::{
    Broker, Connection, RefusalKind,
    admin::{Admin, Limits},
};
use rehop_core::MAX_NAME_BYTES;

use crate::{Error, Queue, queue::Ladder};

/// For a connection that does nothing else.
pub(crate) const LIMITS: Limits = Limits {
    // A queue without a leader can leave a request unanswered on a connection that is alive.
    answer_time: Duration::from_secs(30),
    kept_numbers: 0,
};

/// For one that goes on to consume.
pub(crate) const CONSUMING_LIMITS: Limits = Limits {
    kept_numbers: 1,
    ..LIMITS
};

pub(crate) struct Needed {
    pub(crate) role: &'static str,
    kind: Kind,
    pub(crate) name: String,
}

#[derive(PartialEq)]
enum Kind {
    Exchange,
    Queue,
    /// Its absence loses nothing, and is usual while a changed policy is being deployed.
    Rung,
}

/// What the broker says of a queue or an exchange.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Present,
    Missing,
    /// A classic queue whose node is down. It keeps its messages.
    Unavailable,
    /// The user may not ask. From 4.2.6 on, that takes a permission on the object.
    Hidden,
}

/// Fails if the work queue, its parking lot or an exchange between them is seen to be missing.
/// Says whether a rung is.
pub(crate) async fn check(
    connection: &Connection,
    queue: &Queue,
    vhost: &str,
) -> Result<bool, Error> {
    let needs = needs(queue);
    let found = look_with(Admin::new(connection, CONSUMING_LIMITS), &needs).await;
    let found = found.map_err(|error| Error::on_channel(&queue.name, error))?;
    let mut lacks_rung = false;
    for (needed, presence) in needs.into_iter().zip(found) {
        if matches!(presence, Presence::Present | Presence::Hidden) {
            continue;
        }
        if needed.kind != Kind::Rung {
            return Err(Error::Missing {
                role: needed.role,
                name: needed.name,
                vhost: vhost.to_owned(),
            });
        }
        tracing::warn!(
            queue = queue.name,
            rung = needed.name,
            "a rung is missing, so retries wait on the broker's first rung, or are parked if it has none; apply the same topology that this consumer has"
        );
        lacks_rung = true;
    }
    Ok(lacks_rung)
}

impl Needed {
    pub(crate) fn is_rung(&self) -> bool {
        self.kind == Kind::Rung
    }
}

/// Asks on a connection of its own. `None` where the broker does not answer.
pub(crate) async fn work_queue(broker: &Broker, queue: &Queue) -> Option<Presence> {
    let connection = broker
        .connect(&format!("rehop checks {}", queue.name))
        .await
        .ok()?;
    let found = look_for_all(&connection, &needs(queue)[..1]).await;
    connection.close().await;
    found.ok()?.pop()
}

/// One answer for each.
pub(crate) async fn look_for_all(
    connection: &Connection,
    needs: &[Needed],
) -> Result<Vec<Presence>, lapin::Error> {
    look_with(Admin::new(connection, LIMITS), needs).await
}

async fn look_with(admin: Admin, needs: &[Needed]) -> Result<Vec<Presence>, lapin::Error> {
    let mut found = Vec::new();
    for Needed { kind, name, .. } in needs {
        let exists = match kind {
            Kind::Exchange => admin.has_exchange(name).await,
            Kind::Queue | Kind::Rung => admin.depth(name).await.map(|it| it.is_some()),
        };
        found.push(match exists {
            Ok(true) => Presence::Present,
            Ok(false) => Presence::Missing,
            Err(error) if error.is(RefusalKind::NotFound) => Presence::Unavailable,
            Err(error) if error.is(RefusalKind::AccessRefused) => Presence::Hidden,
            Err(error) => return Err(error.into()),
        });
    }
    admin.leave().await?;
    Ok(found)
}

pub(crate) fn has_impossible_name(queue: &Queue) -> bool {
    queue.name.is_empty()
        || needs(queue)
            .iter()
            .any(|needed| needed.name.len() > MAX_NAME_BYTES)
}

pub(crate) fn needs(queue: &Queue) -> Vec<Needed> {
    let need = |role, kind, name| Needed { role, kind, name };
    let mut needs = vec![need("the work queue", Kind::Queue, queue.name.clone())];
    if let Ladder::HandWritten(own) = &queue.ladder {
        for (exit, exchange_role, queue_role) in [
            (&own.parking, "the parking exchange", "the parking lot"),
            (&own.retry, "the retry exchange", "the retry queue"),
        ] {
            needs.extend(
                exit.queue
                    .clone()
                    .map(|name| need(queue_role, Kind::Queue, name)),
            );
            if !exit.exchange.is_empty() {
                needs.push(need(exchange_role, Kind::Exchange, exit.exchange.clone()));
            }
        }
        return needs;
    }
    let names = queue.names();
    needs.push(need("the parking lot", Kind::Queue, names.parked_queue()));
    needs.push(need(
        "the parking exchange",
        Kind::Exchange,
        names.parking_exchange(),
    ));
    let exchanges = [
        names.dead_letter_exchange(),
        names.retry_exchange(),
        names.first_retry_exchange(),
        names.return_exchange(),
    ];
    needs.extend(exchanges.map(|name| need("the ladder's exchange", Kind::Exchange, name)));
    needs.extend(
        queue
            .decider
            .policy()
            .rungs()
            .map(|rung| need("the rung", Kind::Rung, names.rung_queue(rung))),
    );
    needs
}
