//! Reading the depths of the work queues, their wait queues and the lot.

use std::collections::{BTreeMap, BTreeSet};

use super::machine::Depths;
use crate::{
    ParkedMessage,
    access::{LotSession, UnackedScan},
    error::Result,
};

#[derive(Default)]
pub(super) struct DepthReader {
    /// Each work queue, and whether a consumer should be on it for what was sent.
    work_queues: BTreeMap<String, bool>,
    wait_queues: Vec<String>,
}

impl DepthReader {
    /// Finds the queues to read, and gives their depths before anything is sent.
    pub(super) async fn begin(
        &mut self,
        session: &mut LotSession,
        work_queues: Vec<String>,
        mut wait_queues: BTreeSet<String>,
        held: u64,
    ) -> Result<Depths> {
        let lot = &session.lot;
        if let Some((management, names)) = lot.management.as_ref().zip(lot.lot.names()) {
            // A replayed message that fails goes to the first rung, and a waiting one moves on.
            let way_on = match lot.lot.as_rung() {
                Some(_) => names.retry_exchange(),
                None => names.first_retry_exchange(),
            };
            let bindings = management.bindings_from(&way_on).await.unwrap_or_default();
            let rungs = bindings
                .into_iter()
                .map(|it| it.object.destination.name().to_owned());
            wait_queues.extend(rungs.filter(|it| names.parse_rung_queue(it).is_some()));
            wait_queues.insert(names.parked_queue());
        }
        wait_queues.remove(session.queue());
        for queue in wait_queues {
            match session.counts(&queue).await {
                Ok(Some(_)) if !work_queues.contains(&queue) => self.wait_queues.push(queue),
                Err(error) if error.refusal().is_none() => return Err(error),
                _ => {}
            }
        }
        self.work_queues = work_queues.into_iter().map(|it| (it, false)).collect();
        // A slow quorum queue answers zero, which would make all of it look like growth.
        let first = self.read(session, None).await?;
        let mut start = self.read(session, None).await?;
        start.waiting = start.waiting.max(first.waiting);
        start.parked = start.parked.map(|ready| ready + held);
        Ok(start)
    }

    pub(super) fn sent(&mut self, message: &ParkedMessage) {
        if let Some(needs_consumer) = self.work_queues.get_mut(message.journey.queue()) {
            *needs_consumer |= !message.report().is_some_and(|report| report.polls);
        }
    }

    pub(super) async fn read(
        &self,
        session: &mut LotSession,
        scan: Option<&UnackedScan>,
    ) -> Result<Depths> {
        let mut depths = Depths::default();
        for (queue, needs_consumer) in &self.work_queues {
            let counts = session.counts(queue).await?.unwrap_or_default();
            depths.source = depths.source.max(counts.source);
            depths.ready += counts.ready;
            depths.lacks_consumer |= *needs_consumer && counts.consumers == 0;
        }
        // The lot is read first, so that a message on its way there is not counted twice.
        let parked = session.lot_counts().await?.ready;
        for queue in &self.wait_queues {
            depths.waiting += session.counts(queue).await?.unwrap_or_default().ready;
        }
        // Asked after the counting, during which the broker may have taken the messages back.
        let held = scan.map_or(Some(0), |it| it.is_whole().then(|| it.held()));
        depths.parked = held.map(|held| parked + held);
        Ok(depths)
    }
}
