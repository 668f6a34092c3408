//! Where each queue's dead letters go, by name, for a planner that is about to take a queue away.

use rehop_core::BrokerVersion;
use rehop_model::{
    objects::{ObjectName, Objects},
    routing::{Cause, MatchMode, Network},
};

use super::Flow;

/// The way of one kind of dead letter.
#[derive(Debug)]
#[doc(hidden)]
pub struct DeadLetterRoute {
    /// The queue that it dies in.
    pub from: String,
    pub is_past_delivery_limit: bool,
    /// The queues that certainly get it.
    pub sure: Vec<String>,
    /// Every exchange that it may pass, and every queue that it may reach.
    pub possible: Vec<ObjectName>,
}

impl DeadLetterRoute {
    pub fn all(objects: &Objects, version: BrokerVersion) -> Vec<Self> {
        let network = Network::new(objects, None, version);
        let flow = Flow::explore(&network);
        let queue = |id: usize| network.queues[id].name.to_owned();
        let exchange = |id: usize| network.exchanges[id].name.to_owned();
        let routes = flow.edges.iter().map(|edge| {
            let walk = flow.walk(edge, MatchMode::Possibly);
            let queues = (walk.queues.iter()).map(|&(id, _)| ObjectName::Queue(queue(id)));
            let passed = (walk.exchanges.iter()).map(|&(id, _)| ObjectName::Exchange(exchange(id)));
            Self {
                from: queue(flow.source(edge)),
                is_past_delivery_limit: edge.cause == Cause::DeliveryLimit,
                sure: (edge.to.iter())
                    .map(|&state| queue(flow.states[state].queue))
                    .collect(),
                possible: queues.chain(passed).collect(),
            }
        });
        routes.collect()
    }
}
