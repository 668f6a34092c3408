//! Policies to set, and which of them wins for each queue.

use std::collections::{BTreeMap, BTreeSet};

use rehop_model::{
    Attach, Overflow, Policies,
    objects::{ObjectName, Objects, Policy},
    owner,
};

use super::{PlanBuilder, PlanInput};
use crate::{
    Difference, NoteKind, QueueLoad, StepKind,
    plan::{PlanAction, PolicyEffect, Properties, Stage, count, shown},
};

/// The keys with which a policy can take messages out of a queue that already has them.
const DROPPING_KEYS: [&str; 4] = ["message-ttl", "max-length", "max-length-bytes", "expires"];

pub(super) fn set(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    for (name, wanted) in &input.wanted.policies {
        set_one(input, builder, name, wanted);
    }
    if input.sees_bindings() {
        refuse_silent_displacement(input, builder);
    }
}

fn set_one(input: &PlanInput<'_>, builder: &mut PlanBuilder, name: &str, wanted: &Policy) {
    let object = ObjectName::Policy(name.to_owned());
    if let Some(probed) = &input.observed.probed {
        let message = format!("policy {name} cannot be set over AMQP");
        let help = format!(
            "name the management API with --management-url ({})",
            probed.why
        );
        builder.conflict(input, object, message, help);
        return;
    }
    let live = input.live.policies.get(name);
    let differences = live.map(|live| wanted.differences_on(live));
    let mark = |owner| owner::marked_policy(wanted, owner);
    let policy = (input.topology.owner_of(&object)).map_or_else(|| wanted.clone(), mark);
    let former = live.and_then(owner::of_policy);
    let is_adopted = input.adopts_from(former.as_deref()) && former != owner::of_policy(&policy);
    let other_owner = input.rival(&object).filter(|_| !is_adopted);
    let is_hosts = |it: &Difference| {
        let added = it.broker.as_ref().filter(|_| it.file.is_none());
        added.is_some_and(|value| Policies::host_adds(input.live, &it.property, value))
    };
    match (differences, other_owner) {
        (Some(mut differences), _) if is_adopted => {
            differences.push(Difference {
                property: "owner".to_owned(),
                broker: former.as_deref().map(Into::into),
                file: owner::of_policy(&policy).as_deref().map(Into::into),
            });
            let action = PlanAction::SetPolicy(name.to_owned(), policy);
            let group = input.group(&object);
            builder
                .step(StepKind::Change, Stage::Policies, &group, action)
                .differences = differences;
        }
        (Some(differences), _) if differences.is_empty() => builder.plan.unchanged.push(object),
        (Some(differences), _) if differences.iter().all(is_hosts) => {
            let message = format!(
                "the mirroring keys of policy {name}, since a hosted broker adds them to every \
                 policy; to be rid of them elsewhere, delete the policy and apply again"
            );
            builder.note(NoteKind::Kept, Some(&input.group(&object)), message);
            builder.plan.unchanged.push(object);
        }
        (differences, Some(other)) => {
            let message = format!("policy {name} belongs to {other}, and differs from the file");
            let help = "give this policy another name";
            builder.conflict(input, object, message, help).differences =
                differences.unwrap_or_default();
        }
        (differences, None) => {
            let kind = if live.is_some() {
                StepKind::Change
            } else {
                StepKind::Create
            };
            let action = PlanAction::SetPolicy(name.to_owned(), policy);
            let step = builder.step(kind, Stage::Policies, &input.group(&object), action);
            step.differences = differences.unwrap_or_default();
        }
    }
}

/// Only one user policy applies to a queue, so a ladder's policy takes away all keys of another.
fn refuse_silent_displacement(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let now = Policies::live(&input.policies_now, input.observed.version);
    let then = Policies::live(&input.policies_set, input.observed.version);
    for queue in input.topology.work_queues() {
        let Attach::Policy {
            name: ladder,
            displaces,
            ..
        } = queue.attach()
        else {
            continue;
        };
        let name = queue.name();
        let Some(definition) = input
            .live
            .queues
            .get(name)
            .or(input.wanted.queues.get(name))
        else {
            continue;
        };
        let (before, after) = (
            now.queue(name, definition).policy,
            then.queue(name, definition).policy,
        );
        if before.applied == Some(ladder) || after.applied != Some(ladder) {
            continue;
        }
        for other in before.candidates() {
            if displaces.iter().any(|allowed| allowed == other) || other == ladder {
                continue;
            }
            let keys = keys_of(&input.policies_now.policies, other);
            let message =
                format!("policy {ladder} would take queue {name} from policy {other} ({keys})");
            let help = format!(
                "copy the keys that the queue still needs into its `policy.definition`, and name \
                 {other} in its `policy.displaces`"
            );
            builder.conflict(input, ObjectName::Policy(ladder.clone()), message, help);
        }
    }
}

