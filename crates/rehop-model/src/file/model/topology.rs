use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{Delay, Origin, Scheduler, Service, WorkQueue};
use crate::{
    Location, Mask,
    objects::{Exchange, ExchangeKind, ObjectName, Objects, Value},
};

/// What topology files say about one vhost.
#[derive(Debug, Clone, Default)]
pub struct Topology {
    pub(crate) vhost: Option<String>,
    pub(crate) owner: Option<String>,
    pub(crate) work_queues: BTreeMap<String, WorkQueue>,
    pub(crate) masks: BTreeMap<String, Mask>,
    pub(crate) services: Option<Vec<Service>>,
    pub(crate) delays: BTreeMap<String, Delay>,
    pub(crate) schedulers: BTreeMap<String, Scheduler>,
    pub(crate) external_exchanges: BTreeMap<String, Option<ExchangeKind>>,
    pub(crate) objects: Objects,
    pub(crate) origins: BTreeMap<ObjectName, Origin>,
    /// Each queue's `renamed_from`.
    pub(crate) renames: BTreeMap<String, (String, Location)>,
    /// Each owner's own topology, by owner, where the vhost has several.
    pub(crate) shares: Arc<[Self]>,
}

impl Topology {
    /// The vhost that the files name. Without one, the broker's URL decides.
    pub fn vhost(&self) -> Option<&str> {
        self.vhost.as_deref()
    }

    /// The mark on the queues and exchanges that the files create. `None` also where the files
    /// name several owners, each of whom marks their own.
    pub fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// The queues that have a parking lot, by name. Plain queues are only among the objects.
    pub fn work_queues(&self) -> impl ExactSizeIterator<Item = &WorkQueue> {
        self.work_queues.values()
    }

    /// The queue of this name, if it has a parking lot.
    pub fn work_queue(&self, name: &str) -> Option<&WorkQueue> {
        self.work_queues.get(name)
    }

    /// What to hide of the messages that failed in this work queue. Any other queue may hold
    /// messages from all over the vhost, and so gets every mask.
    #[doc(hidden)]
    pub fn mask(&self, queue: &str) -> Mask {
        let is_known = self.work_queues.contains_key(queue);
        let mut mask = Mask::default();
        (self
            .masks
            .iter()
            .filter(|(name, _)| !is_known || *name == queue))
        .for_each(|(_, other)| mask.extend(other));
        mask
    }

    /// `None` where no document has the key, and permissions are someone else's business.
    #[doc(hidden)]
    pub fn services(&self) -> Option<&[Service]> {
        self.services.as_deref()
    }

    /// Each queue that has a `renamed_from`, with that name.
    #[doc(hidden)]
    pub fn renames(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.renames.iter()).map(|(queue, (former, _))| (queue.as_str(), former.as_str()))
    }

    /// The fixed delays, by name.
    pub fn delays(&self) -> impl ExactSizeIterator<Item = &Delay> {
        self.delays.values()
    }

    /// The fixed delay of this name.
    pub fn delay(&self, name: &str) -> Option<&Delay> {
        self.delays.get(name)
    }

    /// The schedulers, by name.
    pub fn schedulers(&self) -> impl ExactSizeIterator<Item = &Scheduler> {
        self.schedulers.values()
    }

    /// The scheduler of this name.
    pub fn scheduler(&self, name: &str) -> Option<&Scheduler> {
        self.schedulers.get(name)
    }

    /// The exchanges that someone else declares, each with its type if the files give it.
    /// They are not among the objects, though bindings can name them.
    pub fn external_exchanges(
        &self,
    ) -> impl ExactSizeIterator<Item = (&str, Option<&ExchangeKind>)> {
        self.external_exchanges
            .iter()
            .map(|(name, kind)| (name.as_str(), kind.as_ref()))
    }

    /// Everything that the broker should hold: ladders, timers and owner marks included.
    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    /// The same for a test: in no vhost of its own, and with its external exchanges declared.
    #[doc(hidden)]
    #[must_use]
    pub fn standing_alone(mut self) -> Self {
        self.vhost = None;
        for (name, kind) in self
            .external_exchanges
            .extract_if(.., |name, _| !name.starts_with("amq."))
        {
            let exchange = Exchange::new(kind.unwrap_or(ExchangeKind::Topic));
            self.objects.exchanges.insert(name, exchange);
        }
        self
    }

    /// How long this queue holds each message, if it is a rung or a timer's wait queue.
    #[doc(hidden)]
    pub fn wait_of(&self, queue: &str) -> Option<Duration> {
        self.origin(&ObjectName::Queue(queue.to_owned()))
            .filter(|origin| origin.role.waits())?;
        let ttl = self
            .objects
            .queues
            .get(queue)?
            .arguments
            .get("x-message-ttl")?;
        Some(Duration::from_millis(ttl.as_integer()?.try_into().ok()?))
    }

    /// The same names and policies, but its rungs and wait queues hold messages for other times.
    #[doc(hidden)]
    #[must_use]
    pub fn with_waits(&self, change: impl Fn(Duration) -> Duration) -> Self {
        let mut changed = self.clone();
        for (name, queue) in &mut changed.objects.queues {
            if let Some(wait) = self.wait_of(name) {
                let ttl = Value::Integer(change(wait).as_millis().try_into().unwrap_or(i64::MAX));
                queue.arguments.insert("x-message-ttl".to_owned(), ttl);
            }
        }
        changed
    }

    /// Why this object exists, and where the files ask for it.
    #[doc(hidden)]
    pub fn origin(&self, object: &ObjectName) -> Option<&Origin> {
        self.origins.get(object)
    }

    /// Every object, with why it exists.
    #[doc(hidden)]
    pub fn origins(&self) -> impl Iterator<Item = (&ObjectName, &Origin)> {
        self.origins.iter()
    }
}
