//! Follows every kind of message that a queue can hold through every way of dying there.
//!
//! A state is a message in a queue, cut down to what decides its further way. An [`Edge`] is
//! one death. `check`, the planner and a replay all ask this graph where dead letters go.

mod cycles;
mod dead_letters;
mod entries;

mod returns;

use std::{cell::Cell, collections::HashMap, ops::Range};

use crate::{
    QueueSettings,
    objects::Arguments,
    routing::{Cause, Death, Key, Knowledge, MatchMode, Network, Probe, Walk},
};

pub use self::dead_letters::{DeadLetterRoute, DeadLetters, exchanges_passed, named_targets};
pub use self::returns::Return;

/// Steps of routing that the whole search may take, and more for each queue and binding.
const BASE_BUDGET: usize = 2_000_000;
const BUDGET_FOR_EACH_OBJECT: usize = 100;

#[derive(Debug)]
pub struct Flow<'n, 'a> {
    pub network: &'n Network<'a>,
    states: Vec<State<'a>>,
    pub edges: Vec<Edge>,
    /// By queue.
    pub queues: Vec<QueueFlow>,
    /// The edges of each state that has been followed.
    edges_of: Vec<Range<usize>>,
    ids: HashMap<State<'a>, usize>,
    /// The headers that binding arguments call for. The first is none.
    header_sets: Vec<Option<&'a Arguments>>,
    budget: usize,
}

#[derive(Debug, Default, Clone)]
pub struct QueueFlow {
    states: Vec<usize>,
    /// An edge that brings it dead letters.
    fed_by: Option<usize>,
    /// It is bound to an exchange that takes no dead letters, so publishers must feed it.
    pub published_to: bool,
    /// A search was given up before all its messages were followed.
    pub unfinished: Cell<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct State<'a> {
    queue: usize,
    key: Key<'a>,
    header_set: usize,
    exchange: &'a str,
    first_death: Option<Death<'a>>,
}

#[derive(Debug)]
pub struct Edge {
    from: usize,
    /// Which of the queue's outcomes this death follows.
    outcome: usize,
    pub cause: Cause,
    /// One state for each queue that the dead letter reaches.
    pub to: Vec<usize>,
    /// The way passes an exchange whose routing is not known exactly.
    pub doubt: Option<Knowledge>,
}

impl<'n, 'a> Flow<'n, 'a> {
    pub fn explore(network: &'n Network<'a>) -> Self {
        let objects = network.queues.len() + network.objects.bindings.len();
        let mut flow = Self {
            network,
            states: Vec::new(),
            edges: Vec::new(),
            queues: vec![QueueFlow::default(); network.queues.len()],
            edges_of: Vec::new(),
            ids: HashMap::new(),
            header_sets: vec![None],
            budget: BASE_BUDGET + BUDGET_FOR_EACH_OBJECT * objects,
        };
        flow.enter_all();
        flow
    }

    /// Every death in this queue.
    pub fn edges_from(&self, queue: usize) -> impl Iterator<Item = &Edge> {
        let states = self.queues[queue].states.iter();
        states.flat_map(|&state| &self.edges[self.edges_of[state].clone()])
    }

    /// The queue that the message dies in.
    pub fn source(&self, edge: &Edge) -> usize {
        self.states[edge.from].queue
    }

    /// The queues that certainly get the dead letter.
    pub fn targets(&self, edge: &Edge) -> impl Iterator<Item = usize> {
        edge.to.iter().map(|&state| self.states[state].queue)
    }

    /// A death that brings this queue dead letters.
    pub fn fed_by(&self, queue: usize) -> Option<&Edge> {
        Some(&self.edges[self.queues[queue].fed_by?])
    }

    /// The settings of the queue that the message dies in.
    pub fn settings(&self, edge: &Edge) -> &'n QueueSettings<'a> {
        &self.network.queues[self.source(edge)].outcomes[edge.outcome]
    }

