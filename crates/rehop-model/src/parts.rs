//! Finds rehop's own ladders, delays and schedulers among objects, by their names and types.
//!
//! A definitions file or a live vhost has no topology file to say what its objects are for.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use rehop_core::{Names, Rung, duration};

use crate::{
    Role,
    lookup::{bindings_from, names_starting_with, text},
    names::TimerNames,
    objects::{ExchangeKind, ObjectName, Objects},
};

#[derive(Debug, Default)]
pub struct Parts<'a> {
    pub ladders: Vec<Ladder<'a>>,
    pub timers: Vec<Timer<'a>>,
    /// By work queue.
    prefixes: HashMap<&'a str, &'a str>,
    queues: HashMap<&'a str, Part<'a>>,
    exchanges: HashMap<&'a str, Part<'a>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Part<'a> {
    pub role: Role,
    /// The work queue, delay or scheduler.
    pub parent: &'a str,
}

#[derive(Debug)]
pub struct Ladder<'a> {
    pub queue: &'a str,
    /// What its names start with.
    pub prefix: &'a str,
    /// Those that are still draining count too.
    pub has_rungs: bool,
}

#[derive(Debug)]
pub struct Timer<'a> {
    pub name: &'a str,
    pub kind: TimerKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimerKind {
    Delay,
    Scheduler,
}

impl<'a> Parts<'a> {
    pub fn of(objects: &'a Objects) -> Self {
        let mut parts = Self::default();
        for (name, exchange) in &objects.exchanges {
            match (name.rsplit_once('.'), &exchange.kind) {
                (Some((prefix, "dlx")), ExchangeKind::Headers) => parts.add_ladder(objects, prefix),
                (Some((timer, "due")), ExchangeKind::Fanout) => parts.add_timer(objects, timer),
                _ => {}
            }
        }
        parts
    }

    pub fn queue(&self, name: &str) -> Option<Part<'a>> {
        self.queues.get(name).copied()
    }

    pub fn exchange(&self, name: &str) -> Option<Part<'a>> {
        self.exchanges.get(name).copied()
    }

    pub fn get(&self, object: &ObjectName) -> Option<Part<'a>> {
        match object {
            ObjectName::Queue(name) => self.queue(name),
            ObjectName::Exchange(name) => self.exchange(name),
            ObjectName::Policy(_) => None,
        }
    }

    /// The names around a work queue.
    pub fn names(&self, queue: &'a str) -> Names<'a> {
        Names::of(queue).with_prefix(self.prefixes.get(queue).copied().unwrap_or(queue))
    }

    pub fn queue_role(&self, name: &str) -> Role {
        self.queue(name).map_or(Role::Declared, |part| part.role)
    }

    fn add_ladder(&mut self, objects: &'a Objects, prefix: &'a str) {
        let parent = attached_queue(objects, prefix).unwrap_or(prefix);
        let names = Names::of(parent).with_prefix(prefix);
        let exchanges = [
            (names.dead_letter_exchange(), Role::DeadLetterExchange),
            (names.retry_exchange(), Role::RetryExchange),
            (names.first_retry_exchange(), Role::FirstRetryExchange),
            (names.return_exchange(), Role::ReturnExchange),
            (names.parking_exchange(), Role::ParkingExchange),
        ];
        let queues = [
            (parent.to_owned(), Role::WorkQueue),
            (names.parked_queue(), Role::ParkingLot),
        ];
        if !exchanges
            .iter()
            .all(|(name, _)| objects.exchanges.contains_key(name))
            || !queues
                .iter()
                .all(|(name, _)| objects.queues.contains_key(name))
        {
            return;
        }
        // While a queue changes its prefix, the ladder that it is attached to counts.
        if self.prefixes.contains_key(parent) {
            if attached_queue(objects, prefix).is_none() {
                return;
            }
            self.ladders.retain(|ladder| ladder.queue != parent);
        }
        let rungs: Vec<_> = rungs(objects, names).collect();
        self.prefixes.insert(parent, prefix);
        mark(&mut self.exchanges, &objects.exchanges, parent, exchanges);
        mark(&mut self.queues, &objects.queues, parent, queues);
        let waiting = rungs.iter().map(|&(name, rung)| (name, Role::Rung(rung)));
        mark(&mut self.queues, &objects.queues, parent, waiting);
        self.ladders.push(Ladder {
            queue: parent,
            prefix,
            has_rungs: !rungs.is_empty(),
        });
    }

    fn add_timer(&mut self, objects: &'a Objects, parent: &'a str) {
        let kind = match objects.exchanges.get(parent).map(|exchange| &exchange.kind) {
            Some(ExchangeKind::Fanout) => TimerKind::Delay,
            Some(ExchangeKind::Headers) => TimerKind::Scheduler,
            _ => return,
        };
        let names = TimerNames(parent);
        let wait_queues: Vec<_> = waits(&objects.queues, names).collect();
        if wait_queues.is_empty() {
            return;
        }
        let waits = |role| wait_queues.iter().map(move |&name| (name.to_owned(), role));
        let exchanges = [
            (parent.to_owned(), Role::TimerEntrance),
            (names.due_exchange(), Role::DueExchange),
            (names.routes_exchange(), Role::RoutesExchange),
            (names.unroutable(), Role::UnroutableExchange),
        ];
        let exchanges = waits(Role::LevelExchange).chain(exchanges);
        let queues = waits(Role::WaitQueue).chain([(names.unroutable(), Role::UnroutableQueue)]);
        mark(&mut self.exchanges, &objects.exchanges, parent, exchanges);
        mark(&mut self.queues, &objects.queues, parent, queues);
        self.timers.push(Timer { name: parent, kind });
    }
}

