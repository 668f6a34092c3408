//! A throwaway vhost, and the real runner on it.

use std::time::Duration;

use rehop_broker::{
    admin::{Admin, Limits},
    management::Management,
};
use rehop_consumer::{Consumer, Outbox, handling::Handling, shortened};
use rehop_provision::{ProvisionError, Provisioner};
use tokio::time::{Instant, sleep};

use super::{Subject, report::Recorder};
use crate::{Error, Rehop, Sender};

const POLL: Duration = Duration::from_millis(20);
/// How long one call of `settle` may take.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct OnBroker {
    rehop: Rehop,
    pub(super) sender: Sender,
}

impl OnBroker {
    pub(super) async fn create(rehop: &Rehop) -> Result<Self, Error> {
        let vhost = Self {
            rehop: rehop.clone(),
            sender: rehop.sender("rehop test kit"),
        };
        let topology = rehop.topology().with_waits(shortened);
        let management = vhost.management()?;
        management.create_vhost().await?;
        Provisioner::new(rehop.broker().clone())
            .with_management(management)
            .apply(&topology)
            .await?;
        Ok(vhost)
    }

    fn management(&self) -> Result<Management, Error> {
        Ok(Management::new(
            self.rehop.broker(),
            self.rehop.management_url.as_deref(),
        )?)
    }
}

impl Drop for OnBroker {
    /// On a thread of its own, since the test's runtime cannot be blocked on from inside.
    fn drop(&mut self) {
        let delete = || -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            Ok(runtime.block_on(self.management()?.delete_vhost())?)
        };
        if let Ok(Err(error)) = std::thread::scope(|scope| scope.spawn(delete).join()) {
            tracing::warn!(vhost = self.rehop.broker().vhost(), %error, "cannot delete a test's vhost");
        }
    }
}

pub(super) async fn settle(
    rehop: &Rehop,
    recorder: &Recorder,
    subjects: Vec<Subject>,
    outbox: impl Fn() -> Outbox,
) -> Result<(), Error> {
    let connection = rehop
        .broker()
        .connect("rehop test kit")
        .await
        .map_err(ProvisionError::from)?;
    let admin = Admin::new(
        &connection,
        Limits {
            answer_time: PATIENCE,
            kept_numbers: 0,
        },
    );
    let deadline = Instant::now() + PATIENCE;
    let busy_queue = async || busy_queue(&admin, rehop, recorder, &subjects).await;
    // AMQP does not show what a consumer holds, but a shutdown finishes that. So the consumer runs
    // until nothing else is left, and again if that has led to more.
    let outcome = loop {
        match busy_queue().await? {
            None => break Ok(()),
            Some(queue) if Instant::now() >= deadline => {
                let verdicts = recorder.verdicts();
                break Err(Error::Unsettled(format!(
                    "after {PATIENCE:?} and {verdicts} deliveries, queue {queue:?} has or awaits more"
                )));
            }
            Some(_) => {}
        }
        let mut consumer = Consumer::new(rehop.broker().clone())
            .name("test")
            .shutdown_timeout(PATIENCE);
        for (queue, mut handling) in subjects.iter().cloned() {
            if let Handling::Batches(limits, _) = &mut handling {
                limits.wait = shortened(limits.wait);
            }
            consumer = consumer.add(queue, handling, Some(outbox()));
        }
        let until_rest = async {
            while matches!(busy_queue().await, Ok(Some(_))) && Instant::now() < deadline {
                sleep(POLL).await;
            }
        };
        consumer.run_until(until_rest).await?;
    };
    admin.close().await;
    outcome
}

/// A queue that has messages for the consumer, or that one is on its way to.
async fn busy_queue(
    admin: &Admin,
    rehop: &Rehop,
    recorder: &Recorder,
    subjects: &[Subject],
) -> Result<Option<String>, ProvisionError> {
    let consumed = || subjects.iter().map(|(queue, _)| queue.name());
    if let Some(queue) = consumed().find(|queue| recorder.expects_in(queue)) {
        return Ok(Some(queue.to_owned()));
    }
    let (topology, mut queues) = (rehop.topology(), Vec::new());
    queues.extend(
        topology
            .objects()
            .queues
            .keys()
            .map(String::as_str)
            .filter(|queue| topology.wait_of(queue).is_some()),
    );
    queues.extend(consumed());
    for queue in queues {
        if admin
            .depth(queue)
            .await?
            .is_some_and(|depth| depth.ready > 0)
        {
            return Ok(Some(queue.to_owned()));
        }
    }
    Ok(None)
}
