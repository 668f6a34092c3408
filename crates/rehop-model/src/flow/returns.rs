//! The ways by which a message that dies in a queue comes back to it.

use std::collections::{HashSet, VecDeque};

use crate::routing::Cause;

use super::{Edge, Flow};

/// The states that one search may visit. Real ways back are a few states long.
const MAX_VISITS: usize = 256;

/// One way back to the queue where it starts.
#[derive(Debug)]
pub struct Return<'f> {
    /// The deaths on the way, before the last.
    earlier: Vec<&'f Edge>,
    /// The death that brings the message back.
    pub last: &'f Edge,
    /// The states in which it leaves and comes back.
    pub states: (usize, usize),
}

impl<'f> Return<'f> {
    pub fn edges(&self) -> Vec<&'f Edge> {
        self.earlier.iter().copied().chain([self.last]).collect()
    }
}

impl Flow<'_, '_> {
    /// The ways back of a rejected message that then only waits: its retries.
    pub fn retries(&self, queue: usize) -> Vec<Return<'_>> {
        (self.edges_from(queue))
            .filter(|edge| edge.cause == Cause::Rejected)
            .flat_map(|edge| self.returns(edge, |next| next.cause == Cause::Expired))
            .collect()
    }

    /// The ways back that start with this death, and go on by the deaths that `follows` picks.
    pub(super) fn returns<'f>(
        &'f self,
        first: &'f Edge,
        follows: impl Fn(&Edge) -> bool,
    ) -> Vec<Return<'f>> {
        let home = self.source(first);
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut open = VecDeque::from([(first, Vec::new())]);
        while let Some((last, earlier)) = open.pop_front() {
            for &state in &last.to {
                if self.states[state].queue == home {
                    found.push(Return {
                        earlier: earlier.clone(),
                        last,
                        states: (first.from, state),
                    });
                    continue;
                }
                let mut onward = self.edges[self.edges_of[state].clone()]
                    .iter()
                    .filter(|edge| follows(edge))
                    .peekable();
                if onward.peek().is_some() && seen.insert(state) {
                    if seen.len() > MAX_VISITS {
                        self.queues[home].unfinished.set(true);
                        return found;
                    }
                    let way: Vec<_> = earlier.iter().copied().chain([last]).collect();
                    open.extend(onward.map(|edge| (edge, way.clone())));
                }
            }
        }
        found
    }
}
