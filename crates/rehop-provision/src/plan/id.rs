//! What tells one plan from another.

use sha2::{Digest, Sha256};

use super::{Plan, PlanAction};

impl Plan {
    /// Twelve hex digits that change with anything that an apply of these plans would do. The
    /// counts of messages, the notes and the node that answered play no part.
    #[doc(hidden)]
    pub fn id_of<'a>(plans: impl IntoIterator<Item = &'a Self>) -> String {
        let mut digest = Sha256::new();
        for plan in plans {
            let steps = plan.steps.iter().map(|step| match &step.action {
                // The rest of a migration is worked out from the counts.
                PlanAction::Migrate(it) => format!("{step} {:?} {:?}", it.target, step.differences),
                action => format!("{action:?} {:?}", step.differences),
            });
            let mut parts: Vec<_> = steps.collect();
            parts.extend(plan.conflicts.iter().map(|it| format!("{:?}", it.object)));
            parts.sort();
            digest.update(format!("{:?} {parts:?}", plan.vhost));
        }
        digest.finalize()[..6]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }
}
