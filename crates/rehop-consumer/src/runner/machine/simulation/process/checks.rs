//! What must hold when the machine runs a handler, settles a delivery or closes.

use super::{Entry, Process, jobs::Work};
use crate::runner::machine::Frame;

impl Process<'_> {
    pub(super) fn check_run(&mut self, batch: &[Entry]) {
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

    pub(super) fn check_frame(&mut self, frame: &Frame) {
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

    pub(super) fn check_close(&mut self) {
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
}
