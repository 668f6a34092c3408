//! Every decision of a running replay, with no I/O and no clock.
//!
//! The broker closes a channel that holds a message for too long, so a replay works in passes: it
//! takes the lot, moves messages for a while, and hands the rest back. Where that comes too late,
//! the next pass repeats the acks that were lost. A pass also ends early for a look that waits.

mod checks;
mod flow_control;
mod items;
mod ledger;
mod pace;
mod protocol;
mod samples;
#[cfg(test)]
mod simulation;
mod summary;
mod watch;

use std::{mem::take, ops::RangeInclusive, time::Duration};

use rehop_core::Receipt;

use self::{flow_control::Flow, items::State, ledger::Ledger, samples::Samples, watch::Watch};
pub(super) use self::{
    items::{Item, Items},
    protocol::*,
};
use super::{
    options::Options,
    report::{Phase, Stop},
};

const MAX_FRUITLESS_PASSES: u32 = 4;
/// However many look, a pass moves messages for as long as its scan took, within these bounds.
const TURN: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(4);
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Machine {
    id: String,
    options: Options,
    pub(super) items: Items,
    now: Duration,
    stage: Stage,
    pass: Pass,
    passes: u32,
    /// The passes in a row that failed, and moved nothing.
    fruitless_passes: u32,
    flow: Flow,
    samples: Samples,
    ledger: Ledger,
    watch: Watch,
    confirmed: u64,
    /// The positions in the scan of the originals whose copies are confirmed.
    to_ack: Vec<usize>,
    returned_by_themselves: u64,
    is_wanted: bool,
    /// Since when it has left the lot to others.
    giving_way: Option<Duration>,
    is_interrupted: bool,
    stop: Option<Stop>,
    notices: Vec<String>,
    reported_at: Duration,
    commands: Vec<Command>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Preparing,
    Moving,
    Auditing,
    /// Every confirm is waited for, also where the acks fail: the next pass must know of each copy.
    AwaitingConfirms,
    HandingBack,
    TakingAgain,
    FindingAgain,
    /// The lot is free, and the last outcomes are waited for.
    Settling,
    Ended,
}

#[derive(Default)]
struct Pass {
    length: Duration,
    began: Duration,
    deadline: Duration,
    /// From when it ends for a look that waits.
    turn_ends: Duration,
    /// However short a pass is, it sends or waits once.
    has_acted: bool,
    has_confirms: bool,
    is_taken_back: bool,
    /// The first failure of its scan, with the kind of the gravest.
    fault: Option<Fault>,
}

impl Machine {
    /// The first scan has found these items. The first answer is that to [`Request::Prepare`].
    pub(super) fn new(id: String, options: Options, items: Items) -> Self {
        Self {
            id,
            now: Duration::ZERO,
            stage: Stage::Preparing,
            pass: Pass {
                length: options.pass,
                ..Pass::default()
            },
            passes: 1,
            fruitless_passes: 0,
            flow: Flow::new(options.rate, items.was_parked_by_middleware),
            samples: Samples::default(),
            ledger: Ledger::new(options.max_failures),
            watch: Watch::default(),
            confirmed: 0,
            to_ack: Vec::new(),
            returned_by_themselves: 0,
            is_wanted: false,
            giving_way: None,
            is_interrupted: false,
            stop: None,
            notices: Vec::new(),
            reported_at: Duration::ZERO,
            commands: Vec::new(),
            options,
            items,
        }
    }

    pub(super) fn step(&mut self, event: Event, now: Duration) -> Vec<Command> {
        self.now = now;
        match event {
            Event::Answered(answer) => {
                self.on_answer(answer);
                let request = self.next_request();
                if now - self.reported_at >= PROGRESS_EVERY || request.is_none() {
                    self.report_progress();
                }
                self.commands.extend(request.map(Command::Request));
            }
            Event::Confirmed(index) => self.on_confirm(index),
            Event::Refused {
                index,
                is_in_doubt,
                fault,
            } => {
                self.flow.landed(&self.items[index]);
                self.items.leave(index, is_in_doubt);
                self.fail(fault);
            }
            Event::Receipt(receipt) => self.on_receipt(&receipt),
            Event::NotListening => self.flow.expects_receipts = false,
            Event::Unreachable(index) => self.items.leave(index, false),
            Event::TakenBack => self.pass.is_taken_back = true,
            Event::Wanted => self.is_wanted = true,
            Event::Interrupted => self.is_interrupted = true,
            Event::Notice(text) => self.notice(text),
        }
        take(&mut self.commands)
    }

    fn on_confirm(&mut self, index: usize) {
        let item = &mut self.items[index];
        item.state = State::Confirmed;
        self.to_ack.push(item.position);
        self.flow.landed(item);
        self.confirmed += 1;
        self.pass.has_confirms = true;
    }

    fn on_receipt(&mut self, receipt: &Receipt) {
        if receipt.mark.id == self.id
            && let Ok(index) = usize::try_from(receipt.mark.sequence)
            && let Some(item) = self.items.get(index)
            && item.state != State::Waiting
        {
            self.ledger.add(index, item, receipt);
            self.flow.heard_at = self.now;
        }
    }

