//! Live answers of the management API, which steps that ask at the same time share.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::lock::Mutex;
use rehop_broker::management::{BindingInfo, Management, ManagementError};
use rehop_model::objects::Destination;
use tokio::time::Instant;

use crate::{Plan, Result, observe::FEW_QUEUES, plan::PlanAction};

type Nodes = BTreeSet<String>;

#[derive(Default)]
pub(crate) struct Listings {
    /// Whether so many queues go that a list of the whole vhost is cheaper than a request for each.
    lists_all: bool,
    bindings: Shared<Vec<BindingInfo>>,
    replicas: Shared<BTreeMap<String, Nodes>>,
    running: Shared<Nodes>,
}

/// The latest answer, and when its request began.
#[derive(Default)]
struct Shared<T>(Mutex<Option<(Instant, Arc<T>)>>);

impl Listings {
    pub(crate) fn for_plan(plan: &Plan) -> Self {
        let deletes =
            (plan.steps.iter()).filter(|it| matches!(it.action, PlanAction::DeleteQueue { .. }));
        Self {
            lists_all: deletes.count() > FEW_QUEUES,
            ..Self::default()
        }
    }

    /// The bindings that lead to these queues, without the default exchange's.
    pub(super) async fn bindings_to(
        &self,
        api: &Management,
        queues: &[&str],
    ) -> Result<Vec<BindingInfo>> {
        let mut found = Vec::new();
        if self.lists_all && !queues.is_empty() {
            let is_wanted = |it: &&BindingInfo| matches!(&it.object.destination, Destination::Queue(queue) if queues.contains(&queue.as_str()));
            let all = self.bindings.get(api.bindings()).await?;
            found.extend(all.iter().filter(is_wanted).cloned());
        } else {
            for queue in queues {
                found.extend(api.bindings_to_queue(queue).await?);
            }
        }
        Ok(found)
    }

    /// The nodes that hold a replica of any of these queues.
    pub(super) async fn replica_nodes(&self, api: &Management, queues: &[&str]) -> Result<Nodes> {
        let mut nodes = Nodes::new();
        if self.lists_all {
            let all = self.replicas.get(api.all_replica_nodes()).await?;
            nodes.extend(
                queues
                    .iter()
                    .filter_map(|it| all.get(*it))
                    .flatten()
                    .cloned(),
            );
        } else {
            for queue in queues {
                nodes.extend(api.replica_nodes(queue).await?);
            }
        }
        Ok(nodes)
    }

    pub(super) async fn running_nodes(&self, api: &Management) -> Result<Arc<Nodes>> {
        self.running.get(api.running_nodes()).await
    }
}

impl<T> Shared<T> {
    /// The answer to a request that began after this call. `request` is made only if no other was.
    async fn get(
        &self,
        request: impl Future<Output = Result<T, ManagementError>>,
    ) -> Result<Arc<T>> {
        let asked = Instant::now();
        let mut latest = self.0.lock().await;
        if let Some((_, answer)) = latest.as_ref().filter(|(began, _)| *began > asked) {
            return Ok(answer.clone());
        }
        let began = Instant::now();
        Ok(latest.insert((began, Arc::new(request.await?))).1.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, time::Duration};

    use super::*;

    #[tokio::test]
    async fn those_who_ask_during_a_request_share_the_next_one() {
        let (shared, requests) = (Shared::default(), Cell::new(0));
        let ask = async || {
            let request = async {
                requests.set(requests.get() + 1);
                tokio::time::sleep(Duration::from_millis(5)).await;
                Ok(requests.get())
            };
            *shared.get(request).await.unwrap()
        };
        assert_eq!(tokio::join!(ask(), ask(), ask()), (1, 2, 2));
        assert_eq!(ask().await, 3);
    }
}
