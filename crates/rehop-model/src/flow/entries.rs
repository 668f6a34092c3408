//! Which messages come into each queue, as far as its bindings tell.

use crate::routing::{Key, MatchMode, Probe, Routing, Target};

use super::{Flow, State};

/// One binding, by its exchange and its place among that exchange's.
#[derive(Debug, Clone, Copy)]
struct Entry {
    exchange: usize,
    binding: usize,
}

impl Flow<'_, '_> {
    /// A catch-all binding on an exchange that other objects feed says nothing about keys: what
    /// comes by it is what they send. It counts only for a queue that nothing else reaches.
    pub(super) fn enter_all(&mut self) {
        let network = self.network;
        let fed = self.fed_exchanges();
        let mut fallbacks = vec![Vec::new(); network.queues.len()];
        for (exchange, node) in network.exchanges.iter().enumerate() {
            for (binding, (bound, target)) in node.bindings.iter().enumerate() {
                let entry = Entry { exchange, binding };
                let Target::Queue(queue) = *target else {
                    if !fed[exchange] {
                        self.enter(entry);
                    }
                    continue;
                };
                self.queues[queue].published_to |= !fed[exchange];
                let tells = match node.routing {
                    Routing::Key => true,
                    Routing::Pattern if !bound.key.contains(['*', '#']) => true,
                    Routing::Pattern => bound.key != "#" && !network.queues[queue].is_timed(),
                    Routing::Headers | Routing::Nothing => false,
                };
                match tells || !fed[exchange] {
                    true => self.enter(entry),
                    false => fallbacks[queue].push(entry),
                }
            }
        }
        self.propagate();

        // Waiting queues come last, since the others' dead letters may well reach them.
        let mut queues: Vec<_> = (0..network.queues.len()).collect();
        queues.sort_by_key(|&queue| network.queues[queue].is_timed());
        for queue in queues {
            if !self.queues[queue].states.is_empty() {
                continue;
            }
            if fallbacks[queue].is_empty() {
                self.add(State {
                    queue,
                    key: Key::Exact(network.queues[queue].name),
                    header_set: 0,
                    exchange: "",
                    first_death: None,
                });
            }
            for &entry in &fallbacks[queue] {
                self.enter(entry);
            }
            self.propagate();
        }
    }

    /// For each exchange, whether it gets its messages from queues or other exchanges.
    fn fed_exchanges(&self) -> Vec<bool> {
        let network = self.network;
        let mut fed: Vec<_> = network.exchanges.iter().map(|node| node.internal).collect();
        let outcomes = network.queues.iter().flat_map(|node| &node.outcomes);
        let named = (outcomes.filter_map(|settings| settings.dead_letter_exchange))
            .chain(network.exchanges.iter().filter_map(|node| node.alternate));
        for exchange in named.filter_map(|name| network.exchange_id(name.value)) {
            fed[exchange] = true;
        }
        for (_, target) in network.exchanges.iter().flat_map(|node| &node.bindings) {
            if let Target::Exchange(exchange) = *target {
                fed[exchange] = true;
            }
        }
        fed
    }

    /// Sends down one binding the messages that stand for all that it lets through.
    fn enter(&mut self, entry: Entry) {
        let network = self.network;
        let node = &network.exchanges[entry.exchange];
        let (binding, target) = node.bindings[entry.binding];
        let keys: Vec<_> = match node.routing {
            Routing::Key => vec![Key::Exact(&binding.key)],
            Routing::Pattern => Key::samples(&binding.key).collect(),
            Routing::Headers | Routing::Nothing => Key::samples("#").collect(),
        };
        let mut header_set = 0;
        if node.routing == Routing::Headers {
            header_set = self.header_sets.len();
            self.header_sets.push(Some(&binding.arguments));
        }
        for key in keys {
            let queues = match target {
                Target::Queue(queue) => vec![(queue, None)],
                Target::Exchange(_) if self.budget == 0 => Vec::new(),
                Target::Exchange(next) => {
                    let probe = Probe {
                        keys: &[key],
                        headers: self.header_sets[header_set],
                        first_death: None,
                        last_death: None,
                    };
                    (network.walk(network.exchanges[next].name, &probe, MatchMode::Surely)).queues
                }
            };
            self.budget = self.budget.saturating_sub(queues.len());
            for (queue, _) in queues {
                self.add(State {
                    queue,
                    key,
                    header_set,
                    exchange: node.name,
                    first_death: None,
                });
            }
        }
    }
}
