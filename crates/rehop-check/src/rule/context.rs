use rehop_core::BrokerVersion;
use rehop_model::{
    Location, Role, Topology, VhostDefinitions,
    flow::Flow,
    objects::{ObjectName, Objects},
    parts::Parts,
    routing::{Network, QueueNode},
};

use super::Draft;

/// What a rule can look at.
pub(crate) struct Context<'c, 'a> {
    pub(crate) network: &'c Network<'a>,
    pub(crate) flow: &'c Flow<'c, 'a>,
    pub(crate) parts: &'c Parts<'a>,
    pub(crate) allowed: &'c Allowed,
    pub(crate) source: Source<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Topology(&'a Topology),
    Definitions(&'a VhostDefinitions),
}

/// The rules that are turned off, each with the name of an object, or with none for all.
pub(crate) type Allowed = Vec<(&'static str, Option<String>)>;

impl<'c, 'a> Context<'c, 'a> {
    pub(crate) fn objects(&self) -> &'a Objects {
        self.network.objects
    }

    pub(crate) fn version(&self) -> BrokerVersion {
        self.network.version
    }

    pub(crate) fn topology(&self) -> Option<&'a Topology> {
        match self.source {
            Source::Topology(topology) => Some(topology),
            Source::Definitions(_) => None,
        }
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = (usize, &'c QueueNode<'a>)> {
        self.network.queues.iter().enumerate()
    }

    pub(crate) fn queue_name(&self, queue: usize) -> &'a str {
        self.network.queues[queue].name
    }

    pub(crate) fn role(&self, queue: usize) -> Role {
        self.parts.queue_role(self.queue_name(queue))
    }

    /// Whether the queue is only there to hold messages for a time, so that no one consumes it.
    pub(crate) fn only_waits(&self, queue: usize) -> bool {
        match self.role(queue) {
            Role::Declared => {
                self.network.queues[queue].is_timed() && !self.flow.queues[queue].published_to
            }
            role => role.waits(),
        }
    }

    /// Whether the object is one of the file's own, and does not allow the rule.
    pub(crate) fn concerns(&self, rule: &str, object: &ObjectName) -> bool {
        let own = self
            .topology()
            .is_none_or(|topology| topology.origin(object).is_some());
        own && !self.allows(rule, object)
    }

    pub(crate) fn allows(&self, rule: &str, object: &ObjectName) -> bool {
        let part = self.parts.get(object);
        let by_file = self.topology().and_then(|topology| topology.origin(object));
        let is_named =
            |only: &str| only == object.name() || part.is_some_and(|it| only == it.parent);
        by_file.is_some_and(|origin| origin.allows(rule))
            || (self.allowed.iter())
                .any(|(name, only)| *name == rule && only.as_deref().is_none_or(is_named))
    }

    /// The two ways on where an operator policy is at fault.
    pub(crate) fn operator_advice(&self, rule: &str, draft: &Draft) -> Option<String> {
        let (policy, ObjectName::Queue(queue)) = (draft.operator_policy.as_ref()?, &draft.object)
        else {
            return None;
        };
        let owner = self.parts.queue(queue).map_or(&**queue, |part| part.parent);
        let accept = match self.source {
            Source::Topology(_) => format!("add `allow: [{rule}]` to `{owner}` in the file"),
            Source::Definitions(_) => format!("pass `--allow {rule}={owner}`"),
        };
        Some(format!(
            "no policy of yours outranks an operator policy, so ask whoever runs the broker to \
             change `{policy}` or to keep it off this queue; to accept the risk, {accept}"
        ))
    }

    pub(crate) fn location(&self, object: &ObjectName) -> Option<&'a Location> {
        match self.source {
            Source::Topology(topology) => Some(&topology.origin(object)?.location),
            Source::Definitions(vhost) => vhost.location(object),
        }
    }
}
