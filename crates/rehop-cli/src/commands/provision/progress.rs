//! An apply's progress on standard error: a bar on a terminal, and a line now and then in a log.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};
use rehop_core::text::escape;
use rehop_topology::ApplyProgress;

use crate::terminal::note;

const LOG_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Display {
    bar: ProgressBar,
    last_logged: Arc<Mutex<Instant>>,
}

impl Display {
    pub(super) fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            bar: ProgressBar::new(0).with_style(style),
            last_logged: Arc::new(Mutex::new(Instant::now())),
        }
    }

    pub(super) fn show(&self, progress: ApplyProgress<'_>) {
        match progress {
            ApplyProgress::WaitingForLock { holder, .. } => {
                note!(
                    "waiting for another run to release its lock ({})",
                    escape(holder)
                );
            }
            ApplyProgress::WaitingForNode { node, .. } => {
                self.lasting(&format!(
                    "waiting for node {}, which is down or cut off",
                    escape(node)
                ));
            }
            ApplyProgress::FinishingDelete { queue, .. } => {
                self.lasting(&format!(
                    "{}: its delete got no answer; waiting for all nodes, to finish it",
                    escape(queue)
                ));
            }
            ApplyProgress::Finished {
                step, done, total, ..
            } => {
                self.bar.set_length(total as u64);
                self.bar.set_position(done as u64);
                self.passing(&format!("{done}/{total} "), step.to_string());
            }
            ApplyProgress::ProvingEmpty { queues, .. } => {
                self.lasting(&format!(
                    "waiting for new statistics, to prove {queues} of the queues empty"
                ));
            }
            ApplyProgress::Migrating { queue, phase, .. } => {
                self.lasting(&format!("{}: {phase}", escape(queue)));
            }
            ApplyProgress::Undoing { queue, .. } => {
                self.lasting(&format!("{}: cannot go on, so undoing", escape(queue)));
            }
            ApplyProgress::Moved {
                from, moved, left, ..
            } => {
                self.passing("", format!("{}: {moved} moved, {left} to go", escape(from)));
            }
            _ => {}
        }
    }

    pub(super) fn clear(&self) {
        self.bar.finish_and_clear();
    }

    fn lasting(&self, line: &str) {
        self.bar.suspend(|| note!("{line}"));
    }

    fn passing(&self, position: &str, line: String) {
        if !self.bar.is_hidden() {
            return self.bar.set_message(line);
        }
        let mut last = self
            .last_logged
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if last.elapsed() >= LOG_INTERVAL {
            *last = Instant::now();
            note!("{position}{line}");
        }
    }
}
