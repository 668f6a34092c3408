//! The handlers and moves that are under way, and how each ends.

use std::time::Duration;

use rehop_core::{Move, ParkReason};

use super::{Entry, Process};
use crate::{
    runner::machine::{Event, Task},
    verdict::{Fate, Settlement, Verdict},
};

pub(super) struct Job {
    pub(super) work: Work,
    /// Only a handler has several.
    entries: Vec<Entry>,
    pub(super) state: JobState,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Work {
    Handler,
    Move,
    SendToBack,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum JobState {
    Running,
    /// A move whose copy no queue takes for now.
    Holding,
    /// It ends only if it is aborted.
    Hung,
    Aborted,
}

impl Work {
    pub(super) fn task(self) -> Task {
        match self {
            Self::Handler => Task::Handler,
            Self::Move | Self::SendToBack => Task::Move,
        }
    }
}

impl Process<'_> {
    pub(super) fn start(&mut self, work: Work, entries: Vec<Entry>) {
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

    pub(super) fn finish(&mut self, job: Job) -> Option<Event<Entry>> {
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

    pub(super) fn active(&self) -> impl Iterator<Item = &Entry> {
        self.jobs.iter().flat_map(|job| &job.entries)
    }

    pub(super) fn is_holding(&self) -> bool {
        self.jobs.iter().any(|job| job.state == JobState::Holding)
    }
}
