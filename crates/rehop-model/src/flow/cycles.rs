//! Ways back with no rejection on them, which the broker cuts.

use crate::routing::Cause;

use super::{Edge, Flow, Return};

impl Flow<'_, '_> {
    /// For each queue, whether it may lie on a cycle. This spares most queues the search.
    pub fn near_cycles(&self) -> Vec<bool> {
        let mut links: Vec<_> = (self.edges.iter().filter(|edge| is_automatic(edge)))
            .flat_map(|edge| self.targets(edge).map(|to| (self.source(edge), to)))
            .collect();
        links.sort_unstable();
        links.dedup();
        let after = self.after_cycles(links.iter().copied());
        let before = self.after_cycles(links.iter().map(|&(from, to)| (to, from)));
        after.into_iter().zip(before).map(|(a, b)| a && b).collect()
    }

    /// The cycles that start in this queue, shortest first for each death.
    pub fn cycles(&self, queue: usize) -> impl Iterator<Item = Return<'_>> {
        (self.edges_from(queue).filter(|edge| is_automatic(edge)))
            .flat_map(|edge| self.returns(edge, is_automatic))
    }

    /// Peels off the queues that nothing leads to, again and again. A cycle leads to the rest.
    fn after_cycles(&self, links: impl Iterator<Item = (usize, usize)>) -> Vec<bool> {
        let count = self.queues.len();
        let (mut onward, mut inward) = (vec![Vec::new(); count], vec![0_usize; count]);
        for (from, to) in links {
            onward[from].push(to);
            inward[to] += 1;
        }
        let mut loose: Vec<_> = (0..count).filter(|&queue| inward[queue] == 0).collect();
        while let Some(queue) = loose.pop() {
            for &next in &onward[queue] {
                inward[next] -= 1;
                loose.extend((inward[next] == 0).then_some(next));
            }
        }
        inward.into_iter().map(|links| links > 0).collect()
    }
}

fn is_automatic(edge: &Edge) -> bool {
    edge.cause != Cause::Rejected
}
