//! Pruning and policies must not cut the way of the messages that a queue already holds.
//!
//! Pruning keeps what it knows to be needed. This compares the routes before and after, and so also
//! finds what goes by an alternate exchange, a policy's key, or a policy that displaces another.

use std::collections::BTreeSet;

use rehop_core::{BrokerVersion, DeathReason};
use rehop_model::{
    Envelope, Router, names,
    objects::{Destination, ObjectName},
    owner,
};

use super::{PlanBuilder, PlanInput, review};
use crate::{
    PlanStep, StepKind,
    plan::{PlanAction, Stage, shown},
};

/// The rule of `check` whose `allow` accepts the loss.
const RULE: &str = "unroutable-dead-letter";

pub(super) fn refuse(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let steps = &builder.plan.steps;
    let may_cut = |step: &PlanStep| {
        step.kind == StepKind::Prune || matches!(step.action, PlanAction::SetPolicy(..))
    };
    if !steps.iter().any(may_cut) || !input.sees_bindings() || input.options.only_adds {
        return;
    }
    let mut in_order = steps.clone();
    in_order.sort_by_key(|step| step.stage);
    let [mut before, mut after] = [&[][..], &in_order].map(|steps| review::outcome(input, steps));
    owner::unmark(&mut before);
    owner::unmark(&mut after);
    let versions = BrokerVersion::possible(input.observed.version).into_iter();
    let routers =
        Vec::from_iter(versions.map(|it| (Router::new(&before, it), Router::new(&after, it))));
    let allows = |object: ObjectName| {
        input
            .topology
            .origin(&object)
            .is_some_and(|it| it.allows(RULE))
    };
    let policy_allows = |step: &PlanStep| matches!(&step.action, PlanAction::SetPolicy(name, _) if allows(ObjectName::Policy(name.clone())));
    if in_order.iter().any(policy_allows) {
        return;
    }
    // A queue that is replaced, and a timer with a new target, get the route that their file asks for.
    let rebound = in_order.iter().filter(|step| {
        matches!(step.action, PlanAction::Rebind { .. }) && step.stage != Stage::Adoptions
    });
    let rebound = BTreeSet::from_iter(rebound.map(|step| &step.group));
    let staying = (before.queues.iter()).filter(|(name, queue)| {
        after.queues.get(*name) == Some(queue) && !names::is_of_apply(name)
    });
    for (name, _) in staying {
        let is_in_file = input.wanted.queues.contains_key(name);
        let inflow = input.bindings_to(&Destination::Queue(name.clone())).iter();
        let keys = inflow
            .map(|binding| binding.key.as_str())
            .chain([name.as_str()]);
        let mut trials = keys.flat_map(|key| routers.iter().map(move |routers| (key, routers)));
        let cut_off = trials.find_map(|(key, (old, new))| {
            let dead = |router: &Router<'_>| {
                router.dead_letter(&Envelope::new("", key), name, &DeathReason::Rejected)
            };
            let reached = old.route(&dead(old)?);
            let is_dropped = dead(new).map_or(!is_in_file, |it| new.route(&it).is_empty());
            (is_dropped && !reached.is_empty()).then_some(reached)
        });
        let object = ObjectName::Queue(name.clone());
        if let Some(reached) = cut_off
            && !allows(object.clone())
            && !rebound.contains(&input.group(&object))
            && let load = builder.load(input, name)
            && load.may_have_messages()
        {
            let message = format!(
                "queue {name} has {load}, and after this apply its dead letters would be dropped; now they reach {}",
                shown::some_of(&reached)
            );
            let help = format!(
                "keep their queue, bindings and policies as they are until it is empty; `allow: [{RULE}]` on it, \
                 or on a policy that this apply sets, accepts the loss"
            );
            builder.conflict(input, object, message, help).rule = Some(RULE);
        }
    }
}
