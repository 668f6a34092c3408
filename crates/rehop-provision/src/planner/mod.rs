//! Every decision of an apply, made from a topology and what was observed, with no I/O.

mod additions;
mod adoption;
mod applications;
mod bindings;
mod dead_ends;
mod declarations;
mod input;
mod migration;
mod only;
mod order;
mod others_ladders;
mod owners;
mod policies;
mod prune;
mod rename;
mod retire;
mod review;
mod switches;
#[cfg(test)]
mod team_tests;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::BTreeSet;

use rehop_model::{
    Topology,
    objects::{Binding, ObjectName, Objects},
};

use self::input::PlanInput;
use crate::{
    Conflict, NoteKind, Plan, PlanNote, PlanStep, ProvisionError, QueueLoad, Result, StepKind,
    observe::Observed,
    plan::{PlanAction, Stage},
};

const NO_STATISTICS: &str = "the broker gives no statistics, so nothing can prove it empty";

/// What the user allows beyond creating and changing.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ApplyOptions<'a> {
    pub(crate) prune: bool,
    pub(crate) migrate: bool,
    /// The only queues to migrate, each with its ladder. None means all.
    pub(crate) only: &'a [String],
    pub(crate) adopt: bool,
    /// Not even changing is allowed.
    pub(crate) only_adds: bool,
}

/// A plan that has not been reviewed yet, and may have been made without the counts that it needs.
pub(crate) struct Draft<'a> {
    input: PlanInput<'a>,
    builder: PlanBuilder,
}

/// What the parts of the planner write on.
#[derive(Default)]
struct PlanBuilder {
    plan: Plan,
    at_stake: BTreeSet<String>,
    /// Bindings, the topology's or the broker's, that some part has already decided on.
    settled_bindings: BTreeSet<Binding>,
    /// What earlier retry policies and delays have left. That is retired, never pruned.
    superseded: BTreeSet<ObjectName>,
    /// The groups that wait for a migration which `--only` leaves out.
    postponed: BTreeSet<String>,
}

impl ApplyOptions<'_> {
    pub(crate) fn validate(self, topology: &Topology) -> Result<()> {
        let shares = topology.owners().filter_map(|owner| topology.share(owner));
        let is_empty = |share: &Topology| *share.objects() == Objects::default();
        match topology.owners().next() {
            _ if self.prune && shares.chain([topology]).any(is_empty) => {
                Err(ProvisionError::PruneEverything)
            }
            None if self.prune => Err(ProvisionError::PruneWithoutOwner),
            None if self.adopt => Err(ProvisionError::AdoptWithoutOwner),
            _ => Ok(()),
        }
    }

    pub(crate) fn work_that_needs_management(self) -> Option<&'static str> {
        (self.prune.then_some("pruning"))
            .or(self.migrate.then_some("migrating"))
            .or(self.adopt.then_some("adopting"))
    }
}

pub(crate) fn draft<'a>(
    topology: &'a Topology,
    observed: &'a Observed,
    options: ApplyOptions<'a>,
) -> Draft<'a> {
    let input = PlanInput::new(topology, observed, options);
    let mut builder = PlanBuilder::default();
    if observed.vhost_is_missing {
        builder.step(
            StepKind::Create,
            Stage::Vhost,
            &observed.vhost,
            PlanAction::CreateVhost,
        );
    }
    policies::set(&input, &mut builder);
    declarations::plan(&input, &mut builder);
    rename::plan(&input, &mut builder);
    switches::plan(&input, &mut builder);
    weights::plan(&input, &mut builder);
    adoption::plan(&input, &mut builder);
    bindings::add_missing(&input, &mut builder);
    prune::plan(&input, &mut builder);
    bindings::find_extra(&input, &mut builder);
    dead_ends::refuse(&input, &mut builder);
    policies::describe_effects(&input, &mut builder);
    order::warn(&input, &mut builder);
    applications::warn(&input, &mut builder);
    Draft { input, builder }
}

impl Draft<'_> {
    /// The queues whose loads the plan depends on.
    pub(crate) fn queues_at_stake(&self) -> &BTreeSet<String> {
        &self.builder.at_stake
    }

    pub(crate) fn finish(self) -> Plan {
        let Self { input, mut builder } = self;
        builder.plan.steps.sort_by_key(|step| step.stage);
        review::review(&input, &mut builder);
        only::leave_out_the_rest(&input, &mut builder);
        owners::refuse_changes(&input, &mut builder);
        if input.options.only_adds {
            additions::keep_only(&input, &mut builder);
        }
        Plan {
            vhost: input.observed.vhost.clone(),
            cluster: input.observed.cluster.clone(),
            broker_version: input.observed.version.map(|version| version.to_string()),
            ..builder.plan
        }
    }
}

impl PlanBuilder {
    fn step(
        &mut self,
        kind: StepKind,
        stage: Stage,
        group: &str,
        action: PlanAction,
    ) -> &mut PlanStep {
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
        input: &PlanInput<'_>,
        object: ObjectName,
        message: String,
        help: impl Into<String>,
    ) -> &mut Conflict {
        self.plan.conflicts.push_mut(Conflict {
            group: input.group(&object),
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
    fn load(&mut self, input: &PlanInput<'_>, queue: &str) -> QueueLoad {
        self.at_stake.insert(queue.to_owned());
        input.observed.loads.get(queue).copied().unwrap_or_default()
    }
}
