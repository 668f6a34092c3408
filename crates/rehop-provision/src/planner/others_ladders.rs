//! Policies match by name, so the topology's can break ladders and timers that are not its own.

use rehop_check::{Checker, Finding, Severity};
use rehop_core::BrokerVersion;
use rehop_model::{
    VhostDefinitions,
    objects::{ObjectName, Objects},
    parts::Parts,
    without_transients,
};

use super::{PlanBuilder, PlanInput};

/// `after` is the vhost as the apply would leave it. What is broken with the old policies too is
/// not this apply's doing.
pub(super) fn refuse_harm(input: &PlanInput<'_>, builder: &mut PlanBuilder, after: &Objects) {
    if after.policies == input.policies_now.policies {
        return;
    }
    let parts = Parts::of(after);
    let mut before = after.clone();
    before.policies.clone_from(&input.policies_now.policies);
    let changed = (input.wanted.policies.iter())
        .filter(|(name, policy)| before.policies.get(*name) != Some(policy));
    let changed = Vec::from_iter(changed.map(|(name, _)| ObjectName::Policy(name.clone())));
    let is_allowed = |finding: &Finding| {
        let of_object =
            (input.topology.other_shares()).filter_map(|share| share.origin(finding.object()));
        let of_policies = changed.iter().filter_map(|it| input.topology.origin(it));
        { of_object.chain(of_policies) }.any(|origin| origin.allows(finding.rule().name()))
    };
    let errors = |objects: &Objects| {
        let vhost = VhostDefinitions::of_objects(without_transients(objects));
        let versions = BrokerVersion::possible(input.observed.version).into_iter();
        let all = versions.flat_map(|version| Checker::new(version).definitions(&vhost));
        Vec::from_iter(all.filter(|it| {
            it.severity() == Severity::Error
                && parts.get(it.object()).is_some()
                && !input.wanted.contains(it.object())
        }))
    };
    let found = errors(after);
    let mut known = if found.is_empty() {
        Vec::new()
    } else {
        errors(&before)
    };
    for finding in found {
        let is_same =
            |it: &Finding| it.object() == finding.object() && it.message() == finding.message();
        if !known.iter().any(is_same) && !is_allowed(&finding) {
            let message = format!("with this file's policies, {}", finding.message());
            let conflict =
                builder.conflict(input, finding.object().clone(), message, finding.help());
            conflict.rule = Some(finding.rule().name());
            known.push(finding);
        }
    }
}
