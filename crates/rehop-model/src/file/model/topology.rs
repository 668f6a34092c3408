use std::collections::BTreeMap;

use super::{Delay, Origin, Scheduler, WorkQueue};
use crate::objects::{ExchangeKind, ObjectName, Objects};

/// What topology files say about one vhost.
#[derive(Debug, Clone, Default)]
pub struct Topology {
    pub(crate) vhost: Option<String>,
    pub(crate) owner: Option<String>,
    pub(crate) work_queues: BTreeMap<String, WorkQueue>,
    pub(crate) delays: BTreeMap<String, Delay>,
    pub(crate) schedulers: BTreeMap<String, Scheduler>,
    pub(crate) external_exchanges: BTreeMap<String, Option<ExchangeKind>>,
    pub(crate) objects: Objects,
    pub(crate) origins: BTreeMap<ObjectName, Origin>,
}

impl Topology {
    /// The vhost that the files name. Without one, the broker's URL decides.
    pub fn vhost(&self) -> Option<&str> {
        self.vhost.as_deref()
    }

    /// The mark on the queues and exchanges that the files create.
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
