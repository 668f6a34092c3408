//! The task that sends a sender's messages, and sends them again after a lost connection.

use std::time::Duration;

use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::{Instant, sleep_until, timeout_at},
};

use super::{SendError, envelope::Sealed};
use crate::{Backoff, Chain, Pending, PublishError, Publisher};

pub(super) struct Job {
    message: Sealed,
    deadline: Instant,
    /// The failure to report if no later try succeeds.
    failure: Option<PublishError>,
    answer: oneshot::Sender<Result<String, SendError>>,
    _place: Option<OwnedSemaphorePermit>,
}

pub(super) fn spawn(publisher: Publisher) -> mpsc::UnboundedSender<Job> {
    // The sender's window bounds this channel.
    let (jobs, mut inbox) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut batch = Vec::new();
        while inbox.recv_many(&mut batch, usize::MAX).await > 0 {
            deliver(&publisher, std::mem::take(&mut batch)).await;
        }
    });
    jobs
}

/// Settles a whole batch before the next begins, so that new messages wait out an outage in order.
async fn deliver(publisher: &Publisher, mut jobs: Vec<Job>) {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
    loop {
        let mut in_flight = Vec::with_capacity(jobs.len());
        for job in std::mem::take(&mut jobs) {
            in_flight.extend(job.start(publisher).await);
        }
        for (job, pending) in in_flight {
            let outcome = timeout_at(job.deadline, pending.patiently()).await;
            jobs.extend(job.settle(outcome.unwrap_or(Err(PublishError::TimedOut))));
        }
        let Some(first_deadline) = jobs.iter().map(|job| job.deadline).min() else {
            return;
        };
        if let Some(failure) = &jobs[0].failure {
            tracing::warn!(messages = jobs.len(), error = %Chain(failure), "publishing failed; trying again");
        }
        sleep_until(first_deadline.min(Instant::now() + backoff.next_pause())).await;
    }
}

impl Job {
    pub(super) fn new(
        message: Sealed,
        place: Option<OwnedSemaphorePermit>,
        timeout: Duration,
        answer: oneshot::Sender<Result<String, SendError>>,
    ) -> Self {
        Self {
            message,
            deadline: Instant::now() + timeout,
            failure: None,
            answer,
            _place: place,
        }
    }

    async fn start(self, publisher: &Publisher) -> Option<(Self, Pending)> {
        let error = match self.message.outgoing() {
            Ok(outgoing) => {
                if Instant::now() < self.deadline
                    && let Ok(pending) = timeout_at(self.deadline, publisher.send(outgoing)).await
                {
                    return Some((self, pending));
                }
                self.failure
                    .clone()
                    .unwrap_or(PublishError::TimedOut)
                    .into()
            }
            Err(error) => error,
        };
        self.answer(Err(error));
        None
    }

    /// Answers, or gives the job back for another try.
    fn settle(mut self, outcome: Result<(), PublishError>) -> Option<Self> {
        match outcome {
            Err(error) if may_pass(&error) => {
                // Once a queue may have the message, "not sent" would be untrue.
                self.failure = self
                    .failure
                    .filter(PublishError::is_in_doubt)
                    .or(Some(error));
                Some(self)
            }
            outcome => {
                let outcome = self.message.judge(outcome);
                self.answer(outcome);
                None
            }
        }
    }

    fn answer(self, outcome: Result<String, SendError>) {
        let was_in_doubt = self.failure.as_ref().is_some_and(PublishError::is_in_doubt);
        let _ =
            self.answer.send(
                outcome.map_err(|error| match was_in_doubt && !error.is_in_doubt() {
                    true => SendError::AfterUnconfirmed(Box::new(error)),
                    false => error,
                }),
            );
    }
}

/// Whether the fault is the connection's. A nack is not tried again, since every other queue that
/// is bound would get the message once more.
fn may_pass(error: &PublishError) -> bool {
    match error {
        PublishError::Connect(error) => !error.is_refusal(),
        PublishError::Unconfirmed(_) | PublishError::TimedOut => true,
        _ => false,
    }
}
