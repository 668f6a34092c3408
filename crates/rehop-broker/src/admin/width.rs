//! How many channels to use at once. The broker does not tell its limits, and ends the connection
//! that passes one, so they are found out where nothing depends on that connection.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::sleep;

use super::{Admin, Result};

/// For locks, and for channels that a refusal has closed and the broker still counts.
const SPARE: usize = 4;
/// How long the broker may go on counting the channels of a connection that has ended.
const COUNTING_TIME: Duration = Duration::from_millis(500);

impl Admin {
    /// Makes this many requests at a time from here on, if the broker allows the channels for
    /// that. It must hold nothing yet.
    pub async fn widen(&mut self, requests: usize) -> Result<()> {
        if self.has_few_numbers() {
            return Ok(());
        }
        let opening = (0..requests + SPARE).map(|_| self.channel());
        let Ok(channels) = try_join_all(opening).await else {
            return self.reconnect_within_limit().await;
        };
        *self.idle() = channels;
        self.permits.add_permits(requests - 1);
        Ok(())
    }

    /// As [`reconnect`](Self::reconnect), after a channel too many has ended the connection.
    pub async fn reconnect_within_limit(&mut self) -> Result<()> {
        self.close().await;
        sleep(COUNTING_TIME).await;
        self.reconnect().await
    }

    /// How many channels, of those wanted, consumers can have. Where that is not all, it makes
    /// one request at a time from here on.
    pub async fn channels_for_consumers(&self, wanted: usize) -> usize {
        let idle = std::mem::take(&mut *self.idle());
        for channel in idle {
            let _ = self.close_channel(&channel).await;
        }
        let with_requests = wanted + self.permits.available_permits() + SPARE;
        let allowed = self.count_channels(with_requests).await;
        sleep(COUNTING_TIME).await;
        if allowed == with_requests {
            return wanted;
        }
        (self.permits).forget_permits(self.permits.available_permits() - 1);
        allowed.saturating_sub(SPARE).clamp(1, wanted)
    }

    async fn count_channels(&self, most: usize) -> usize {
        let Ok(aside) = self.connection.open_another().await else {
            return 0;
        };
        let mut channels = Vec::new();
        while channels.len() < most
            && let Ok(channel) = self.open_channel(&aside).await
        {
            channels.push(channel);
        }
        aside.close().await;
        channels.len()
    }
}
