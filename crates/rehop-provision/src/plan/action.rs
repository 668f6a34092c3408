//! What a step does, in the broker's terms, and when.

use rehop_model::{
    objects::{Binding, Destination, Exchange, Objects, Policy, Queue, QueueKind},
    owner,
};

use super::Migration;

/// Steps of one stage run together, and a stage begins when the one before has ended.
///
/// The order gives every message a whole path before anything can send it there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Vhost,
    /// First, since without the management API only declaring shows that a plugin is missing.
    PluginExchanges,
    Exchanges,
    /// Parking lots, rungs, wait queues, and queues that dead-letter nowhere.
    Targets,
    /// After their wait queues, so that one without its queue shows a changed time.
    TimerEntrances,
    DeadLetterRoutes,
    /// After their ladders, so that one without a rung shows a changed retry policy.
    Sources,
    Returns,
    Policies,
    Inflow,
    ExchangeInflow,
    Switches,
    Unbinding,
    Adoptions,
    Migrations,
    /// A renamed queue goes first, so that no message enters its old ladder any more.
    Departures,
    /// What comes back from the old rungs meanwhile waits in the work queue's holding queue.
    LadderDepartures,
    Arrivals,
    QueueRemoval,
    PolicyRemoval,
    ExchangeRemoval,
    /// Last, since an old ladder is known by its first exchange.
    EntranceRemoval,
}

#[derive(Debug, Clone)]
pub(crate) enum PlanAction {
    CreateVhost,
    CreateExchange(String, Exchange),
    CreateQueue(String, Queue),
    SetPolicy(String, Policy),
    Bind(Binding),
    Rebind {
        old: Vec<Binding>,
        new: Vec<Binding>,
        overlap: Overlap,
    },
    Unbind(Binding),
    /// Records the owner of a queue or an exchange that exists.
    Adopt {
        object: Destination,
        owner: String,
        former: Option<String>,
    },
    Migrate(Box<Migration>),
    /// Queues of one `unit` pass messages to each other, so they are deleted together or not at all.
    DeleteQueue {
        name: String,
        kind: QueueKind,
        unbind: Vec<Binding>,
        unit: String,
        reach: Reach,
    },
    DeleteExchange {
        name: String,
        unbind: Vec<Binding>,
        unit: String,
    },
    DeletePolicy(String),
}

/// How many queues a queue's messages can be in, now or as dead letters. It is greater than the
/// reach of any queue that they go to, but in a loop, where it is greater for the one that they wait in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reach {
    pub(crate) by_any_cause: usize,
    pub(crate) by_expiry: usize,
}

/// What happens to a message that comes while a binding moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overlap {
    /// Bind first: it may go both ways.
    Both,
    /// Unbind first: the alternate exchange takes it.
    Neither,
}

impl PlanAction {
    /// Makes in memory the change that the broker would make, but for bindings that it leaves loose.
    pub(crate) fn apply_to(&self, objects: &mut Objects) {
        match self {
            Self::CreateVhost => {}
            Self::CreateExchange(name, exchange) => {
                objects.exchanges.insert(name.clone(), exchange.clone());
            }
            Self::CreateQueue(name, queue) => {
                objects.queues.insert(name.clone(), queue.clone());
            }
            Self::SetPolicy(name, policy) => {
                objects.policies.insert(name.clone(), policy.clone());
            }
            Self::Bind(binding) => {
                objects.bindings.insert(binding.clone());
            }
            Self::Rebind { old, new, .. } => {
                remove(objects, old);
                objects.bindings.extend(new.iter().cloned());
            }
            Self::Unbind(binding) => {
                objects.bindings.remove(binding);
            }
            Self::Adopt { object, owner, .. } => owner::set(objects, object, owner),
            Self::Migrate(migration) if migration.departs_to().is_some() => {
                objects.queues.remove(&migration.queue);
            }
            Self::Migrate(migration) => {
                objects.queues.remove(&migration.holding_name);
                objects.exchanges.remove(&migration.holding_name);
                objects
                    .queues
                    .insert(migration.queue.clone(), migration.target.clone());
            }
            Self::DeleteQueue { name, unbind, .. } => {
                remove(objects, unbind);
                objects.queues.remove(name);
            }
            Self::DeleteExchange { name, unbind, .. } => {
                remove(objects, unbind);
                objects.exchanges.remove(name);
            }
            Self::DeletePolicy(name) => {
                objects.policies.remove(name);
            }
        }
    }
}

fn remove(objects: &mut Objects, bindings: &[Binding]) {
    for binding in bindings {
        objects.bindings.remove(binding);
    }
}
