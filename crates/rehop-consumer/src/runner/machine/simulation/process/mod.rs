//! Plays the driver of one session: it gives the machine its events, and carries out its commands.

mod checks;
mod jobs;

use std::{collections::BTreeMap, time::Duration};

use rehop_core::BrokerVersion;

use self::jobs::{Job, JobState, Work};
use super::{
    World,
    broker::{Entry, Inbound},
};
use crate::{
    preflight::Presence,
    runner::machine::{Command, Event, Frame, Machine, Settings, Task},
    verdict::Settlement,
};

const MOST_TURNS: u32 = 5000;

pub(super) struct Process<'a> {
    world: &'a mut World,
    settings: Settings,
    now: Duration,
    jobs: Vec<Job>,
    sending: Option<Vec<Frame>>,
    /// Each delivery that no frame has covered, and the settlement that is safe for it by now.
    unsettled: BTreeMap<u64, (Entry, Option<Settlement>)>,
    /// The time that the handlers' calls have taken of the rate limit.
    rate_spent: Duration,
    /// The machine knows of a halt, a loss, or that the queue has its messages back.
    may_not_run: bool,
    /// The machine knows that the queue has its messages back.
    is_revoked: bool,
    /// The queue was deleted, so what the machine holds are the only copies.
    was_deleted: bool,
    is_probing: bool,
    has_succeeded: bool,
    is_resumed: bool,
    is_stopped: bool,
    /// Whether the session gave up waiting.
    is_overdue: bool,
    /// The killer ended the session before this one.
    follows_crash: bool,
    has_ended: bool,
}

impl<'a> Process<'a> {
    pub(super) fn new(world: &'a mut World, settings: Settings) -> Self {
        world.broker.open();
        if world.is_ordered {
            world.broker.subscribe(settings.prefetch);
        }
        Self {
            follows_crash: std::mem::take(&mut world.has_crashed),
            world,
            settings,
            now: Duration::ZERO,
            jobs: Vec::new(),
            sending: None,
            unsettled: BTreeMap::new(),
            rate_spent: Duration::ZERO,
            may_not_run: false,
            is_revoked: false,
            was_deleted: false,
            is_probing: settings.probe_after.is_some(),
            has_succeeded: false,
            is_resumed: false,
            is_stopped: false,
            is_overdue: false,
            has_ended: false,
        }
    }

    pub(super) fn run(mut self) {
        let mut machine = Machine::new(self.settings);
        for _ in 0..MOST_TURNS {
            let mut next = self.next_event(machine.deadline());
            while !self.has_ended
                && let Some(event) = next.take()
            {
                self.note(&event);
                machine.set_holding(self.is_holding());
                for command in machine.step(event, self.now) {
                    next = self.perform(command);
                    if next.is_some() || self.has_ended {
                        break;
                    }
                }
            }
            if self.has_ended {
                self.world.last_probe = machine.last_probe();
                return;
            }
        }
        panic!("the session never ends");
    }

    /// Lets one thing happen, which the machine may or may not hear of.
    fn next_event(&mut self, deadline: Option<Duration>) -> Option<Event<Entry>> {
        self.now += Duration::from_micros(self.world.random.u64(..500));
        if self.world.has_fault(12) {
            return self.fault();
        }
        let first = self.world.random.usize(..4);
        for choice in first..first + 4 {
            let broker = &mut self.world.broker;
            match choice % 4 {
                0 if broker.can_deliver() => {
                    broker.deliver();
                    return None;
                }
                1 if !broker.inbound.is_empty() => {
                    return broker.inbound.pop_front().map(|inbound| match inbound {
                        Inbound::Delivery(entry) => Event::Delivered(entry),
                        Inbound::Cancel if broker.is_open => Event::Cancelled,
                        Inbound::Cancel | Inbound::Close => Event::Lost,
                    });
                }
                2 if self.sending.is_some() => {
                    let frames = self.sending.take().into_iter().flatten();
                    frames.for_each(|frame| broker.settle(frame));
                    return Some(Event::Settled(broker.is_open));
                }
                3 if self.jobs.iter().any(|job| job.state != JobState::Hung) => {
                    let job = self.world.random.usize(..self.jobs.len());
                    let job = (self.jobs[job].state != JobState::Hung)
                        .then(|| self.jobs.swap_remove(job));
                    return self.finish(job?);
                }
                _ => {}
            }
        }
        let broker = &self.world.broker;
        if broker.ready.is_empty() && broker.unacked.is_empty() && !self.is_stopped {
            return Some(Event::Stop);
        }
        self.now = self
            .now
            .max(deadline.expect("the session waits for nothing"));
        Some(Event::Woken)
    }

