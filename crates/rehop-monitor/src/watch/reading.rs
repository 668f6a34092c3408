//! One reading of the broker: its vhosts, what is declared in each, and the counts.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use rehop_broker::{Chain, management::ManagementError};
use rehop_core::BrokerVersion;

use super::{Vhost, Watcher, counts::Listing, replays::Replays};
use crate::{discovery, lock};

/// A broker with hundreds of vhosts is not asked about all of them at once.
const VHOSTS_AT_ONCE: usize = 8;

impl Watcher {
    pub(crate) async fn read_counts(&self) {
        let start = Timestamp::now();
        let replays = &self.replays.recent(start).await;
        let discovers = self.monitor.discovers && lock(&self.discoveries).is_due(start);
        if discovers && let Err(error) = self.find_vhosts().await {
            if lock(&self.vhosts).is_empty() {
                self.add_vhost(self.monitor.home.vhost());
            }
            // Any vhost may be missing, so the status as a whole is incomplete.
            for vhost in self.vhosts() {
                let (error, now) = (Err(Chain(&error).to_string()), Timestamp::now());
                lock(&vhost.state).observe(&vhost.clients, error, replays, now);
            }
            return;
        }
        let readings = self.vhosts().into_iter().map(|it| self.read(it, replays));
        let readings = stream::iter(Vec::from_iter(readings));
        readings.buffer_unordered(VHOSTS_AT_ONCE).count().await;
        if discovers {
            let mut discoveries = lock(&self.discoveries);
            discoveries.done(start, Timestamp::now());
            // Nothing in the counts shows a new binding, policy or vhost.
            discoveries.hasten();
        }
    }

    /// A vhost that is no longer listed stays until the broker says that it is gone, since the
    /// user may only have lost access to it.
    async fn find_vhosts(&self) -> Result<(), ManagementError> {
        let home = &self.monitor.home;
        let (listed, overview) =
            futures::try_join!(home.management.vhosts(), home.management.overview())?;
        *lock(&self.version) = overview.version.parse().ok();
        let listed = BTreeSet::from_iter(listed);
        let needs_home = listed.is_empty() || home.broker.named_vhost().is_some();
        let mut new = listed.clone();
        new.extend(needs_home.then(|| home.vhost().to_owned()));
        lock(&self.vhosts).retain(|vhost| {
            new.remove(vhost.clients.vhost())
                || vhost.clients.topology.is_some()
                || lock(&vhost.state).was_listed
        });
        new.iter().for_each(|name| self.add_vhost(name));
        for vhost in self.vhosts() {
            let state = &mut *lock(&vhost.state);
            state.was_listed |= listed.contains(vhost.clients.vhost());
            state.wants_discovery = true;
        }
        Ok(())
    }

    fn add_vhost(&self, name: &str) {
        match self.monitor.home.with_vhost(name) {
            Ok(clients) => lock(&self.vhosts).push(Vhost::new(clients, &self.monitor)),
            Err(error) => tracing::warn!("{}", Chain(&error)),
        }
    }

    async fn read(&self, vhost: Arc<Vhost>, replays: &Replays) {
        let wants_discovery = lock(&vhost.state).wants_discovery;
        let version = *lock(&self.version);
        let listing = match wants_discovery {
            true => discover(&vhost, version).await,
            false => vhost.clients.management.queues().await.map(Listing::new),
        };
        let is_deleted = matches!(listing, Err(ManagementError::NoVhost { .. }))
            && vhost.clients.topology.is_none()
            && vhost.clients.vhost() != self.monitor.home.vhost();
        let mut vhosts = lock(&self.vhosts);
        if is_deleted && vhosts.len() > 1 {
            return vhosts.retain(|other| !Arc::ptr_eq(other, &vhost));
        }
        drop(vhosts);
        let listing = listing.map_err(|error| Chain(&error).to_string());
        lock(&vhost.state).observe(&vhost.clients, listing, replays, Timestamp::now());
    }
}

async fn discover(
    vhost: &Arc<Vhost>,
    version: Option<BrokerVersion>,
) -> Result<Listing, ManagementError> {
    let (queues, objects) = vhost.clients.management.objects_with_counts().await?;
    let (vhost, listing) = (Arc::clone(vhost), Listing::new(queues));
    let discovering = tokio::task::spawn_blocking(move || {
        let consumed = lock(&vhost.state).consumed_queues(&listing, Timestamp::now());
        let found = discovery::discover(&discovery::Input {
            vhost: vhost.clients.vhost(),
            objects: &objects,
            version,
            topology: vhost.clients.topology.as_deref(),
            consumed: &consumed,
        });
        lock(&vhost.state).adopt(found);
        listing
    });
    match discovering.await {
        Ok(listing) => Ok(listing),
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and drops this task too.
        Err(_) => std::future::pending().await,
    }
}
