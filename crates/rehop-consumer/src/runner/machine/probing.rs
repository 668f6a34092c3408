//! The probes of a halted queue: one message at a time, until enough succeed.
//!
//! A probe that fails is copied to the back of the queue, and the session ends. Giving it back would
//! count toward its delivery limit, and the next probe would get it again. Where a copy does not
//! help, because the queue is full or sorts by priority, the session holds the message and goes on.

use std::time::Duration;

use super::{Command, Delivery, Machine, Phase};

/// This many probes in a row must succeed to end a halt, unless the queue runs empty first.
const PROBES_TO_RESUME: u32 = 10;
/// The least time without a delivery in which a probing consumer takes the queue for empty.
const QUIET: Duration = Duration::from_secs(2);
/// With this many failed probes held, they are tried in turn, and no more is taken.
const MOST_HELD: usize = 16;
/// Probes that are held are tried, and copied, at least this often: well within a consumer timeout.
const LONGEST_HOLD: Duration = Duration::from_secs(300);

impl<D: Delivery> Machine<D> {
    /// For the next session's settings.
    pub(in crate::runner) fn last_probe(&self) -> u64 {
        self.settings.last_probe
    }

    pub(super) fn follow_failed_probe(&mut self, probe: D) {
        let last = std::mem::replace(&mut self.settings.last_probe, probe.fingerprint());
        let is_first = !std::mem::replace(&mut self.has_probed, true);
        if is_first && last == probe.fingerprint() {
            self.hold_probe(probe);
        } else {
            self.send_to_back(probe);
        }
    }

    pub(super) fn hold_probe(&mut self, probe: D) {
        let is_in_slot = self.slot == Some(probe.tag());
        self.spared.push(probe);
        if !self.is_probing() {
            return;
        }
        if is_in_slot && self.spared.len() < MOST_HELD {
            self.resubscribe(1);
        }
        let pause = self.settings.probe_after.unwrap_or(LONGEST_HOLD);
        self.next_probe = Some(self.now + pause.min(LONGEST_HOLD));
    }

    /// At [`next_probe`](Self::next_probe): a new message if one has come, or else the oldest held.
    pub(super) fn probe_again(&mut self) {
        if self.is_probing() && self.waiting.is_empty() && !self.spared.is_empty() {
            self.waiting.push(self.spared.remove(0), self.now);
        }
    }

    pub(super) fn follow_successful_probe(&mut self) {
        let Phase::Probing { successes } = &mut self.phase else {
            return;
        };
        *successes += 1;
        if *successes == PROBES_TO_RESUME {
            return self.end_halt();
        }
        self.release_probes();
    }

    /// After a success, a queue that stays empty ends the halt.
    pub(super) fn watch_for_quiet(&mut self) {
        if let Phase::Probing { successes: 1.. } = self.phase {
            let is_quiet = self.is_idle() && self.waiting.is_empty();
            let in_session = self.settings.single_active.and_then(|it| it.probe_after);
            let pause = self
                .settings
                .probe_after
                .or(in_session)
                .filter(|_| is_quiet);
            let end = pause.and_then(|pause| self.now.checked_add(pause.max(QUIET)));
            self.deadline = end.map(|end| self.deadline.unwrap_or(end));
        }
    }

    pub(super) fn end_halt(&mut self) {
        self.phase = Phase::Consuming;
        (self.deadline, self.next_probe) = (None, None);
        self.release_probes();
        self.commands.push_back(Command::EndHalt);
    }

    fn release_probes(&mut self) {
        for probe in self.spared.drain(..) {
            self.waiting.push(probe, self.now);
        }
    }
}
