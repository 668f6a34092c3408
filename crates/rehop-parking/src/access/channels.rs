//! The channels of a scan, within whatever limit the broker sets.

use lapin::{Channel, ErrorKind};
use rehop_broker::RefusalKind;

use super::{LotSession, ask};
use crate::{Error, error::Result};

/// Left free for a replay's receipts and its publisher.
const FREE_CHANNELS: usize = 2;

impl LotSession {
    /// Whether there is a channel for more than the work itself.
    pub(crate) fn has_channel_to_spare(&self) -> bool {
        !self.has_met_channel_limit && self.numbers_left() >= 2 + FREE_CHANNELS
    }

    /// Opens up to this many channels before a message is held, and at least one. The broker ends
    /// a connection that passes a user's or a node's limit; the lot is then taken again.
    pub(super) async fn reserve_channels(&mut self, wanted: usize) -> Result<Vec<Channel>> {
        let mut channels = match self.open_channels(wanted).await {
            Err(error) if error.refusal() == Some(RefusalKind::NotAllowed) => {
                self.has_met_channel_limit = true;
                self.admin.reconnect_within_limit().await?;
                self.lot.check_stop()?;
                self.take_lot().await?;
                Vec::new()
            }
            other => other?,
        };
        if channels.is_empty() {
            channels.push(self.admin.channel().await?);
        }
        Ok(channels)
    }

    /// As many of these as the connection has room for, which may be none.
    pub(super) async fn open_channels(&self, wanted: usize) -> Result<Vec<Channel>> {
        let mut channels = Vec::new();
        let most = (wanted + FREE_CHANNELS).min(self.numbers_left().saturating_sub(1));
        while !self.has_met_channel_limit && channels.len() < most {
            match self.admin.channel().await.map_err(Error::from) {
                Ok(channel) => channels.push(channel),
                Err(error) if is_out_of_numbers(&error) => break,
                Err(error) => return Err(error),
            }
        }
        let kept = channels.len().saturating_sub(FREE_CHANNELS).max(1);
        for free in channels.split_off(kept.min(channels.len())) {
            self.close_channel(&free).await?;
        }
        Ok(channels)
    }

    pub(super) async fn close_channel(&self, channel: &Channel) -> Result<()> {
        let closing = channel.close(200, "done".into());
        ask("hand back the messages of queue", self.queue(), closing).await
    }

    fn numbers_left(&self) -> usize {
        self.connection().channel_numbers_left().into()
    }
}

fn is_out_of_numbers(error: &Error) -> bool {
    matches!(error, Error::Lost { source: Some(cause), .. } if matches!(cause.kind(), ErrorKind::ChannelsLimitReached))
}
