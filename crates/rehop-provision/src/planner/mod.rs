//! Every decision of an apply, made from a topology and what was observed, with no I/O.

mod bindings;
mod declarations;
mod facts;
mod migration;
mod policies;
mod prune;
mod retire;
mod review;
mod switches;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::BTreeSet;

use rehop_model::{
    Topology,
    objects::{Binding, ObjectName, Objects},
};

use self::facts::Facts;
use crate::{
    Conflict, NoteKind, Plan, PlanNote, PlanStep, ProvisionError, QueueLoad, StepKind,
    observe::Observed,
    plan::{Action, Stage},
};

const NO_STATISTICS: &str = "the broker gives no statistics, so nothing can prove it empty";

/// What the user allows beyond creating and changing.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Wishes {
    pub(crate) prune: bool,
    pub(crate) migrate: bool,
}

/// A plan that has not been reviewed yet, and may have been made without the counts that it needs.
pub(crate) struct Draft<'a> {
    facts: Facts<'a>,
    sheet: Sheet,
}

/// What the parts of the planner write on.
#[derive(Default)]
struct Sheet {
    plan: Plan,
    at_stake: BTreeSet<String>,
    /// Bindings, the topology's or the broker's, that some part has already decided on.
    settled_bindings: BTreeSet<Binding>,
    /// What earlier retry policies and delays have left. That is retired, never pruned.
    superseded: BTreeSet<ObjectName>,
}

impl Wishes {
    pub(crate) fn suit(self, topology: &Topology) -> Result<(), ProvisionError> {
        match topology.owner() {
            _ if !self.prune => Ok(()),
            _ if *topology.objects() == Objects::default() => Err(ProvisionError::PruneEverything),
            None => Err(ProvisionError::PruneWithoutOwner),
            Some(_) => Ok(()),
        }
    }

    pub(crate) fn work_that_needs_management(self) -> Option<&'static str> {
        (self.prune.then_some("pruning")).or(self.migrate.then_some("migrating"))
    }
}

pub(crate) fn draft<'a>(
    topology: &'a Topology,
    observed: &'a Observed,
    wishes: Wishes,
) -> Draft<'a> {
    let facts = Facts::new(topology, observed, wishes);
    let mut sheet = Sheet::default();
    if observed.vhost_is_missing {
        sheet.step(
            StepKind::Create,
            Stage::Vhost,
            &observed.vhost,
            Action::CreateVhost,
        );
    }
    policies::set(&facts, &mut sheet);
    declarations::plan(&facts, &mut sheet);
    switches::plan(&facts, &mut sheet);
    weights::plan(&facts, &mut sheet);
    bindings::add_missing(&facts, &mut sheet);
    prune::plan(&facts, &mut sheet);
    bindings::find_extra(&facts, &mut sheet);
    policies::describe_effects(&facts, &mut sheet);
    Draft { facts, sheet }
}

impl Draft<'_> {
    /// The queues whose loads the plan depends on.
    pub(crate) fn queues_at_stake(&self) -> &BTreeSet<String> {
        &self.sheet.at_stake
    }

    pub(crate) fn finish(self) -> Plan {
        let Self { facts, mut sheet } = self;
        sheet.plan.steps.sort_by_key(|step| step.stage);
        review::review(&facts, &mut sheet);
        Plan {
            vhost: facts.observed.vhost.clone(),
            cluster: facts.observed.cluster.clone(),
            broker_version: facts.observed.version.map(|version| version.to_string()),
            ..sheet.plan
        }
    }
}

impl Sheet {
    fn step(&mut self, kind: StepKind, stage: Stage, group: &str, action: Action) -> &mut PlanStep {
        self.plan.steps.push_mut(PlanStep {
            kind,
            stage,
            action,
            group: group.to_owned(),
            differences: Vec::new(),
            at_stake: None,
            cautions: Vec::new(),
        })
    }

    fn conflict(
        &mut self,
        facts: &Facts<'_>,
        object: ObjectName,
        message: String,
        help: impl Into<String>,
    ) -> &mut Conflict {
        self.plan.conflicts.push_mut(Conflict {
            group: facts.group(&object),
            object,
            message,
            differences: Vec::new(),
            help: help.into(),
            rule: None,
        })
    }

    fn note(&mut self, kind: NoteKind, group: Option<&str>, message: String) -> &mut PlanNote {
        self.plan
            .notes
            .push_mut(PlanNote::new(kind, group, message))
    }

    /// A queue's load. It is not known in a first draft, which only records the question.
    fn load(&mut self, facts: &Facts<'_>, queue: &str) -> QueueLoad {
        self.at_stake.insert(queue.to_owned());
        facts.observed.loads.get(queue).copied().unwrap_or_default()
    }
}
