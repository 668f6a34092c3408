//! Plays the driver and the handlers of one session, and checks each command of the machine.

use std::{collections::BTreeMap, time::Duration};

use rehop_core::{BrokerVersion, Move, ParkReason};

use super::{
    World,
    broker::{Entry, Inbound},
};
use crate::{
    preflight::Presence,
    runner::machine::{Command, Event, Frame, Machine, Settings, Task},
    verdict::{Fate, Settlement, Verdict},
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

struct Job {
    work: Work,
    /// Only a handler has several.
    entries: Vec<Entry>,
    state: JobState,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Work {
    Handler,
    Move,
    SendToBack,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum JobState {
    Running,
    /// A move whose copy no queue takes for now.
    Holding,
    /// It ends only if it is aborted.
    Hung,
    Aborted,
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

    fn finish(&mut self, job: Job) -> Option<Event<Entry>> {
        let (
            Job {
                work,
                entries,
                state,
            },
            world,
        ) = (&job, &mut *self.world);
        let entry = entries[0];
        // A task may have finished before its abort.
        if *state == JobState::Aborted && !world.one_in(4) {
            return Some(Event::Unfinished(work.task()));
        }
        let settlement = match work {
            Work::Handler => return self.judge_all(entries),
            Work::Move if *state == JobState::Running && world.one_in(4) => {
                self.jobs.push(Job {
                    state: JobState::Holding,
                    ..job
                });
                return None;
            }
            Work::Move if world.is_ordered => {
                world.messages[entry.message].has_ended = true;
                Settlement::Ack
            }
            Work::Move if world.has_fault(8) => Settlement::Requeue,
            Work::Move if world.one_in(2) => Settlement::Nack,
            Work::Move if world.one_in(2) => {
                world.messages[entry.message].has_ended = true;
                Settlement::Ack
            }
            Work::SendToBack if world.has_fault(4) || world.is_full && world.is_halted => {
                return Some(Event::NotSentToBack(entry));
            }
            Work::Move | Work::SendToBack => {
                world.broker.publish(entry);
                Settlement::Ack
            }
        };
        self.unsettled.get_mut(&entry.tag).unwrap().1 = Some(settlement);
        Some(match work {
            Work::SendToBack => Event::SentToBack(entry),
            _ => Event::Moved(entry, settlement),
        })
    }

    fn judge_all(&mut self, batch: &[Entry]) -> Option<Event<Entry>> {
        if batch.iter().any(|it| self.world.killer == Some(it.message)) {
            (self.has_ended, self.world.has_crashed) = (true, true);
            return None;
        }
        let fails_whole = batch.len() > 1 && self.world.one_in(3);
        let judged = batch
            .iter()
            .map(|&it| (it, (!fails_whole).then(|| self.judge(it))));
        Some(Event::Judged(judged.collect()))
    }

    fn judge(&mut self, entry: Entry) -> Verdict {
        let world = &mut *self.world;
        let message = &mut world.messages[entry.message];
        let mut fate = Fate::Move(Move::Park(ParkReason::Permanent));
        if world.outage > 0 {
            world.outage -= 1;
            world.is_halted = true;
        } else if message.failures_left > 0 {
            message.failures_left -= 1;
        } else {
            (fate, message.has_ended) = (Fate::Ack, true);
            self.unsettled.get_mut(&entry.tag).unwrap().1 = Some(Settlement::Ack);
        }
        let is_spared = world.is_halted && matches!(fate, Fate::Move(_));
        if world.is_ordered && matches!(fate, Fate::Move(_)) && !world.one_in(4) {
            let takes = Duration::from_millis(world.random.u64(..3) * 700);
            fate = Fate::Wait {
                delay: takes,
                takes,
            };
        }
        Verdict {
            is_spared,
            ..Verdict::new(fate, Some(Duration::ZERO))
        }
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

    fn start(&mut self, work: Work, entries: Vec<Entry>) {
        assert!(
            !self.is_revoked,
            "a message that the queue has back is duplicated"
        );
        for entry in &entries {
            let is_free = self.active().all(|it| it.tag != entry.tag);
            assert!(
                is_free && self.unsettled[&entry.tag].1.is_none(),
                "a delivery is worked on twice"
            );
        }
        self.jobs.push(Job {
            work,
            entries,
            state: JobState::Running,
        });
    }

    fn active(&self) -> impl Iterator<Item = &Entry> {
        self.jobs.iter().flat_map(|job| &job.entries)
    }

    fn check_run(&mut self, batch: &[Entry]) {
        assert!((1..=self.settings.batch.size.into()).contains(&batch.len()));
        assert!(self.rate_spent <= self.now, "the rate limit is exceeded");
        self.rate_spent += self.settings.interval * batch.len() as u32;
        assert!(
            !self.may_not_run && !self.is_holding(),
            "a handler starts when none may"
        );
        let running = self.jobs.iter().filter(|job| job.work == Work::Handler);
        assert!(
            running.count() < self.settings.concurrency.into(),
            "the concurrency is exceeded"
        );
        let sizes = Vec::from_iter(
            self.active()
                .chain(batch)
                .map(|it| it.bytes)
                .filter(|bytes| *bytes > 0),
        );
        assert!(
            sizes.len() <= 1 || sizes.iter().sum::<usize>() <= self.settings.active_bytes,
            "too many bytes are active"
        );
        if self.world.is_ordered {
            return self.check_order(batch);
        }
        // A session that probes may hold those that have failed.
        let holds_one = self.world.broker.unacked.len() <= 1 || self.settings.probe_after.is_some();
        let is_alone = self.jobs.is_empty() && batch.len() == 1 && holds_one;
        assert!(
            is_alone || !batch.iter().any(|it| it.is_suspect),
            "a suspect does not run alone"
        );
    }

    fn check_order(&self, batch: &[Entry]) {
        for (index, entry) in batch.iter().enumerate().filter(|(_, it)| it.key.is_some()) {
            let mut earlier = self.world.messages[..entry.message]
                .iter()
                .filter(|it| it.key == entry.key);
            assert!(
                earlier.all(|it| it.has_ended),
                "a message overtakes its key"
            );
            assert!(
                self.active()
                    .chain(&batch[..index])
                    .all(|it| it.key != entry.key),
                "two of one key are handled at once"
            );
        }
    }

    fn check_frame(&mut self, frame: &Frame) {
        assert!(
            self.unsettled.contains_key(&frame.tag),
            "a tag is settled twice"
        );
        let lowest = if frame.multiple { 0 } else { frame.tag };
        let covered = Vec::from_iter(self.unsettled.extract_if(lowest..=frame.tag, |_, _| true));
        for (tag, (entry, safe)) in covered {
            let mut earlier = self.unsettled.range(..tag).map(|(_, (it, _))| it.key);
            assert!(
                entry.key.is_none() || earlier.all(|key| key != entry.key),
                "a crash could repeat an earlier message alone"
            );
            assert_eq!(
                safe,
                Some(frame.settlement),
                "a delivery is settled before that is safe"
            );
        }
    }

    fn check_close(&mut self) {
        self.has_ended = true;
        assert!(
            self.jobs.is_empty() && self.sending.is_none(),
            "it closes with work under way"
        );
        if !self.world.broker.is_open || self.is_overdue {
            return;
        }
        let mut left = self.unsettled.values();
        assert!(
            left.all(|(_, safe)| safe.is_none()),
            "a close drops a settlement"
        );
        let is_drained = self.unsettled.is_empty() && self.world.broker.unacked.is_empty();
        let may_return =
            self.may_not_run || self.world.is_ordered || self.settings.probe_after.is_some();
        assert!(is_drained || may_return, "a drain returns a message");
    }

    fn is_holding(&self) -> bool {
        self.jobs.iter().any(|job| job.state == JobState::Holding)
    }
}

impl Work {
    fn task(self) -> Task {
        match self {
            Self::Handler => Task::Handler,
            Self::Move | Self::SendToBack => Task::Move,
        }
    }
}
