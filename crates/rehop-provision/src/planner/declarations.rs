//! Exchanges and queues: missing, right, or in conflict.

use rehop_model::{
    Parent, Role, WorkQueue, names,
    objects::{Exchange, ExchangeKind, ObjectName, Queue},
};

use super::{PlanBuilder, PlanInput, migration};
use crate::{
    Difference, NoteKind, StepKind,
    error::missing_plugin,
    observe::Differences,
    plan::{PlanAction, Properties, Stage, shown},
};

pub(super) fn plan(input: &PlanInput<'_>, builder: &mut PlanBuilder) {
    for (name, exchange) in &input.wanted.exchanges {
        plan_exchange(input, builder, name, exchange);
    }
    for (name, queue) in &input.wanted.queues {
        plan_queue(input, builder, name, queue);
    }
    for (name, kind) in input.topology.external_exchanges() {
        check_external(input, builder, name, kind);
    }
}

fn plan_exchange(input: &PlanInput<'_>, builder: &mut PlanBuilder, name: &str, wanted: &Exchange) {
    let object = ObjectName::Exchange(name.to_owned());
    let Some(live) = input.live.exchanges.get(name) else {
        let stage = match (&wanted.kind, input.role(&object)) {
            (ExchangeKind::Plugin(kind), _) if lacks_type(input, kind) => {
                let message = format!("exchange {name} cannot be declared");
                builder.conflict(input, object, message, missing_plugin(kind));
                return;
            }
            (ExchangeKind::Plugin(_), _) => Stage::PluginExchanges,
            (_, Role::TimerEntrance) => Stage::TimerEntrances,
            _ => Stage::Exchanges,
        };
        let action = PlanAction::CreateExchange(name.to_owned(), wanted.clone());
        builder.step(StepKind::Create, stage, &input.group(&object), action);
        return;
    };
    match mismatch(input, &object, wanted, live) {
        None => unchanged(input, builder, object),
        Some(mismatch) => {
            let help = "an exchange cannot be changed: write it in the file as the broker has it, \
                        give it a new name, or delete it while nothing publishes to it";
            let help = match input.parent(&object) {
                Some(Parent::WorkQueue(queue)) => way_around("exchange", queue),
                _ => help.to_owned(),
            };
            differs(input, builder, object, mismatch, &help);
        }
    }
}

fn plan_queue(input: &PlanInput<'_>, builder: &mut PlanBuilder, name: &str, wanted: &Queue) {
    let object = ObjectName::Queue(name.to_owned());
    let live = input.live.queues.get(name);
    let mismatch = live.and_then(|live| mismatch(input, &object, wanted, live));
    let holding = names::holding(name);
    let is_unfinished = input.live.queues.contains_key(&holding)
        || (live.is_some() && input.live.exchanges.contains_key(&holding));
    // A rename takes its holding queues back itself, after all that leaves for them has left.
    let is_unfinished = is_unfinished && !input.renames.moves_into(name);
    let needs_migration = is_unfinished || mismatch.is_some();
    match (live, mismatch) {
        (_, Some(mismatch)) if input.renames.moves_into(name) => {
            let help = "another queue is to move into it, so it cannot be migrated as well: \
                        write it as the broker has it until the rename is done";
            differs(input, builder, object, mismatch, help);
        }
        _ if needs_migration && !input.is_chosen(&input.group(&object)) => {
            builder.postponed.insert(input.group(&object));
        }
        (_, mismatch) if input.options.migrate && needs_migration => {
            let differences = mismatch.and_then(Result::ok).unwrap_or_default();
            migration::plan(input, builder, name, wanted, differences);
        }
        _ if is_unfinished => {
            let message = format!("the migration of queue {name} is unfinished, or still running");
            let help =
                format!("`apply --migrate` finishes it; until then messages wait in {holding}");
            builder.conflict(input, object, message, help);
        }
        (_, Some(mismatch)) => {
            let help = help_for_queue(input, name, &mismatch);
            // A ladder's exchanges are declared before its queues, so this one is a namesake.
            let is_new = |queue: &&WorkQueue| {
                let entrance = queue.names().dead_letter_exchange();
                queue.name() != name && !input.live.exchanges.contains_key(&entrance)
            };
            let help = match input
                .topology
                .work_queue(&input.group(&object))
                .filter(is_new)
            {
                Some(queue) => way_around("queue", queue.name()),
                None => help.to_owned(),
            };
            differs(input, builder, object, mismatch, &help);
        }
        (Some(_), None) => unchanged(input, builder, object),
        (None, None) => {
            let action = PlanAction::CreateQueue(name.to_owned(), wanted.clone());
            builder.step(
                StepKind::Create,
                stage_of_queue(input, name),
                &input.group(&object),
                action,
            );
        }
    }
}

