//! The counts of one watched queue, picked from the broker's list of queues.

use std::collections::HashSet;

use rehop_broker::management::QueueInfo;
use rehop_core::{Names, Rung, duration};

use super::flow::Reading;
use crate::{
    QueueStatus, RungStatus,
    watched::{Ladder, WatchedQueue},
};

/// A scan holds all that it reads unacked, which a stranger's broker may not be sized for.
const MAX_SCANNED_MESSAGES: u64 = 100_000;
const MAX_SCANNED_BYTES: u64 = 256 << 20;

/// The queues of a vhost, in order of name.
pub(super) struct Listing(Vec<QueueInfo>);

impl Listing {
    pub(super) fn new(mut queues: Vec<QueueInfo>) -> Self {
        queues.sort_by(|a, b| a.name.cmp(&b.name));
        Self(queues)
    }

    /// The queues that have consumers, but for those on which rehop holds its lock.
    pub(super) fn consumed(&self) -> HashSet<String> {
        let consumed = self.0.iter().filter(|queue| self.has_own_consumers(queue));
        consumed.map(|queue| queue.name.clone()).collect()
    }

    fn has_own_consumers(&self, queue: &QueueInfo) -> bool {
        let lock = || self.find(&format!("{}.lock", queue.name));
        queue.consumers > Some(0) && !lock().is_some_and(|lock| lock.exclusive)
    }

    /// What the counts say against a scan of a discovered queue.
    fn scan_obstacle(&self, name: &str) -> Option<&'static str> {
        let queue = self.running(name).filter(|it| it.consumers.is_some());
        let Some(queue) = queue else {
            return Some("the broker has not said whether it has consumers");
        };
        if self.has_own_consumers(queue) {
            return Some("it has consumers of its own, from which a scan would take messages");
        }
        (queue.total > Some(MAX_SCANNED_MESSAGES) || queue.bytes > Some(MAX_SCANNED_BYTES))
            .then_some("it holds over 100,000 messages or 256 MiB, so it is read only on request")
    }

    fn starting_with(&self, prefix: &str) -> &[QueueInfo] {
        let rest = &self.0[self.0.partition_point(|queue| *queue.name < *prefix)..];
        &rest[..rest.partition_point(|queue| queue.name.starts_with(prefix))]
    }

    fn find(&self, name: &str) -> Option<&QueueInfo> {
        let at = self
            .0
            .binary_search_by(|queue| queue.name.as_str().cmp(name));
        Some(&self.0[at.ok()?])
    }

    /// A queue that is down or has no leader repeats its last counts, or gives zeros.
    fn running(&self, name: &str) -> Option<&QueueInfo> {
        let is_out = |state| matches!(state, "down" | "crashed" | "stopped" | "minority");
        self.find(name)
            .filter(|queue| !queue.state.as_deref().is_some_and(is_out))
    }

    /// A count of a queue, with all that an unfinished migration holds for it. The two are not
    /// counted at one moment, so zero then proves nothing.
    fn count(&self, name: &str, count: fn(&QueueInfo) -> Option<u64>) -> Option<u64> {
        let holding = Names::of(name).holding_queue();
        let own = || count(self.running(name)?);
        if self.find(&holding).is_none() {
            return own();
        }
        let own = self.find(name).map_or(Some(0), |_| own())?;
        Some(own + total(self.running(&holding)?)?).filter(|sum| *sum > 0)
    }
}

/// Without a listing, every count is unknown.
pub(super) fn of(
    queue: &WatchedQueue,
    listing: Option<&Listing>,
) -> (QueueStatus, Option<Reading>) {
    let lot = queue.lot();
    let running = |name: &str| listing?.running(name);
    let parked = listing.and_then(|all| all.count(lot.queue(), total));
    let mut status = QueueStatus {
        name: queue.name.clone(),
        lot: lot.queue().to_owned(),
        parked,
        retention_seconds: queue.retention.map(|time| time.as_secs().max(1)),
        discovered: queue.discovered.clone(),
        ..(queue.ladder.as_ref()).map_or_else(QueueStatus::default, |ladder| {
            of_ladder(&queue.name, ladder, listing)
        })
    };
    if let Some(listing) = listing {
        if listing.find(lot.queue()).is_none() {
            status.missing.push(lot.queue().to_owned());
        } else if let Some(found) = &mut status.discovered
            && found.not_scanned.is_none()
        {
            found.not_scanned = listing.scan_obstacle(lot.queue()).map(Into::into);
        }
    }
    let work = lot.work_queue().and_then(running);
    let reading = running(lot.queue())
        .zip(parked)
        .map(|(lot, depth)| Reading {
            depth,
            published_to_lot: lot.traffic.published.unwrap_or(0),
            acked_in_lot: lot.traffic.acked.unwrap_or(0),
            acked: work.and_then(|work| work.traffic.acked).unwrap_or(0),
        });
    (status, reading)
}

