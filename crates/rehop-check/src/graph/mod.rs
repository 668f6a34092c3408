//! A picture of a topology.

mod build;
mod formats;

use rehop_core::BrokerVersion;
use rehop_model::{Topology, objects::Objects, routing::Network};

/// Exchanges, queues and the ways between them, to be written as Mermaid or DOT.
///
/// Dead-letter routes and alternate exchanges are those in force, with policies applied.
#[derive(Debug, Clone)]
#[must_use]
pub struct Graph {
    version: BrokerVersion,
    folded: bool,
    vhosts: Vec<Cluster>,
}

#[derive(Debug, Clone)]
struct Cluster {
    name: String,
    nodes: Vec<Node>,
    links: Vec<Link>,
}

#[derive(Debug, Clone)]
struct Node {
    shape: Shape,
    lines: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    Exchange,
    Queue,
    Timer,
}

#[derive(Debug, Clone)]
struct Link {
    from: usize,
    to: usize,
    /// It is a way for what failed or found no binding.
    dashed: bool,
    lines: Vec<String>,
}

impl Graph {
    /// An empty graph, in which each ladder, delay and scheduler will be one box.
    pub fn new(version: BrokerVersion) -> Self {
        Self {
            version,
            folded: true,
            vhosts: Vec::new(),
        }
    }

    /// An empty graph that will show every rung, level and exchange.
    pub fn unfolded(version: BrokerVersion) -> Self {
        Self {
            folded: false,
            ..Self::new(version)
        }
    }

    /// Adds a topology's vhost.
    pub fn with_topology(self, topology: &Topology) -> Self {
        self.with(topology.vhost(), topology.objects(), Some(topology))
    }

    /// Adds a vhost that holds these objects.
    pub fn with_objects(self, vhost: Option<&str>, objects: &Objects) -> Self {
        self.with(vhost, objects, None)
    }

    fn with(mut self, vhost: Option<&str>, objects: &Objects, topology: Option<&Topology>) -> Self {
        let network = Network::new(objects, topology, self.version);
        let (nodes, links) = build::build(&network, self.folded);
        let name = vhost.unwrap_or("the URL's vhost").to_owned();
        self.vhosts.push(Cluster { name, nodes, links });
        self
    }
}
