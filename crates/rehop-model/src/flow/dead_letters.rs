//! Where a live vhost's dead letters go, and whether they arrive.

use std::collections::BTreeSet;

use rehop_core::BrokerVersion;

use super::Flow;
use crate::{
    Policies, QueueSettings,
    lookup::{bindings_from, text},
    objects::{Binding, ObjectName, Objects},
    policy::DeadLetterTarget,
    routing::{Cause, MatchMode, Network},
};

/// The ways of all dead letters of a vhost, on every release that its broker may be.
#[derive(Debug)]
pub struct DeadLetters {
    objects: Objects,
    pub routes: Vec<DeadLetterRoute>,
}

/// The way of one kind of dead letter.
#[derive(Debug)]
pub struct DeadLetterRoute {
    /// The queue that it dies in.
    pub from: String,
    cause: Cause,
    /// The queues that certainly get it.
    pub sure: Vec<String>,
    /// Every exchange that it may pass, and every queue that it may reach.
    pub possible: Vec<ObjectName>,
}

impl DeadLetterRoute {
    /// Whether the message dies of its age.
    pub fn is_of_expiry(&self) -> bool {
        self.cause == Cause::Expired
    }
}

impl DeadLetters {
    /// The objects have no owner marks on their bindings and policies.
    pub fn of(objects: Objects, reported: Option<BrokerVersion>) -> Self {
        let mut routes = Vec::new();
        for version in BrokerVersion::possible(reported) {
            let network = Network::new(&objects, None, version);
            let flow = Flow::explore(&network);
            let queue = |id: usize| network.queues[id].name.to_owned();
            let exchange = |id: usize| ObjectName::Exchange(network.exchanges[id].name.to_owned());
            for edge in &flow.edges {
                let walk = flow.walk(edge, MatchMode::Possibly);
                let queues = (walk.queues.iter()).map(|&(id, _)| ObjectName::Queue(queue(id)));
                let passed = walk.exchanges.iter().map(|&(id, _)| exchange(id));
                routes.push(DeadLetterRoute {
                    from: queue(flow.source(edge)),
                    cause: edge.cause,
                    sure: flow.targets(edge).map(queue).collect(),
                    possible: queues.chain(passed).collect(),
                });
            }
        }
        Self { objects, routes }
    }

    /// Whether every message that dies this way in `from` certainly reaches a queue that keeps it.
    ///
    /// The broker drops one that comes back as a cycle, so a queue that moves it on does not count.
    pub fn arrive(&self, from: &str, cause: Cause, policies: &Policies<'_>) -> bool {
        let outcomes = |name: &str| {
            let queue = self.objects.queues.get(name);
            queue.map_or_else(Vec::new, |queue| policies.queue_outcomes(name, queue))
        };
        let keeps =
            |name: &String| name != from && !outcomes(name).iter().any(QueueSettings::is_timed);
        let mut routes = (self.routes.iter())
            .filter(|route| route.from == from && route.cause == cause)
            .peekable();
        routes.peek().is_some() && routes.all(|route| route.sure.iter().any(keeps))
    }
}

/// Where an object's own keys send dead letters, or messages that it cannot route. A policy's
/// count even while it applies to nothing.
pub fn named_targets(objects: &Objects, object: &ObjectName) -> Vec<ObjectName> {
    let prefix = if matches!(object, ObjectName::Queue(_)) {
        "x-"
    } else {
        ""
    };
    let get = |key: &str| text(objects.arguments(object)?, &format!("{prefix}{key}"));
    let key = get("dead-letter-routing-key");
    let dead_letters = get("dead-letter-exchange").map(|name| DeadLetterTarget::new(name, key));
    let alternate = get("alternate-exchange").map(DeadLetterTarget::Exchange);
    let targets = dead_letters.into_iter().chain(alternate);
    let named = targets.filter_map(|target| match target {
        DeadLetterTarget::Exchange(name) => Some(ObjectName::Exchange(name.to_owned())),
        DeadLetterTarget::Queue(name) => Some(ObjectName::Queue(name.to_owned())),
        DeadLetterTarget::QueueOfOwnKey => None,
    });
    named.collect()
}

/// The exchanges that a message for one of `targets` can pass, as long as `follows` picks them.
pub fn exchanges_passed(
    bindings: &BTreeSet<Binding>,
    mut targets: Vec<ObjectName>,
    follows: impl Fn(&ObjectName) -> bool,
) -> BTreeSet<ObjectName> {
    let mut passed = BTreeSet::new();
    while let Some(object) = targets.pop() {
        if let ObjectName::Exchange(name) = &object
            && follows(&object)
            && passed.insert(object.clone())
        {
            targets.extend(bindings_from(bindings, name).map(|it| it.destination.object()));
        }
    }
    passed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Topology, fixture::V4_2};

    /// Whether the dead letters of a queue arrive, which takes the key `a` and has these keys.
    fn arrive(keys: &str, cause: Cause, version: Option<BrokerVersion>) -> bool {
        let file = format!(
            "
            defaults: {{parking: false}}
            exchanges: {{in: {{type: direct}}, good: {{type: direct}}, bad: {{type: direct}}}}
            queues:
              q: {{bindings: [{{exchange: in, key: a}}], {keys}}}
              lot: {{bindings: [{{exchange: good, key: a}}, {{exchange: bad, key: b}}]}}
              wait: {{message_ttl: 1s, dead_letter: {{exchange: in, key: a}}}}"
        );
        let topology: Topology = file.parse().unwrap();
        let policies = Policies::live(topology.objects(), version);
        DeadLetters::of(topology.objects().clone(), version).arrive("q", cause, &policies)
    }

    #[test]
    fn a_dead_letter_arrives_only_in_another_queue_that_keeps_it() {
        for (route, arrives) in [
            ("{exchange: good}", true),
            ("{exchange: '', key: lot}", true),
            ("false", false),
            ("{exchange: bad}", false),
            ("{exchange: in}", false),
            ("{exchange: ''}", false),
            ("{exchange: '', key: wait}", false),
        ] {
            let keys = format!("message_ttl: 1s, dead_letter: {route}");
            for version in [Some(V4_2), None] {
                assert_eq!(arrive(&keys, Cause::Expired, version), arrives, "{route}");
            }
        }
    }
}
