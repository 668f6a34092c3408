use rehop_core::{BrokerVersion, DeathReason};

use super::{Cause, Death, Key, LAST_DEATH_SINCE, MatchMode, Network, Probe, Walk};
use crate::{
    Topology,
    objects::{Arguments, Objects, Value},
};

const COPY_HEADERS: [&str; 2] = ["CC", "BCC"];

/// Says where the broker would take a message, without asking it.
///
/// ```
/// # use rehop_core::{BrokerVersion, DeathReason};
/// # use rehop_model::{Envelope, Router, Topology};
/// let topology: Topology = "{version: 1, queues: {mail: {retry: {delays: [5s]}}}}".parse()?;
/// let router = Router::for_topology(&topology, BrokerVersion::new(4, 2, 0));
///
/// let sent = Envelope::new("", "mail");
/// assert_eq!(router.route(&sent), ["mail"]);
/// let rejected = router.dead_letter(&sent, "mail", &DeathReason::Rejected).unwrap();
/// assert_eq!(router.route(&rejected), ["mail.retry.1.5s"]);
/// # Ok::<(), rehop_model::LoadError>(())
/// ```
#[derive(Debug)]
pub struct Router<'a> {
    pub(super) network: Network<'a>,
}

/// What the broker routes a message by: its exchange, key and headers, and its deaths so far.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Envelope {
    exchange: String,
    key: String,
    headers: Arguments,
    /// Oldest first.
    deaths: Vec<PastDeath>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct PastDeath {
    queue: String,
    cause: Cause,
    exchange: String,
}

impl Envelope {
    /// A message as it is published. The empty name is the default exchange.
    pub fn new(exchange: impl Into<String>, key: impl Into<String>) -> Self {
        Self {
            exchange: exchange.into(),
            key: key.into(),
            headers: Arguments::new(),
            deaths: Vec::new(),
        }
    }

    /// Adds a header. A list under `CC` or `BCC` adds routing keys, as it does on the broker.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// The exchange that it is published or dead-lettered to.
    pub fn exchange(&self) -> &str {
        &self.exchange
    }

    /// Its routing key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The broker keeps a dead letter out of a queue where it has died before, unless a consumer
    /// has rejected it there or since.
    pub(super) fn would_cycle(&self, queue: &str, version: BrokerVersion) -> bool {
        (self.x_death(version).iter())
            .take_while(|death| death.cause != Cause::Rejected)
            .any(|death| death.queue == queue)
    }

    /// The deaths as the broker lists them, the latest first. Before 3.13 each death also turns
    /// the earlier ones round, so the broker can misjudge what came since a rejection.
    fn x_death(&self, version: BrokerVersion) -> Vec<&PastDeath> {
        let mut listed: Vec<&PastDeath> = Vec::new();
        for death in &self.deaths {
            if version < LAST_DEATH_SINCE {
                listed.reverse();
            }
            listed.retain(|old| (&old.queue, old.cause) != (&death.queue, death.cause));
            listed.insert(0, death);
        }
        listed
    }

    fn keys(&self) -> Vec<Key<'_>> {
        let copies = COPY_HEADERS
            .iter()
            .flat_map(|name| match self.headers.get(*name) {
                Some(Value::List(keys)) => keys.as_slice(),
                _ => &[],
            });
        std::iter::once(self.key.as_str())
            .chain(copies.filter_map(Value::as_text))
            .map(Key::Exact)
            .collect()
    }
}

impl<'a> Router<'a> {
    /// A router for a vhost that holds these objects, on this version of the broker.
    pub fn new(objects: &'a Objects, version: BrokerVersion) -> Self {
        Self {
            network: Network::new(objects, None, version),
        }
    }

    /// A router for a topology's objects, which also knows its external exchanges.
    pub fn for_topology(topology: &'a Topology, version: BrokerVersion) -> Self {
        Self {
            network: Network::new(topology.objects(), Some(topology), version),
        }
    }

    /// Whether a message can be published to an exchange of this name.
    #[doc(hidden)]
    pub fn has_exchange(&self, name: &str) -> bool {
        self.network.has_exchange(name)
    }

    /// The queues that get the message, by name. Behind a plugin's exchange, all that might.
    #[must_use]
    pub fn route(&self, message: &Envelope) -> Vec<&'a str> {
        (self.walk(message).queues.iter())
            .map(|(queue, _)| self.network.queues[*queue].name)
            .filter(|queue| !message.would_cycle(queue, self.network.version))
            .collect()
    }

    /// The message as it leaves a queue in which it died; `None` if the queue drops it.
    #[must_use]
    pub fn dead_letter(
        &self,
        message: &Envelope,
        queue: &str,
        reason: &DeathReason,
    ) -> Option<Envelope> {
        self.die(
            message,
            self.network.queue_id(queue)?,
            Cause::from_reason(reason)?,
        )
    }

    pub(super) fn die(&self, message: &Envelope, queue: usize, cause: Cause) -> Option<Envelope> {
        let node = &self.network.queues[queue];
        let mut dead = message.clone();
        let exchange = node.settings().dead_letter_exchange?.value.to_owned();
        dead.deaths.push(PastDeath {
            queue: node.name.to_owned(),
            cause,
            exchange: std::mem::replace(&mut dead.exchange, exchange),
        });
        if let Some(key) = node.settings().dead_letter_key {
            dead.key = key.value.to_owned();
            dead.headers
                .retain(|name, _| !COPY_HEADERS.contains(&name.as_str()));
        }
        Some(dead)
    }

    pub(super) fn walk(&self, message: &Envelope) -> Walk {
        fn seen(death: &PastDeath) -> Death<'_> {
            Death {
                queue: &death.queue,
                cause: death.cause,
                exchange: &death.exchange,
            }
        }
        let probe = Probe {
            keys: &message.keys(),
            headers: Some(&message.headers),
            first_death: message.deaths.first().map(seen),
            last_death: message.deaths.last().map(seen),
        };
        self.network
            .walk(&message.exchange, &probe, MatchMode::Surely)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_before_3_13_misses_a_cycle_that_began_after_a_rejection() {
        let mut message = Envelope::new("", "work");
        for (queue, cause) in [
            ("first", Cause::Rejected),
            ("work", Cause::DeliveryLimit),
            ("wait", Cause::Expired),
        ] {
            message.deaths.push(PastDeath {
                queue: queue.to_owned(),
                cause,
                exchange: String::new(),
            });
        }
        assert!(message.would_cycle("work", BrokerVersion::new(3, 13, 0)));
        assert!(!message.would_cycle("work", BrokerVersion::new(3, 12, 0)));
    }
}
