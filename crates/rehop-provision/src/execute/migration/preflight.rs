//! What only the broker can tell of a migration, asked before the apply takes its first step.

use std::{collections::BTreeSet, time::Duration};

use rehop_broker::RefusalKind;
use rehop_model::{
    names,
    objects::{Binding, QueueKind},
};
use tokio::time::Instant;

use super::machine::{WINDOW, WINDOW_BYTES, Windows};
use crate::{
    MigrationState, ProvisionError, QueueLoad, Result,
    execute::{Context, emptiness::SAMPLE_LIMIT, replicas::Replicas, typed_bindings::TypedBinding},
    observe,
    plan::{Migration, Start},
};

/// Backlogs up to this size move side by side. Larger ones take turns, to bound the memory.
const SMALL_BACKLOG: u64 = 2 << 20;

/// The size of a message of which nothing is known yet.
const ASSUMED_BYTES: u64 = 16 << 10;

/// The broker collects a queue's size apart from its count, and up to one interval later.
const SIZE_LAG: Duration = Duration::from_secs(6);

/// A migration that may begin.
pub(in crate::execute) struct Checked {
    /// It needs the memory, or its feeders, to itself.
    pub(in crate::execute) runs_alone: bool,
    pub(super) windows: Windows,
    /// Whether the broker takes another user's `user_id` from this one.
    pub(super) may_impersonate: bool,
}

pub(in crate::execute) async fn check(
    context: Context<'_>,
    migration: &Migration,
) -> Result<Checked> {
    let state = match migration.resumes {
        true => MigrationState::Unfinished,
        false => MigrationState::NotBegun,
    };
    let checking = async {
        if let Start::MoveOut(..) = migration.start {
            try_definition(context, migration).await?;
            if !migration.resumes {
                try_bindings(context, migration).await?;
            }
        }
        let (load, ready) = backlog(context, migration).await?;
        let message_bytes = (load.bytes).and_then(|bytes| bytes.checked_div(load.messages()));
        let bytes = message_bytes.map(|bytes| bytes.saturating_mul(ready.max(load.messages())));
        let is_small = bytes.map_or(ready == 0, |bytes| bytes <= SMALL_BACKLOG);
        let user = context.session.broker().username();
        Ok(Checked {
            runs_alone: !is_small || !migration.feeders.is_empty(),
            windows: windows(migration.start, migration.resumes, message_bytes),
            may_impersonate: context.api()?.is_impersonator(user).await?,
        })
    };
    let checked: Result<_> = checking.await;
    checked.map_err(|error| super::stopped(migration, state, error, Vec::new()))
}

/// What is taken from the old queue may have to go back to it all at once, and must fit there.
/// The holding queue has no such limits.
fn windows(start: Start, resumes: bool, message_bytes: Option<u64>) -> Windows {
    let back = WINDOW_BYTES / message_bytes.unwrap_or(0).max(1);
    let (mut returned, mut out) = (back, back);
    if let Start::MoveOut(_, old) = start {
        let size = message_bytes.unwrap_or(ASSUMED_BYTES).max(1);
        let room = old
            .messages
            .into_iter()
            .chain(old.bytes.map(|it| it / size));
        out = room.fold(out, |most, room| most.min(room / 4));
        // Each return also counts toward its delivery limit.
        returned = match resumes && old.takes_few_back() {
            true => 1,
            false => out,
        };
    }
    let window = |most: u64| most.clamp(1, WINDOW.into()) as u16;
    Windows {
        returned: window(returned),
        out: window(out),
        back: window(back),
    }
}

/// Learns that the broker accepts the new definition, and that the user may declare it.
async fn try_definition(context: Context<'_>, migration: &Migration) -> Result<()> {
    let (session, queue) = (context.session, &migration.queue);
    let (trial, kind) = (names::trial(queue), QueueKind::Quorum);
    let mut definition = migration.target.clone();
    definition.arguments.extend([names::unfederated()]);
    session.delete_exchange(&trial).await?;
    session.delete_queue(&trial, kind, None).await?;
    session.declare_queue(&trial, &definition).await?;
    let replicas = Replicas::of(context, &[queue, &trial]).await;
    session.delete_queue(&trial, kind, None).await?;
    let replicas = replicas?;
    replicas.wait_unless_stopped().await?;
    // Every migration of this queue uses the name, and the last may have ended badly.
    let holding = &migration.holding_name;
    if migration.resumes {
        return replicas.end_leftovers(holding).await.map(drop);
    }
    match session.look_at(holding).await? {
        Some(_) => replicas.delete_placeholder(holding).await?,
        None => replicas.end_leftovers(holding).await?,
    };
    // The broker checks permissions first, and then finds that the old queue differs.
    match session.declare_queue(queue, &migration.target).await {
        Err(error) if error.is(RefusalKind::PreconditionFailed) => Ok(()),
        declared => declared,
    }
}

