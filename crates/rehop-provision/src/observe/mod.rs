//! What a broker holds, as far as it can be seen.

mod probe;

use std::collections::{BTreeMap, BTreeSet};

use rehop_broker::{RefusalKind, management::Management};
use rehop_core::BrokerVersion;
use rehop_model::objects::{ObjectName, Objects};

pub(crate) use self::probe::probe;
use crate::{
    Difference, QueueLoad, Result,
    session::{AdminSession, concurrently},
};

/// Up to here a request for each queue is cheaper than a list of all.
pub(crate) const FEW_QUEUES: usize = 20;

#[derive(Debug, Clone, Default)]
pub(crate) struct Observed {
    pub(crate) vhost: String,
    pub(crate) vhost_is_missing: bool,
    pub(crate) version: Option<BrokerVersion>,
    pub(crate) cluster: Option<String>,
    /// With their owner marks.
    pub(crate) objects: Objects,
    /// `None` where they are not known.
    pub(crate) exchange_types: Option<Vec<String>>,
    /// Set where there is no management API.
    pub(crate) probed: Option<Probed>,
    /// The management API says that it collects none. Asked only where a load is missing.
    pub(crate) lacks_statistics: bool,
    /// The queue and the prefetch of each consumer. Asked only where a queue has an `order`.
    pub(crate) prefetches: Vec<(String, u64)>,
    /// Only those that the planner has asked for.
    pub(crate) loads: BTreeMap<String, QueueLoad>,
}

/// What declaring over AMQP showed. The objects are then the topology's own, those that exist.
#[derive(Debug, Clone, Default)]
pub(crate) struct Probed {
    pub(crate) why: String,
    pub(crate) mismatches: BTreeMap<ObjectName, Differences>,
    /// Objects that exist, and that the user may not redeclare.
    pub(crate) uncompared: Vec<ObjectName>,
}

/// How an object differs, or the broker's own words where that could not be read. Over AMQP alone
/// the broker tells only the first difference.
pub(crate) type Differences = Result<Vec<Difference>, String>;

/// The statistics of these queues, which are some seconds old. One that is gone is left out.
pub(crate) async fn statistics(
    management: &Management,
    queues: &BTreeSet<String>,
) -> Result<BTreeMap<String, QueueLoad>> {
    let found = if queues.len() > FEW_QUEUES {
        management.queues().await?
    } else {
        let each = queues.iter().map(|queue| management.queue(queue));
        let found = futures::future::try_join_all(each).await?;
        found.into_iter().flatten().collect()
    };
    let wanted = found.iter().filter(|queue| queues.contains(&queue.name));
    Ok(wanted
        .map(|queue| (queue.name.clone(), QueueLoad::of(queue)))
        .collect())
}

/// Adds the loads of these queues: ready messages and consumers live, the rest from statistics.
pub(crate) async fn loads(
    session: &AdminSession,
    management: Option<&Management>,
    queues: &BTreeSet<String>,
    observed: &mut Observed,
) -> Result<()> {
    let mut known = BTreeMap::new();
    if let Some(management) = management {
        known = statistics(management, queues).await?;
        observed.lacks_statistics = known.values().all(|load| load.consumers.is_none())
            && !management.collects_statistics().await?;
    }
    let mut each = Vec::new();
    for queue in queues {
        let mut load = known.get(queue).copied().unwrap_or_default();
        each.push(async move {
            match session.look_at(queue).await {
                Ok(Some(depth)) => {
                    load.ready = Some(depth.ready);
                    load.consumers = Some(depth.consumers);
                }
                Ok(None) => {}
                Err(error) if error.is(RefusalKind::AccessRefused) => {}
                Err(error) => return Err(error),
            }
            Ok((queue.clone(), load))
        });
    }
    observed.loads = concurrently(each).await?.into_iter().collect();
    Ok(())
}
