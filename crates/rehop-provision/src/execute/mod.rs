//! Carrying a plan out, stage by stage. A kill at any point leaves a state that the next plan
//! goes on from.

mod consumers;
mod context;
mod emptiness;
mod listings;
mod migration;
mod removal;
mod replicas;
mod typed_bindings;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicUsize, Ordering},
};

use futures::{FutureExt, future::BoxFuture};

use rehop_model::{
    names,
    objects::{Binding, Destination, Exchange, ExchangeKind},
    owner,
};

pub(crate) use self::context::Context;
pub(crate) use self::listings::Listings;
use self::migration::Checked;
pub(crate) use self::typed_bindings::matches_whatever_its_type;
use crate::{
    ApplyProgress, ApplyReport, NoteKind, Plan, PlanNote, PlanStep, Result,
    plan::{Migration, Overlap, PlanAction, Stage},
    session::{at_most, concurrently},
};

/// Each has two connections, and hosted brokers allow from 20.
const MIGRATIONS_AT_ONCE: usize = 8;
/// To take messages, to send them, and for the lock of a parking lot.
const CHANNELS_PER_MIGRATION: usize = 3;

struct Execution<'a> {
    context: Context<'a>,
    /// Queues whose bindings an unfinished migration has taken, or is taking, to a holding queue.
    held: BTreeSet<&'a str>,
    /// Each queue that takes another's bindings over, with that queue, while it still has them.
    renamed: Vec<(&'a str, &'a str)>,
    /// Units that turned out not to be empty.
    kept_units: BTreeSet<String>,
    done: AtomicUsize,
    total: usize,
}

/// How some steps ended.
#[derive(Default)]
struct Ending {
    changes: usize,
    notes: Vec<PlanNote>,
    kept_unit: Option<String>,
}

/// A migration that has passed its checks.
type Cleared<'a> = (&'a PlanStep, &'a Migration, Checked);

type Job<'a> = BoxFuture<'a, Result<Ending>>;

pub(crate) async fn run(context: Context<'_>, plan: Plan) -> Result<ApplyReport> {
    let resumed = plan.steps.iter().filter_map(|step| match &step.action {
        PlanAction::Migrate(migration) if migration.resumes => Some(migration.queue.as_str()),
        _ => None,
    });
    let renamed = plan.steps.iter().filter_map(|step| match &step.action {
        PlanAction::Migrate(it) => Some((it.departs_to()?, it.queue.as_str())),
        _ => None,
    });
    let mut execution = Execution {
        context,
        renamed: renamed.collect(),
        held: resumed.collect(),
        kept_units: BTreeSet::new(),
        done: AtomicUsize::new(0),
        total: plan.steps.len(),
    };
    let mut stages = BTreeMap::<Stage, (Vec<&PlanStep>, Vec<&Binding>)>::new();
    for step in &plan.steps {
        stages.entry(step.stage).or_default().0.push(step);
    }
    for (stage, binding) in &plan.unseen {
        stages.entry(*stage).or_default().1.push(binding);
    }

    let mut migrations = check_migrations(context, &plan).await?;
    let (mut changes, mut notes) = (0, Vec::new());
    for (stage, (steps, unseen)) in stages {
        let endings = match stage {
            Stage::Migrations | Stage::Departures | Stage::LadderDepartures | Stage::Arrivals => {
                execution.renamed.clear();
                let due = migrations.extract_if(.., |(step, ..)| step.stage == stage);
                execution.migrate(due.collect()).await?
            }
            Stage::QueueRemoval => execution.remove(&steps).await?,
            _ => concurrently(execution.jobs(steps, unseen)).await?,
        };
        for ending in endings {
            changes += ending.changes;
            notes.extend(ending.notes);
            execution.kept_units.extend(ending.kept_unit);
        }
    }

    Ok(ApplyReport {
        plan,
        changes,
        notes,
    })
}

async fn check_migrations<'a>(context: Context<'a>, plan: &'a Plan) -> Result<Vec<Cleared<'a>>> {
    let mut checks = Vec::new();
    for step in &plan.steps {
        if let PlanAction::Migrate(migration) = &step.action {
            let checking = migration::check(context, migration);
            checks.push(
                checking
                    .map(move |it| Ok((step, &**migration, it?)))
                    .boxed(),
            );
        }
    }
    at_most(MIGRATIONS_AT_ONCE, checks).await
}