    fn on_answer(&mut self, answer: Result<Answer, Fault>) {
        use Stage::*;
        if let Some(since) = self.giving_way.take() {
            // Nothing could be heard meanwhile, so that time counts toward no limit.
            self.flow.heard_at = self.now.min(self.flow.heard_at + (self.now - since));
            (self.pass.began, self.is_wanted) = (self.now, false);
            if let Err(fault) = answer {
                self.fail(fault);
                self.stage = Ended;
            }
            return;
        }
        match (self.stage, answer) {
            (Preparing, Ok(Answer::Depths(depths))) => self.watch = Watch::new(depths, self.now),
            (_, Ok(Answer::Depths(depths))) => self.on_depths(depths),
            (_, Ok(Answer::Found(found))) => {
                let (missing, copied) = self.items.find_again(&found);
                self.to_ack = copied;
                if self.options.empties_itself {
                    self.returned_by_themselves += missing;
                } else if missing > 0 {
                    self.notice(format!(
                        "{missing} message(s) expired or were removed meanwhile"
                    ));
                }
            }
            (_, Ok(Answer::Done)) => {}
            (Moving | AwaitingConfirms | HandingBack | FindingAgain, Err(fault)) => {
                self.pass.fail(fault);
            }
            // The scan is sound, so the pass can still end well.
            (Preparing | Auditing, Err(fault)) => self.fail(fault),
            (TakingAgain, Err(fault)) => {
                self.fail(fault);
                self.stage = Settling;
            }
            (Settling | Ended, Err(fault)) => {
                self.fail(fault);
                self.stage = Ended;
            }
        }
        self.stage = match self.stage {
            Preparing | FindingAgain => {
                self.pass.set_deadline(self.now);
                Moving
            }
            Auditing => Moving,
            HandingBack => self.end_pass(),
            TakingAgain => FindingAgain,
            other => other,
        };
    }

    fn next_request(&mut self) -> Option<Request> {
        if !self.to_ack.is_empty() {
            return Some(Request::Ack(take(&mut self.to_ack)));
        }
        // After a pass that failed, acks must be repeated before anyone sees their messages.
        let may_give_way = match self.stage {
            Stage::TakingAgain => self.items.are_acks_proven(),
            Stage::Settling => self.is_worth_settling(),
            _ => false,
        };
        if self.is_wanted && may_give_way {
            self.giving_way = Some(self.now);
            return Some(Request::GiveWay);
        }
        let (request, otherwise) = match self.stage {
            Stage::Moving => (self.move_on(), Stage::AwaitingConfirms),
            Stage::AwaitingConfirms => {
                let wait = Request::Wait(self.now + PROGRESS_EVERY);
                let is_waiting = self.flow.in_flight > 0;
                (is_waiting.then_some(wait), Stage::HandingBack)
            }
            Stage::HandingBack => return Some(Request::HandBack),
            Stage::TakingAgain => return Some(Request::TakeAgain),
            Stage::FindingAgain => return Some(Request::FindAgain),
            Stage::Settling => (self.settle(), Stage::Ended),
            Stage::Preparing | Stage::Auditing | Stage::Ended => return None,
        };
        request.or_else(|| {
            self.stage = otherwise;
            self.next_request()
        })
    }

    fn end_pass(&mut self) -> Stage {
        let mut length = self.pass.length;
        if let Some(fault) = self.pass.fault.take() {
            self.fruitless_passes = match self.pass.has_confirms {
                true => 0,
                false => self.fruitless_passes + 1,
            };
            if fault.kind != FaultKind::Channel || self.fruitless_passes == MAX_FRUITLESS_PASSES {
                self.fail(fault);
                return Stage::Settling;
            }
            length = length.min(self.now - self.pass.began) / 2;
            self.notice("the broker took the lot back, as at its consumer timeout; going on in shorter passes".into());
        } else {
            self.items.prove_acks();
            if self.stop.is_some() || self.is_done() {
                return Stage::Settling;
            }
        }
        self.passes += 1;
        self.pass = Pass {
            length,
            began: self.now,
            ..Pass::default()
        };
        Stage::TakingAgain
    }

    fn phase(&mut self) -> Phase {
        match self.stage {
            Stage::Settling | Stage::Ended => Phase::Settling,
            _ if self.samples.open.is_empty() && self.items.next_early_sample().is_none() => {
                Phase::Replaying
            }
            _ => Phase::Sampling,
        }
    }
}

impl Pass {
    /// A lot that is slow to read still gets as much time for moving.
    fn set_deadline(&mut self, now: Duration) {
        let reading = now - self.began;
        self.deadline = (self.began + self.length).max(now + reading.min(self.length));
        self.turn_ends = now + reading.clamp(*TURN.start(), *TURN.end());
    }

    fn is_over(&self, now: Duration, is_wanted: bool) -> bool {
        let is_due = now >= self.deadline || is_wanted && now >= self.turn_ends;
        self.fault.is_some() || self.is_taken_back || (self.has_acted && is_due)
    }

    fn fail(&mut self, fault: Fault) {
        match &mut self.fault {
            Some(first) if first.kind == FaultKind::Channel => first.kind = fault.kind,
            Some(_) => {}
            None => self.fault = Some(fault),
        }
    }
}