/// Records the winner for the topology's queues, and for every other queue that a step affects.
pub(super) fn describe_effects(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let mut after = input.policies_set.clone();
    let mut set = BTreeSet::new();
    for step in &builder.plan.steps {
        match &step.action {
            PlanAction::DeletePolicy(name) => drop(after.policies.remove(name)),
            PlanAction::SetPolicy(name, _) => drop(set.insert(name.clone())),
            _ => {}
        }
    }
    let now = Policies::live(&input.policies_now, input.observed.version);
    let then = Policies::live(&after, input.observed.version);
    let others = input
        .live
        .queues
        .iter()
        .filter(|(name, _)| !input.wanted.queues.contains_key(*name));
    let mut governed = BTreeMap::<&str, Vec<&str>>::new();
    for (name, queue) in input.wanted.queues.iter().chain(others) {
        let settings = then.queue(name, queue);
        let (winner, operator) = (settings.policy.applied, settings.operator_policy.applied);
        let live = input.live.queues.get(name);
        let before = live.map_or(winner, |live| now.queue(name, live).policy.applied);
        let is_affected = before != winner || winner.is_some_and(|policy| set.contains(policy));
        if let Some(policy) = winner.filter(|_| is_affected && live.is_some()) {
            governed.entry(policy).or_default().push(name);
        }
        if is_affected || (winner.or(operator).is_some() && input.wanted.queues.contains_key(name))
        {
            builder.plan.policies.push(PolicyEffect {
                queue: name.clone(),
                before: before.map(str::to_owned),
                after: winner.map(str::to_owned),
                operator_policy: operator.map(str::to_owned),
                sets: what_is_set(&after, winner, operator),
            });
        }
    }
    weigh(input, builder, &governed);
    for (name, queues) in governed.iter().filter(|(name, _)| !set.contains(**name)) {
        let limits = |key: &&str| after.policies[*name].definition.contains_key(*key);
        if DROPPING_KEYS.iter().any(limits) {
            uncover(input, builder, &then, name, queues);
        }
    }
}

/// With its rival gone, a policy that the file does not set comes down on these queues.
fn uncover(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    then: &Policies<'_>,
    policy: &str,
    queues: &[&str],
) {
    let message = format!(
        "the limits of policy {policy} will apply at once to {}",
        shown::some_of(queues)
    );
    builder.note(NoteKind::Warning, None, message);
    for &name in queues {
        let settings = then.queue(name, &input.live.queues[name]);
        let drops = settings.overflow.value == Overflow::DropHead
            && settings.dead_letter_exchange.is_none();
        if let Some(limit) = settings.max_length.filter(|_| drops)
            && let load = builder.load(input, name)
            && (load.ready.is_none() || load.messages() > limit.value)
        {
            let message = format!(
                "queue {name} has {load}, and policy {policy} would drop all but {}",
                limit.value
            );
            let help = "let consumers work the backlog down first, or raise that limit";
            builder.conflict(input, ObjectName::Queue(name.to_owned()), message, help);
        }
    }
}

/// Says of each new limit how many messages it comes down on.
fn weigh(input: &PlanInput<'_>, builder: &mut PlanBuilder, governed: &BTreeMap<&str, Vec<&str>>) {
    for index in 0..builder.plan.steps.len() {
        let PlanAction::SetPolicy(name, policy) = &builder.plan.steps[index].action else {
            continue;
        };
        let drops = DROPPING_KEYS
            .iter()
            .any(|key| policy.definition.contains_key(*key));
        let Some(queues) = governed.get(name.as_str()).filter(|_| drops) else {
            continue;
        };
        let total = queues
            .iter()
            .map(|queue| builder.load(input, queue))
            .reduce(QueueLoad::plus);
        let step = &mut builder.plan.steps[index];
        step.at_stake = total;
        let queues = count(queues.len(), "existing queue");
        step.cautions
            .push(format!("its limits apply at once to {queues}"));
    }
}

fn what_is_set(policies: &Objects, user: Option<&str>, operator: Option<&str>) -> String {
    let user = user.map(|name| format!("{name} ({})", keys_of(&policies.policies, name)));
    let operator = operator.map(|name| {
        format!(
            "operator policy {name} ({})",
            keys_of(&policies.operator_policies, name)
        )
    });
    user.into_iter()
        .chain(operator)
        .collect::<Vec<_>>()
        .join(" and ")
}

fn keys_of(policies: &BTreeMap<String, Policy>, name: &str) -> String {
    let policy = policies.get(name);
    policy
        .map(|policy| shown::arguments(&policy.definition))
        .unwrap_or_default()
}
