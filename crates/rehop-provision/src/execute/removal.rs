//! Deleting queues that should be empty: prove it, cut off their inflow, look once more.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use futures::FutureExt;
use rehop_core::Safety;
use rehop_model::{
    names,
    objects::{Binding, QueueKind},
};

use super::{
    Context, Ending,
    consumers::{Arrivals, CONSUMERS_PER_CHANNEL, Priority, QueueConsumers},
    emptiness::{self, Emptiness, MOST_CONSUMERS},
    replicas::Replicas,
    typed_bindings::TypedBinding,
};
use crate::{
    NoteKind, PlanNote, PlanStep, ProvisionError, Result,
    plan::{PlanAction, Reach, count},
    session::{at_most, concurrently},
};

/// Deleting a queue confirms the messages that are still on their way to it, so they get this
/// long to arrive after the last binding has gone.
const ARRIVAL_TIME: Duration = Duration::from_millis(500);
/// Deleting is mostly waiting, so many wait together.
const UNITS_AT_ONCE: usize = 256;
const MOST_CHANNELS: usize = 256;
const QUEUES_PER_CHANNEL: usize = CONSUMERS_PER_CHANNEL / MOST_CONSUMERS;

/// Queues that pass messages to each other, and so are all deleted or none.
struct Unit<'a> {
    name: &'a str,
    steps: Vec<&'a PlanStep>,
    queues: Vec<OldQueue<'a>>,
}

struct OldQueue<'a> {
    name: &'a str,
    kind: QueueKind,
    inflow: &'a [Binding],
    reach: Reach,
}

/// Whether a unit may go; if not, the queue that keeps it, and why.
type Verdict = Safety<(String, String)>;

/// The units that wait for the same statistics.
struct Round<'a> {
    context: Context<'a>,
    consumers: &'a QueueConsumers<'a>,
    arrivals: &'a Arrivals,
}

/// Carries out these steps, and calls `finished` for each.
pub(super) async fn remove(
    context: Context<'_>,
    steps: &[&PlanStep],
    finished: &(dyn Fn(&PlanStep) + Sync),
) -> Result<Vec<Ending>> {
    let units = units(steps);
    let wanted = (steps.len() * MOST_CONSUMERS).min(MOST_CHANNELS);
    let channels = context.session.admin.channels_for_consumers(wanted).await;
    let (mut rest, mut endings) = (&units[..], Vec::new());
    while !rest.is_empty() {
        let mut queues = 0;
        let fitting = rest.iter().take_while(|unit| {
            queues += unit.queues.len();
            queues <= channels * QUEUES_PER_CHANNEL
        });
        let (now, later) = rest.split_at(fitting.count().max(1));
        let (consumers, deliveries) =
            QueueConsumers::new(context.session, 1, Priority::Last, channels);
        let arrivals = Arrivals::default();
        let round = Round {
            context,
            consumers: &consumers,
            arrivals: &arrivals,
        };
        let ended = arrivals.during(deliveries, round.run(now, finished)).await;
        consumers.close().await;
        endings.extend(ended?);
        rest = later;
    }
    Ok(endings)
}

/// Nothing can cut off the default exchange, so the count that a delete returns is passed on.
pub(super) fn loss_warning(lost: u32, queue: &str, group: Option<&str>) -> Option<PlanNote> {
    (lost > 0).then(|| {
        let messages = count(lost, "message");
        let message = format!("{messages} reached queue {queue} through the default exchange as it was deleted, and got lost");
        PlanNote::new(NoteKind::Warning, group, message)
    })
}

fn units<'a>(steps: &[&'a PlanStep]) -> Vec<Unit<'a>> {
    let mut units = BTreeMap::new();
    for &step in steps {
        if let PlanAction::DeleteQueue {
            name,
            kind,
            unbind,
            unit,
            reach,
        } = &step.action
        {
            let unit = units.entry(unit).or_insert_with(|| Unit {
                name: unit,
                steps: Vec::new(),
                queues: Vec::new(),
            });
            unit.steps.push(step);
            unit.queues.push(OldQueue {
                name,
                kind: *kind,
                inflow: unbind,
                reach: *reach,
            });
        }
    }
    units.into_values().collect()
}

