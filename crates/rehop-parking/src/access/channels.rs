//! A session's channels, within whatever limit the broker sets.
//!
//! A refusal closes its channel, and lapin can never use that channel's number again. So where
//! numbers are few, what may be refused is asked on a second connection.

use std::time::Duration;

use lapin::{Channel, ErrorKind};
use rehop_broker::{Connection, RefusalKind};

use super::{LotSession, ask};
use crate::{Error, error::Result};

/// Left free for a replay's receipts and its publisher.
const FREE_CHANNELS: usize = 2;
/// Refusals may use up all but this many of a connection's numbers.
const KEPT_NUMBERS: u16 = 100;
/// The broker takes a moment to count a closed channel as free.
const WAIT_FOR_CHANNELS: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Channels {
    control: Option<Channel>,
    /// The numbers that refusals have used up.
    spent: u16,
    second: Option<(Connection, Channel)>,
}

impl Channels {
    pub(super) async fn close(&mut self) {
        if let Some((connection, _)) = self.second.take() {
            connection.close().await;
        }
    }
}

impl LotSession {
    /// Whether there is a channel for more than the work itself.
    pub(crate) fn has_channel_to_spare(&self) -> bool {
        !self.has_met_channel_limit && usize::from(self.numbers_left()) >= 2 + FREE_CHANNELS
    }

    pub(crate) async fn channel(&self) -> Result<Channel> {
        let opening = self.connection().channel();
        ask("open a channel for", self.queue(), opening).await
    }

    /// A channel of this connection that holds no messages.
    pub(super) async fn control(&mut self) -> Result<Channel> {
        loop {
            let channel = match self.channels.control.take() {
                Some(channel) if channel.status().connected() => channel,
                closed => {
                    self.channels.spent =
                        self.channels.spent.saturating_add(closed.is_some().into());
                    self.locks.forget_consumers();
                    self.channel().await?
                }
            };
            self.channels.control = Some(channel.clone());
            match self.locks.keep_in_use(&channel).await {
                Ok(()) => return Ok(channel),
                Err(error) if error.refusal() == Some(RefusalKind::AccessRefused) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// A channel that a refusal may close. Pass the answer to [`answered`](Self::answered).
    pub(super) async fn question_channel(&mut self) -> Result<Channel> {
        let control = self.control().await?;
        match &self.channels.second {
            _ if self.numbers_left() > KEPT_NUMBERS => Ok(control),
            Some((_, channel)) if channel.status().connected() => Ok(channel.clone()),
            _ => {
                self.channels.close().await;
                let connection = self.lot.connect().await?;
                let channel = ask("open a channel for", self.queue(), connection.channel()).await?;
                self.channels.second = Some((connection, channel.clone()));
                Ok(channel)
            }
        }
    }

    /// Opens the control channel again at once after a refusal, since it keeps the locks.
    pub(super) async fn answered<T>(&mut self, answer: Result<T>) -> Result<T> {
        if answer.as_ref().is_err_and(|it| it.refusal().is_some()) && self.connection().is_open() {
            self.control().await?;
        }
        answer
    }

    /// Counts the number of a channel, other than the control channel, that a refusal has closed.
    pub(crate) fn note_refusal(&mut self) {
        self.channels.spent = self.channels.spent.saturating_add(1);
    }

    /// Gets back the spent numbers where few are left. It must hold no lock and no message.
    pub(super) async fn renew_numbers(&mut self) -> Result<()> {
        match self.channels.spent > 0 && self.numbers_left() <= KEPT_NUMBERS {
            true => self.reconnect().await,
            false => Ok(()),
        }
    }

    /// Opens up to this many channels before a message is held, and at least one. The broker ends
    /// a connection that passes a user's or a node's limit; the lot is then taken again.
    pub(super) async fn reserve_channels(&mut self, wanted: usize) -> Result<Vec<Channel>> {
        let mut channels = match self.open_channels(wanted).await {
            Err(error) if error.refusal() == Some(RefusalKind::NotAllowed) => {
                self.has_met_channel_limit = true;
                self.pause(WAIT_FOR_CHANNELS).await?;
                self.reconnect().await?;
                self.take_lot().await?;
                Vec::new()
            }
            other => other?,
        };
        if channels.is_empty() {
            channels.push(self.channel().await?);
        }
        Ok(channels)
    }

    /// As many of these as the connection has room for, which may be none.
    pub(super) async fn open_channels(&self, wanted: usize) -> Result<Vec<Channel>> {
        let mut channels = Vec::new();
        let most = (wanted + FREE_CHANNELS).min(self.numbers_left().saturating_sub(1).into());
        while !self.has_met_channel_limit && channels.len() < most {
            match self.channel().await {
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

    fn numbers_left(&self) -> u16 {
        (self.connection().channel_max()).saturating_sub(self.channels.spent)
    }
}

fn is_out_of_numbers(error: &Error) -> bool {
    matches!(error, Error::Lost { source: Some(cause), .. } if matches!(cause.kind(), ErrorKind::ChannelsLimitReached))
}
