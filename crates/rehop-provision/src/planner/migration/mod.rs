//! Whether a queue can be replaced without loss, and what the user must know first.

mod departure;
pub(super) mod holding;
mod inflow;

use rehop_core::{BrokerVersion, Safety};
use rehop_model::{
    Parent, Policies, QueueSettings, Role, names,
    objects::{ObjectName, Queue, QueueKind},
    routing::Cause,
};

pub(super) use self::departure::plan as plan_departure;
use super::{PlanBuilder, PlanInput, rename};
use crate::{
    Difference, QueueLoad, StepKind,
    plan::{Course, Limits, Migration, PlanAction, Stage, Start, count, shown},
};

/// Why a migration is refused, and the way out.
struct Objection {
    reason: String,
    help: String,
}

type Check = Safety<Objection>;

/// The room that is wanted beyond the backlog, for what is published meanwhile.
const SPARE_MESSAGES: u64 = 5_000;
const RENAME: &str = "declare the new queue under another name";

fn objection(reason: impl Into<String>, help: impl Into<String>) -> Objection {
    Objection {
        reason: reason.into(),
        help: help.into(),
    }
}

pub(super) fn plan(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    name: &str,
    target: &Queue,
    differences: Vec<Difference>,
) {
    let policies = Policies::live(&input.policies_set, input.observed.version);
    let settings = policies.queue(name, target);
    let holding_name = names::holding(name);
    let live = input.live.queues.get(name);
    let old = live.filter(|_| !differences.is_empty());
    let planned = holding::planned(builder, &holding_name);
    let held = match old.is_some() || planned.is_some() {
        true => holding::in_use(input, &holding_name),
        // Where nothing moves in, a placeholder goes as a holding queue does.
        false => input.live.queues.get(&holding_name),
    };
    let holding =
        (held.cloned().or(planned)).unwrap_or_else(|| holding::definition(old, target, &settings));
    let loads = [live.map(|_| name), held.map(|_| holding_name.as_str())];
    let load = loads
        .into_iter()
        .flatten()
        .map(|queue| builder.load(input, queue))
        .reduce(QueueLoad::plus);
    let limits = Limits::of(&policies, name, target);
    let feeders = old.map_or(Vec::new(), |_| inflow::feeders(input, &policies, name));

    // The holding queue is a quorum queue if the old or the new one is.
    let counts_properties = BrokerVersion::V4_3.may_be_reached_by(input.observed.version)
        && holding.kind == QueueKind::Quorum;

    let mut safety = old.map_or(Safety::Verified, |old| can_be_drained(input, old));
    // One that has begun is not refused: its messages are safer in the queue than where they are.
    if let (Some(old), Some(load), None) = (old, load, held) {
        let checks = [
            has_statistics(input),
            hides_no_messages(input, load),
            survives_a_kill(input, &policies, name, old, load),
            backlog_fits(limits, load, counts_properties),
            holding::keeps_messages(input, &policies, &holding_name, &holding, load),
            inflow::bindings_can_move(input, name),
            inflow::is_not_federated(input, &policies, name, old),
            inflow::feeders_can_be_held(input, builder, &feeders, limits),
        ];
        safety = safety.and(checks.into_iter().collect());
    }
    let object = ObjectName::Queue(name.to_owned());
    if let Err(Objection { reason, help }) = safety.require() {
        let message = format!("queue {name} cannot be migrated: {reason}");
        builder.conflict(input, object, message, help).differences = differences;
        return;
    }

    let (course, stage) = match input.renames.moves_into(name) {
        true => (Course::Arrive, Stage::Arrivals),
        false => (Course::Replace, Stage::Migrations),
    };
    let role = input.role(&object);
    let migration = Migration {
        former: rename::former_names(input, &input.group(&object)),
        holding_name: holding_name.clone(),
        queue: name.to_owned(),
        target: target.clone(),
        limits,
        holding_limits: Limits::of(&policies, &holding_name, &holding),
        resumes: held.is_some(),
        start: match (old, held) {
            (Some(old), _) => Start::MoveOut(old.kind, Limits::of(&policies, name, old)),
            (None, Some(_)) => Start::MoveBack,
            (None, None) if course == Course::Arrive => Start::MoveBack,
            (None, None) => Start::CleanUp,
        },
        course,
        feeders: inflow::holdable(input, builder, &feeders),
        counts_for: counts_for(input, &object),
        is_parking_lot: role == Role::ParkingLot,
        counts_properties,
        is_consumed: load.is_some_and(|load| load.has_consumers()),
        holding: holding.clone(),
    };
    let mut cautions = cautions(&migration, &settings);
    cautions.extend(holding::caution(&policies, &holding_name, &holding));
    let action = PlanAction::Migrate(Box::new(migration));
    let step = builder.step(StepKind::Migrate, stage, &input.group(&object), action);
    (step.differences, step.at_stake, step.cautions) = (differences, load, cautions);
}

