//! A dead letter's way, written out for a finding.

use std::fmt;

use rehop_core::text::escape;
use rehop_model::{
    flow::{Edge, Flow},
    objects::ObjectName,
    routing::MatchMode,
};
use serde::Serialize;

/// One exchange or queue on a message's way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Hop {
    #[serde(flatten)]
    object: ObjectName,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
}

impl Hop {
    /// The exchange or queue.
    pub fn object(&self) -> &ObjectName {
        &self.object
    }

    /// Why the message dies in this queue, as `x-death` would name it.
    pub fn reason(&self) -> Option<&str> {
        self.reason
    }
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            ObjectName::Exchange(name) if name.is_empty() => f.write_str("the default exchange")?,
            ObjectName::Queue(name) => write!(f, "queue {}", escape(name))?,
            other => f.write_str(&escape(other.name()))?,
        }
        self.reason
            .iter()
            .try_for_each(|reason| write!(f, " ({reason})"))
    }
}

/// The way along these deaths to the queue `end`, or else as far as the last one gets.
pub(crate) fn path(flow: &Flow<'_, '_>, edges: &[&Edge], end: Option<usize>) -> Vec<Hop> {
    let queue = |id: usize, reason| Hop {
        object: ObjectName::Queue(flow.network.queues[id].name.to_owned()),
        reason,
    };
    let mut hops = Vec::new();
    for (index, edge) in edges.iter().enumerate() {
        hops.push(queue(flow.source(edge), Some(edge.cause.name())));
        let next = edges.get(index + 1).map(|next| flow.source(next)).or(end);
        let walk = flow.walk(edge, MatchMode::Surely);
        let last = match walk.queues.iter().find(|(id, _)| Some(*id) == next) {
            Some(&(_, last)) => last,
            None => walk.exchanges.len().checked_sub(1),
        };
        let mut chain = flow.network.chain(&walk, last);
        if chain.is_empty() {
            chain.push(flow.exchange(edge));
        }
        hops.extend(chain.into_iter().map(|name| Hop {
            object: ObjectName::Exchange(name.to_owned()),
            reason: None,
        }));
    }
    hops.extend(end.map(|id| queue(id, None)));
    hops
}
