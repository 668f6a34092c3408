//! What every step of an apply works with.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use rehop_broker::management::{BindingInfo, Management, as_listed};
use rehop_model::objects::{Binding, Destination};

use super::Listings;
use crate::{ProvisionError, Result, progress::Listener, session::AdminSession};

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) session: &'a AdminSession,
    pub(crate) management: Option<&'a Management>,
    pub(crate) listings: &'a Listings,
    pub(crate) listener: &'a Listener,
    pub(crate) lock_timeout: Duration,
    /// Set when the caller wants no further step to begin.
    pub(crate) stop: &'a AtomicBool,
}

impl<'a> Context<'a> {
    pub(super) fn api(&self) -> Result<&'a Management> {
        self.management
            .ok_or_else(|| ProvisionError::NeedsManagement {
                work: "this step",
                reason: "no address is known for it".to_owned(),
            })
    }

    pub(super) fn check_stop(&self) -> Result<()> {
        match self.stop.load(Ordering::Relaxed) {
            true => Err(ProvisionError::Stopped),
            false => Ok(()),
        }
    }

    /// Waits a short time, and fails if the apply is to stop.
    pub(super) async fn pause(&self, time: Duration) -> Result<()> {
        tokio::time::sleep(time).await;
        self.check_stop()
    }

    pub(super) async fn until_stopped(&self) -> ProvisionError {
        loop {
            if let Err(stopped) = self.pause(Duration::from_millis(100)).await {
                return stopped;
            }
        }
    }

    /// An AMQP unbind must repeat the exact type of each argument, so the API does those.
    pub(super) async fn unbind(&self, binding: &Binding) -> Result<()> {
        if binding.arguments.is_empty() {
            return self.session.unbind(binding).await;
        }
        for listed in self.listed(std::slice::from_ref(binding)).await? {
            self.api()?.unbind(&listed).await?;
        }
        Ok(())
    }

    pub(super) async fn bindings_to(&self, queues: &[&str]) -> Result<Vec<BindingInfo>> {
        self.listings.bindings_to(self.api()?, queues).await
    }

    /// Those of these bindings that the broker has now.
    pub(super) async fn listed(&self, bindings: &[Binding]) -> Result<Vec<BindingInfo>> {
        let (mut queues, mut sources) = (BTreeSet::new(), BTreeSet::new());
        for binding in bindings {
            match &binding.destination {
                Destination::Queue(queue) => queues.insert(queue.as_str()),
                Destination::Exchange(_) => sources.insert(&binding.source),
            };
        }
        let mut listed = self.bindings_to(&Vec::from_iter(queues)).await?;
        for source in sources {
            listed.extend(self.api()?.bindings_from(source).await?);
        }
        let wanted: BTreeSet<_> = bindings.iter().map(as_listed).collect();
        listed.retain(|it| wanted.contains(&it.object));
        Ok(listed)
    }
}