impl Round<'_> {
    async fn run(
        &self,
        units: &[Unit<'_>],
        finished: &(dyn Fn(&PlanStep) + Sync),
    ) -> Result<Vec<Ending>> {
        let each = units.iter().map(|unit| self.first_look(unit).boxed());
        let looked = concurrently(each.collect()).await?;
        let idle = (units.iter().zip(&looked)).filter(|(_, (_, verdict))| verdict.is_verified());
        let queues = idle.flat_map(|(unit, _)| &unit.queues);
        let queues = queues.map(|queue| queue.name.to_owned()).collect();
        let proofs = &emptiness::prove(self.context, self.consumers, &queues).await?;

        let mut jobs = Vec::new();
        for (unit, (replicas, verdict)) in units.iter().zip(looked) {
            let proved = unit.queues.iter().filter_map(|queue| {
                let proof = proofs.get(queue.name)?;
                Some(about(queue.name, proof.clone()))
            });
            let verdict = verdict.and(proved.collect());
            let job = async move {
                let ending = self.finish(unit, &replicas, verdict).await?;
                unit.steps.iter().for_each(|step| finished(step));
                Ok(ending)
            };
            jobs.push(job.boxed());
        }
        at_most(UNITS_AT_ONCE, jobs).await
    }

    /// A consumer on a queue with messages would spend one of their deliveries.
    async fn first_look(&self, unit: &Unit<'_>) -> Result<(Replicas<'_>, Verdict)> {
        let names = unit.names();
        let replicas = Replicas::of(self.context, &names).await?;
        let mut verdict = unit.has_all_nodes(&replicas).await?;
        for name in names {
            if verdict.is_verified()
                && let Some(depth) = self.context.session.look_at(name).await?
                && depth.ready > 0
            {
                verdict = about(name, Safety::Unsafe(REACHED.to_owned()));
            }
        }
        Ok((replicas, verdict))
    }

    async fn finish(
        &self,
        unit: &Unit<'_>,
        replicas: &Replicas<'_>,
        proved: Verdict,
    ) -> Result<Ending> {
        let mut verdict = self.nothing_arrived(unit)?.and(proved);
        if verdict.is_verified() {
            verdict = self.cut_off(unit, replicas).await?;
        }
        if let Err((queue, reason)) = verdict.require() {
            let group = unit.steps.first().map(|step| step.group.as_str());
            let message = format!("queue {queue}: {reason}; a later apply tries again");
            return Ok(Ending {
                changes: 0,
                notes: vec![PlanNote::new(NoteKind::Kept, group, message)],
                kept_unit: Some(unit.name.to_owned()),
            });
        }
        let queues: Vec<_> = (unit.queues.iter()).map(|it| (it.name, it.kind)).collect();
        let losses = queues.iter().zip(replicas.delete(&queues).await?);
        Ok(Ending {
            changes: unit.steps.len(),
            notes: (losses.filter_map(|((name, _), lost)| loss_warning(lost, name, None)))
                .collect(),
            kept_unit: None,
        })
    }

    /// Removes the unit's bindings, and puts them back unless it may go.
    ///
    /// A kill puts nothing back. So a queue loses its bindings only once those that dead-letter to
    /// it have lost theirs and stayed empty, and a late message still has its way onward.
    async fn cut_off(&self, unit: &Unit<'_>, replicas: &Replicas<'_>) -> Result<Verdict> {
        let context = self.context;
        context.check_stop()?;
        let mut turns = BTreeMap::<_, Vec<_>>::new();
        let planned = Vec::from_iter(unit.queues.iter().flat_map(|queue| queue.inflow).cloned());
        for listed in context.listed(&planned).await? {
            let queue = listed.object.destination.name().to_owned();
            let reach = (unit.queues.iter().find(|it| it.name == queue)).map(|it| it.reach);
            match TypedBinding::of(context, &queue, listed).await {
                Err(error @ ProvisionError::CannotCarry { .. }) => {
                    return Ok(about(&queue, Safety::Unknown(error.to_string())));
                }
                binding => turns.entry(Reverse(reach)).or_default().push(binding?),
            }
        }
        let removing = async {
            for (number, bindings) in turns.values().enumerate() {
                if number > 0 {
                    let so_far = self.is_still_empty(unit).await?;
                    if !so_far.is_verified() {
                        return Ok(so_far);
                    }
                }
                for binding in bindings {
                    binding.remove(context).await?;
                }
                context.pause(ARRIVAL_TIME).await?;
            }
            self.last_look(unit, replicas).await
        };
        let verdict = removing.await;
        if !matches!(verdict, Ok(Safety::Verified)) {
            let mut restored = Ok(());
            for binding in turns.values().rev().flatten() {
                restored = restored.and(binding.restore(context).await);
            }
            return verdict.and_then(|verdict| restored.map(|()| verdict));
        }
        verdict
    }

    async fn last_look(&self, unit: &Unit<'_>, replicas: &Replicas<'_>) -> Result<Verdict> {
        let nodes = unit.has_all_nodes(replicas).await?;
        if !nodes.is_verified() {
            return Ok(nodes);
        }
        let mut bindings = self.context.bindings_to(&unit.names()).await?;
        // The record of an adoption brings no message, and stays to the last in case of a kill.
        bindings.retain(|it| it.object.source != names::OWNERS);
        if let Some(binding) = bindings.first() {
            let bound = Safety::Unsafe("someone has bound it".to_owned());
            return Ok(about(binding.object.destination.name(), bound));
        }
        self.is_still_empty(unit).await
    }

    async fn is_still_empty(&self, unit: &Unit<'_>) -> Result<Verdict> {
        for &OldQueue { name, .. } in &unit.queues {
            let own = self.consumers.count(name).await;
            // Counting the proof's consumers also tells a true answer from a slow leader's zeros.
            // Of single active consumers, only one is counted.
            let emptiness = match self.context.session.look_at(name).await? {
                Some(depth) if depth.ready > 0 => Safety::Unsafe(REACHED.to_owned()),
                Some(depth) if !(1..=own).contains(&depth.consumers) => {
                    Safety::Unknown("it may have a consumer".to_owned())
                }
                _ => continue,
            };
            return Ok(about(name, emptiness));
        }
        // A delivery that came before those answers is still on its way through this process.
        self.context.pause(Duration::from_millis(10)).await?;
        self.nothing_arrived(unit)
    }

    fn nothing_arrived(&self, unit: &Unit<'_>) -> Result<Verdict> {
        for queue in &unit.queues {
            if self.arrivals.has_any(queue.name)? {
                return Ok(about(queue.name, Safety::Unsafe(REACHED.to_owned())));
            }
        }
        Ok(Safety::Verified)
    }
}

const REACHED: &str = "a message has reached it";

impl Unit<'_> {
    fn names(&self) -> Vec<&str> {
        self.queues.iter().map(|queue| queue.name).collect()
    }

    async fn has_all_nodes(&self, replicas: &Replicas<'_>) -> Result<Verdict> {
        let first = self.queues.first().map_or(self.name, |queue| queue.name);
        Ok(match replicas.absentee().await? {
            Some(node) => about(
                first,
                Safety::Unknown(format!("node {node} is down or cut off")),
            ),
            None => Safety::Verified,
        })
    }
}

fn about(queue: &str, emptiness: Emptiness) -> Verdict {
    match emptiness {
        Safety::Verified => Safety::Verified,
        Safety::Unknown(why) => Safety::Unknown((queue.to_owned(), why)),
        Safety::Unsafe(why) => Safety::Unsafe((queue.to_owned(), why)),
    }
}
