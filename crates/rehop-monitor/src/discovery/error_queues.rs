//! Which queues keep failed messages.
//!
//! A dead-letter route alone does not tell: the one from a wait queue ends in a work queue. So
//! routes, consumers and names are weighed together.

use std::collections::{BTreeSet, HashSet};

use rehop_model::{
    Role,
    flow::Flow,
    parts::Parts,
    routing::{Key, MatchMode},
};

use super::names::{self, Match};
use crate::FoundBy;

/// The queues that one search for a way back may visit. Real ways are a few queues long.
const MAX_VISITS: usize = 64;

pub(super) struct ErrorQueue<'a> {
    pub(super) name: &'a str,
    pub(super) found_by: FoundBy,
    /// The queues whose failures it is known to get, in order of name.
    pub(super) sources: Vec<&'a str>,
}

/// The dead-letter routes between queues, which are named by their places in the network.
struct Routes<'f, 'a> {
    flow: &'f Flow<'f, 'a>,
    nodes: Vec<Node>,
}

struct Node {
    role: Role,
    name_match: Match,
    is_consumed: bool,
    /// Whether it only holds messages for a time, so that what leaves it has not failed.
    waits: bool,
    targets: BTreeSet<usize>,
    sources: BTreeSet<usize>,
    /// Whether failures reach it with some keys or headers, which the bindings do not tell.
    may_get_failures: bool,
}

pub(super) fn find<'a>(
    flow: &Flow<'_, 'a>,
    parts: &Parts<'_>,
    consumed: &HashSet<String>,
) -> Vec<ErrorQueue<'a>> {
    let routes = Routes::new(flow, parts, consumed);
    (0..routes.nodes.len())
        .filter_map(|queue| routes.judge(queue))
        .collect()
}

impl<'f, 'a> Routes<'f, 'a> {
    fn new(flow: &'f Flow<'f, 'a>, parts: &Parts<'_>, consumed: &HashSet<String>) -> Self {
        let nodes = flow.network.queues.iter().map(|queue| {
            let (role, is_consumed) = (parts.queue_role(queue.name), consumed.contains(queue.name));
            // Without a TTL of its own, a wait queue relies on that of each message.
            let delays = queue.is_timed()
                || queue.settings().dead_letter_exchange.is_some()
                    && names::is_of_wait_queue(queue.name);
            Node {
                role,
                name_match: names::error_queue(queue.name),
                is_consumed,
                waits: role.waits() || role == Role::Declared && delays && !is_consumed,
                targets: BTreeSet::new(),
                sources: BTreeSet::new(),
                may_get_failures: false,
            }
        });
        let mut nodes: Vec<_> = nodes.collect();
        let mut walked = HashSet::new();
        for edge in &flow.edges {
            let source = flow.source(edge);
            // A policy for all queues also gives the error queue a route to itself.
            for target in flow.targets(edge).filter(|target| *target != source) {
                nodes[source].targets.insert(target);
                nodes[target].sources.insert(source);
            }
            let key = flow.key(edge);
            if (edge.to.is_empty() || matches!(key, Key::Sample { .. }))
                && !nodes[source].waits
                && nodes[source].role == Role::Declared
                && walked.insert((flow.exchange(edge), key))
            {
                for (target, _) in flow.walk(edge, MatchMode::Possibly).queues {
                    nodes[target].may_get_failures |= target != source;
                }
            }
        }
        Self { flow, nodes }
    }

    fn judge(&self, queue: usize) -> Option<ErrorQueue<'a>> {
        let node = &self.nodes[queue];
        let found = |found_by, sources: Vec<usize>| ErrorQueue {
            name: self.name(queue),
            found_by,
            sources: sources.into_iter().map(|it| self.name(it)).collect(),
        };
        match node.role {
            Role::UnroutableQueue => return Some(found(FoundBy::Name, Vec::new())),
            Role::Declared if !(node.waits && self.leads_to_work(queue)) => {}
            _ => return None,
        }
        let is_named = node.name_match != Match::None;
        let sources: Vec<_> = (node.sources.iter().copied())
            .filter(|&source| self.passes_on_failures(source))
            .collect();
        if !sources.is_empty() || node.may_get_failures {
            let has_consumed_source = sources.iter().any(|&it| self.nodes[it].is_consumed);
            // Failures stay here, whatever route leads on, since nobody rejects them again.
            let collects = has_consumed_source && !node.is_consumed;
            let works = self.flow.queues[queue].published_to
                || !node.waits && !node.targets.is_empty() && !collects
                || node.is_consumed && !has_consumed_source;
            if is_named || !works {
                return Some(found(FoundBy::DeadLetters, sources));
            }
        }
        let stem = names::stem(self.name(queue)).and_then(|it| self.flow.network.queue_id(it));
        let is_error_queue = match node.name_match {
            Match::Certain => true,
            // A service that consumes `payment.failed` does its ordinary work.
            Match::Likely => stem.is_some() || !node.is_consumed,
            Match::None => false,
        };
        is_error_queue.then(|| found(FoundBy::Name, Vec::from_iter(stem)))
    }

    /// A wait queue does so only if it got them from a work queue, and does not hand them back.
    fn passes_on_failures(&self, queue: usize) -> bool {
        let node = &self.nodes[queue];
        !node.waits
            || !self.leads_to_work(queue)
                && node.sources.iter().any(|&source| !self.nodes[source].waits)
    }

    /// Whether what has waited here goes on to be handled, perhaps after further waits.
    fn leads_to_work(&self, queue: usize) -> bool {
        let (mut open, mut seen) = (vec![queue], HashSet::from([queue]));
        while let Some(at) = open.pop() {
            for &next in self.nodes[at].targets.iter().take(MAX_VISITS) {
                let node = &self.nodes[next];
                if self.nodes[queue].sources.contains(&next) {
                    return true;
                } else if node.waits {
                    if seen.len() < MAX_VISITS && seen.insert(next) {
                        open.push(next);
                    }
                } else if node.name_match == Match::None
                    && (node.is_consumed
                        || self.flow.queues[next].published_to
                        || !node.targets.is_empty()
                        || names::stem(self.name(queue)) == Some(self.name(next)))
                {
                    return true;
                }
            }
        }
        false
    }

    fn name(&self, queue: usize) -> &'a str {
        self.flow.network.queues[queue].name
    }
}