/// Learns that each binding can be made again, and that the user may. Removing a binding that does
/// not exist takes the same permissions as making it.
async fn try_bindings(context: Context<'_>, migration: &Migration) -> Result<()> {
    let (queue, holding) = (&migration.queue, &migration.holding_name);
    let trial = names::trial(queue);
    let may_bind = async |absent: Binding, what: String| {
        let mut tried = context.session.unbind(&absent).await;
        if let Err(ProvisionError::Forbidden { action, .. }) = &mut tried {
            *action = format!("move {what}");
        }
        tried
    };
    may_bind(
        Binding::to_queue(&trial, queue, ""),
        format!("the bindings of queue {queue:?}"),
    )
    .await?;
    for listed in context.api()?.bindings_to_queue(queue).await? {
        let twin = Binding::to_queue(&listed.object.source, holding, &listed.object.key);
        may_bind(
            twin,
            format!("the binding from exchange {:?}", listed.object.source),
        )
        .await?;
        TypedBinding::of(context, queue, listed).await?;
    }
    Ok(())
}

/// The statistics of what is to move, and the messages that are ready now. A migration begins only
/// once there are statistics, since it cannot end without.
async fn backlog(context: Context<'_>, migration: &Migration) -> Result<(QueueLoad, u64)> {
    let queues = BTreeSet::from([migration.queue.clone(), migration.holding_name.clone()]);
    let must_show = !migration.resumes && matches!(migration.start, Start::MoveOut(..));
    // With no consumer to make room, the backlog must fit as it is now, and not as a plan saw it.
    let byte_limit = (migration.limits.bytes).filter(|_| must_show && !migration.is_consumed);
    let (started, mut first_ready, mut counted_at) = (Instant::now(), u64::MAX, None);
    loop {
        let loads = observe::statistics(context.api()?, &queues).await?;
        let mut ready = 0;
        for queue in loads.keys() {
            ready += (context.session.look_at(queue).await?).map_or(0, |depth| depth.ready);
        }
        let load = (loads.into_values().reduce(QueueLoad::plus)).unwrap_or_default();
        first_ready = first_ready.min(ready);
        if load.messages() >= first_ready {
            counted_at.get_or_insert_with(Instant::now);
        }
        let is_current = byte_limit.is_none()
            || first_ready == 0
            || counted_at.is_some_and(|at| at.elapsed() > SIZE_LAG);
        if !must_show || (is_current && load.consumers.and(load.unacked).is_some()) {
            let bytes = load.bytes_toward_limit(migration.counts_properties);
            return match bytes.zip(byte_limit).filter(|(bytes, limit)| bytes > limit) {
                None => Ok((load, ready)),
                Some((bytes, limit)) => Err(ProvisionError::CannotCarry {
                    what: format!("a backlog of {bytes} bytes"),
                    reason: format!(
                        "the new queue would hold {limit}; let consumers work it down first, or \
                         raise the limit"
                    ),
                }),
            };
        } else if started.elapsed() > SAMPLE_LIMIT {
            return Err(ProvisionError::NotEmpty {
                queue: migration.queue.clone(),
                reason: format!("the broker gave no statistics of it in {SAMPLE_LIMIT:?}"),
            });
        }
        context.pause(Duration::from_millis(200)).await?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Limits;

    #[test]
    fn the_old_queues_limits_narrow_only_the_way_out() {
        let old = Limits {
            messages: Some(40),
            bytes: None,
            deliveries: Some(10),
        };
        let start = Start::MoveOut(QueueKind::Quorum, old);
        for (resumes, bytes, expected) in [
            (false, 100, (10, 10, 256)),
            (true, 100, (1, 10, 256)),
            (false, 4 << 20, (2, 2, 2)),
        ] {
            let found = windows(start, resumes, Some(bytes));
            assert_eq!((found.returned, found.out, found.back), expected);
        }
    }
}
