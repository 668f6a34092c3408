use std::fmt;

use rehop_core::text::escape;
use rehop_model::{
    objects::{Binding, ObjectName},
    owner,
};
use serde::{Serialize, ser::SerializeStruct};

use super::{Course, Difference, PlanAction, QueueLoad, Stage, Start, wording};

/// One change to the broker.
#[derive(Debug, Clone)]
pub struct PlanStep {
    pub(crate) kind: StepKind,
    pub(crate) stage: Stage,
    pub(crate) action: PlanAction,
    pub(crate) group: String,
    pub(crate) differences: Vec<Difference>,
    pub(crate) at_stake: Option<QueueLoad>,
    pub(crate) cautions: Vec<String>,
}

/// The kinds of [`PlanStep`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// Creates a vhost, exchange, queue, binding or policy.
    Create,
    /// Changes a policy, points a generated binding elsewhere, or adopts an object.
    Change,
    /// Replaces or renames a queue, and moves its messages.
    Migrate,
    /// Removes what an earlier retry policy or delay has left, once it is empty.
    Retire,
    /// Removes what has the owner's mark and is no longer in the topology.
    Prune,
}

impl PlanStep {
    /// What kind of change it is.
    pub fn kind(&self) -> StepKind {
        self.kind
    }

    /// The work queue or timer that it is for, or the name of the object that it changes.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The queue, exchange or policy that it changes. `None` for a vhost and for bindings.
    pub fn object(&self) -> Option<ObjectName> {
        Some(match &self.action {
            PlanAction::CreateExchange(name, _) | PlanAction::DeleteExchange { name, .. } => {
                ObjectName::Exchange(name.clone())
            }
            PlanAction::CreateQueue(name, _) | PlanAction::DeleteQueue { name, .. } => {
                ObjectName::Queue(name.clone())
            }
            PlanAction::Adopt { object, .. } => object.object(),
            PlanAction::Migrate(migration) => ObjectName::Queue(migration.queue.clone()),
            PlanAction::SetPolicy(name, _) | PlanAction::DeletePolicy(name) => {
                ObjectName::Policy(name.clone())
            }
            PlanAction::CreateVhost
            | PlanAction::Bind(_)
            | PlanAction::Unbind(_)
            | PlanAction::Rebind { .. } => {
                return None;
            }
        })
    }

    /// What it changes in an object that exists.
    pub fn differences(&self) -> &[Difference] {
        &self.differences
    }

    /// The messages that it moves, or could affect.
    pub fn at_stake(&self) -> Option<QueueLoad> {
        self.at_stake
    }

    /// Empty where it has no [`object`](Self::object).
    pub(crate) fn object_name(&self) -> String {
        let object = self.object();
        object
            .as_ref()
            .map_or(String::new(), wording::shown::object)
    }

    pub(crate) fn declares_a_queue(&self) -> bool {
        matches!(
            self.action,
            PlanAction::CreateQueue(..) | PlanAction::Migrate(_)
        )
    }

    /// The bindings that it adds, and those that it removes.
    fn bindings(&self) -> (&[Binding], &[Binding]) {
        match &self.action {
            PlanAction::Bind(binding) => (std::slice::from_ref(binding), &[]),
            PlanAction::Unbind(binding) => (&[], std::slice::from_ref(binding)),
            PlanAction::Rebind { old, new, .. } => (new, old),
            PlanAction::DeleteQueue { unbind, .. } | PlanAction::DeleteExchange { unbind, .. } => {
                (&[], unbind)
            }
            _ => (&[], &[]),
        }
    }

    fn summary(&self) -> String {
        let name = self.object_name();
        match &self.action {
            PlanAction::CreateVhost => "the vhost".to_owned(),
            PlanAction::CreateExchange(_, exchange) => {
                format!("{name} ({})", wording::exchange(exchange))
            }
            PlanAction::CreateQueue(_, queue) => format!("{name} ({})", wording::queue(queue)),
            PlanAction::SetPolicy(_, policy) if self.differences.is_empty() => {
                format!("{name} ({})", wording::policy(policy))
            }
            PlanAction::Bind(binding) | PlanAction::Unbind(binding) => {
                wording::shown::binding(binding)
            }
            PlanAction::Rebind { old, new, .. } => match (&old[..], &new[..]) {
                ([old, ..], [new])
                    if let Some(owner) = owner::of(&new.arguments)
                        && owner::unmarked_binding(old) == owner::unmarked_binding(new) =>
                {
                    format!("{}: adopt it for {owner}", wording::shown::binding(new))
                }
                ([old], [new]) if (&old.key, &old.arguments) == (&new.key, &new.arguments) => {
                    let before = wording::shown::destination(&old.destination);
                    format!("{}, instead of {before}", wording::shown::binding(new))
                }
                _ => format!(
                    "{}, instead of {}",
                    wording::bindings(new),
                    wording::bindings(old)
                ),
            },
            PlanAction::Adopt { owner, former, .. } => match former {
                Some(former) => format!("{name}: adopt it for {owner}, from {former}"),
                None => format!("{name}: adopt it for {owner}"),
            },
            PlanAction::Migrate(migration) if let Some(to) = migration.departs_to() => {
                format!("{name}: move all that it has to queue {to}, and delete it")
            }
            PlanAction::Migrate(migration) if migration.course == Course::Arrive => {
                format!("{name}: take in what is moved to it")
            }
            PlanAction::Migrate(migration)
                if migration.resumes || migration.start == Start::CleanUp =>
            {
                format!("{name}: finish its migration")
            }
            PlanAction::Migrate(_) => format!("{name}: migrate, by way of a holding queue"),
            PlanAction::DeleteQueue { .. } => format!("{name}, once it is provably empty"),
            PlanAction::SetPolicy(..)
            | PlanAction::DeleteExchange { .. }
            | PlanAction::DeletePolicy(_) => name,
        }
    }
}

impl StepKind {
    fn sign(self) -> char {
        match self {
            Self::Create => '+',
            Self::Change | Self::Migrate => '~',
            Self::Retire | Self::Prune => '-',
        }
    }
}

/// One line: `+`, `~` or `-`, and the object.
impl fmt::Display for PlanStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.sign(), escape(&self.summary()))
    }
}

impl Serialize for PlanStep {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (bind, unbind) = self.bindings();
        let mut step = serializer.serialize_struct("PlanStep", 9)?;
        step.serialize_field("kind", &self.kind)?;
        step.serialize_field("group", &self.group)?;
        step.serialize_field("summary", &self.summary())?;
        step.serialize_field("object", &self.object())?;
        step.serialize_field("bind", &bind.iter().map(json).collect::<Vec<_>>())?;
        step.serialize_field("unbind", &unbind.iter().map(json).collect::<Vec<_>>())?;
        step.serialize_field("differences", &self.differences)?;
        step.serialize_field("at_stake", &self.at_stake)?;
        step.serialize_field("cautions", &self.cautions)?;
        step.end()
    }
}

fn json(binding: &Binding) -> serde_json::Value {
    serde_json::json!({
        "source": binding.source,
        "destination": binding.destination.object(),
        "key": binding.key,
        "arguments": binding.arguments,
    })
}