    fn fault(&mut self) -> Option<Event<Entry>> {
        let world = &mut *self.world;
        let broker = &mut world.broker;
        match world.random.u8(..13) {
            0 => self.has_ended = true,
            1 => broker.close(),
            2 | 3 if !self.is_stopped => {
                let hangs =
                    |job: &&mut Job| job.state == JobState::Running && job.work != Work::SendToBack;
                if let Some(job) = self
                    .jobs
                    .iter_mut()
                    .find(hangs)
                    .filter(|_| world.random.bool())
                {
                    job.state = JobState::Hung;
                }
                return Some(Event::Stop);
            }
            // A consumer timeout.
            4 if self.settings.version < Some(BrokerVersion::new(4, 3, 0)) => broker.close(),
            4 if broker.consumer.is_some() => {
                broker.take_all_back();
                broker.cancel();
            }
            5 if broker.consumer.is_some() => {
                let held = std::mem::take(&mut broker.unacked).into_values();
                for entry in broker.ready.drain(..).chain(held) {
                    world.messages[entry.message].has_ended = true;
                }
                broker.cancel();
                self.was_deleted = true;
            }
            6 => broker.consumer.as_mut()?.is_served = false,
            7 => {
                self.now += Duration::from_secs(world.random.u64(..45));
                return Some(Event::Woken);
            }
            8 => return Some(Event::Resume),
            10 => return Some(Event::Pause),
            9 => return Some(Event::Broken(self.jobs.pop()?.work.task())),
            _ => world.outage = world.random.u32(1..5),
        }
        None
    }

    /// Keeps track of what the machine has been told.
    fn note(&mut self, event: &Event<Entry>) {
        match event {
            Event::Delivered(entry) => {
                self.unsettled.insert(entry.tag, (*entry, None));
            }
            Event::Judged(judged) => {
                for verdict in judged.iter().flat_map(|(_, verdict)| verdict) {
                    let is_failed_probe = self.is_probing && !self.has_succeeded;
                    self.may_not_run |=
                        verdict.is_spared && !is_failed_probe && !self.world.is_ordered;
                    self.has_succeeded |= verdict.is_success();
                }
            }
            Event::Pause | Event::Unfinished(_) => self.may_not_run = true,
            Event::Lost | Event::Broken(_) => {
                self.world.broker.close();
                self.may_not_run = true;
            }
            Event::QueueIs(_) if !self.was_deleted => {
                (self.is_revoked, self.may_not_run) = (true, true)
            }
            Event::Stop => self.is_stopped = true,
            Event::Resume => self.is_resumed = true,
            _ => {}
        }
    }

    /// Returns the command's answer.
    fn perform(&mut self, command: Command<Entry>) -> Option<Event<Entry>> {
        if matches!(command, Command::Resubscribe(_) | Command::Cancel) && self.world.has_fault(20)
        {
            return Some(Event::Lost);
        }
        let reorders = matches!(
            command,
            Command::Resubscribe(_) | Command::Cancel | Command::SendToBack(_)
        );
        assert!(!reorders || !self.world.is_ordered, "a standby overtakes");
        let broker = &mut self.world.broker;
        match command {
            Command::Run(entry) if !broker.is_open => return Some(Event::NotRun(entry)),
            Command::Resubscribe(_) | Command::Cancel if !broker.is_open => {
                return Some(Event::Lost);
            }
            Command::Run(batch) => {
                self.check_run(&batch);
                self.start(Work::Handler, batch);
            }
            Command::Move(entry, verdict) => {
                assert!(
                    !verdict.is_spared && !verdict.is_success(),
                    "a move is for a failure"
                );
                let is_blamed = verdict.handler_time.is_none();
                // The count cannot tell a restart from a crash.
                assert!(
                    !is_blamed || self.world.killer == Some(entry.message) || !self.follows_crash,
                    "a neighbour is parked for a crash"
                );
                self.start(Work::Move, vec![entry]);
            }
            Command::SendToBack(entry) => self.start(Work::SendToBack, vec![entry]),
            Command::Abort(task) => {
                self.is_overdue |= task == Task::Handler;
                let jobs = self.jobs.iter_mut().filter(|job| job.work.task() == task);
                jobs.for_each(|job| job.state = JobState::Aborted);
            }
            Command::CountConsumers => {
                let is_served = broker.consumer.as_ref().is_some_and(|it| it.is_served);
                return Some(Event::Consumers(Some(is_served.into())));
            }
            Command::Settle(frames) => {
                let frames = frames.concat();
                frames.iter().for_each(|frame| self.check_frame(frame));
                assert!(
                    self.sending.replace(frames).is_none(),
                    "two batches could cross"
                );
            }
            Command::Report(_) => {}
            Command::Resubscribe(prefetch) => {
                let is_delivery = |it| matches!(it, Inbound::Delivery(_));
                assert!(
                    !broker.inbound.drain(..).any(is_delivery),
                    "widening drops a delivery"
                );
                // Another process may become the single active consumer.
                assert!(
                    self.settings.concurrency > 1
                        || self.jobs.iter().all(|job| job.work != Work::Handler),
                    "one handler may overlap with another consumer's"
                );
                assert!(prefetch == 1 || !self.is_probing, "a probe is wide");
                broker.subscribe(prefetch);
            }
            Command::Cancel => broker.cancel(),
            Command::LookForQueue => {
                let presence = if self.was_deleted {
                    Presence::Missing
                } else {
                    Presence::Present
                };
                return Some(Event::QueueIs(Some(presence)));
            }
            Command::EndHalt => {
                assert!(
                    self.has_succeeded || self.is_resumed,
                    "a halt ends with no success"
                );
                self.is_probing = false;
                (self.world.is_halted, self.world.outage) = (false, 0);
            }
            Command::Close(_) => self.check_close(),
            Command::GiveUp => {
                assert!(
                    !broker.is_open && self.jobs.is_empty(),
                    "it gives up too soon"
                );
                self.has_ended = true;
            }
        }
        None
    }
}
