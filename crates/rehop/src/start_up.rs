use std::time::Duration;

use rehop_broker::{
    Backoff, Chain,
    management::{Management, ManagementError},
};
use rehop_provision::{ApplyReport, NoteKind, ProvisionError, Provisioner};
use tokio::time::{Instant, sleep};

use crate::{Error, Rehop};

impl Rehop {
    /// Declares what the file has and the broker lacks, and waits this long for a broker that is
    /// not up yet.
    ///
    /// It removes and changes nothing, so any number of replicas, of any version, may call it as
    /// they start. What differs from the file is logged as a warning, and is left for `rehop apply`.
    pub async fn apply_missing(&self, wait_for_broker: Duration) -> Result<ApplyReport, Error> {
        let mut provisioner = Provisioner::new(self.broker.clone()).with_additions_only();
        let guessed = || Management::new(&self.broker, None).ok();
        if let Some(management) = self.management()?.or_else(guessed) {
            provisioner = provisioner.with_management(management);
        }
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        let report = loop {
            let left = wait_for_broker.saturating_sub(started.elapsed());
            match provisioner.apply(&self.topology).await {
                Err(error) if may_pass(&error) && !left.is_zero() => {
                    tracing::warn!(error = %Chain(&error), "waiting for the broker");
                    sleep(backoff.next_pause().min(left)).await;
                }
                outcome => break outcome?,
            }
        };
        for note in report.plan().notes() {
            match note.kind {
                NoteKind::Kept | NoteKind::Warning => tracing::warn!("{note}"),
                _ => tracing::debug!("{note}"),
            }
        }
        if report.changes() > 0
            && report
                .plan()
                .notes()
                .iter()
                .any(|it| it.kind == NoteKind::Unseen)
        {
            tracing::warn!(
                "declared with no management API, so a policy that loses messages was not looked for; run `rehop plan`, or name the API"
            );
        }
        Ok(report)
    }
}

fn may_pass(error: &ProvisionError) -> bool {
    use ManagementError::{TimedOut, Unreachable};
    match error {
        ProvisionError::Connect(error) => !error.is_refusal(),
        ProvisionError::Management(error) => matches!(error, Unreachable { .. } | TimedOut { .. }),
        _ => matches!(
            error,
            ProvisionError::Disconnected { .. }
                | ProvisionError::TimedOut { .. }
                | ProvisionError::Locked { .. }
        ),
    }
}
