//! How a transfer ends, and what follows: the way back, an undo, or the end of the migration.

use std::time::Duration;

use rehop_broker::RefusalKind;

use super::{Command, Direction, Machine, Mode, Outcome, POLL, Request, STALL_LIMIT, State};
use crate::{MigrationPhase as Phase, ProvisionError, Result, plan::Start};

/// The refusals of a delete that leave the queue as it was.
const KEPT: [RefusalKind; 2] = [RefusalKind::PreconditionFailed, RefusalKind::AccessRefused];

impl Machine<'_> {
    pub(super) fn move_the_last(&mut self, waited: Duration) -> Result<()> {
        self.check_moves()?;
        if !self.transfer.mover.is_busy() {
            self.close();
        } else if waited < STALL_LIMIT {
            self.ask_after(POLL, State::MovingTheLast, Request::Nothing);
        } else {
            let action = "move the last messages".to_owned();
            return Err(ProvisionError::TimedOut { action });
        }
        Ok(())
    }

    pub(super) fn fail(&mut self, mut error: ProvisionError, now: Duration) {
        use State::*;
        match self.state {
            Starting | DeclaringHolding | EndingOldReplicas | DeclaringAfterKill | CleaningUp => {
                return self.end(Outcome::Unfinished(error));
            }
            Cancelling | EndingEarly => return self.close(),
            Closing => return self.after_transfer(now),
            AwaitingEarlierDelete => return self.undo_or_end(),
            Deleting if error.refusal().is_some_and(|it| KEPT.contains(&it.kind)) => {
                self.transfer.has_deleted = false;
                self.transfer.mover.mode = self.usual_mode();
                if error.is(RefusalKind::PreconditionFailed) {
                    match self.prove_again("messages keep coming", now - self.since) {
                        Ok(()) => return,
                        Err(stalled) => error = stalled,
                    }
                }
            }
            _ => {}
        }
        if !self.transfer.has_deleted {
            self.transfer.mover.mode = Mode::Ending;
        }
        (self.transfer.error, self.since) = (Some(error), now);
        self.ask(Cancelling, Request::Cancel);
    }

    pub(super) fn close(&mut self) {
        let counts = self.transfer.mover.close();
        self.damage.changed += counts.changed;
        let (moved, left) = (counts.moved, self.transfer.left);
        self.commands.push(Command::Moved { moved, left });
        self.ask(State::Closing, Request::Close);
    }

    pub(super) fn after_transfer(&mut self, now: Duration) {
        let may_be_going = self.migration.resumes && self.transfer.mover.counts.taken == 0;
        match (&self.transfer.error, self.transfer.direction) {
            (None, Direction::Out) if self.migration.departs_to().is_some() => {
                self.end(Outcome::Migrated);
            }
            (None, Direction::Out) => self.begin(Direction::Back, self.migration.limits),
            (None, Direction::Back) => self.clean_up(),
            (Some(_), _) if may_be_going && !self.is_stopping => {
                self.since = now;
                self.ask(State::AwaitingEarlierDelete, Request::SourceDepth);
            }
            (Some(_), _) => self.undo_or_end(),
        }
    }

    /// What another run would meet again is undone, so that the queue gets its traffic back.
    pub(super) fn undo_or_end(&mut self) {
        use ProvisionError::{CannotCarry, Full, NotEmpty, Stopped};
        let error = self.transfer.error.take().unwrap_or(Stopped);
        // A missing permission and an exclusive consumer are the same refusal.
        let would_recur = matches!(error, NotEmpty { .. } | CannotCarry { .. } | Full { .. })
            || error.is(RefusalKind::AccessRefused);
        match (self.migration.start, self.transfer.direction) {
            (Start::MoveOut(_, old), Direction::Out)
                if would_recur && !self.transfer.has_deleted && self.migration.can_be_undone() =>
            {
                self.refusal = Some(error);
                self.commands.push(Command::Undoing);
                self.begin(Direction::Back, old);
            }
            _ => self.end(Outcome::Unfinished(error)),
        }
    }

    pub(super) fn clean_up(&mut self) {
        self.report(Phase::CleanUp);
        self.ask(State::CleaningUp, Request::CleanUp);
    }

    pub(super) fn end(&mut self, outcome: Outcome) {
        self.state = State::Ended;
        self.commands.push(Command::End(outcome, self.damage));
    }
}
