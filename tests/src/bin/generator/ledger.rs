//! Every message that was sent, and where it turned up.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use lapin::message::Delivery;

use crate::comparison::{Found, difference};
use crate::fault::{Fault, Kind};
use crate::message::{Fate, Message, id_in};
use crate::{DEAD_LETTERS, NEIGHBOUR, OLD, QUEUE};

/// How many copies the moving bindings of a migration may make of a message that is on its way.
const COPIES_IN_MOTION: usize = 4;

/// A queue, with its ladder or retry loop and its consumers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Home {
    Queue,
    Old,
    DeadLetters,
    Neighbour,
    /// One of rehop's own, where no user would look.
    Holding,
}

impl Home {
    pub(crate) fn of(queue: &str) -> Self {
        match queue {
            DEAD_LETTERS => Self::DeadLetters,
            NEIGHBOUR => Self::Neighbour,
            _ if queue.starts_with("rehop.") => Self::Holding,
            _ if queue.starts_with(OLD) || queue == crate::history::FEEDER => Self::Old,
            _ => Self::Queue,
        }
    }
}

pub(crate) struct Entry {
    pub(crate) message: Message,
    pub(crate) homes: BTreeSet<Home>,
    /// When it was confirmed, from the start of the run.
    pub(crate) confirmed: Option<Duration>,
    /// It may have passed through an exchange while a migration moved the bindings.
    pub(crate) in_motion: bool,
    pub(crate) found: Vec<Home>,
    pub(crate) altered: Option<String>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    entries: Vec<Entry>,
    by_id: HashMap<String, usize>,
    /// The queue has a ladder, or is given one.
    has_ladder: bool,
}

#[derive(Clone, Copy, Default, serde::Serialize)]
pub(crate) struct Counts {
    pub(crate) confirmed: usize,
    pub(crate) lost: usize,
    pub(crate) duplicated: usize,
}

impl Entry {
    fn copies(&self, home: Home) -> usize {
        self.found.iter().filter(|found| **found == home).count()
    }

    fn is_missing(&self) -> bool {
        self.confirmed.is_some() && self.homes.iter().any(|home| self.copies(*home) == 0)
    }

    fn most_copies(&self) -> usize {
        let copies = self.homes.iter().map(|home| self.copies(*home));
        copies.max().unwrap_or(0)
    }

    fn fault(&self, kills: usize) -> Option<Fault> {
        let confirmed = self.confirmed?;
        let stray = |home: &Home| *home != Home::Holding && !self.homes.contains(home);
        let allowed = (1 + kills) * if self.in_motion { COPIES_IN_MOTION } else { 1 };
        let kind = if self.found.iter().any(stray) {
            Kind::Misrouted
        } else if self.is_missing() && self.copies(Home::Holding) > 0 {
            Kind::Stranded
        } else if self.is_missing() {
            Kind::Lost
        } else if self.most_copies() > allowed {
            Kind::Duplicated
        } else {
            self.altered.as_ref().map(|_| Kind::Altered)?
        };
        let Message {
            id, fate, route, ..
        } = &self.message;
        Some(kind.because(format!(
            "{id} ({fate:?}), confirmed at {confirmed:.1?} by {:?} with key {:?}, for {:?}, found in {:?}. {}",
            route.exchange,
            route.key,
            self.homes,
            self.found,
            self.altered.as_deref().unwrap_or_default(),
        )))
    }
}

impl Ledger {
    pub(crate) fn new(has_ladder: bool) -> Self {
        Self {
            has_ladder,
            ..Self::default()
        }
    }

    pub(crate) fn next_id(&self) -> String {
        format!("m{}", self.entries.len())
    }

    /// Enters a message before it is sent, since a consumer may have it before the confirm comes.
    pub(crate) fn enter(&mut self, message: Message, homes: BTreeSet<Home>, in_motion: bool) {
        self.by_id.insert(message.id.clone(), self.entries.len());
        self.entries.push(Entry {
            message,
            homes,
            confirmed: None,
            in_motion,
            found: Vec::new(),
            altered: None,
        });
    }

    pub(crate) fn entry(&mut self, id: &str) -> Option<&mut Entry> {
        self.entries.get_mut(*self.by_id.get(id)?)
    }

    pub(crate) fn fate(&mut self, id: &str) -> Option<Fate> {
        Some(self.entry(id)?.message.fate)
    }

    /// Notes a success of the program that `rehop consume` runs.
    pub(crate) fn handled(&mut self, id: &str) {
        if let Some(entry) = self.entry(id) {
            entry.found.push(Home::Queue);
        }
    }

    /// Notes a message that was taken from a queue.
    pub(crate) fn found(&mut self, queue: &str, delivery: &Delivery) {
        let name = queue.trim_start_matches("rehop.migrate.");
        let found = Found {
            key: delivery.routing_key.as_str(),
            properties: &delivery.properties,
            body: &delivery.data,
            in_ladder: self.has_ladder && (name == QUEUE || name.starts_with("orders.retry.")),
        };
        if let Some(entry) = self.entry(&id_in(&delivery.data)) {
            // A shared wait queue passes a message on to the queue that its key names.
            let is_on_its_way = queue == crate::history::SHARED_WAIT;
            entry
                .found
                .push(Home::of(if is_on_its_way { found.key } else { queue }));
            if let Some(difference) = difference(&entry.message, &found, entry.in_motion) {
                entry.altered = Some(format!("In {queue}, {difference}"));
            }
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        let confirmed = || self.entries.iter().filter(|e| e.confirmed.is_some());
        Counts {
            confirmed: confirmed().count(),
            lost: confirmed().filter(|entry| entry.is_missing()).count(),
            duplicated: confirmed().filter(|entry| entry.most_copies() > 1).count(),
        }
    }

    /// One fault for each message that is not accounted for. Each kill may have copied it once.
    pub(crate) fn faults(&self, kills: usize) -> impl Iterator<Item = Fault> {
        let entries = self.entries.iter();
        entries.filter_map(move |entry| entry.fault(kills))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Route;

    fn verdict(found: &[Home], kills: usize) -> Option<Kind> {
        let entry = Entry {
            message: Message::plain("m0".into(), Fate::Good, &Route::new("events", "key")),
            homes: [Home::Queue, Home::Neighbour].into(),
            confirmed: Some(Duration::ZERO),
            in_motion: false,
            found: [&[Home::Neighbour], found].concat(),
            altered: None,
        };
        entry.fault(kills).map(|fault| fault.kind)
    }

    #[test]
    fn a_message_must_be_in_each_queue_that_its_route_leads_to_and_in_no_other() {
        assert_eq!(verdict(&[Home::Queue], 0), None);
        assert_eq!(verdict(&[], 0), Some(Kind::Lost));
        assert_eq!(verdict(&[Home::Holding], 0), Some(Kind::Stranded));
        assert_eq!(verdict(&[Home::Queue, Home::Old], 0), Some(Kind::Misrouted));
    }

    #[test]
    fn only_a_kill_may_copy_a_message_at_rest() {
        assert_eq!(verdict(&[Home::Queue; 2], 0), Some(Kind::Duplicated));
        assert_eq!(verdict(&[Home::Queue; 2], 1), None);
        assert_eq!(verdict(&[Home::Queue; 3], 1), Some(Kind::Duplicated));
    }
}
