//! What a replay would find wrong with the queues that it sends to.

use rehop_broker::Chain;

use crate::{
    ParkingLot, Preview,
    access::{Load, LotSession, PublishTarget, Role},
    error::Result,
};

impl ParkingLot {
    /// A warning for each queue of the preview that a replay would pass by or refuse. It changes nothing.
    #[doc(hidden)]
    pub async fn check_targets(&self, preview: &Preview) -> Result<Vec<String>> {
        let mut session = LotSession::connect(self).await?;
        let mut warnings = Vec::new();
        for (queue, count) in &preview.targets {
            let checked = check(&mut session, queue, *count).await;
            warnings.extend(checked.unwrap_or_else(|error| Some(Chain(&error).to_string())));
        }
        session.close().await;
        Ok(warnings)
    }
}

pub(super) fn missing(queue: &str) -> String {
    format!("queue {queue:?} does not exist, so its messages stay")
}

async fn check(session: &mut LotSession, queue: &str, count: u64) -> Result<Option<String>> {
    if session.counts(queue).await?.is_none() {
        return Ok(Some(missing(queue)));
    }
    let target = match session.lot.lot.names() {
        Some(names) => PublishTarget::Ladder(names.return_exchange()),
        None => PublishTarget::Temporary(String::new()),
    };
    let load = Load::of_messages(count);
    session
        .check_destination(queue, Role::WorkQueue, &target, load)
        .await
}
