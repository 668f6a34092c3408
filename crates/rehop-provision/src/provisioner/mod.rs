//! The way in: plan, or lock and apply.

mod prepared;

use std::{sync::Arc, time::Duration};

use rehop_broker::{
    Broker, Chain, ConnectError,
    management::{Management, Overview},
};
use rehop_model::{Topology, names, owner};

use crate::{
    ApplyProgress, ApplyReport, Plan, PlanStep, ProvisionError, Result,
    observe::{self, Observed},
    planner::{self, ApplyOptions},
    progress::Listener,
    session::{self, AdminSession},
};

/// Plans and applies topologies on one broker.
///
/// ```no_run
/// use rehop_broker::{Broker, management::Management};
/// use rehop_model::Topology;
/// use rehop_provision::Provisioner;
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let broker = Broker::new("amqp://guest:guest@localhost")?;
/// let management = Management::new(&broker, None)?;
/// let provisioner = Provisioner::new(broker).with_management(management);
/// let report = provisioner.apply(&Topology::load("topology.yaml")?).await?;
/// println!("{} changes", report.changes());
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Provisioner {
    broker: Broker,
    management: Option<Management>,
    options: ApplyOptions<'static>,
    only: Vec<String>,
    lock_timeout: Duration,
    listener: Listener,
}

/// A plan made under the vhost's lock, for a caller that wants to see it before it is applied.
/// Dropping it releases the lock.
pub struct PreparedApply<'a> {
    provisioner: &'a Provisioner,
    topology: &'a Topology,
    plan: Plan,
    clients: VhostClients,
}

/// One vhost, and the ways into it.
struct VhostClients {
    /// `None` where the vhost does not exist.
    session: Option<AdminSession>,
    /// The API, or why there is none.
    api: Result<(Management, Overview), String>,
}

impl Provisioner {
    /// How long an apply waits for another one, unless told otherwise.
    #[doc(hidden)]
    pub const DEFAULT_LOCK_TIMEOUT: Duration = Duration::from_secs(120);

    /// A provisioner that speaks AMQP alone. It then sees no bindings and no policies, and cannot
    /// change a retry policy; its plans say so.
    pub fn new(broker: Broker) -> Self {
        Self {
            broker,
            management: None,
            options: ApplyOptions::default(),
            only: Vec::new(),
            lock_timeout: Self::DEFAULT_LOCK_TIMEOUT,
            listener: Listener::default(),
        }
    }

    /// Also uses the management API. If its address was guessed and nothing answers there, the
    /// provisioner goes on without it.
    #[must_use]
    pub fn with_management(mut self, management: Management) -> Self {
        self.management = Some(management);
        self
    }

    /// Whether to remove what has the topology's owner mark and is no longer in it. A queue with
    /// messages or consumers always stays.
    #[must_use]
    pub fn with_prune(mut self, prune: bool) -> Self {
        self.options.prune = prune;
        self
    }

    /// Whether to replace a queue that differs, moving its messages by way of a holding queue.
    /// Otherwise such a queue is a conflict.
    #[must_use]
    pub fn with_migrate(mut self, migrate: bool) -> Self {
        self.options.migrate = migrate;
        self
    }

    /// Migrates and renames only these queues, each with its ladder. The others that need it stay
    /// as they are. Since they may still use what the topology lacks, nothing is pruned.
    #[doc(hidden)]
    #[must_use]
    pub fn with_only(mut self, queues: Vec<String>) -> Self {
        self.only = queues;
        self
    }

    /// Whether to make the topology's objects that exist its owner's, so that pruning covers them.
    #[doc(hidden)]
    #[must_use]
    pub fn with_adopt(mut self, adopt: bool) -> Self {
        self.options.adopt = adopt;
        self
    }

    /// Only adds what is missing. What differs on the broker stays as it is, with a note.
    #[doc(hidden)]
    #[must_use]
    pub fn with_additions_only(mut self) -> Self {
        self.options.only_adds = true;
        self
    }

    /// How long to wait for another apply in the same vhost.
    #[must_use]
    pub fn with_lock_timeout(mut self, lock_timeout: Duration) -> Self {
        self.lock_timeout = lock_timeout;
        self
    }