/// The counts of a work queue and its rungs.
fn of_ladder(queue: &str, ladder: &Ladder, listing: Option<&Listing>) -> QueueStatus {
    let names = Names::of(queue).with_prefix(&ladder.prefix);
    let running = |name: &str| listing?.running(name);
    let count = |name: &str, count| listing?.count(name, count);
    let prefixed = |prefix: String| listing.map(|all| all.starting_with(&prefix));

    let current = &ladder.rungs;
    let retired = (prefixed(names.retry_exchange()).into_iter().flatten())
        .filter_map(|found| names.parse_rung_queue(&found.name))
        .filter(|rung| !current.contains(rung));
    let rungs: Vec<Rung> = current.iter().copied().chain(retired).collect();
    let sources: Vec<String> = (rungs.iter().map(|rung| names.rung_queue(*rung)))
        .chain([queue.to_owned()])
        .collect();

    let work = running(queue);
    QueueStatus {
        attempts: ladder.attempts,
        missing: (sources.iter())
            .filter(|name| listing.is_some_and(|all| all.find(name).is_none()))
            .cloned()
            .collect(),
        ready: count(queue, undelivered),
        unacked: work.and_then(|work| work.unacked),
        consumers: work.and_then(|work| work.consumers),
        halted: prefixed(names.halt_sign_prefix())
            .map(|signs| signs.iter().filter(|it| it.exclusive).count() as u64),
        rungs: (rungs.iter().zip(&sources))
            .map(|(rung, name)| RungStatus {
                number: rung.number(),
                delay: duration::format(rung.delay()),
                retired: !current.contains(rung),
                waiting: count(name, total),
            })
            .collect(),
        // A missing rung is the very case in which the others' dead letters stick.
        stuck: work.and(
            (sources.iter())
                .filter(|name| listing.is_some_and(|all| all.find(name).is_some()))
                .map(|name| running(name).and_then(stuck))
                .sum(),
        ),
        ..QueueStatus::default()
    }
}

/// Messages in every state, but for dead letters, which have a count of their own.
fn total(queue: &QueueInfo) -> Option<u64> {
    let dead = queue.pending_dead_letters.unwrap_or(0);
    let total = queue.total.unwrap_or(0).saturating_sub(dead);
    Some(total.max(queue.ready? + queue.unacked? + queue.delayed.unwrap_or(0)))
}

/// A message in the broker's own delayed retry is neither ready nor unacked, and waits all the same.
fn undelivered(queue: &QueueInfo) -> Option<u64> {
    Some(total(queue)? - queue.unacked?)
}

/// Only a quorum queue holds on to a dead letter.
fn stuck(queue: &QueueInfo) -> Option<u64> {
    match queue.kind.as_deref() {
        Some("classic") => queue.ready.and(Some(0)),
        _ => queue.pending_dead_letters,
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::orders;

    pub(in crate::watch) fn listing(queues: &[(&str, Value)]) -> Listing {
        let queue = |(name, fields): &(&str, Value)| {
            let mut fields = fields.clone();
            fields["name"] = json!(name);
            (fields["durable"], fields["auto_delete"]) = (json!(true), json!(false));
            serde_json::from_value(fields).unwrap()
        };
        Listing::new(queues.iter().map(queue).collect())
    }

    pub(in crate::watch) fn holding(ready: u64, unacked: u64, stuck: u64) -> Value {
        json!({"messages_ready": ready, "messages_unacknowledged": unacked, "messages_dlx": stuck})
    }

    #[test]
    fn counts_cover_retired_rungs_and_a_lot_that_is_being_looked_at() {
        let listing = listing(&[
            ("orders", holding(1, 2, 3)),
            ("orders.retry.1.5s", holding(4, 0, 5)),
            ("orders.retry.1.9s", holding(6, 0, 7)),
            ("orders.parked", holding(8, 9, 0)),
            ("orders.halted.1f", json!({"exclusive": true})),
            ("orders.halted.events", holding(0, 0, 0)),
        ]);
        let (status, _) = of(&orders(), Some(&listing));
        let rungs: Vec<_> = status
            .rungs
            .iter()
            .map(|it| (&*it.delay, it.retired, it.waiting))
            .collect();
        assert_eq!(
            rungs,
            [
                ("5s", false, Some(4)),
                ("1m", false, None),
                ("9s", true, Some(6))
            ]
        );
        assert_eq!(
            (status.stuck, status.parked, status.halted),
            (Some(15), Some(17), Some(1))
        );
        assert_eq!(status.missing, ["orders.retry.2.1m"]);
    }

    #[test]
    fn delayed_and_migrating_messages_are_counted() {
        let mut delayed = holding(1, 2, 3);
        delayed["messages"] = json!(10);
        let mut queues = vec![
            ("orders", delayed.clone()),
            ("rehop.migrate.orders.parked", holding(20, 30, 0)),
        ];
        let (status, _) = of(&orders(), Some(&listing(&queues)));
        assert_eq!((status.ready, status.parked), (Some(5), Some(50)));
        queues.push(("orders.parked", delayed));
        assert_eq!(of(&orders(), Some(&listing(&queues))).0.parked, Some(57));
    }

    #[test]
    fn what_the_broker_does_not_count_is_unknown() {
        let mut down = holding(0, 0, 0);
        down["state"] = json!("down");
        let listing = listing(&[("orders", json!({})), ("orders.parked", down)]);
        for listing in [Some(&listing), None] {
            let (status, reading) = of(&orders(), listing);
            let counts = [
                status.ready,
                status.consumers,
                status.stuck,
                status.parked,
                status.waiting(),
            ];
            assert_eq!(counts, [None; 5]);
            assert!(reading.is_none());
        }
    }
}