impl<'a> Ladder<'a> {
    pub fn names(&self) -> Names<'a> {
        Names::of(self.queue).with_prefix(self.prefix)
    }

    /// The delays that a message meets as the ladder is bound now, and whether the last repeats.
    pub fn delays(&self, objects: &Objects) -> (Vec<Duration>, bool) {
        let names = self.names();
        let (first, retry) = (names.first_retry_exchange(), names.retry_exchange());
        let mut delays = Vec::new();
        for passed in 0.. {
            let key = names.after_key(passed);
            let mut onward =
                bindings_from(&objects.bindings, if passed == 0 { &first } else { &retry })
                    .filter(|binding| passed == 0 || binding.key == key);
            match onward.find_map(|binding| names.parse_rung_queue(binding.destination.name())) {
                Some(rung) if rung.number() == passed + 1 => delays.push(rung.delay()),
                other => return (delays, other.is_some()),
            }
        }
        (delays, false)
    }
}

impl Timer<'_> {
    /// A delay's time or a scheduler's resolution, and the longest wait, as it is bound now.
    pub fn times(&self, objects: &Objects) -> Option<(Duration, Duration)> {
        let waits = bindings_from(&objects.bindings, self.name)
            .filter_map(|binding| TimerNames(self.name).parse_wait(binding.destination.name()));
        let (step, top) = waits.max()?;
        let steps = 2_u128.checked_pow(top.checked_add(1)?)? - 1;
        let longest = step
            .as_millis()
            .saturating_mul(steps)
            .min(duration::MAX_TTL.as_millis());
        Some((step, Duration::from_millis(longest as u64)))
    }
}

/// The queue that the ladder with this prefix leads back to, and that dead-letters into it.
fn attached_queue<'a>(objects: &'a Objects, prefix: &str) -> Option<&'a str> {
    let names = Names::of(prefix);
    let (back, dlx) = (names.return_exchange(), names.dead_letter_exchange());
    bindings_from(&objects.bindings, &back).find_map(|binding| {
        let (name, queue) = objects.queues.get_key_value(binding.destination.name())?;
        let exchange = text(&queue.arguments, "x-dead-letter-exchange").or_else(|| {
            let policy = objects.policies.get(&Names::of(name).ladder_policy())?;
            text(&policy.definition, "dead-letter-exchange")
        });
        (exchange? == dlx && !name.starts_with(Names::HOLDING_PREFIX)).then_some(name.as_str())
    })
}

/// Whether this is the first exchange of a ladder with this prefix, and not a namesake.
pub fn is_ladder_entrance(exchange: &crate::objects::Exchange, prefix: &str) -> bool {
    let alternate = text(&exchange.arguments, "alternate-exchange");
    exchange.kind == ExchangeKind::Headers && alternate == Some(&Names::of(prefix).retry_exchange())
}

/// The rungs of a work queue, for any retry policy.
pub fn rungs<'a>(objects: &'a Objects, names: Names<'_>) -> impl Iterator<Item = (&'a str, Rung)> {
    names_starting_with(&objects.queues, names.retry_exchange())
        .filter_map(move |name| Some((name, names.parse_rung_queue(name)?)))
}

/// Among queues or exchanges, the wait queues or levels of a timer, for any time.
pub fn waits<'a, T>(
    objects: &'a BTreeMap<String, T>,
    names: TimerNames<'_>,
) -> impl Iterator<Item = &'a str> {
    names_starting_with(objects, format!("{}.wait.", names.0))
        .filter(move |name| names.is_wait(name))
}

/// Gives each of these objects its role, if it exists.
fn mark<'a, T>(
    parts: &mut HashMap<&'a str, Part<'a>>,
    objects: &'a BTreeMap<String, T>,
    parent: &'a str,
    roles: impl IntoIterator<Item = (impl AsRef<str>, Role)>,
) {
    for (name, role) in roles {
        if let Some((name, _)) = objects.get_key_value(name.as_ref()) {
            parts.insert(name, Part { role, parent });
        }
    }
}
