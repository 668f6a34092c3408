//! What the management API says of one queue, with its policies resolved.

use std::fmt;

use rehop_broker::{
    Chain,
    management::{Definitions, Management, ManagementError, QueueInfo},
};
use rehop_core::BrokerVersion;
use rehop_model::{
    Policies, QueueSettings,
    objects::{Objects, Value},
};

use super::LotSession;

/// The first version with a delayed retry of its own, and where a requeue is not a failure.
pub(super) const RABBITMQ_4_3: BrokerVersion = BrokerVersion::new(4, 3, 0);
const DELAYED_RETRY: &str = "delayed-retry-type";

pub(super) struct QueueFacts {
    pub(super) info: QueueInfo,
    /// The queue, and all policies.
    pub(super) objects: Objects,
    pub(super) version: BrokerVersion,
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

    pub(super) async fn facts(&self, queue: &str) -> Result<QueueFacts, NoFacts> {
        let api = self.api()?;
        let read = futures::try_join!(api.queue(queue), api.policies(), api.operator_policies());
        let (info, policies, operator_policies) = match read {
            Ok(read) => read,
            Err(_) if api.is_guessed() => return Err(NoFacts::NoApi),
            Err(error) => return Err(error.into()),
        };
        let unlisted = "the management API does not list it, so it may be another broker's";
        let info = info.ok_or_else(|| NoFacts::Failed(unlisted.to_owned()))?;
        let mut definitions = Definitions::default();
        definitions.queues = vec![info.clone()];
        (definitions.policies, definitions.operator_policies) = (policies, operator_policies);
        Ok(QueueFacts {
            info,
            objects: definitions.into(),
            // A broker that hides its version is taken for the one with the most to check.
            version: self.connection().server().version.unwrap_or(RABBITMQ_4_3),
        })
    }
}

impl QueueFacts {
    /// Every way in which its policies may fall.
    pub(super) fn outcomes(&self) -> Vec<QueueSettings<'_>> {
        let (policies, name) = (Policies::new(&self.objects, self.version), &self.info.name);
        let queue = self.objects.queues.get(name);
        queue.map_or_else(Vec::new, |queue| policies.queue_outcomes(name, queue))
    }

    /// Whether the broker's own delayed retry may be of one of these types.
    pub(super) fn may_delay(&self, types: &[&str]) -> bool {
        if self.version < RABBITMQ_4_3 || self.info.kind.as_deref() != Some("quorum") {
            return false;
        }
        let argument = self.info.arguments.get(&format!("x-{DELAYED_RETRY}"));
        self.outcomes().iter().any(|settings| {
            let objects = &self.objects;
            let policies = [
                (settings.operator_policy.applied, &objects.operator_policies),
                (settings.policy.applied, &objects.policies),
            ];
            (policies.into_iter())
                .find_map(|(name, all)| all.get(name?)?.definition.get(DELAYED_RETRY))
                .and_then(Value::as_text)
                .or(argument.and_then(|it| it.as_str()))
                .is_some_and(|kind| types.contains(&kind))
        })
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
