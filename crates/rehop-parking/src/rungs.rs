//! The rungs of a work queue, as lots that can be looked at and sent back early.

use rehop_broker::Chain;

use crate::{AuditLog, Error, Lot, ParkingLot, Replay, Selection, error::Result};

impl ParkingLot {
    /// The rungs of this lot's work queue, the last first: a message that fails again moves up, and
    /// is then not met twice. Those of an earlier retry policy are among them.
    #[doc(hidden)]
    pub async fn rungs(&self) -> Result<Vec<Self>> {
        let unlisted = |why: String| Error::NoRungs {
            queue: self.lot.work_queue().unwrap_or(self.lot.queue()).to_owned(),
            why,
        };
        let names = self
            .lot
            .names()
            .ok_or_else(|| unlisted("it has no ladder of rehop's".into()))?;
        let work_queue = names.queue();
        let api = self
            .management
            .as_ref()
            .ok_or_else(|| unlisted("no management API is named".into()))?;
        let queues = api
            .queues()
            .await
            .map_err(|error| unlisted(Chain(&error).to_string()))?;
        if !queues.iter().any(|queue| queue.name == work_queue) {
            let (queue, vhost) = (work_queue.to_owned(), self.broker.vhost().to_owned());
            return Err(Error::NoQueue { queue, vhost });
        }
        let mut rungs: Vec<_> = queues
            .iter()
            .filter_map(|it| names.parse_rung_queue(&it.name))
            .collect();
        rungs.sort_by_key(|rung| std::cmp::Reverse((rung.number(), rung.delay())));
        let lot = |rung| Self {
            lot: Lot::rung(names, rung),
            ..self.clone()
        };
        Ok(rungs.into_iter().map(lot).collect())
    }

    /// Of a [rung](Self::rungs): sends the selected messages back as if their delay had ended.
    /// They keep their attempts. There are no samples, since a consumer gets them sooner or later.
    #[doc(hidden)]
    pub fn retry_now(&self, selection: impl Into<Selection>, audit: &AuditLog) -> Replay {
        self.replay(selection, audit).sample(false)
    }
}