    /// The key of the dead letter.
    pub fn key(&self, edge: &Edge) -> Key<'a> {
        let fixed = self.settings(edge).dead_letter_key;
        fixed.map_or(self.states[edge.from].key, |key| Key::Exact(key.value))
    }

    pub fn exchange(&self, edge: &Edge) -> &'a str {
        self.settings(edge)
            .dead_letter_exchange
            .map_or("", |exchange| exchange.value)
    }

    /// Whether the dead letter reaches no queue, although its exchange is there and is understood.
    pub fn is_stranded(&self, edge: &Edge) -> bool {
        edge.to.is_empty()
            && edge.doubt != Some(Knowledge::External)
            && self.network.has_exchange(self.exchange(edge))
    }

    /// Whether another key that the queue's bindings allow, or other headers, might reach a queue.
    pub fn might_arrive(&self, edge: &Edge) -> bool {
        match (self.exchange(edge), self.key(edge)) {
            ("", Key::Sample { .. }) => true,
            _ => {
                let walk = self.walk(edge, MatchMode::Possibly);
                !walk.queues.is_empty() || self.doubt(&walk) == Some(Knowledge::External)
            }
        }
    }

    pub fn walk(&self, edge: &Edge, mode: MatchMode) -> Walk {
        let state = self.states[edge.from];
        let death = self.death(edge);
        let probe = Probe {
            keys: &[self.key(edge)],
            headers: self.header_sets[state.header_set],
            first_death: state.first_death.or(Some(death)),
            last_death: Some(death),
        };
        self.network.walk(self.exchange(edge), &probe, mode)
    }

    fn death(&self, edge: &Edge) -> Death<'a> {
        Death {
            queue: self.network.queues[self.source(edge)].name,
            cause: edge.cause,
            exchange: self.states[edge.from].exchange,
        }
    }

    fn doubt(&self, walk: &Walk) -> Option<Knowledge> {
        let doubts = self.network.doubts(walk).map(|node| node.knowledge);
        doubts.max_by_key(|knowledge| *knowledge as u8)
    }

    /// Adds a state, less whatever cannot change the message's further way.
    fn add(&mut self, mut state: State<'a>) -> usize {
        let outcomes = &self.network.queues[state.queue].outcomes;
        let mut onward = outcomes.iter().filter(|s| s.dead_letter_exchange.is_some());
        let ends_here = onward.clone().next().is_none();
        if onward.all(|settings| settings.dead_letter_key.is_some()) {
            state.key = Key::Exact("");
        }
        if ends_here {
            state.header_set = 0;
        }
        if ends_here || !self.network.reads_first_death {
            state.first_death = None;
        }
        if ends_here || !self.network.reads_death_exchange {
            state.exchange = "";
        }
        *self.ids.entry(state).or_insert_with(|| {
            self.queues[state.queue].states.push(self.states.len());
            self.states.push(state);
            self.states.len() - 1
        })
    }

    /// Follows the states that have not been followed, and those that they lead to.
    fn propagate(&mut self) {
        let network = self.network;
        while let Some(&state) = self.states.get(self.edges_of.len()) {
            let (from, start) = (self.edges_of.len(), self.edges.len());
            for (outcome, settings) in network.queues[state.queue].outcomes.iter().enumerate() {
                if settings.dead_letter_exchange.is_none() {
                    continue;
                }
                if self.budget == 0 {
                    self.queues[state.queue].unfinished.set(true);
                    break;
                }
                for cause in Cause::possible(settings) {
                    self.follow(Edge {
                        from,
                        outcome,
                        cause,
                        to: Vec::new(),
                        doubt: None,
                    });
                }
            }
            self.edges_of.push(start..self.edges.len());
        }
    }

    fn follow(&mut self, mut edge: Edge) {
        let walk = self.walk(&edge, MatchMode::Surely);
        let cost = 1 + walk.exchanges.len() + walk.queues.len();
        self.budget = self.budget.saturating_sub(cost);
        let before = self.states[edge.from];
        let after = State {
            key: self.key(&edge),
            exchange: self.exchange(&edge),
            first_death: before.first_death.or(Some(self.death(&edge))),
            ..before
        };
        edge.doubt = self.doubt(&walk);
        for &(queue, _) in &walk.queues {
            edge.to.push(self.add(State { queue, ..after }));
            self.queues[queue].fed_by.get_or_insert(self.edges.len());
        }
        self.edges.push(edge);
    }
}
