//! The route that a message had before a wait queue, a shovel or a federated queue sent it on
//! through the default exchange.

use amq_protocol_types::FieldTable;

use crate::{Death, DeathReason, Route, headers};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct BeforeDetour {
    pub(crate) route: Route,
    /// The queue whose entry in `x-death` gives the route, if one does.
    pub(crate) left_queue: Option<String>,
}

impl BeforeDetour {
    /// `earlier` are the entries that a copy of rehop's has kept; `None` if it is no such copy.
    pub(crate) fn read(
        queue: &str,
        table: &FieldTable,
        deaths: &[Death],
        earlier: Option<&[Death]>,
    ) -> Option<Self> {
        // Any later wait is a retry, whose route is not the publisher's.
        let first = headers::text(table, "x-first-death-queue").filter(|first| *first != queue);
        let was_moved = table.contains_key(headers::SHOVELLED);
        let is_detour = |death: &&Death| {
            first == Some(&death.queue) && (was_moved || death.reason == DeathReason::Expired)
        };
        let death = match earlier {
            Some(earlier) => earlier.iter().find(|death| death.exchange.is_some()),
            None => deaths.iter().find(is_detour),
        };
        let by_death = death.and_then(|death| {
            Some(Self {
                route: (death.route()).filter(|route| route.routing_key != death.queue)?,
                left_queue: Some(death.queue.clone()),
            })
        });
        by_death.or_else(|| {
            let route = before_federation(table).filter(|route| !route.is_straight_to(queue));
            Some(Self {
                route: route.or_else(|| before_shovel(table))?,
                left_queue: None,
            })
        })
    }
}

fn before_federation(table: &FieldTable) -> Option<Route> {
    headers::tables(table, headers::RECEIVED_FROM).next()?;
    Route::checked(
        headers::text(table, "x-original-exchange")?,
        headers::text(table, "x-original-routing-key")?,
    )
}

/// A shovel records only the key that it is bound with, which is the message's unless it is a pattern.
fn before_shovel(table: &FieldTable) -> Option<Route> {
    let first = headers::tables(table, headers::SHOVELLED).last()?;
    let key = headers::text(first, "src-exchange-key").filter(|key| !key.contains(['*', '#']))?;
    Route::checked(headers::text(first, "src-exchange")?, key)
}
