//! Exchanges and queues: missing, right, or in conflict.

use rehop_model::{
    Role, names,
    objects::{Arguments, Exchange, ExchangeKind, ObjectName, Queue},
};

use super::{Facts, Sheet, migration};
use crate::{
    Difference, NoteKind, StepKind,
    error::missing_plugin,
    observe::Mismatch,
    plan::{Action, Properties, Stage, shown},
};

pub(super) fn plan(facts: &Facts<'_>, sheet: &mut Sheet) {
    for (name, exchange) in &facts.wanted.exchanges {
        plan_exchange(facts, sheet, name, exchange);
    }
    for (name, queue) in &facts.wanted.queues {
        plan_queue(facts, sheet, name, queue);
    }
    for (name, kind) in facts.topology.external_exchanges() {
        check_external(facts, sheet, name, kind);
    }
}

fn plan_exchange(facts: &Facts<'_>, sheet: &mut Sheet, name: &str, wanted: &Exchange) {
    let object = ObjectName::Exchange(name.to_owned());
    let Some(live) = facts.live.exchanges.get(name) else {
        let stage = match (&wanted.kind, facts.role_of_exchange(name)) {
            (ExchangeKind::Plugin(kind), _) if lacks_type(facts, kind) => {
                let message = format!("exchange {name} cannot be declared");
                sheet.conflict(facts, object, message, missing_plugin(kind));
                return;
            }
            (ExchangeKind::Plugin(_), _) => Stage::PluginExchanges,
            (_, Role::TimerEntrance) => Stage::TimerEntrances,
            _ => Stage::Exchanges,
        };
        let action = Action::CreateExchange(name.to_owned(), wanted.clone());
        sheet.step(StepKind::Create, stage, &facts.group(&object), action);
        return;
    };
    match mismatch(facts, &object, wanted, live) {
        None => unchanged(facts, sheet, object, &live.arguments),
        Some(mismatch) => {
            let help = "an exchange cannot be changed: write it in the file as the broker has it, \
                        give it a new name, or delete it while nothing publishes to it";
            differs(facts, sheet, object, mismatch, help);
        }
    }
}

fn plan_queue(facts: &Facts<'_>, sheet: &mut Sheet, name: &str, wanted: &Queue) {
    let object = ObjectName::Queue(name.to_owned());
    let live = facts.live.queues.get(name);
    let mismatch = live.and_then(|live| mismatch(facts, &object, wanted, live));
    let holding = names::holding(name);
    let is_unfinished = facts.live.queues.contains_key(&holding)
        || (live.is_some() && facts.live.exchanges.contains_key(&holding));
    match (live, mismatch) {
        (_, mismatch) if facts.wishes.migrate && (is_unfinished || mismatch.is_some()) => {
            let differences = mismatch.and_then(Result::ok).unwrap_or_default();
            migration::plan(facts, sheet, name, wanted, differences);
        }
        _ if is_unfinished => {
            let message = format!("the migration of queue {name} is unfinished, or still running");
            let help =
                format!("`apply --migrate` finishes it; until then messages wait in {holding}");
            sheet.conflict(facts, object, message, help);
        }
        (_, Some(mismatch)) => {
            let help = help_for_queue(facts, name, &mismatch);
            differs(facts, sheet, object, mismatch, help);
        }
        (Some(live), None) => unchanged(facts, sheet, object, &live.arguments),
        (None, None) => {
            let action = Action::CreateQueue(name.to_owned(), wanted.clone());
            sheet.step(
                StepKind::Create,
                stage_of_queue(facts, name),
                &facts.group(&object),
                action,
            );
        }
    }
}

pub(super) fn stage_of_queue(facts: &Facts<'_>, name: &str) -> Stage {
    let dead_letters = |queue: &Queue| queue.arguments.contains_key("x-dead-letter-exchange");
    match facts.origin_of_queue(name).map(|origin| origin.role) {
        Some(Role::WorkQueue) => Stage::Sources,
        Some(Role::Declared) if facts.wanted.queues.get(name).is_some_and(dead_letters) => {
            Stage::Sources
        }
        _ => Stage::Targets,
    }
}

/// The differences, or the broker's own words where they could not be read.
type Differences = Result<Vec<Difference>, String>;

fn mismatch<T: Properties>(
    facts: &Facts<'_>,
    object: &ObjectName,
    wanted: &T,
    live: &T,
) -> Option<Differences> {
    match &facts.observed.probed {
        Some(probed) => probed
            .mismatches
            .get(object)
            .map(|mismatch| match mismatch {
                Mismatch::Known(difference) => Ok(vec![difference.clone()]),
                Mismatch::Other(words) => Err(words.clone()),
            }),
        None => Some(wanted.differences_on(live))
            .filter(|all| !all.is_empty())
            .map(Ok),
    }
}

fn differs(facts: &Facts<'_>, sheet: &mut Sheet, object: ObjectName, how: Differences, help: &str) {
    let message = format!(
        "{} exists, and differs from the file",
        shown::object(&object)
    );
    let conflict = sheet.conflict(facts, object, message, help);
    match how {
        Ok(differences) => conflict.differences = differences,
        Err(words) => conflict.message = format!("{}: {words}", conflict.message),
    }
}

fn help_for_queue(facts: &Facts<'_>, name: &str, how: &Differences) -> &'static str {
    let lacks_ladder = |difference: &Difference| {
        difference.property == "x-dead-letter-exchange" && difference.broker.is_none()
    };
    if facts.topology.work_queue(name).is_some() && how.iter().flatten().any(lacks_ladder) {
        "`apply --migrate` replaces it and keeps its messages; or write it in the file as the \
         broker has it, with `attach: policy`, which adds the ladder and replaces nothing"
    } else {
        "`apply --migrate` replaces it and keeps its messages; or write it in the file as the \
         broker has it"
    }
}

fn unchanged(facts: &Facts<'_>, sheet: &mut Sheet, object: ObjectName, live: &Arguments) {
    if let Some(other) = facts
        .other_owner(live)
        .filter(|_| facts.topology.owner().is_some())
    {
        let message = format!(
            "{} belongs to {other}, who may prune it",
            shown::object(&object)
        );
        sheet.note(NoteKind::Warning, Some(&facts.group(&object)), message);
    }
    sheet.plan.unchanged.push(object);
}

fn lacks_type(facts: &Facts<'_>, kind: &str) -> bool {
    let types = facts.observed.exchange_types.as_ref();
    types.is_some_and(|types| !types.iter().any(|known| known == kind))
}

fn check_external(facts: &Facts<'_>, sheet: &mut Sheet, name: &str, kind: Option<&ExchangeKind>) {
    let object = ObjectName::Exchange(name.to_owned());
    match (facts.live.exchanges.get(name), kind) {
        _ if name.starts_with("amq.") => {}
        (None, _) => {
            let message = format!("exchange {name} is external, and does not exist");
            let help = "have its owner declare it first, or take `external` off to declare it here";
            sheet.conflict(facts, object, message, help);
        }
        (Some(live), Some(kind)) if live.kind != *kind => {
            let difference = Difference {
                property: "type".to_owned(),
                broker: Some(live.kind.name().into()),
                file: Some(kind.name().into()),
            };
            let help = "write its type in the file as the broker has it";
            differs(facts, sheet, object, Ok(vec![difference]), help);
        }
        (Some(_), _) => {}
    }
}
