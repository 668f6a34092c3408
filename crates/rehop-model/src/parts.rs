//! Finds rehop's own ladders, delays and schedulers among objects, by their names and types.
//!
//! A definitions file or a live vhost has no topology file to say what its objects are for.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
    time::Duration,
};

use rehop_core::{Names, Rung, duration};

use crate::{
    Role,
    names::TimerNames,
    objects::{Arguments, Binding, Destination, ExchangeKind, Objects},
};

#[derive(Debug, Default)]
pub struct Parts<'a> {
    pub ladders: Vec<Ladder<'a>>,
    pub timers: Vec<Timer<'a>>,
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
    /// By number. One that is still draining can share its number with another.
    pub rungs: Vec<(Rung, &'a str)>,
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
                (Some((queue, "dlx")), ExchangeKind::Headers) => parts.add_ladder(objects, queue),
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

    pub fn destination(&self, destination: &Destination) -> Option<Part<'a>> {
        match destination {
            Destination::Queue(name) => self.queue(name),
            Destination::Exchange(name) => self.exchange(name),
        }
    }

    pub fn queue_role(&self, name: &str) -> Role {
        self.queue(name).map_or(Role::Declared, |part| part.role)
    }

    fn add_ladder(&mut self, objects: &'a Objects, parent: &'a str) {
        let names = Names::of(parent);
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
        let mut rungs: Vec<_> = starting_with(&objects.queues, names.retry_exchange())
            .filter_map(|name| Some((names.parse_rung_queue(name)?, name)))
            .collect();
        rungs.sort();
        mark(&mut self.exchanges, &objects.exchanges, parent, exchanges);
        mark(&mut self.queues, &objects.queues, parent, queues);
        let waiting = rungs.iter().map(|&(rung, name)| (name, Role::Rung(rung)));
        mark(&mut self.queues, &objects.queues, parent, waiting);
        self.ladders.push(Ladder {
            queue: parent,
            rungs,
        });
    }

    fn add_timer(&mut self, objects: &'a Objects, parent: &'a str) {
        let kind = match objects.exchanges.get(parent).map(|exchange| &exchange.kind) {
            Some(ExchangeKind::Fanout) => TimerKind::Delay,
            Some(ExchangeKind::Headers) => TimerKind::Scheduler,
            _ => return,
        };
        let names = TimerNames(parent);
        let wait_queues: Vec<_> = starting_with(&objects.queues, format!("{parent}.wait."))
            .filter(|name| names.is_wait(name))
            .collect();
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

impl Ladder<'_> {
    /// The delays that a message meets as the ladder is bound now, and whether the last repeats.
    pub fn delays(&self, objects: &Objects) -> (Vec<Duration>, bool) {
        let names = Names::of(self.queue);
        let (first, retry) = (names.first_retry_exchange(), names.retry_exchange());
        let mut delays = Vec::new();
        for passed in 0.. {
            let key = names.after_key(passed);
            let mut onward = bindings_from(objects, if passed == 0 { &first } else { &retry })
                .filter(|binding| passed == 0 || binding.key == key);
            match onward.find_map(|binding| names.parse_rung_queue(name_of(&binding.destination))) {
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
        let waits = bindings_from(objects, self.name).filter_map(|binding| {
            let rest = name_of(&binding.destination)
                .strip_prefix(self.name)?
                .strip_prefix(".wait.")?;
            let (time, level) = rest.split_once('.').unwrap_or((rest, "0"));
            Some((duration::parse(time).ok()?, level.parse::<u32>().ok()?))
        });
        let (step, top) = waits.max()?;
        let steps = 2_u128.checked_pow(top.checked_add(1)?)? - 1;
        let longest = step
            .as_millis()
            .saturating_mul(steps)
            .min(duration::MAX_TTL.as_millis());
        Some((step, Duration::from_millis(longest as u64)))
    }
}

pub fn bindings_from<'a>(
    objects: &'a Objects,
    source: &'a str,
) -> impl Iterator<Item = &'a Binding> {
    let least = Binding {
        source: source.to_owned(),
        destination: Destination::Queue(String::new()),
        key: String::new(),
        arguments: Arguments::new(),
    };
    (objects.bindings.range(least..)).take_while(move |binding| binding.source == source)
}

pub fn name_of(destination: &Destination) -> &str {
    let (Destination::Queue(name) | Destination::Exchange(name)) = destination;
    name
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

fn starting_with<T>(objects: &BTreeMap<String, T>, prefix: String) -> impl Iterator<Item = &str> {
    objects
        .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded))
        .map(|(name, _)| name.as_str())
        .take_while(move |name| name.starts_with(&prefix))
}