/// The work queue whose attempts the messages of this queue count, if they do.
fn counts_for(input: &PlanInput<'_>, queue: &ObjectName) -> Option<String> {
    match (input.role(queue), input.parent(queue)) {
        (Role::WorkQueue | Role::Rung(_), Some(Parent::WorkQueue(queue))) => Some(queue.clone()),
        _ => None,
    }
}

fn can_be_drained(input: &PlanInput<'_>, old: &Queue) -> Check {
    Safety::Unsafe(match input.other_owner(&old.arguments) {
        Some(owner) => objection(
            format!("it belongs to {owner}"),
            "migrate it from that owner's file",
        ),
        None if old.kind == QueueKind::Stream => objection("a stream cannot be emptied", RENAME),
        None if old.auto_delete => objection(
            "it is auto-delete, so an interrupted move would delete it with its messages",
            RENAME,
        ),
        None => return Safety::Verified,
    })
}

fn has_statistics(input: &PlanInput<'_>) -> Check {
    match input.observed.lacks_statistics {
        true => Safety::Unknown(objection(
            "the broker gives no statistics, so nothing can prove the old queue empty",
            format!("turn the management plugin's statistics on, or {RENAME}"),
        )),
        false => Safety::Verified,
    }
}

/// Under traffic the counts of a queue may not add up, also on a broker with no delayed retry.
fn hides_no_messages(input: &PlanInput<'_>, load: QueueLoad) -> Check {
    let may_delay = BrokerVersion::V4_3.may_be_reached_by(input.observed.version);
    match load.delayed {
        Some(delayed @ 1..) if may_delay => Safety::Unsafe(objection(
            format!(
                "the broker's delayed retry keeps {} from every consumer",
                count(delayed, "message")
            ),
            "wait until they are due",
        )),
        _ => Safety::Verified,
    }
}

/// A queue does not say how often its messages have been returned already.
fn survives_a_kill(
    input: &PlanInput<'_>,
    policies: &Policies<'_>,
    name: &str,
    old: &Queue,
    load: QueueLoad,
) -> Check {
    let limits = Limits::of(policies, name, old);
    let Some(limit) = limits.deliveries.filter(|_| limits.takes_few_back()) else {
        return Safety::Verified;
    };
    let is_kept =
        (input.dead_letters_before_renames()).arrive(name, Cause::DeliveryLimit, policies);
    if is_kept || (load.messages() == 0 && limit > 0) {
        return Safety::Verified;
    }
    Safety::Unknown(objection(
        format!(
            "it drops a message that is returned more than {}, and an interrupted move returns \
             what it holds",
            count(limit, "time")
        ),
        "let consumers empty it first, or give it a parking lot first with `attach: policy`",
    ))
}

/// The move waits for room, which only consumers make.
fn backlog_fits(limits: Limits, load: QueueLoad, counts_properties: bool) -> Check {
    let is_read = load.has_consumers();
    let sizes = [
        (Some(load.messages()), limits.messages, "message"),
        (
            load.bytes_toward_limit(counts_properties),
            limits.bytes,
            "byte",
        ),
    ];
    let checks = sizes.into_iter().map(|sizes| match sizes {
        (_, Some(0), unit) => Safety::Unsafe(objection(
            format!("the new queue would hold no {unit}"),
            "raise the limit",
        )),
        (Some(size), Some(limit), unit) if size > limit && !is_read => Safety::Unsafe(objection(
            format!(
                "it has {}, and the new queue would hold {limit}",
                count(size, unit)
            ),
            "let consumers work the backlog down first, or raise the limit",
        )),
        _ => Safety::Verified,
    });
    checks.collect()
}

fn cautions(migration: &Migration, settings: &QueueSettings<'_>) -> Vec<String> {
    let mut cautions = Vec::new();
    let deletes = matches!(migration.start, Start::MoveOut(..));
    if deletes {
        cautions.push(format!(
            "not protected: what is published to {} through the default exchange, in the gap \
             between deleting and declaring it",
            migration.queue
        ));
    }
    if !migration.feeders.is_empty() {
        cautions.push(format!(
            "the messages of {} are kept from expiring until the queue is replaced; a kill in \
             that gap lets them go",
            shown::some_of(&migration.feeders)
        ));
    }
    cautions
        .push("duplicates are possible while both queues are bound, and after a kill".to_owned());
    if deletes && migration.is_consumed {
        cautions.push("its consumers are cancelled, and must subscribe again".to_owned());
        cautions.push("a message's own expiration runs on while they get nothing".to_owned());
    }
    if deletes
        && settings.dead_letter_exchange.is_some()
        && migration.counts_for.is_none()
        && settings.dead_letter_key.is_none()
    {
        cautions
            .push("not protected: the BCC keys of its messages, which no consumer sees".to_owned());
    }
    if settings.message_ttl.is_some() {
        cautions.push("the time to live of moved messages starts again".to_owned());
    }
    if settings.length_limit().is_some() {
        cautions.push("the backlog moves in only as far as the length limit has room".to_owned());
    }
    cautions
}
