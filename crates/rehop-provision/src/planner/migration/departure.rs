//! The first half of a rename: an old queue empties into the holding queue of its successor.

use rehop_core::{BrokerVersion, Safety};
use rehop_model::{
    Policies, Role, names,
    objects::{ObjectName, QueueKind},
};

use super::{
    Objection, PlanBuilder, PlanInput, backlog_fits, can_be_drained, counts_for, has_statistics,
    hides_no_messages, holding, inflow, objection, rename, survives_a_kill,
};
use crate::{
    QueueLoad, StepKind,
    plan::{Course, Limits, Migration, PlanAction, Stage, Start},
};

/// `has_begun` says that the work queue is on its way, whose messages must not be kept waiting.
pub(in crate::planner) fn plan(
    input: &PlanInput<'_>,
    builder: &mut PlanBuilder,
    from: &str,
    to: &str,
    stage: Stage,
    has_begun: bool,
) {
    let policies = Policies::live(&input.policies_set, input.observed.version);
    let (old, target) = (&input.live.queues[from], &input.wanted.queues[to]);
    let (object, holding_name) = (ObjectName::Queue(to.to_owned()), names::holding(to));
    let held = holding::in_use(input, &holding_name);
    let holding = (held.cloned())
        .or_else(|| holding::planned(builder, &holding_name))
        .unwrap_or_else(|| holding::definition(Some(old), target, &policies.queue(to, target)));
    let (load, limits) = (builder.load(input, from), Limits::of(&policies, to, target));
    let counts_properties = BrokerVersion::V4_3.may_be_reached_by(input.observed.version)
        && holding.kind == QueueKind::Quorum;

    let mut safety = can_be_drained(input, old);
    if held.is_none() && !has_begun {
        // Only the new queue's consumers make room in it.
        let consumers = (input.live.queues.get(to)).and_then(|_| builder.load(input, to).consumers);
        let checks = [
            has_statistics(input),
            hides_no_messages(input, load),
            survives_a_kill(input, &policies, from, old, load),
            backlog_fits(limits, QueueLoad { consumers, ..load }, counts_properties),
            holding::keeps_messages(input, &policies, &holding_name, &holding, load),
            inflow::bindings_can_move(input, from),
            inflow::is_not_federated(input, &policies, from, old),
            match inflow::feeders(input, &policies, from).first() {
                Some(feeder) => Safety::Unsafe(objection(
                    format!(
                        "queue {} dead-letters to it through the default exchange, which knows it by name",
                        feeder.name
                    ),
                    "have that queue dead-letter through another exchange first",
                )),
                None => Safety::Verified,
            },
        ];
        safety = safety.and(checks.into_iter().collect());
    }
    if let Err(Objection { reason, help }) = safety.require() {
        let message = format!("queue {from} cannot be moved to {to}: {reason}");
        builder.conflict(input, object, message, help);
        return;
    }

    let group = input.group(&object);
    let migration = Migration {
        queue: from.to_owned(),
        target: old.clone(),
        limits,
        course: Course::Depart {
            to: to.to_owned(),
            can_be_undone: stage == Stage::Departures,
        },
        former: None,
        holding_limits: Limits::of(&policies, &holding_name, &holding),
        holding_name,
        holding,
        resumes: held.is_some(),
        start: Start::MoveOut(old.kind, Limits::of(&policies, from, old)),
        feeders: Vec::new(),
        // The names change only on the way in, so that an undo gives the messages back as they were.
        counts_for: counts_for(input, &object)
            .and_then(|_| rename::former_names(input, &group).map(|former| former.queue)),
        is_parking_lot: input.role(&object) == Role::ParkingLot,
        counts_properties,
        is_consumed: load.has_consumers(),
    };
    let action = PlanAction::Migrate(Box::new(migration));
    let step = builder.step(StepKind::Migrate, stage, &group, action);
    step.at_stake = Some(load);
    if stage == Stage::Departures {
        step.cautions.push(format!(
            "not protected: what is published to {from} through the default exchange from then on"
        ));
        if load.has_consumers() {
            (step.cautions).push(format!(
                "its consumers are cancelled, and must subscribe to {to}"
            ));
        }
    }
}
