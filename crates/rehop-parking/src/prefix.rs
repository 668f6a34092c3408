//! Finding a work queue's `ladder_prefix` on the broker, for commands that read no file.

use rehop_broker::management::{Management, ManagementError};
use rehop_core::Names;
use rehop_model::parts::is_ladder_entrance;

use crate::{Lot, ParkingLot};

impl ParkingLot {
    /// Follows the work queue's `ladder_prefix`, if the management API shows one.
    #[doc(hidden)]
    pub async fn located(mut self) -> Self {
        // Whatever is done with the lot next refuses to work while the API does not answer.
        if let (Some(api), Some(queue)) = (&self.management, self.lot.work_queue())
            && let Ok(Some(prefix)) = prefix_of(api, queue).await
        {
            self.lot = Lot::with_names(Names::of(queue).with_prefix(&prefix));
        }
        self
    }
}

/// The prefix of the ladder that leads back to this queue alone, unless that has the usual names.
async fn prefix_of(api: &Management, queue: &str) -> Result<Option<String>, ManagementError> {
    let ends = [queue.to_owned(), Names::of(queue).holding_queue()];
    let mut bindings = api.bindings_to_queue(queue).await?;
    if bindings.is_empty() {
        bindings = api.bindings_to_queue(&ends[1]).await?;
    }
    for source in bindings.iter().map(|binding| &binding.object.source) {
        let prefix = Names::work_queue_of(source, Names::return_exchange);
        let Some(prefix) = prefix.filter(|prefix| *prefix != queue) else {
            continue;
        };
        let entrance = api
            .exchange(&Names::of(prefix).dead_letter_exchange())
            .await?;
        let ways_back = api.bindings_from(source).await?;
        let is_own = |name: &str| ends.iter().any(|end| end == name);
        if entrance.is_some_and(|it| is_ladder_entrance(&it.object, prefix))
            && ways_back
                .iter()
                .all(|it| is_own(it.object.destination.name()))
        {
            return Ok(Some(prefix.to_owned()));
        }
    }
    Ok(None)
}
