//! Every decision of a running migration, with no I/O and no clock.
//!
//! A migration is one transfer done twice, out to the holding queue and back: move the backlog,
//! move the bindings, prove the source empty, delete it. [`Machine`] takes those steps with one
//! request at a time, while its [`Mover`] moves whatever is delivered. Where the way out meets
//! something that it cannot carry, the way back leads to the old queue, which undoes the migration.
//! A rename does the two transfers as two migrations, so that its ladder can move in between.

mod drain;
mod ending;
mod mover;
mod protocol;
mod room;
#[cfg(test)]
mod simulation;

use std::time::Duration;

use rehop_core::Safety;

pub(super) use self::protocol::*;
use self::{
    drain::{Drain, Drained},
    mover::{Mode, Mover},
    room::Room,
};
use crate::{
    MigrationPhase as Phase, ProvisionError, Result,
    plan::{Limits, Migration, Start},
    session::Depth,
};

const POLL: Duration = Duration::from_millis(100);
/// How long a queue may fail to shrink, or a consumer may hold its last messages.
const STALL_LIMIT: Duration = Duration::from_secs(300);
/// A node that is killed just after declaring a quorum queue comes back with that queue empty,
/// so nothing is moved into one that is younger than this.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// A consumer's channel that finds its deleted queue back already subscribes again by itself, and
/// on 3.13 then passes on no delivery. This lets it find the queue gone, and cancel.
const CANCEL_TIME: Duration = Duration::from_millis(300);
/// A queue that is kept empty has no backlog to tell what its messages are like, so its traffic is
/// seen for this long before the bindings move.
const WATCHING_TIME: Duration = Duration::from_secs(2);
/// How long the copies under way get to be confirmed when a transfer ends early.
const ENDING_TIME: Duration = Duration::from_secs(5);
/// How long a busy broker may take to delete a queue.
const DELETION_TIME: Duration = Duration::from_secs(10);
/// Where publishers outrun the mover, the bindings move after this many tries to catch up.
const MOST_PASSES: u32 = 5;
/// After this many proofs with messages from the default exchange, its publisher counts as running.
const MOST_DISTURBED_PROOFS: u32 = 3;

pub(super) struct Machine<'a> {
    migration: &'a Migration,
    holding: &'a str,
    windows: Windows,
    state: State,
    /// When the state, or the round of states that it belongs to, began.
    since: Duration,
    transfer: Transfer,
    is_stopping: bool,
    /// Why the migration is being undone.
    refusal: Option<ProvisionError>,
    damage: Damage,
    commands: Vec<Command>,
}

struct Transfer {
    direction: Direction,
    target: Limits,
    mover: Mover,
    window: u16,
    /// What the source had at the last look.
    left: u64,
    passes: u32,
    /// What it had at the start of the last pass.
    last_backlog: u64,
    /// How many messages had come through the default exchange when the proof began.
    published_directly: u64,
    disturbed_proofs: u32,
    has_deleted: bool,
    error: Option<ProvisionError>,
}

/// What the request that is under way is for, in the usual order.
#[derive(Debug, Clone, Copy)]
enum State {
    Starting,
    DeclaringHolding,
    Routing,
    Subscribing,
    Watching,
    Draining(Drain),
    /// A consumer's window is fixed, so the narrow one is cancelled for a wide one.
    Widening,
    /// Consumers empty half of a limited target, before its publishers find it full.
    AwaitingRoom {
        least: u64,
    },
    HoldingFeeders,
    Rebinding,
    Proving,
    LookingForNewBindings,
    CheckingNodesAndFeeders,
    Deleting,
    DeclaringNew,
    /// What was delivered just before the source went is only in this process.
    MovingTheLast,
    Cancelling,
    /// The copies under way are confirmed and acked, so that ending early duplicates nothing.
    EndingEarly,
    Closing,
    /// The broker frees a killed run's lock at once, but still finishes that run's last request.
    /// So a source that fails may have been proved empty, and be on its way out.
    AwaitingEarlierDelete,
    /// Nothing says whether every node saw an earlier run's delete.
    EndingOldReplicas,
    DeclaringAfterKill,
    CleaningUp,
    Ended,
}

impl Transfer {
    fn new(direction: Direction, source: Limits, to: &str, target: Limits) -> Self {
        Self {
            direction,
            target,
            mover: Mover::new(
                Mode::of(direction),
                source.deliveries,
                Room::new(to, target),
            ),
            window: 1,
            left: 0,
            passes: 0,
            last_backlog: u64::MAX,
            published_directly: 0,
            disturbed_proofs: 0,
            has_deleted: false,
            error: None,
        }
    }
}

