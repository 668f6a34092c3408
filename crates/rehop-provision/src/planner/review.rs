//! The last look at a plan: what it leaves behind, and what it could not see.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use rehop_check::{Checker, Severity};
use rehop_core::BrokerVersion;
use rehop_model::{
    names,
    objects::{Destination, ObjectName, Objects},
    owner,
};

use super::{PlanBuilder, PlanInput};
use crate::{
    NoteKind, PlanNote, PlanStep,
    plan::{Stage, count, shown},
};

pub(super) fn review(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    check_outcome(input, builder);
    warn_of_repeating_rungs(input, builder);
    warn_of_abandoned_migrations(input, builder);
    say_what_was_not_seen(input, builder);

    let plan = &mut builder.plan;
    let mut groups = BTreeSet::from_iter(plan.unchanged.iter().map(|object| input.group(object)));
    let steps = plan.steps.iter().map(|step| &step.group);
    for touched in steps.chain(plan.conflicts.iter().map(|conflict| &conflict.group)) {
        groups.remove(touched);
    }
    plan.settled_groups = groups.into_iter().collect();
}

/// What the vhost holds once these steps are done.
pub(super) fn outcome(input: &PlanInput<'_>, steps: &[PlanStep]) -> Objects {
    let mut after = input.live.clone();
    if let Cow::Owned(folded) = &input.bindings {
        after.bindings.clone_from(folded);
    }
    for step in steps {
        step.action.apply_to(&mut after);
    }
    let is_gone = |name: &String| {
        input.live.exchanges.contains_key(name) && !after.exchanges.contains_key(name)
    };
    if steps
        .iter()
        .any(|step| step.stage >= Stage::ExchangeRemoval)
    {
        after.bindings.retain(
            |binding| !matches!(&binding.destination, Destination::Exchange(name) if is_gone(name)),
        );
    }
    after
}

/// Runs the rules of `check` on what the apply would leave. An error in a ladder or timer breaks
/// rehop's promise, so it is a conflict, as is a policy or queue that the broker would refuse half
/// way through. All else that the file spells out by hand is applied as written.
fn check_outcome(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let after = input.sees_bindings().then(|| {
        let mut after = outcome(input, &builder.plan.steps);
        owner::unmark(&mut after);
        // As if each conflict were resolved, so that it is not reported again by its consequences.
        for conflict in &builder.plan.conflicts {
            match &conflict.object {
                ObjectName::Queue(name) => take(&mut after.queues, &input.wanted.queues, name),
                ObjectName::Exchange(name) => {
                    take(&mut after.exchanges, &input.wanted.exchanges, name)
                }
                ObjectName::Policy(name) => take(&mut after.policies, &input.wanted.policies, name),
                _ => {}
            }
        }
        for (name, queue) in &input.wanted.queues {
            if !builder.postponed.is_empty()
                && (builder.postponed).contains(&input.group(&ObjectName::Queue(name.clone())))
            {
                after.queues.insert(name.clone(), queue.clone());
            }
        }
        after
    });
    if let Some(after) = &after {
        super::others_ladders::refuse_harm(input, builder, after);
    }
    let mut findings = Vec::new();
    for version in BrokerVersion::possible(input.observed.version) {
        let after = after.as_ref().unwrap_or(input.wanted);
        let mut found = Checker::new(version).outcome(input.topology, after);
        found.retain(|finding| !findings.contains(finding));
        findings.append(&mut found);
    }
    for finding in findings {
        let (object, rule) = (finding.object(), Some(finding.rule().name()));
        let is_refused = matches!(rule, Some("removed-feature" | "unsupported-feature"))
            && match object {
                ObjectName::Policy(name) => input.wanted.policies.contains_key(name),
                // An older broker takes an argument that it does not know, and ignores it.
                ObjectName::Queue(name) => {
                    input.wanted.queues.contains_key(name) && rule == Some("removed-feature")
                }
                ObjectName::Exchange(_) => false,
                _ => true,
            }
            && !builder.plan.unchanged.contains(object);
        // These leave a ladder working as it is.
        let is_in_file_only = matches!(
            rule,
            Some("broken-triage-rule" | "suspect-argument" | "removed-feature")
        );
        let breaks_ladder = input.parent(object).is_some() && !is_in_file_only;
        if finding.severity() == Severity::Error && (is_refused || breaks_ladder) {
            let message = finding.message().to_owned();
            builder
                .conflict(input, object.clone(), message, finding.help())
                .rule = rule;
        } else {
            let message = format!("{}; {}", finding.message(), finding.help());
            builder
                .note(NoteKind::Warning, Some(&input.group(object)), message)
                .rule = rule;
        }
    }
}

fn take<T: Clone>(into: &mut BTreeMap<String, T>, from: &BTreeMap<String, T>, name: &str) {
    if let Some(object) = from.get(name) {
        into.insert(name.to_owned(), object.clone());
    }
}

fn warn_of_repeating_rungs(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let queues = input
        .topology
        .work_queues()
        .filter(|queue| queue.retry().repeats_last_rung());
    let names: Vec<_> = queues.map(|queue| queue.name()).collect();
    if !names.is_empty() {
        let message = format!(
            "the last rung of {} repeats: a consumer that counts attempts, such as rehop's, ends \
             that, and one that only nacks retries for ever",
            shown::some_of(&names)
        );
        builder.note(NoteKind::Warning, None, message);
    }
}

/// Only a file that has the queue can finish its migration. It is drift unless it is another owner's.
fn warn_of_abandoned_migrations(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    for holding in input.live.queues.keys() {
        if let Some(queue) = holding.strip_prefix(names::HOLDING_PREFIX)
            && !(input.wanted.queues.keys()).any(|wanted| names::holding(wanted) == *holding)
        {
            let message = format!(
                "the migration of queue {queue} is unfinished, and its messages may wait in \
                 {holding}; run `apply --migrate` with a file that has that queue"
            );
            let live = input.live.queues.get(queue);
            let kind = match live.and_then(|it| input.other_owner(&it.arguments)) {
                Some(_) => NoteKind::Warning,
                None => NoteKind::Extra,
            };
            builder.note(kind, None, message);
        }
    }
}

fn say_what_was_not_seen(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    let Some(probed) = &input.observed.probed else {
        return;
    };
    let notes = &mut builder.plan.notes;
    let mut unseen = |message| notes.push(PlanNote::new(NoteKind::Unseen, None, message));
    unseen(format!(
        "policies, extra bindings, old rungs, and arguments that the broker does not compare, \
         since there is no management API ({})",
        probed.why
    ));
    if !builder.plan.unseen.is_empty() {
        let bindings = count(builder.plan.unseen.len(), "binding");
        unseen(format!(
            "{bindings} between objects that exist; an apply declares them again"
        ));
    }
    if !builder.settled_bindings.is_empty() {
        let bindings = count(builder.settled_bindings.len(), "binding");
        unseen(format!(
            "{bindings} of ladders that exist; an apply leaves them alone, so fewer delays or \
             another `attempts` do not reach the broker"
        ));
    }
    if !probed.uncompared.is_empty() {
        let objects: Vec<_> = probed.uncompared.iter().map(shown::object).collect();
        let objects = shown::some_of(&objects);
        unseen(format!(
            "the arguments of {objects}, for lack of the `configure` permission"
        ));
    }
}
