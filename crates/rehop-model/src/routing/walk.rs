//! One message's way through the exchanges, from where it is published to its queues.

use std::collections::BTreeSet;

use super::{
    Key, Knowledge, LAST_DEATH_SINCE, MatchMode, Network, Probe, Target,
    network::{ExchangeNode, Matcher},
};

#[derive(Debug, Default)]
pub struct Walk {
    /// Each exchange that it passed, with the place in this list of the one before.
    pub exchanges: Vec<(usize, Option<usize>)>,
    /// Each queue that it reached, once, with the place of the exchange before.
    pub queues: Vec<(usize, Option<usize>)>,
}

impl<'a> Network<'a> {
    pub fn walk(&self, exchange: &str, probe: &Probe<'_>, mode: MatchMode) -> Walk {
        let mut probe = *probe;
        if self.version < LAST_DEATH_SINCE {
            probe.last_death = None;
        }
        let mut walk = Walk::default();
        if exchange.is_empty() {
            walk.queues
                .extend(probe.keys.iter().filter_map(|key| match key {
                    Key::Exact(name) => Some((self.queue_id(name)?, None)),
                    Key::Sample { .. } => None,
                }));
        } else {
            walk.exchanges
                .extend(self.exchange_id(exchange).map(|id| (id, None)));
        }
        let mut seen: BTreeSet<_> = walk.exchanges.iter().map(|(id, _)| *id).collect();
        let mut matched = Vec::new();
        let mut place = 0;
        while let Some(&(id, _)) = walk.exchanges.get(place) {
            let node = &self.exchanges[id];
            matched.clear();
            node.matches(&probe, mode, &mut matched);
            // One binding that matches is enough to keep a message from the alternate exchange,
            // even if it leads to an exchange that routes the message nowhere.
            let may_miss =
                matched.is_empty() || (mode == MatchMode::Possibly && node.may_miss(&probe));
            let alternate = (node.alternate.filter(|_| may_miss))
                .and_then(|alternate| self.exchange_id(alternate.value));
            let targets = matched.iter().map(|&binding| node.bindings[binding].1);
            for target in targets.chain(alternate.map(Target::Exchange)) {
                match target {
                    Target::Queue(queue) => walk.queues.push((queue, Some(place))),
                    Target::Exchange(next) if seen.insert(next) => {
                        walk.exchanges.push((next, Some(place)));
                    }
                    Target::Exchange(_) => {}
                }
            }
            place += 1;
        }
        walk.queues.sort_unstable();
        walk.queues.dedup_by_key(|(queue, _)| *queue);
        walk
    }

    /// The exchanges from the first to the one at this place of the walk.
    pub fn chain(&self, walk: &Walk, last: Option<usize>) -> Vec<&'a str> {
        let places = std::iter::successors(last, |&place| walk.exchanges[place].1);
        let mut names: Vec<_> = places
            .map(|place| self.exchanges[walk.exchanges[place].0].name)
            .collect();
        names.reverse();
        names
    }

    /// The exchanges on the walk whose routing is not known exactly.
    pub fn doubts(&self, walk: &Walk) -> impl Iterator<Item = &ExchangeNode<'a>> {
        (walk.exchanges.iter())
            .map(|(id, _)| &self.exchanges[*id])
            .filter(|node| node.knowledge != Knowledge::Exact)
    }
}

impl ExchangeNode<'_> {
    fn matches(&self, probe: &Probe<'_>, mode: MatchMode, found: &mut Vec<usize>) {
        match &self.matcher {
            Matcher::Keys(tree) => {
                for &key in probe.keys {
                    tree.matches(key, mode, found);
                }
            }
            Matcher::Headers(all) => {
                found.extend((0..all.len()).filter(|&index| all[index].hold(probe, mode)));
            }
            Matcher::All => found.extend(0..self.bindings.len()),
        }
    }

    /// Whether a message like this one may match no binding.
    fn may_miss(&self, probe: &Probe<'_>) -> bool {
        let mut certain = Vec::new();
        self.matches(probe, MatchMode::Surely, &mut certain);
        certain.is_empty()
    }
}