    /// Calls this as an apply goes on. It must not block.
    #[must_use]
    pub fn with_progress(
        mut self,
        call: impl Fn(ApplyProgress<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.listener = Listener(Some(Arc::new(call)));
        self
    }

    /// Says what an apply would do. It changes nothing and takes no lock.
    pub async fn plan(&self, topology: &Topology) -> Result<Plan> {
        let clients = self.enter(topology, self.management.is_none()).await?;
        let plan = self.plan_at(&clients, topology, self.options).await;
        clients.leave().await;
        plan
    }

    /// Makes the broker match the topology, or changes nothing if there is a conflict.
    pub async fn apply(&self, topology: &Topology) -> Result<ApplyReport> {
        self.prepare(topology).await?.apply().await
    }

    /// Takes the vhost's lock, and plans.
    pub async fn prepare<'a>(&'a self, topology: &'a Topology) -> Result<PreparedApply<'a>> {
        let mut clients = self.enter(topology, true).await?;
        let locked = match self.lock(&mut clients).await {
            Err(error @ ProvisionError::QueueLimit { .. }) => Err(error),
            locked => Ok(locked?),
        };
        let plan = self.plan_at(&clients, topology, self.options).await?;
        // The lock is a queue, and nobody else has it. Pruning is the way back under the limit, and
        // its proofs hold without the lock.
        if plan.conflicts.is_empty() && plan.steps.iter().any(PlanStep::declares_a_queue) {
            locked?;
        }
        Ok(PreparedApply {
            provisioner: self,
            topology,
            plan,
            clients,
        })
    }

    fn broker_for(&self, topology: &Topology) -> Result<Broker> {
        let vhost = topology.vhost().unwrap_or(self.broker.vhost());
        Ok(self.broker.clone().with_vhost(vhost)?)
    }

    async fn enter(&self, topology: &Topology, asks_much: bool) -> Result<VhostClients> {
        self.options.validate(topology)?;
        if let Some(vhost) = topology.vhost() {
            self.broker.warn_of_other_vhost(vhost);
        }
        let broker = self.broker_for(topology)?;
        let opening = async {
            match asks_much {
                true => AdminSession::open_wide(&broker, session::NAME).await,
                false => AdminSession::open(&broker, session::NAME).await,
            }
        };
        let (session, api) = futures::join!(opening, self.api(broker.vhost()));
        let (session, api) = match (session, api) {
            (Err(refused @ ProvisionError::Connect(ConnectError::VhostRefused { .. })), api) => {
                match api? {
                    Ok(api) if !api.0.vhost_exists().await? => (None, Ok(api)),
                    _ => return Err(refused),
                }
            }
            (session, api) => (Some(session?), api?),
        };
        match (&api, self.options.work_that_needs_management()) {
            (Ok(api), _) => self.compare_clusters(session.as_ref(), api).await?,
            (Err(reason), Some(work)) => {
                return Err(ProvisionError::NeedsManagement {
                    work,
                    reason: reason.clone(),
                });
            }
            (Err(_), None) => {}
        }
        Ok(VhostClients { session, api })
    }

    async fn api(&self, vhost: &str) -> Result<Result<(Management, Overview), String>> {
        let Some(management) = &self.management else {
            return Ok(Err("no address is known for it".to_owned()));
        };
        match management.overview().await {
            Ok(overview) => Ok(Ok((management.with_vhost(vhost), overview))),
            Err(error) if management.is_guessed() && error.is_unavailable() => {
                Ok(Err(Chain(&error).to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// A first check, which needs no permission. Names do not always tell brokers apart, so an
    /// apply also looks for its lock.
    async fn compare_clusters(
        &self,
        session: Option<&AdminSession>,
        (management, overview): &(Management, Overview),
    ) -> Result<()> {
        let name = match session {
            Some(session) => session.connection().server().cluster_name.clone(),
            None => match AdminSession::open(&self.broker, session::NAME).await {
                Ok(in_own_vhost) => {
                    in_own_vhost.admin.close().await;
                    in_own_vhost.connection().server().cluster_name.clone()
                }
                Err(_) => None,
            },
        };
        let other = &overview.cluster_name;
        match name {
            Some(name) if are_two_clusters(&name, other) => {
                let evidence = format!("one is cluster {name:?}, the other {other:?}");
                Err(self.different_brokers(management, evidence))
            }
            _ => Ok(()),
        }
    }

    async fn lock(&self, clients: &mut VhostClients) -> Result<()> {
        let Some(session) = &mut clients.session else {
            return Ok(());
        };
        let management = clients.api.as_ref().ok().map(|(management, _)| management);
        let locking = session.lock(names::LOCK, self.lock_timeout, management, &self.listener);
        let lock = locking.await?;
        if let Some(management) = management
            && !session::is_visible(&lock, management).await?
        {
            let evidence = "a queue declared through one does not show in the other";
            return Err(self.different_brokers(management, evidence.to_owned()));
        }
        Ok(())
    }

    fn different_brokers(&self, management: &Management, evidence: String) -> ProvisionError {
        ProvisionError::DifferentBrokers {
            amqp: self.broker.to_string(),
            management: management.address().to_owned(),
            evidence,
        }
    }

    async fn plan_at(
        &self,
        clients: &VhostClients,
        topology: &Topology,
        options: ApplyOptions<'_>,
    ) -> Result<Plan> {
        let options = ApplyOptions {
            only: &self.only,
            prune: options.prune && self.only.is_empty(),
            ..options
        };
        let mut plan = self.plan_objects(clients, topology, options).await?;
        if !options.only_adds {
            let (api, user) = (clients.management(), self.broker.username());
            plan.notes
                .extend(crate::permissions::notes(topology, api, user).await?);
        }
        Ok(plan)
    }

    async fn plan_objects(
        &self,
        clients: &VhostClients,
        topology: &Topology,
        options: ApplyOptions<'_>,
    ) -> Result<Plan> {
        let mut observed = Observed {
            vhost: self.broker_for(topology)?.vhost().to_owned(),
            vhost_is_missing: clients.session.is_none(),
            ..Observed::default()
        };
        if let Ok((_, overview)) = &clients.api {
            observed.version = overview.version.parse().ok();
            observed.cluster = Some(overview.cluster_name.clone());
            observed.exchange_types = Some(overview.exchange_types.clone());
        }
        let Some(session) = &clients.session else {
            return Ok(planner::draft(topology, &observed, options).finish());
        };
        observed.version = session.connection().server().version.or(observed.version);
        observed.cluster = observed
            .cluster
            .or_else(|| session.connection().server().cluster_name.clone());
        match &clients.api {
            Ok((management, _)) => observed.objects = management.marked_objects().await?,
            Err(why) => observe::probe(session, topology, why.clone(), &mut observed).await?,
        }
        owner::read_adoptions(&mut observed.objects);

        if let Some(management) = clients.management()
            && topology.work_queues().any(|queue| queue.order().is_some())
        {
            // A broker without statistics does not list them, and they only lead to a warning.
            observed.prefetches = management.prefetches().await.unwrap_or_default();
        }

        // Counting is slow, so a first draft says which queues are worth it.
        let at_stake = {
            let draft = planner::draft(topology, &observed, options);
            if draft.queues_at_stake().is_empty() {
                return Ok(draft.finish());
            }
            draft.queues_at_stake().clone()
        };
        observe::loads(session, clients.management(), &at_stake, &mut observed).await?;
        Ok(planner::draft(topology, &observed, options).finish())
    }
}

impl VhostClients {
    fn management(&self) -> Option<&Management> {
        self.api.as_ref().ok().map(|(management, _)| management)
    }

    async fn leave(self) {
        if let Some(session) = &self.session {
            session.admin.unlock_and_close().await;
        }
    }
}

/// Until a cluster is given a name, each of its nodes answers with its own, like `rabbit@host`.
fn are_two_clusters(one: &str, other: &str) -> bool {
    one != other && !(one.contains('@') && other.contains('@'))
}
