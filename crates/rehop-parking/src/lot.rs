use std::{
    sync::{Arc, Once},
    time::Duration,
};

use rehop_broker::{Broker, management::Management};
use rehop_core::{Names, Rung};
use rehop_model::Mask;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::{Error, error::Result};

const DEFAULT_WAIT: Duration = Duration::from_secs(5);

/// Which queue holds the parked messages.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lot {
    queue: String,
    kind: Kind,
    /// The work queue's `ladder_prefix`, if it has one.
    prefix: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Kind {
    Own { work_queue: String },
    Rung { work_queue: String, rung: Rung },
    Foreign { target: Option<String> },
}

/// A parking lot on a broker. It holds no connection between calls.
///
/// One call at a time works on a lot, across all processes; another waits, and then fails with
/// [`Error::Busy`]. A replay gives way to a look, and then goes on. A call whose future is dropped still hands the messages back in order.
#[derive(Debug, Clone)]
pub struct ParkingLot {
    pub(crate) broker: Broker,
    pub(crate) lot: Lot,
    pub(crate) management: Option<Management>,
    pub(crate) wait: Duration,
    pub(crate) accepts_unsafe_look: bool,
    pub(crate) stop: CancellationToken,
    /// What could not be checked is said once.
    pub(crate) warned: Arc<Once>,
    /// `None` where it is not known whether the queue has one.
    pub(crate) known_mask: Option<Arc<Mask>>,
    /// Whom others see as the holder of the lock, if not the local user.
    pub(crate) person: Option<String>,
    pub(crate) observer: Observer,
}

/// What a call is busy with.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
#[non_exhaustive]
pub enum Activity<'a> {
    /// Someone else has the lot. The text says who, and how far they are.
    Waiting {
        holder: &'a str,
    },
    Scanning {
        read: u64,
        depth: u64,
    },
}

#[derive(Clone)]
pub(crate) struct Observer(Arc<dyn Fn(Activity<'_>) + Send + Sync>);

/// Where a parking lot is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Place {
    /// The broker's address, without credentials.
    pub broker: String,
    /// The cluster's name, unless the broker hides it.
    pub cluster: Option<String>,
    /// The broker's version, unless it hides it.
    pub version: Option<String>,
    /// The vhost.
    pub vhost: String,
    /// The work queue; `None` for a foreign dead-letter queue.
    pub queue: Option<String>,
    /// The queue that holds the parked messages.
    pub lot: String,
}

impl Lot {
    /// The parking lot that rehop made for this work queue.
    pub fn of(work_queue: &str) -> Self {
        Self::with_names(Names::of(work_queue))
    }

    /// The same for a work queue that may have a `ladder_prefix`, from `WorkQueue::names`.
    pub fn with_names(names: Names<'_>) -> Self {
        Self {
            queue: names.parked_queue(),
            kind: Kind::Own {
                work_queue: names.queue().to_owned(),
            },
            prefix: (names.prefix() != names.queue()).then(|| names.prefix().to_owned()),
        }
    }

    /// The names around its work queue, where rehop made the lot.
    pub(crate) fn names(&self) -> Option<Names<'_>> {
        let queue = self.work_queue()?;
        Some(Names::of(queue).with_prefix(self.prefix.as_deref().unwrap_or(queue)))
    }

    /// Any dead-letter queue. Each message's headers say where it failed.
    pub fn foreign(queue: &str) -> Self {
        Self {
            queue: queue.to_owned(),
            kind: Kind::Foreign { target: None },
            prefix: None,
        }
    }

    /// Any dead-letter queue, whose messages all failed in `target`, whatever their headers say.
    pub fn foreign_of(queue: &str, target: &str) -> Self {
        Self {
            queue: queue.to_owned(),
            kind: Kind::Foreign {
                target: Some(target.to_owned()),
            },
            prefix: None,
        }
    }

    pub(crate) fn rung(names: Names<'_>, rung: Rung) -> Self {
        Self {
            queue: names.rung_queue(rung),
            kind: Kind::Rung {
                work_queue: names.queue().to_owned(),
                rung,
            },
            ..Self::with_names(names)
        }
    }

    /// The rung, if its messages are waiting for a retry and not parked.
    #[doc(hidden)]
    pub fn as_rung(&self) -> Option<Rung> {
        match self.kind {
            Kind::Rung { rung, .. } => Some(rung),
            _ => None,
        }
    }

    /// The queue that holds the parked messages.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// The work queue, where rehop made the lot.
    pub fn work_queue(&self) -> Option<&str> {
        match &self.kind {
            Kind::Own { work_queue } | Kind::Rung { work_queue, .. } => Some(work_queue),
            Kind::Foreign { .. } => None,
        }
    }

    /// The queue where all its messages failed, if that is known without reading them.
    pub(crate) fn target(&self) -> Option<&str> {
        match &self.kind {
            Kind::Own { work_queue } | Kind::Rung { work_queue, .. } => Some(work_queue),
            Kind::Foreign { target } => target.as_deref(),
        }
    }
}

