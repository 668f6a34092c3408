//! A plan: a value that says what an apply would do, and why it may not.

mod action;
mod difference;
mod fold;
mod id;
mod load;
mod migration;
mod remark;
mod step;
mod text;
mod wording;

use rehop_model::objects::{Binding, ObjectName};
use serde::Serialize;

pub(crate) use self::action::{Overlap, PlanAction, Reach, Stage};
pub(crate) use self::difference::Properties;
pub(crate) use self::migration::{Course, FormerNames, Limits, Migration, Start};
pub(crate) use self::wording::{count, shown};
pub use self::{
    difference::Difference,
    load::QueueLoad,
    remark::{Conflict, NoteKind, PlanNote},
    step::{PlanStep, StepKind},
};

/// The difference between a topology and one vhost of a broker.
///
/// `Display` writes it as a diff, grouped by work queue, with every name safe for a terminal.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Plan {
    pub(crate) vhost: String,
    pub(crate) cluster: Option<String>,
    pub(crate) broker_version: Option<String>,
    pub(crate) steps: Vec<PlanStep>,
    pub(crate) conflicts: Vec<Conflict>,
    pub(crate) notes: Vec<PlanNote>,
    pub(crate) policies: Vec<PolicyEffect>,
    pub(crate) unchanged: Vec<ObjectName>,
    pub(crate) unchanged_bindings: usize,
    /// The work queues, timers and declared objects of which every part is unchanged.
    #[serde(skip)]
    pub(crate) settled_groups: Vec<String>,
    /// Bindings that AMQP cannot show, and that are declared again in case they are missing.
    #[serde(skip)]
    pub(crate) unseen: Vec<(Stage, Binding)>,
}

/// Which policies apply to a queue, now and after the apply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct PolicyEffect {
    pub(crate) queue: String,
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
    pub(crate) operator_policy: Option<String>,
    /// What `after` and the operator policy set, as text.
    #[serde(skip)]
    pub(crate) sets: String,
}

/// What an apply did.
#[derive(Debug, Clone, Serialize)]
pub struct ApplyReport {
    pub(crate) plan: Plan,
    pub(crate) changes: usize,
    pub(crate) notes: Vec<PlanNote>,
}

impl Plan {
    /// The vhost.
    pub fn vhost(&self) -> &str {
        &self.vhost
    }

    /// What an apply would do, in its order.
    pub fn steps(&self) -> &[PlanStep] {
        &self.steps
    }

    /// What keeps an apply from doing anything at all.
    pub fn conflicts(&self) -> &[Conflict] {
        &self.conflicts
    }

    /// What is worth knowing, and stops nothing.
    pub fn notes(&self) -> &[PlanNote] {
        &self.notes
    }

    /// The topology's queues, exchanges and policies that the broker has as they should be.
    pub fn unchanged(&self) -> &[ObjectName] {
        &self.unchanged
    }

    /// Whether the broker differs from the topology: there are steps or conflicts, or it has
    /// something [extra](NoteKind::Extra) or other [permissions](NoteKind::Permissions).
    pub fn has_drift(&self) -> bool {
        let is_drift = |it: &PlanNote| matches!(it.kind, NoteKind::Extra | NoteKind::Permissions);
        !self.steps.is_empty() || !self.conflicts.is_empty() || self.notes.iter().any(is_drift)
    }

    /// Whether a step prunes or migrates, which a person should agree to first.
    pub fn needs_consent(&self) -> bool {
        let grave = |step: &PlanStep| matches!(step.kind(), StepKind::Prune | StepKind::Migrate);
        self.steps.iter().any(grave)
    }

    pub(crate) fn conflict_summary(&self) -> String {
        let each: Vec<_> = self.conflicts.iter().map(Conflict::to_string).collect();
        format!("{}: {}", count(each.len(), "conflict"), each.join("; "))
    }
}

impl ApplyReport {
    /// The plan that was carried out.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// How many of its steps changed the broker.
    pub fn changes(&self) -> usize {
        self.changes
    }

    /// What turned out otherwise than planned, such as a queue that was not empty after all.
    pub fn notes(&self) -> &[PlanNote] {
        &self.notes
    }
}
