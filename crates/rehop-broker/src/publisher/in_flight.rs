//! The messages that have been sent on one channel, and whose senders have no answer yet.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};
use lapin::{Channel, Confirmation, options::BasicPublishOptions, types::ShortString};
use tokio::sync::oneshot;

use super::{
    PublishError,
    proven::Proven,
    returns::{self, Fate},
};
use crate::{Outgoing, Refusal, RefusalKind};

const MAX_MESSAGES: usize = 1_024;
const MAX_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub(super) struct Publish {
    pub(super) message: Arc<Outgoing>,
    pub(super) answer: oneshot::Sender<Result<(), PublishError>>,
}

#[derive(Default)]
pub(super) struct InFlight {
    confirmed: Vec<(Publish, Confirmation)>,
    /// These were sent after the confirmed ones.
    unconfirmed: VecDeque<(Publish, BoxFuture<'static, lapin::Result<Confirmation>>)>,
    bytes: usize,
    is_unproven: bool,
}

impl InFlight {
    pub(super) fn is_empty(&self) -> bool {
        self.confirmed.is_empty() && self.unconfirmed.is_empty()
    }

    pub(super) fn has_all_confirms(&self) -> bool {
        self.unconfirmed.is_empty()
    }

    pub(super) fn has_room_for(&self, message: &Outgoing, proven: &Proven) -> bool {
        let has_room = self.unconfirmed.len() < MAX_MESSAGES && self.bytes < MAX_BYTES;
        self.is_empty() || has_room && !self.is_unproven && proven.covers(message)
    }

    pub(super) fn send(&mut self, channel: &Arc<Channel>, publish: Publish, proven: &Proven) {
        if self.is_empty() {
            self.is_unproven = !proven.covers(&publish.message);
        }
        self.bytes += publish.message.body.len();
        let mut confirm = confirm(channel.clone(), publish.message.clone()).boxed();
        // The first poll queues its frames, so this keeps the order.
        if let Poll::Ready(early) = confirm.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            confirm = ready(early).boxed();
        }
        self.unconfirmed.push_back((publish, confirm));
    }

    /// Takes the confirms that have come, in order. It is ready with at least one, or with all.
    pub(super) fn poll_confirms(&mut self, cx: &mut Context<'_>) -> Poll<lapin::Result<()>> {
        let before = self.confirmed.len();
        while let Some((_, confirm)) = self.unconfirmed.front_mut() {
            match confirm.poll_unpin(cx)? {
                Poll::Ready(confirmation) => {
                    let first = self.unconfirmed.pop_front();
                    (self.confirmed).extend(first.map(|(publish, _)| (publish, confirmation)));
                }
                Poll::Pending if self.confirmed.len() == before => return Poll::Pending,
                Poll::Pending => break,
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Answers for the confirmed messages. Either none in flight has come back, or all are confirmed.
    pub(super) fn settle(&mut self, proven: &mut Proven) {
        let (settled, confirms): (Vec<_>, Vec<_>) = self.confirmed.drain(..).unzip();
        let sent = Vec::from_iter(settled.iter().map(|it| &*it.message));
        let outcomes = judge(&sent, confirms);
        for (Publish { message, answer }, outcome) in settled.into_iter().zip(outcomes) {
            proven.add(&message);
            self.bytes -= message.body.len();
            let _ = answer.send(outcome);
        }
    }

    /// Answers for all, since their channel is gone.
    pub(super) fn fail(self, error: PublishError) {
        let error = blame(error, self.confirmed.len() + self.unconfirmed.len());
        let confirmed = self.confirmed.into_iter().map(|(publish, _)| publish);
        for publish in confirmed.chain(self.unconfirmed.into_iter().map(|(publish, _)| publish)) {
            let _ = publish.answer.send(Err(error.clone()));
        }
    }
}

async fn confirm(channel: Arc<Channel>, message: Arc<Outgoing>) -> lapin::Result<Confirmation> {
    let options = BasicPublishOptions {
        mandatory: true,
        ..Default::default()
    };
    let sending = channel.basic_publish(
        ShortString::truncated(&message.exchange),
        ShortString::truncated(&message.routing_key),
        options,
        &message.body,
        message.properties.clone(),
    );
    sending.await?.await
}

fn judge(sent: &[&Outgoing], confirms: Vec<Confirmation>) -> Vec<Result<(), PublishError>> {
    let acked: Vec<bool> = confirms.iter().map(Confirmation::is_ack).collect();
    let returned: Vec<_> = confirms
        .into_iter()
        .filter_map(|confirm| Some(confirm.take_message()?.delivery))
        .collect();
    let fates = returns::attribute(sent, &returned);
    (sent.iter().zip(fates).zip(acked))
        .map(|((message, fate), is_acked)| match fate {
            Fate::Returned => Err(PublishError::Unroutable {
                exchange: message.exchange.clone(),
                routing_key: message.routing_key.clone(),
            }),
            Fate::Unknown => Err(PublishError::Unconfirmed(None)),
            Fate::Routed if is_acked => Ok(()),
            Fate::Routed => Err(PublishError::Nacked),
        })
        .collect()
}

/// A refusal is a message's own only if it was alone in flight.
fn blame(error: PublishError, in_flight: usize) -> PublishError {
    match &error {
        PublishError::Unconfirmed(Some(cause)) if in_flight == 1 => Refusal::of(cause)
            .filter(|refusal| !matches!(refusal.kind, RefusalKind::Other(_)))
            .map_or(error, PublishError::Refused),
        _ => error,
    }
}