impl ParkingLot {
    /// The lot on this broker. Nothing is sent yet.
    pub fn new(broker: Broker, lot: Lot) -> Self {
        Self {
            broker,
            lot,
            management: None,
            wait: DEFAULT_WAIT,
            accepts_unsafe_look: false,
            stop: CancellationToken::new(),
            warned: Arc::new(Once::new()),
            known_mask: None,
            person: None,
            observer: Observer(Arc::new(|_| {})),
        }
    }

    /// Reads limits and policies from this API, and refuses to work while it does not answer. A
    /// foreign queue cannot do without.
    #[must_use]
    pub fn with_management(mut self, management: Management) -> Self {
        self.management = Some(management);
        self
    }

    /// How long to wait while someone else works on the lot; 5 seconds by default.
    #[must_use]
    pub fn with_wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// Looks even where the delivery limit is low or unknown. Each look then brings every message
    /// one step closer to being deleted by the broker.
    #[must_use]
    pub fn accept_unsafe_look(mut self) -> Self {
        self.accepts_unsafe_look = true;
        self
    }

    /// Once this is cancelled, every call stops before its next step. A replay and a triage say
    /// so in their report, and the others with [`Error::Interrupted`]. A scan that has begun ends
    /// as usual, since that keeps the lot's order.
    #[must_use]
    pub fn stop_on(self, stop: CancellationToken) -> Self {
        Self { stop, ..self }
    }

    /// Hides what this mask covers from every look, filter, report and escalation. What is replayed
    /// or archived by a discard stays whole.
    #[doc(hidden)]
    #[must_use]
    pub fn with_mask(mut self, mask: Mask) -> Self {
        self.known_mask = Some(Arc::new(mask));
        self
    }

    /// Names this person to those who wait for the lot.
    #[doc(hidden)]
    #[must_use]
    pub fn on_behalf_of(mut self, person: impl Into<String>) -> Self {
        self.person = Some(person.into());
        self
    }

    /// Tells `observer` whom a call waits for, and how far its scan is. It should be quick.
    #[doc(hidden)]
    #[must_use]
    pub fn observe(mut self, observer: impl Fn(Activity<'_>) + Send + Sync + 'static) -> Self {
        self.observer = Observer(Arc::new(observer));
        self
    }

    pub(crate) fn tell(&self, activity: Activity<'_>) {
        self.observer.0(activity);
    }

    /// The mask, unless it hides nothing.
    pub(crate) fn mask(&self) -> Option<&Mask> {
        self.known_mask.as_deref().filter(|mask| !mask.is_empty())
    }

    /// Which queue it is.
    pub fn lot(&self) -> &Lot {
        &self.lot
    }

    /// Asks the broker who it is. The lot is not touched.
    pub async fn place(&self) -> Result<Place> {
        let connection = self.broker.connect("rehop parked").await?;
        let place = self.place_on(connection.server());
        connection.close().await;
        Ok(place)
    }

    /// For a step before which nothing has changed.
    pub(crate) fn check_stop(&self) -> Result<()> {
        match self.stop.is_cancelled() {
            true => Err(Error::Interrupted {
                done: 0,
                progress: "nothing was changed".to_owned(),
            }),
            false => Ok(()),
        }
    }

    pub(crate) fn place_on(&self, server: &rehop_broker::ServerInfo) -> Place {
        Place {
            broker: self.broker.to_string(),
            cluster: server.cluster_name.clone(),
            version: server.version.map(|version| version.to_string()),
            vhost: self.broker.vhost().to_owned(),
            queue: self.lot.work_queue().map(str::to_owned),
            lot: self.lot.queue.clone(),
        }
    }
}

impl std::fmt::Debug for Observer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Observer").finish_non_exhaustive()
    }
}

/// Runs the work to its end even if the caller goes away: a scan that is dropped halfway would
/// rotate the queue.
pub(crate) async fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.unwrap_or(Err(Error::CutShort))
}