impl<'a> Machine<'a> {
    pub(super) fn new(migration: &'a Migration, holding: &'a str, windows: Windows) -> Self {
        Self {
            migration,
            holding,
            windows,
            state: State::Starting,
            since: Duration::ZERO,
            transfer: Transfer::new(Direction::Back, Limits::default(), "", Limits::default()),
            is_stopping: false,
            refusal: None,
            damage: Damage::default(),
            commands: Vec::new(),
        }
    }

    /// The first event is an [`Answer::Done`]. `now` is the time since then.
    pub(super) fn step(&mut self, event: Event, now: Duration) -> Vec<Command> {
        match event {
            Event::Stop => self.is_stopping = true,
            Event::Mover(event) => self.transfer.mover.step(event, now, &mut self.commands),
            Event::Answered(answer) => {
                let checked = answer.and_then(|answer| self.check().map(|()| answer));
                if let Err(error) = checked.and_then(|answer| self.advance(answer, now)) {
                    self.fail(error, now);
                }
            }
        }
        std::mem::take(&mut self.commands)
    }

    /// Whether the mover has room for another delivery.
    pub(super) fn wants_delivery(&self) -> bool {
        self.transfer.mover.wants_delivery()
    }

    /// The queue that messages leave now.
    pub(super) fn source(&self) -> &'a str {
        match self.transfer.direction {
            Direction::Out => &self.migration.queue,
            Direction::Back => self.holding,
        }
    }

    /// Fails if the next step must not begin. From a delete on, nothing stops the transfer.
    fn check(&mut self) -> Result<()> {
        use State::*;
        let is_proving = match self.state {
            Starting | DeclaringHolding | Routing | Subscribing | Watching | Draining(_) => false,
            Widening | AwaitingRoom { .. } | HoldingFeeders | Rebinding => false,
            Proving | LookingForNewBindings | CheckingNodesAndFeeders => true,
            _ => return Ok(()),
        };
        if self.is_stopping {
            return Err(ProvisionError::Stopped);
        }
        // On the way back, a message that cannot be moved holds up neither others nor the bindings.
        let is_blocked = self.transfer.mover.counts.left >= self.transfer.window.into();
        let mover = &mut self.transfer.mover;
        match is_proving || is_blocked || self.transfer.direction == Direction::Out {
            true => self.check_moves(),
            false => mover.failure.take().map_or(Ok(()), Err),
        }
    }

    fn check_moves(&mut self) -> Result<()> {
        let what = format!("a message in queue {}", self.source());
        let mover = &mut self.transfer.mover;
        let unmovable = mover.unmovable.clone();
        let unmovable = unmovable.map(|reason| ProvisionError::CannotCarry { what, reason });
        mover.failure.take().or(unmovable).map_or(Ok(()), Err)
    }

    fn advance(&mut self, answer: Answer, now: Duration) -> Result<()> {
        use State::*;
        let (direction, waited) = (self.transfer.direction, now - self.since);
        let [_, rebinding, _, deleting] = direction.phases();
        let departs = self.migration.departs_to().is_some();
        match (self.state, answer) {
            (Starting, _) if self.migration.start == Start::CleanUp => self.clean_up(),
            (Starting, _) => {
                self.report(Phase::DeclareHolding);
                self.ask(DeclaringHolding, Request::DeclareHolding);
            }
            (DeclaringHolding, _) => match self.migration.start {
                Start::MoveOut(_, old) => self.begin(Direction::Out, old),
                _ => self.ask(EndingOldReplicas, Request::EndOldReplicas),
            },
            (Routing, _) => match direction {
                Direction::Out => self.subscribe(SETTLING_TIME, self.windows.returned),
                Direction::Back => self.subscribe(SETTLING_TIME, self.windows.back),
            },
            // The narrow consumer's last message is taken in the pause, and so keeps its place.
            (Widening, _) => self.subscribe(POLL, self.windows.out),
            (Subscribing, _) if direction == Direction::Out && self.migration.is_consumed => {
                self.since = now;
                self.ask(Watching, Request::Nothing);
            }
            (Watching, _) if waited < WATCHING_TIME => {
                self.ask_after(POLL, Watching, Request::Nothing)
            }
            (Subscribing | Watching, _) => {
                self.ask(Draining(Drain::new(now)), Request::SourceDepth)
            }
            (Draining(drain), Answer::Depth(depth)) => return self.drain(drain, depth, now),
            (AwaitingRoom { least }, Answer::Depth(depth)) => self.await_room(least, depth),
            (HoldingFeeders, _) => {
                self.report(rebinding);
                self.transfer.mover.share_target();
                self.ask(Rebinding, Request::MoveBindings);
            }
            (Rebinding, _) => self.ask(Draining(Drain::new(now)), Request::SourceDepth),
            (Proving, Answer::Proof(proof)) => return self.judge(proof, waited),
            (LookingForNewBindings, Answer::MovedBindings(0)) => {
                self.ask(CheckingNodesAndFeeders, Request::CheckNodesAndFeeders);
            }
            (LookingForNewBindings, _) => {
                return self.prove_again("someone keeps binding it", waited);
            }
            (CheckingNodesAndFeeders, Answer::Proof(proof)) => match proof.require() {
                Err(reason) => return self.prove_again(&reason, waited),
                Ok(()) => {
                    self.report(deleting);
                    self.transfer.mover.mode = Mode::All;
                    self.transfer.has_deleted = true;
                    self.ask(Deleting, Request::DeleteSource);
                }
            },
            (Deleting, Answer::Deleted { lost }) => {
                self.damage.lost += lost;
                self.since = now;
                match direction {
                    Direction::Out if !departs => self.declare_new(DeclaringNew),
                    _ => self.ask_after(POLL, MovingTheLast, Request::Nothing),
                }
            }
            (DeclaringNew, _) => self.ask_after(POLL, MovingTheLast, Request::Nothing),
            (MovingTheLast, _) => return self.move_the_last(waited),
            (Cancelling, _) => self.ask_after(POLL, EndingEarly, Request::Nothing),
            (EndingEarly, _) if self.transfer.mover.is_busy() && waited < ENDING_TIME => {
                self.ask_after(POLL, EndingEarly, Request::Nothing);
            }
            (EndingEarly, _) => self.close(),
            (Closing, _) => self.after_transfer(now),
            (AwaitingEarlierDelete, Answer::Depth(None)) => match direction {
                Direction::Out if departs => self.end(Outcome::Migrated),
                Direction::Out => self.ask(EndingOldReplicas, Request::EndOldReplicas),
                Direction::Back => self.clean_up(),
            },
            (AwaitingEarlierDelete, _) if waited < DELETION_TIME => {
                self.ask_after(POLL * 5, AwaitingEarlierDelete, Request::SourceDepth);
            }
            (AwaitingEarlierDelete, _) => self.undo_or_end(),
            (EndingOldReplicas, Answer::Deleted { lost }) => {
                self.damage.lost += lost;
                self.declare_new(DeclaringAfterKill);
            }
            (DeclaringAfterKill, _) => self.begin(Direction::Back, self.migration.limits),
            (CleaningUp, _) => {
                let outcome = self
                    .refusal
                    .take()
                    .map_or(Outcome::Migrated, Outcome::Undone);
                self.end(outcome);
            }
            (state, answer) => unreachable!("{answer:?} answers no request of {state:?}"),
        }
        Ok(())
    }

    /// Begins a transfer between the holding queue and the queue, which has these limits.
    fn begin(&mut self, direction: Direction, queue: Limits) {
        if self.is_stopping {
            return self.end(Outcome::Unfinished(ProvisionError::Stopped));
        }
        let holding = self.migration.holding_limits;
        self.transfer = match direction {
            Direction::Out => Transfer::new(direction, queue, self.holding, holding),
            Direction::Back => Transfer::new(direction, holding, &self.migration.queue, queue),
        };
        self.transfer.mover.mode = self.usual_mode();
        self.report(direction.phases()[0]);
        self.ask(State::Routing, Request::Route(direction));
    }

    fn subscribe(&mut self, delay: Duration, window: u16) {
        self.transfer.window = window;
        self.ask_after(delay, State::Subscribing, Request::Consume(window));
    }

    /// A queue delivers what it has taken back before anything else.
    fn may_widen(&self) -> bool {
        let transfer = &self.transfer;
        transfer.direction == Direction::Out
            && transfer.window < self.windows.out
            && transfer.mover.counts.never_returned > 0
            && !transfer.mover.shares_target()
    }

    /// A message may refuse to move only while there is a way back for the rest.
    fn usual_mode(&self) -> Mode {
        match self.migration.can_be_undone() {
            true => Mode::of(self.transfer.direction),
            false => Mode::All,
        }
    }

    /// While the bindings stay, new messages line up behind the backlog, which keeps its order.
    fn drain(&mut self, mut drain: Drain, depth: Option<Depth>, now: Duration) -> Result<()> {
        if self.may_widen() {
            self.ask(State::Widening, Request::Cancel);
            return Ok(());
        }
        let (counts, window) = (self.transfer.mover.counts, self.transfer.window.into());
        let drained = drain.observe(depth, counts, window, now);
        let backlog = match drained.map_err(|reason| self.not_empty(reason))? {
            Drained::Not { progress } => {
                let moved = counts.moved;
                self.transfer.left = progress.unwrap_or(self.transfer.left);
                (self.commands).extend(progress.map(|left| Command::Moved { moved, left }));
                self.ask_after(POLL, State::Draining(drain), Request::SourceDepth);
                return Ok(());
            }
            Drained::Backlog(backlog) => backlog,
        };
        let transfer = &mut self.transfer;
        transfer.passes += 1;
        let is_catching_up = backlog < std::mem::replace(&mut transfer.last_backlog, backlog);
        if transfer.mover.shares_target() {
            self.report(self.transfer.direction.phases()[2]);
            self.since = now;
            self.prove();
        } else if backlog > window && is_catching_up && transfer.passes < MOST_PASSES {
            self.ask(State::Draining(Drain::new(now)), Request::SourceDepth);
        } else {
            self.ask(
                State::AwaitingRoom { least: u64::MAX },
                Request::TargetDepth,
            );
        }
        Ok(())
    }

    fn await_room(&mut self, least: u64, depth: Option<Depth>) {
        let half = match self.transfer.target {
            Limits { bytes: Some(_), .. } => 0,
            Limits { messages, .. } => messages.map_or(u64::MAX, |limit| limit / 2),
        };
        match depth.filter(|depth| half < depth.ready && depth.ready < least) {
            Some(Depth { ready: least, .. }) => {
                let state = State::AwaitingRoom { least };
                self.ask_after(SETTLING_TIME, state, Request::TargetDepth);
            }
            None => self.ask(State::HoldingFeeders, Request::HoldFeeders),
        }
    }

    fn prove(&mut self) {
        self.transfer.published_directly = self.transfer.mover.counts.published_directly;
        self.ask(State::Proving, Request::Prove);
    }

    fn judge(&mut self, proof: Safety<String>, waited: Duration) -> Result<()> {
        let transfer = &mut self.transfer;
        let is_disturbed = transfer.mover.counts.published_directly > transfer.published_directly;
        transfer.disturbed_proofs += u32::from(is_disturbed);
        match proof {
            _ if transfer.disturbed_proofs == MOST_DISTURBED_PROOFS => {
                Err(ProvisionError::CannotCarry {
                    what: "what is published through the default exchange".to_owned(),
                    reason: "it would be lost while the queue is replaced; pause that publisher, \
                             or have it publish through an exchange"
                        .to_owned(),
                })
            }
            Safety::Unknown(reason) => Err(self.not_empty(reason)),
            Safety::Unsafe(reason) => self.prove_again(&reason, waited),
            Safety::Verified if is_disturbed => self.prove_again("messages keep coming", waited),
            Safety::Verified => {
                self.ask(State::LookingForNewBindings, Request::MoveBindings);
                Ok(())
            }
        }
    }

    fn prove_again(&mut self, reason: &str, waited: Duration) -> Result<()> {
        if waited > STALL_LIMIT {
            return Err(self.not_empty(reason.to_owned()));
        }
        self.prove();
        Ok(())
    }

    fn declare_new(&mut self, state: State) {
        self.report(Phase::DeclareNew);
        self.ask_after(CANCEL_TIME, state, Request::DeclareNew);
    }

    fn ask(&mut self, state: State, request: Request) {
        self.ask_after(Duration::ZERO, state, request);
    }

    fn ask_after(&mut self, delay: Duration, state: State, request: Request) {
        self.state = state;
        self.commands.push(Command::Ask(delay, request));
    }

    fn report(&mut self, phase: Phase) {
        self.commands.push(Command::Report(phase));
    }

    fn not_empty(&self, reason: String) -> ProvisionError {
        let queue = self.source().to_owned();
        ProvisionError::NotEmpty { queue, reason }
    }
}
