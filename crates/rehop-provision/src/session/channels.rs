//! Staying within a limit on channels. The broker does not tell its limits, and ends the
//! connection that passes one, so they are found out where nothing depends on that connection.

use std::{sync::atomic::Ordering, time::Duration};

use lapin::Channel;
use rehop_broker::Broker;
use tokio::time::sleep;

use super::{AdminSession, CHANNELS, ErrorContext};
use crate::ProvisionError;

/// For locks, and for channels that a refusal has closed and the broker still counts.
const SPARE: usize = 4;
/// The channel numbers that refusals must leave for consumers.
const KEPT_NUMBERS: usize = 300;
/// How long the broker may go on counting the channels of a connection that has ended.
const COUNTING_TIME: Duration = Duration::from_millis(500);

impl AdminSession {
    /// A session that makes many requests at a time, if the broker allows the channels for that.
    pub(crate) async fn open_wide(broker: Broker, name: &str) -> Result<Self, ProvisionError> {
        let session = Self::open(broker.clone(), name).await?;
        if session.has_few_numbers() {
            return Ok(session);
        }
        let opening = (0..CHANNELS + SPARE).map(|_| session.channel());
        if let Ok(channels) = futures::future::try_join_all(opening).await {
            *session.idle() = channels;
            session.requests.add_permits(CHANNELS - 1);
            return Ok(session);
        }
        session.close().await;
        sleep(COUNTING_TIME).await;
        Self::open(broker, name).await
    }

    /// How many channels, of those wanted, consumers can have. Where that is not all, the session
    /// makes one request at a time from here on.
    pub(crate) async fn channels_for_consumers(&self, wanted: usize) -> usize {
        let idle = std::mem::take(&mut *self.idle());
        for channel in idle {
            let _ = channel.close(200, "done".into()).await;
        }
        let with_requests = wanted + self.requests.available_permits() + SPARE;
        let allowed = self.count_channels(with_requests).await;
        sleep(COUNTING_TIME).await;
        if allowed == with_requests {
            return wanted;
        }
        (self.requests).forget_permits(self.requests.available_permits() - 1);
        allowed.saturating_sub(SPARE).clamp(1, wanted)
    }

    /// lapin never uses the number of a channel again that a refusal has closed.
    pub(super) fn has_few_numbers(&self) -> bool {
        let spent = self.spent_numbers.load(Ordering::Relaxed);
        usize::from(self.connection.channel_max()) < spent + KEPT_NUMBERS
    }

    pub(super) async fn request_on_second<T, F>(
        &self,
        context: ErrorContext<'_>,
        request: impl FnOnce(Channel) -> F,
    ) -> Result<T, ProvisionError>
    where
        F: Future<Output = lapin::Result<T>>,
    {
        let mut second = self.second.lock().await;
        self.ensure_open().await?;
        let (connection, channel) = match second.take() {
            Some(open) => open,
            None => {
                let connection = self.broker.connect("rehop provisioner").await?;
                let channel = self.answer(context, connection.channel()).await?;
                (connection, channel)
            }
        };
        let answer = self.answer(context, request(channel.clone())).await;
        match answer {
            Ok(_) => *second = Some((connection, channel)),
            Err(_) => connection.close().await,
        }
        answer
    }

    async fn count_channels(&self, most: usize) -> usize {
        let Ok(aside) = Self::open(self.broker.clone(), "rehop provisioner").await else {
            return 0;
        };
        let mut channels = Vec::new();
        while channels.len() < most
            && let Ok(channel) = aside.channel().await
        {
            channels.push(channel);
        }
        aside.close().await;
        channels.len()
    }
}
