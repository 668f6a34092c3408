//! The exchanges and queues of a vhost, indexed so that routing one message is cheap.

use std::collections::{BTreeMap, HashMap};

use rehop_core::BrokerVersion;

use super::{headers::Conditions, keys::KeyTree};
use crate::{
    Policies, QueueSettings, Setting, Topology,
    names::BUILT_IN,
    objects::{Binding, Destination, Objects, Queue},
};

#[derive(Debug)]
pub struct Network<'a> {
    pub objects: &'a Objects,
    pub version: BrokerVersion,
    pub policies: Policies<'a>,
    pub exchanges: Vec<ExchangeNode<'a>>,
    /// In the order of their names.
    pub queues: Vec<QueueNode<'a>>,
    /// Whether any binding reads `x-first-death-*`.
    pub(crate) reads_first_death: bool,
    /// Whether any binding reads the exchange of a first or last death.
    pub(crate) reads_death_exchange: bool,
    exchange_ids: HashMap<&'a str, usize>,
    queue_ids: HashMap<&'a str, usize>,
}

#[derive(Debug)]
pub struct ExchangeNode<'a> {
    pub name: &'a str,
    pub internal: bool,
    pub routing: Routing,
    pub knowledge: Knowledge,
    pub alternate: Option<Setting<'a, &'a str>>,
    pub bindings: Vec<(&'a Binding, Target)>,
    pub(super) matcher: Matcher<'a>,
}

#[derive(Debug)]
pub struct QueueNode<'a> {
    pub name: &'a str,
    pub queue: &'a Queue,
    /// One for each way that its policies may fall. Never empty.
    pub outcomes: Vec<QueueSettings<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Queue(usize),
    Exchange(usize),
}

/// How well an exchange's routing is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Knowledge {
    Exact,
    /// It picks one of its bindings.
    OneOf,
    /// Its type is a plugin's that rehop does not know.
    UnknownType,
    /// Someone else declares it, so it may have more bindings.
    External,
}

/// What an exchange routes by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    Key,
    Pattern,
    Headers,
    Nothing,
}

#[derive(Debug)]
pub(super) enum Matcher<'a> {
    Keys(KeyTree<'a>),
    Headers(Vec<Conditions<'a>>),
    All,
}

impl<'a> Network<'a> {
    /// `topology` names the exchanges that exist although they are not among the objects.
    pub fn new(
        objects: &'a Objects,
        topology: Option<&'a Topology>,
        version: BrokerVersion,
    ) -> Self {
        let policies = Policies::new(objects, version);
        let queues: Vec<_> = (objects.queues.iter())
            .map(|(name, queue)| QueueNode {
                name,
                queue,
                outcomes: policies.queue_outcomes(name, queue),
            })
            .collect();
        let queue_ids: HashMap<_, _> = queues.iter().map(|node| node.name).zip(0..).collect();

        let mut known = BTreeMap::new();
        for (name, kind) in topology.into_iter().flat_map(Topology::external_exchanges) {
            let routing = kind.map_or(Routing::Nothing, |kind| routing_of(kind.name()).0);
            known.insert(name, (routing, Knowledge::External, None));
        }
        for (name, kind) in &BUILT_IN {
            let exact = (routing_of(kind.name()).0, Knowledge::Exact, None);
            known.entry(name).or_insert(exact);
        }
        for (name, exchange) in &objects.exchanges {
            let (routing, knowledge) = routing_of(exchange.routing_type());
            known.insert(name, (routing, knowledge, Some(exchange)));
        }
        let exchange_ids: HashMap<_, _> = known.keys().copied().zip(0..).collect();

        let mut bound = vec![Vec::new(); known.len()];
        for binding in &objects.bindings {
            let target = match &binding.destination {
                Destination::Queue(name) => queue_ids.get(&**name).copied().map(Target::Queue),
                Destination::Exchange(name) => {
                    exchange_ids.get(&**name).copied().map(Target::Exchange)
                }
            };
            if let Some((&source, target)) = exchange_ids.get(&*binding.source).zip(target) {
                bound[source].push((binding, target));
            }
        }
        let exchanges: Vec<_> = (known.into_iter().zip(bound))
            .map(
                |((name, (routing, knowledge, exchange)), bindings)| ExchangeNode {
                    name,
                    internal: exchange.is_some_and(|exchange| exchange.internal),
                    routing,
                    knowledge,
                    alternate: match exchange {
                        Some(exchange) => policies.alternate_exchange(name, exchange),
                        None => policies.alternate_by_policy(name),
                    },
                    matcher: Matcher::new(routing, &bindings),
                    bindings,
                },
            )
            .collect();

        let reads = |wanted: fn(&str) -> bool| {
            exchanges.iter().any(|node| match &node.matcher {
                Matcher::Headers(all) => all.iter().flat_map(Conditions::names).any(wanted),
                _ => false,
            })
        };
        Self {
            objects,
            version,
            policies,
            reads_first_death: reads(|name| name.starts_with("x-first-death-")),
            reads_death_exchange: reads(|name| name.ends_with("-death-exchange")),
            exchanges,
            queues,
            exchange_ids,
            queue_ids,
        }
    }

    pub fn exchange_id(&self, name: &str) -> Option<usize> {
        self.exchange_ids.get(name).copied()
    }

    pub fn queue_id(&self, name: &str) -> Option<usize> {
        self.queue_ids.get(name).copied()
    }

    /// The default exchange is always there.
    pub fn has_exchange(&self, name: &str) -> bool {
        name.is_empty() || self.exchange_ids.contains_key(name)
    }
}

impl<'a> QueueNode<'a> {
    /// How it behaves if ties go to the first policy by name.
    pub fn settings(&self) -> &QueueSettings<'a> {
        &self.outcomes[0]
    }

    /// Whether the broker may move its messages on after a time.
    pub fn is_timed(&self) -> bool {
        self.outcomes.iter().any(QueueSettings::is_timed)
    }
}

impl<'a> Matcher<'a> {
    fn new(routing: Routing, bindings: &[(&'a Binding, Target)]) -> Self {
        let keys = bindings.iter().map(|(binding, _)| binding.key.as_str());
        match routing {
            Routing::Key => Self::Keys(KeyTree::new(keys, false)),
            Routing::Pattern => Self::Keys(KeyTree::new(keys, true)),
            Routing::Headers => {
                Self::Headers(bindings.iter().map(|(b, _)| Conditions::of(b)).collect())
            }
            Routing::Nothing => Self::All,
        }
    }
}

fn routing_of(kind: &str) -> (Routing, Knowledge) {
    match kind {
        "direct" => (Routing::Key, Knowledge::Exact),
        "topic" => (Routing::Pattern, Knowledge::Exact),
        "headers" => (Routing::Headers, Knowledge::Exact),
        "fanout" | "x-recent-history" => (Routing::Nothing, Knowledge::Exact),
        "x-consistent-hash" | "x-modulus-hash" | "x-random" | "x-local-random" => {
            (Routing::Nothing, Knowledge::OneOf)
        }
        _ => (Routing::Nothing, Knowledge::UnknownType),
    }
}