impl Execution<'_> {
    fn jobs<'b>(&'b self, steps: Vec<&'b PlanStep>, unseen: Vec<&'b Binding>) -> Vec<Job<'b>> {
        let mut jobs = Vec::new();
        for step in steps {
            let job = async move {
                self.context.check_stop()?;
                let ending = self.perform(step).await?;
                self.finished(step);
                Ok(ending)
            };
            jobs.push(job.boxed());
        }
        for binding in unseen {
            jobs.push(async move { self.bind(binding).await.map(|()| Ending::default()) }.boxed());
        }
        jobs
    }

    async fn migrate(&self, all: Vec<Cleared<'_>>) -> Result<Vec<Ending>> {
        let wanted = all.len().min(MIGRATIONS_AT_ONCE) * CHANNELS_PER_MIGRATION;
        let channels = self
            .context
            .session
            .admin
            .channels_for_consumers(wanted)
            .await;
        let (mut together, mut alone) = (Vec::new(), Vec::new());
        for (step, migration, checked) in &all {
            let job = async move {
                self.context.check_stop()?;
                let notes =
                    migration::migrate(self.context, migration, checked, &step.group).await?;
                self.finished(step);
                Ok(Ending {
                    changes: 1,
                    notes,
                    kept_unit: None,
                })
            };
            match checked.runs_alone {
                true => alone.push(job.boxed()),
                false => together.push(job.boxed()),
            }
        }
        let mut endings = at_most((channels / CHANNELS_PER_MIGRATION).max(1), together).await?;
        endings.extend(at_most(1, alone).await?);
        Ok(endings)
    }

    async fn remove(&self, steps: &[&PlanStep]) -> Result<Vec<Ending>> {
        self.context.check_stop()?;
        self.context.listener.report(ApplyProgress::ProvingEmpty {
            queues: steps.len(),
        });
        removal::remove(self.context, steps, &|step| self.finished(step)).await
    }

    async fn perform(&self, step: &PlanStep) -> Result<Ending> {
        let Context { session, .. } = self.context;
        let kept = |why: &str| {
            let object = step.object_name();
            let note = PlanNote::new(
                NoteKind::Kept,
                Some(&step.group),
                format!("{object}: {why}"),
            );
            Ok(Ending {
                notes: vec![note],
                ..Ending::default()
            })
        };
        match &step.action {
            // The first was needed to connect, and the others have stages of their own.
            PlanAction::CreateVhost | PlanAction::Migrate(_) | PlanAction::DeleteQueue { .. } => {}
            PlanAction::CreateExchange(name, exchange) => {
                session.declare_exchange(name, exchange).await?
            }
            PlanAction::CreateQueue(name, queue) => session.declare_queue(name, queue).await?,
            PlanAction::SetPolicy(name, policy) => {
                self.context.api()?.put_policy(name, policy).await?;
            }
            PlanAction::Bind(binding) => self.bind(binding).await?,
            PlanAction::Unbind(binding) => self.unbind(binding).await?,
            PlanAction::Rebind { old, new, overlap } => self.rebind(old, new, *overlap).await?,
            PlanAction::Adopt {
                object,
                owner,
                former,
            } => {
                let mut records = Exchange::new(ExchangeKind::Direct);
                records.internal = true;
                session.declare_exchange(names::OWNERS, &records).await?;
                let record = |owner: &String| owner::adoption(object.clone(), owner);
                let old = Vec::from_iter(former.as_ref().map(record));
                self.rebind(&old, &[record(owner)], Overlap::Neither)
                    .await?;
            }
            PlanAction::DeletePolicy(_) if !self.kept_units.is_empty() => {
                return kept("a queue stays that it may apply to");
            }
            PlanAction::DeletePolicy(name) => self.context.api()?.delete_policy(name).await?,
            PlanAction::DeleteExchange { unit, .. } if self.kept_units.contains(unit) => {
                return kept("its queues stay");
            }
            PlanAction::DeleteExchange { name, unbind, .. } => {
                if !self.delete_exchange(name, unbind).await? {
                    return kept("something is bound to it");
                }
            }
        }
        Ok(Ending {
            changes: 1,
            ..Ending::default()
        })
    }

    /// Says whether it went. Most arguments have the types that rehop would give them, so the
    /// management API is asked only where the exchange turns out to be bound still.
    async fn delete_exchange(&self, name: &str, bindings: &[Binding]) -> Result<bool> {
        let session = self.context.session;
        let is_usual = |it: &&Binding| it.arguments.values().all(matches_whatever_its_type);
        for binding in bindings.iter().filter(is_usual) {
            session.unbind(binding).await?;
        }
        if session.delete_unused_exchange(name).await? {
            return Ok(true);
        }
        for binding in bindings {
            self.unbind(binding).await?;
        }
        session.delete_unused_exchange(name).await
    }

    async fn rebind(&self, old: &[Binding], new: &[Binding], overlap: Overlap) -> Result<()> {
        let (before, after) = match overlap {
            Overlap::Both => (new, &[][..]),
            Overlap::Neither => (&[][..], new),
        };
        for binding in before {
            self.bind(binding).await?;
        }
        for binding in old {
            self.unbind(binding).await?;
        }
        for binding in after {
            self.bind(binding).await?;
        }
        Ok(())
    }

    async fn bind(&self, binding: &Binding) -> Result<()> {
        let on_holding = self.on_holding_queue(binding);
        self.context
            .session
            .bind(on_holding.as_ref().unwrap_or(binding))
            .await
    }

    async fn unbind(&self, binding: &Binding) -> Result<()> {
        if let Some(on_holding) = self.on_holding_queue(binding) {
            self.context.unbind(&on_holding).await?;
        }
        for (new, old) in &self.renamed {
            if matches!(&binding.destination, Destination::Queue(queue) if queue == new) {
                self.context.unbind(&to_queue(binding, old)).await?;
            }
        }
        self.context.unbind(binding).await
    }

    fn on_holding_queue(&self, binding: &Binding) -> Option<Binding> {
        match &binding.destination {
            Destination::Queue(queue) if self.held.contains(queue.as_str()) => {
                Some(to_queue(binding, &names::holding(queue)))
            }
            _ => None,
        }
    }

    fn finished(&self, step: &PlanStep) {
        let (done, total) = (self.done.fetch_add(1, Ordering::Relaxed) + 1, self.total);
        self.context
            .listener
            .report(ApplyProgress::Finished { step, done, total });
    }
}

fn to_queue(binding: &Binding, queue: &str) -> Binding {
    let mut binding = binding.clone();
    binding.destination = Destination::Queue(queue.to_owned());
    binding
}
