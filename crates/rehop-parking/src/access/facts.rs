//! What the management API says of one queue, with its policies resolved.

use std::fmt;

use rehop_broker::{
    Chain,
    management::{Management, ManagementError, QueueInfo, read_vhost},
};
use rehop_core::BrokerVersion;
use rehop_model::{
    Policies, QueueSettings,
    objects::{Objects, Queue},
};

use super::LotSession;
use crate::origin::Routes;

pub(super) struct QueueFacts {
    pub(super) info: QueueInfo,
    /// The queue, and all policies.
    pub(super) objects: Objects,
    pub(super) version: Option<BrokerVersion>,
}

/// Why nothing is known.
#[derive(Debug)]
pub(crate) enum NoFacts {
    /// No API is named, and none answers at a guessed address.
    NoApi,
    /// The API that is named gave no answer, as the text says.
    Failed(String),
}

impl LotSession {
    pub(super) fn api(&self) -> Result<&Management, NoFacts> {
        self.lot.management.as_ref().ok_or(NoFacts::NoApi)
    }

    /// `None` without the management API.
    pub(super) async fn routes(&self) -> Option<Routes> {
        let objects = read_vhost(self.api().ok()?).await.ok()?;
        let version = self.connection().server().version;
        Some(Routes::of(objects, version.unwrap_or(BrokerVersion::V4_3)))
    }

    pub(super) async fn facts(&self, queue: &str) -> Result<QueueFacts, NoFacts> {
        let api = self.api()?;
        let read = match api.queue_with_policies(queue).await {
            Err(_) if api.is_guessed() => return Err(NoFacts::NoApi),
            read => read?,
        };
        let unlisted = "the management API does not list it, so it may be another broker's";
        let (info, objects) = read.ok_or_else(|| NoFacts::Failed(unlisted.to_owned()))?;
        Ok(QueueFacts {
            info,
            objects,
            version: self.connection().server().version,
        })
    }
}

impl QueueFacts {
    /// `None` for a plugin's type of queue.
    pub(super) fn queue(&self) -> Option<&Queue> {
        self.objects.queues.get(&self.info.name)
    }

    /// Every way in which its policies may fall.
    pub(super) fn outcomes(&self) -> Vec<QueueSettings<'_>> {
        let policies = Policies::live(&self.objects, self.version);
        let outcomes = |queue| policies.queue_outcomes(&self.info.name, queue);
        self.queue().map_or_else(Vec::new, outcomes)
    }

    /// Whether the broker's own delayed retry may be of one of these types.
    pub(super) fn may_delay(&self, types: &[&str]) -> bool {
        (self.outcomes().iter())
            .filter_map(|settings| settings.delayed_retry_type)
            .any(|kind| types.contains(&kind.value))
    }
}

impl From<ManagementError> for NoFacts {
    fn from(error: ManagementError) -> Self {
        Self::Failed(Chain(&error).to_string())
    }
}

impl fmt::Display for NoFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoApi => "no management API is named",
            Self::Failed(why) => why,
        })
    }
}