pub(super) fn stage_of_queue(input: &PlanInput<'_>, name: &str) -> Stage {
    let dead_letters = |queue: &Queue| queue.arguments.contains_key("x-dead-letter-exchange");
    match input.role(&ObjectName::Queue(name.to_owned())) {
        Role::WorkQueue => Stage::Sources,
        Role::Declared if input.wanted.queues.get(name).is_some_and(dead_letters) => Stage::Sources,
        _ => Stage::Targets,
    }
}

fn mismatch<T: Properties>(
    input: &PlanInput<'_>,
    object: &ObjectName,
    wanted: &T,
    live: &T,
) -> Option<Differences> {
    match &input.observed.probed {
        Some(probed) => probed.mismatches.get(object).cloned(),
        None => Some(wanted.differences_on(live))
            .filter(|all| !all.is_empty())
            .map(Ok),
    }
}

fn differs(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    object: ObjectName,
    how: Differences,
    help: &str,
) {
    let message = format!(
        "{} exists, and differs from the file",
        shown::object(&object)
    );
    let conflict = builder.conflict(input, object, message, help);
    match how {
        Ok(differences) => conflict.differences = differences,
        Err(words) => conflict.message = format!("{}: {words}", conflict.message),
    }
}

fn way_around(kind: &str, queue: &str) -> String {
    format!(
        "if that {kind} is not rehop's, give the queue `{queue}` a `ladder_prefix`, such as `{queue}.v2`"
    )
}

fn help_for_queue(input: &PlanInput<'_>, name: &str, how: &Differences) -> &'static str {
    let lacks_ladder = |difference: &Difference| {
        difference.property == "x-dead-letter-exchange" && difference.broker.is_none()
    };
    if input.topology.work_queue(name).is_some() && how.iter().flatten().any(lacks_ladder) {
        "`apply --migrate` replaces it and keeps its messages; or write it in the file as the \
         broker has it, with `attach: policy`, which adds the ladder and replaces nothing"
    } else {
        "`apply --migrate` replaces it and keeps its messages; or write it in the file as the \
         broker has it"
    }
}

fn unchanged(input: &PlanInput<'_>, builder: &mut PlanBuilder, object: ObjectName) {
    if let Some(other) = input.rival(&object)
        && input.topology.owner_of(&object).is_some()
        && !input.adopts_from(Some(&other))
    {
        let message = format!(
            "{} belongs to {other}, who may prune it",
            shown::object(&object)
        );
        builder.note(NoteKind::Warning, Some(&input.group(&object)), message);
    }
    builder.plan.unchanged.push(object);
}

fn lacks_type(input: &PlanInput<'_>, kind: &str) -> bool {
    let types = input.observed.exchange_types.as_ref();
    types.is_some_and(|types| !types.iter().any(|known| known == kind))
}

fn check_external(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    name: &str,
    kind: Option<&ExchangeKind>,
) {
    let object = ObjectName::Exchange(name.to_owned());
    match (input.live.exchanges.get(name), kind) {
        _ if name.starts_with("amq.") => {}
        (None, _) => {
            let message = format!("exchange {name} is external, and does not exist");
            let help = "have its owner declare it first, or take `external` off to declare it here";
            builder.conflict(input, object, message, help);
        }
        (Some(live), Some(kind)) if live.kind != *kind => {
            let difference = Difference {
                property: "type".to_owned(),
                broker: Some(live.kind.name().into()),
                file: Some(kind.name().into()),
            };
            let help = "write its type in the file as the broker has it";
            differs(input, builder, object, Ok(vec![difference]), help);
        }
        (Some(_), _) => {}
    }
}
