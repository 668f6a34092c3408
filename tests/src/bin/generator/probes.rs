//! Where each route leads, found by sending a message along it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::future::join_all;
use rehop_tests::{PATIENCE, Vhost};

use crate::fault::{Fault, Kind};
use crate::file::TIGHT_LIMIT;
use crate::ledger::Home;
use crate::message::{Fate, Message, Route, id_in};
use crate::reader::Reader;
use crate::traffic::Sender;
use crate::{NEIGHBOUR, QUEUE};

/// The queues that routes lead to.
pub(crate) const TARGETS: [&str; 2] = [QUEUE, NEIGHBOUR];

/// For each route, the queues that it leads to.
pub(crate) struct Routing(pub(crate) Vec<BTreeSet<Home>>);

impl Routing {
    /// `round` tells these probes from earlier ones, which an exchange may deliver again.
    pub(crate) async fn probe(
        round: &str,
        routes: &[Route],
        vhost: &Vhost,
        reader: &mut Reader,
    ) -> Result<Self> {
        let sender = Sender::new(vhost);
        let probe =
            |name: &str, route| Message::plain(format!("{round}-{name}"), Fate::Good, route);
        let numbered = routes.iter().enumerate();
        let probes = Vec::from_iter(numbered.map(|(n, route)| probe(&n.to_string(), route)));
        for few in probes.chunks(TIGHT_LIMIT / 2) {
            join_all(few.iter().map(|probe| sender.send(probe, false))).await;
        }
        // A queue has given all its probes once it gives the message that was sent after them.
        let mut open = 0;
        for route in &TARGETS.map(|queue| Route::new("", queue)) {
            let last = Message::plain(format!("{round}-last"), Fate::Good, route);
            open += usize::from(sender.send(&last, true).await);
        }
        let mut homes = vec![BTreeSet::new(); routes.len()];
        while open > 0 {
            let next = reader.next(PATIENCE).await?;
            let (queue, delivery) = next.context("a probe did not arrive")?;
            let id = id_in(&delivery.data);
            if let Some(number) = probes.iter().position(|probe| probe.id == id) {
                homes[number].insert(Home::of(&queue));
            } else if id == format!("{round}-last") {
                open -= 1;
            }
        }
        Ok(Self(homes))
    }

    pub(crate) fn changes(&self, after: &Self, routes: &[Route]) -> Vec<Fault> {
        let pairs = routes.iter().zip(self.0.iter().zip(&after.0));
        let changed = pairs.filter(|(_, (before, after))| before != after);
        let fault = |(route, (before, after))| {
            Kind::Routing.because(format!(
                "{route:?} led to {before:?}, and leads to {after:?}"
            ))
        };
        changed.map(fault).collect()
    }
}
