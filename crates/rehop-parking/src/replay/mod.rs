//! Sending parked messages back to the queue where they failed.

mod copies;
mod depths;
mod machine;
mod options;
mod publisher;
mod rehearsal;
mod report;
mod run;
mod selected;
mod transform;

use std::{collections::HashSet, fmt, time::Duration};

use rehop_core::Share;
use tokio_util::sync::CancellationToken;

use self::options::Options;
pub use self::options::OrderBy;
pub use self::report::{
    Check, CheckName, Evidence, Phase, Progress, ReplayEvent, ReplayReport, Sample, SampleOutcome,
    Stop, Verdict,
};
pub(crate) use self::transform::edited;
pub use self::transform::{Change, Transform};
use crate::{
    AuditLog, Keep, ParkingLot, Selection, error::Result, lot::detached, message::Identity,
};

type Observer = Box<dyn FnMut(ReplayEvent<'_>) + Send>;

/// A replay that is about to run. See [`ParkingLot::replay`].
#[must_use]
pub struct Replay {
    lot: ParkingLot,
    selection: Selection,
    audit: AuditLog,
    options: Options,
    transform: Option<(Transform, Keep)>,
    observer: Observer,
}

impl ParkingLot {
    /// Sends the selected messages back: first a sample of each failure group, then the rest in
    /// parked order. Each leaves the lot only after the broker has confirmed its copy.
    pub fn replay(&self, selection: impl Into<Selection>, audit: &AuditLog) -> Replay {
        Replay {
            lot: self.clone(),
            selection: selection.into(),
            audit: audit.clone(),
            options: Options {
                rate: Replay::DEFAULT_RATE,
                sample: true,
                max_failures: 0.2,
                order_by: None,
                max_p95: None,
                outcome_timeout: Duration::from_secs(30),
                settle: Duration::from_secs(3),
                pass: Duration::from_secs(240),
                window: 1_024,
                empties_itself: self.lot.as_rung().is_some(),
            },
            transform: None,
            observer: Box::new(|_| {}),
        }
    }
}

impl Replay {
    /// Messages a second, unless [`rate`](Self::rate) says otherwise.
    #[doc(hidden)]
    pub const DEFAULT_RATE: u32 = 10;

    /// At most this many messages a second; 0 for no limit.
    pub fn rate(mut self, per_second: u32) -> Self {
        self.options.rate = per_second;
        self
    }

    /// Whether samples go first; they do by default. Without them, it needs no consumer.
    pub fn sample(mut self, sample: bool) -> Self {
        self.options.sample = sample;
        self
    }

    /// Stops when more than this share of the latest 50 outcomes are failures; 20% by default.
    /// At 100% it never stops for failures, and never waits for the handler to catch up.
    pub fn max_failures(mut self, share: Share) -> Self {
        self.options.max_failures = share.as_fraction();
        self
    }

    /// Checks that messages with the same key succeed in parked order. No sample then overtakes
    /// a message of its key.
    pub fn order_by(mut self, key: OrderBy) -> Self {
        self.options.order_by = Some(key);
        self
    }

    /// Checks that the handler's 95th percentile time is at most this.
    pub fn max_p95(mut self, limit: Duration) -> Self {
        self.options.max_p95 = Some(limit);
        self
    }

    /// How long to wait for an outcome when none comes; 30 seconds by default.
    pub fn outcome_timeout(mut self, limit: Duration) -> Self {
        self.options.outcome_timeout = limit.min(rehop_core::duration::MAX_TTL);
        self
    }

    /// Without receipts, a message that has not come back this long after a consumer took it
    /// counts as handled; 3 seconds by default.
    pub fn settle(mut self, time: Duration) -> Self {
        self.options.settle = time.min(rehop_core::duration::MAX_TTL);
        self
    }

    /// How long the lot is held before it is handed back and taken again; 4 minutes by default.
    /// It shortens by itself where the broker's consumer timeout is lower.
    pub fn pass(mut self, length: Duration) -> Self {
        self.options.pass = length.min(rehop_core::duration::MAX_TTL);
        self
    }

    /// Changes each body on its way, and marks the copy with the header `rehop-edited`. No original
    /// leaves the lot before all are where `originals` says. One that the transform fails on stays
    /// parked, and five such in a row stop the replay.
    pub fn transform(mut self, transform: Transform, originals: Keep) -> Self {
        self.transform = Some((transform, originals));
        self
    }

    /// Tells `observer` what happens. It is called while the lot is held, so it should be quick.
    pub fn observe(mut self, observer: impl FnMut(ReplayEvent<'_>) + Send + 'static) -> Self {
        self.observer = Box::new(observer);
        self
    }

    /// Stops in good order when this is cancelled, and still reports.
    pub fn stop_on(mut self, token: CancellationToken) -> Self {
        self.lot.stop = token;
        self
    }

    /// Runs it. An error means that nothing was moved: a later failure is a [`Stop`] in the
    /// report. Dropping the future stops the replay in good order.
    pub async fn run(self) -> Result<ReplayReport> {
        self.run_and_list_unresolved()
            .await
            .map(|(report, _)| report)
    }

    /// Also gives the messages that may have been sent, and that no receipt has reported as done.
    pub(crate) async fn run_and_list_unresolved(
        mut self,
    ) -> Result<(ReplayReport, HashSet<Identity>)> {
        self.lot.stop = self.lot.stop.child_token();
        let _stop_on_drop = self.lot.stop.clone().drop_guard();
        detached(run::run(self)).await
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("lot", self.lot.lot())
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
