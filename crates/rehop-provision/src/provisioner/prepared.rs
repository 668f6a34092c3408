//! Carrying out a plan whose vhost is locked.

use std::sync::atomic::{AtomicBool, Ordering};

use super::PreparedApply;
use crate::{
    ApplyReport, Plan, ProvisionError, Result, execute,
    planner::ApplyOptions,
    session::{self, AdminSession},
};

impl PreparedApply<'_> {
    /// What [`apply`](Self::apply) will do.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Releases the lock before it returns, where dropping only has the broker release it soon.
    #[doc(hidden)]
    pub async fn abandon(self) {
        self.clients.leave().await;
    }

    /// Carries the plan out, and releases the lock.
    pub async fn apply(self) -> Result<ApplyReport> {
        self.apply_until(std::future::pending()).await
    }

    /// As [`apply`](Self::apply), but once `stop` ends no further step begins, and the error is
    /// [`ProvisionError::Stopped`], or a [`ProvisionError::Migration`] caused by it.
    pub async fn apply_until(mut self, stop: impl Future<Output = ()>) -> Result<ApplyReport> {
        let is_stopped = AtomicBool::new(false);
        let stopping = async {
            stop.await;
            is_stopped.store(true, Ordering::Relaxed);
            std::future::pending().await
        };
        let report = tokio::select! {
            biased;
            never = stopping => never,
            report = self.carry_out(&is_stopped) => report,
        };
        self.clients.leave().await;
        report
    }

    async fn carry_out(&mut self, stop: &AtomicBool) -> Result<ApplyReport> {
        let provisioner = self.provisioner;
        let mut plan = std::mem::take(&mut self.plan);
        if self.clients.session.is_none() && plan.conflicts.is_empty() {
            plan = self.create_vhost(plan).await?;
        }
        match &self.clients.session {
            Some(session) if plan.conflicts.is_empty() => {
                let context = execute::Context {
                    session,
                    management: self.clients.management(),
                    listings: &execute::Listings::for_plan(&plan),
                    listener: &provisioner.listener,
                    lock_timeout: provisioner.lock_timeout,
                    stop,
                };
                execute::run(context, plan).await
            }
            _ => Err(ProvisionError::Conflicts(Box::new(plan))),
        }
    }

    /// There was no vhost to lock, so another apply may have got in first: plan again.
    async fn create_vhost(&mut self, first: Plan) -> Result<Plan> {
        let provisioner = self.provisioner;
        if let Some(management) = self.clients.management()
            && let Err(error) = management.create_vhost().await
            && !management.vhost_exists().await?
        {
            return Err(error.into());
        }
        let broker = provisioner.broker_for(self.topology)?;
        self.clients.session = Some(AdminSession::open_wide(&broker, session::NAME).await?);
        provisioner.lock(&mut self.clients).await?;
        let options = ApplyOptions {
            only_adds: provisioner.options.only_adds,
            ..ApplyOptions::default()
        };
        let mut plan = provisioner
            .plan_at(&self.clients, self.topology, options)
            .await?;
        plan.steps.splice(..0, first.steps.into_iter().take(1));
        Ok(plan)
    }
}

impl std::fmt::Debug for PreparedApply<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PreparedApply")
            .field("plan", &self.plan)
            .finish_non_exhaustive()
    }
}
