//! Replacing a queue by way of a holding queue.
//!
//! At every moment each binding leads to one of the two queues, and each message is in one of
//! them. The holding queue is the only record of how far it has come. `machine` decides, `driver`
//! moves the messages for it, and `requests` does the rest of what it asks for.

mod copy;
mod driver;
mod former_names;
mod machine;
mod preflight;
mod requests;

use self::machine::Outcome;
pub(super) use self::preflight::{Checked, check};
use super::{Context, removal::loss_warning};
use crate::{
    MigrationState, NoteKind, PlanNote, ProvisionError, Result,
    plan::{Migration, count},
};

pub(super) async fn migrate(
    context: Context<'_>,
    migration: &Migration,
    checked: &Checked,
    group: &str,
) -> Result<Vec<PlanNote>> {
    let running = driver::run(context, migration, checked);
    let (outcome, damage) =
        (running.await).unwrap_or_else(|error| (Outcome::Unfinished(error), Default::default()));
    let queue = &migration.queue;
    let changed = (damage.changed > 0).then(|| {
        let message = format!(
            "{} of queue {queue} could neither stay nor move unchanged; what could not be sent \
             is in the header rehop-user-id or x-rehop-unreadable",
            count(damage.changed, "message")
        );
        PlanNote::new(NoteKind::Warning, Some(group), message)
    });
    let notes = loss_warning(damage.lost, queue, Some(group));
    let notes: Vec<_> = notes.into_iter().chain(changed).collect();
    let (state, error) = match outcome {
        Outcome::Migrated => return Ok(notes),
        Outcome::Undone(error) => (MigrationState::Undone, error),
        Outcome::Unfinished(error) => (MigrationState::Unfinished, error),
    };
    Err(stopped(migration, state, error, notes))
}

fn stopped(
    migration: &Migration,
    state: MigrationState,
    source: ProvisionError,
    notes: Vec<PlanNote>,
) -> ProvisionError {
    ProvisionError::Migration {
        queue: migration.queue.clone(),
        holding: migration.holding_name.clone(),
        state,
        notes,
        source: Box::new(source),
    }
}
