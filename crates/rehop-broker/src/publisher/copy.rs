//! Moving a message: its copy is published and confirmed, and only then is the original acked.
//!
//! The caller hands over whatever it needs for the ack, and gets it back only with the confirm.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::TryFutureExt;
use tokio::time::{sleep, timeout};

use super::{PublishError, Publisher};
use crate::{Backoff, Outgoing};

/// A confirm that takes longer than this is reported as a setback.
const SLOW_CONFIRM: Duration = Duration::from_secs(5);

/// An original that may be acked, since a queue has its copy. Only a confirm makes one.
#[derive(Debug)]
#[must_use = "the message exists twice until the original is acked"]
pub struct Copied<T>(T);

/// When a copy is sent again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    /// While its queue turns it down: that is full, and its consumers may make room.
    WhileFull,
    /// Unless this one message can never be sent. A copy that was in doubt may arrive twice.
    Always,
}

impl<T> Copied<T> {
    /// What was handed over with the copy.
    pub fn into_original(self) -> T {
        self.0
    }
}

impl Publisher {
    /// Puts a copy in line, and gives the outcome of one try within the publisher's time limit.
    pub async fn copy<T>(
        &self,
        original: T,
        copy: Outgoing,
    ) -> impl Future<Output = Result<Copied<T>, PublishError>> + use<T> {
        (self.send(copy).await.in_time()).map_ok(|()| Copied(original))
    }

    /// Puts a copy in line, and gives the outcome of the last try, however long that takes.
    ///
    /// `smaller` gives what to send in place of a copy whose headers are too large. `on_setback`
    /// gets each error that is tried again, and [`PublishError::TimedOut`] for a slow confirm.
    pub async fn copy_with_retries<T>(
        &self,
        original: T,
        copy: Outgoing,
        retry: Retry,
        mut smaller: impl FnMut(&Outgoing) -> Option<Outgoing>,
        mut on_setback: impl FnMut(&PublishError),
    ) -> impl Future<Output = Result<Copied<T>, PublishError>> {
        let mut copy = Arc::new(copy);
        let mut pending = self.send_shared(copy.clone()).await;
        async move {
            let mut pauses = None;
            loop {
                let mut confirm = pin!(pending.patiently());
                let outcome = match timeout(SLOW_CONFIRM, &mut confirm).await {
                    Ok(outcome) => outcome,
                    Err(_) => {
                        on_setback(&PublishError::TimedOut);
                        confirm.await
                    }
                };
                match outcome {
                    Ok(()) => return Ok(Copied(original)),
                    Err(error @ PublishError::HeadersTooLarge { .. }) => {
                        copy = Arc::new(smaller(&copy).ok_or(error)?);
                    }
                    Err(error) if retry.follows(&error) => {
                        on_setback(&error);
                        sleep(pauses.get_or_insert_with(|| retry.pauses()).next_pause()).await;
                    }
                    Err(error) => return Err(error),
                }
                pending = self.send_shared(copy.clone()).await;
            }
        }
    }
}

impl Retry {
    fn follows(self, error: &PublishError) -> bool {
        match self {
            Self::WhileFull => matches!(error, PublishError::Nacked),
            Self::Always => !error.is_about_the_message(),
        }
    }

    fn pauses(self) -> Backoff {
        match self {
            Self::WhileFull => Backoff::new(Duration::from_millis(50), Duration::from_secs(2)),
            Self::Always => Backoff::new(Duration::from_millis(100), Duration::from_secs(5)),
        }
    }
}
