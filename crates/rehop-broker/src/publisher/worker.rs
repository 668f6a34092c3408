//! The task that owns the publisher's connection. It has one batch in flight at a time, and the
//! next one gathers meanwhile.

use std::{
    collections::{HashSet, VecDeque},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::future::try_join_all;
use lapin::{Channel, Confirmation, options::BasicPublishOptions, types::ShortString};
use rehop_core::MAX_NAME_BYTES;
use tokio::sync::{mpsc, oneshot};

use super::{
    PublishError,
    returns::{self, Fate},
};
use crate::{Broker, ConnectError, Connection, Outgoing, Refusal, RefusalKind};

const MAX_BATCH: usize = 512;
const MAX_BATCH_BYTES: usize = 8 << 20;
/// A broker that is silent this long, and has announced no alarm, is given up.
const SILENCE_LIMIT: Duration = Duration::from_secs(25);

type Answer = oneshot::Sender<Result<(), PublishError>>;

#[derive(Debug)]
pub(super) enum Request {
    Publish(Box<Outgoing>, Answer),
    Close(oneshot::Sender<()>),
}

pub(super) struct Worker {
    broker: Broker,
    name: Arc<str>,
    connection: Option<Connection>,
    channel: Option<Channel>,
    proven: Proven,
}

/// What the broker has accepted on this channel. A message that it refuses closes the channel
/// and leaves its whole batch in doubt, so a message unlike any before it is sent alone.
#[derive(Default)]
struct Proven {
    exchanges: HashSet<String>,
    user_id: Option<ShortString>,
    body_bytes: usize,
}

impl Worker {
    pub(super) fn spawn(broker: Broker, name: Arc<str>) -> mpsc::Sender<Request> {
        let (requests, inbox) = mpsc::channel(MAX_BATCH);
        let worker = Self {
            broker,
            name,
            connection: None,
            channel: None,
            proven: Proven::default(),
        };
        tokio::spawn(worker.run(inbox));
        requests
    }

    async fn run(mut self, mut inbox: mpsc::Receiver<Request>) {
        let mut line = VecDeque::new();
        loop {
            if line.is_empty() {
                let Some(request) = inbox.recv().await else {
                    break;
                };
                line.push_back(request);
            }
            while line.len() < MAX_BATCH
                && let Ok(request) = inbox.try_recv()
            {
                line.push_back(request);
            }
            if let Some(Request::Close(done)) =
                line.pop_front_if(|next| matches!(next, Request::Close(_)))
            {
                self.close().await;
                let _ = done.send(());
                continue;
            }
            match self.open().await {
                Ok((channel, frame_max)) => {
                    let batch = self.take_batch(&mut line, frame_max);
                    self.publish(&channel, batch).await;
                }
                Err(error) => {
                    while let Some((_, answer)) = pop_message_if(&mut line, |_| true) {
                        let _ = answer.send(Err(error.clone()));
                    }
                }
            }
        }
        self.close().await;
    }

    async fn close(&mut self) {
        self.channel = None;
        if let Some(connection) = self.connection.take() {
            connection.close().await;
        }
    }

    async fn open(&mut self) -> Result<(Channel, usize), PublishError> {
        let connection = match self.connection.take().filter(Connection::is_open) {
            Some(connection) => connection,
            None => {
                self.channel = None;
                self.broker.connect(&self.name).await?
            }
        };
        let connection = self.connection.insert(connection);
        let channel = match self
            .channel
            .take()
            .filter(|channel| channel.status().connected())
        {
            Some(channel) => channel,
            None => {
                self.proven = Proven::default();
                let opened = unless_silent(connection, connection.confirming_channel()).await;
                opened.map_err(|error| name_limit(&self.broker, error))?
            }
        };
        Ok((self.channel.insert(channel).clone(), connection.frame_max()))
    }

    fn take_batch(
        &self,
        line: &mut VecDeque<Request>,
        frame_max: usize,
    ) -> Vec<(Box<Outgoing>, Answer)> {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while let Some((message, answer)) =
            pop_message_if(line, |next| batch.is_empty() || self.proven.covers(next))
        {
            if answer.is_closed() {
                continue;
            }
            if let Err(error) = check(&message, frame_max) {
                let _ = answer.send(Err(error));
                continue;
            }
            bytes += message.body.len();
            let is_last = bytes >= MAX_BATCH_BYTES || !self.proven.covers(&message);
            batch.push((message, answer));
            if is_last {
                break;
            }
        }
        batch
    }

    async fn publish(&mut self, channel: &Channel, batch: Vec<(Box<Outgoing>, Answer)>) {
        let Some(connection) = &self.connection else {
            return;
        };
        let sent: Vec<&Outgoing> = batch.iter().map(|(message, _)| &**message).collect();
        let outcomes = match unless_silent(connection, confirm_all(channel, &sent)).await {
            Ok(confirms) => {
                sent.iter().for_each(|message| self.proven.add(message));
                judge(&sent, confirms)
            }
            Err(error) => {
                // Returns may be left in the channel, where the next batch would find them.
                self.channel = None;
                vec![Err(blame(error, sent.len())); sent.len()]
            }
        };
        for ((_, answer), outcome) in batch.into_iter().zip(outcomes) {
            let _ = answer.send(outcome);
        }
    }
}

impl Proven {
    /// No broker is set to refuse a body this small.
    const SMALL_BODY: usize = 16 * 1024;

    fn covers(&self, message: &Outgoing) -> bool {
        let properties = &message.properties;
        self.exchanges.contains(&message.exchange)
            && message.body.len() <= self.body_bytes.max(Self::SMALL_BODY)
            && (properties.user_id().is_none() || *properties.user_id() == self.user_id)
            && properties
                .expiration()
                .as_ref()
                .is_none_or(|ttl| ttl.as_str().parse::<u32>().is_ok())
            && properties.headers().as_ref().is_none_or(|table| {
                ["CC", "BCC"].iter().all(|name| {
                    table
                        .inner()
                        .get(*name)
                        .is_none_or(|keys| keys.as_array().is_some())
                })
            })
    }

    fn add(&mut self, message: &Outgoing) {
        if !self.exchanges.contains(&message.exchange) {
            self.exchanges.insert(message.exchange.clone());
        }
        if message.properties.user_id().is_some() {
            self.user_id.clone_from(message.properties.user_id());
        }
        self.body_bytes = self.body_bytes.max(message.body.len());
    }
}

fn pop_message_if(
    line: &mut VecDeque<Request>,
    wanted: impl FnOnce(&Outgoing) -> bool,
) -> Option<(Box<Outgoing>, Answer)> {
    match line
        .pop_front_if(|next| matches!(next, Request::Publish(message, _) if wanted(message)))?
    {
        Request::Publish(message, answer) => Some((message, answer)),
        Request::Close(_) => None,
    }
}

fn check(message: &Outgoing, limit: usize) -> Result<(), PublishError> {
    if message.exchange.len().max(message.routing_key.len()) > MAX_NAME_BYTES {
        return Err(PublishError::NameTooLong);
    }
    match message.sendable_frame_bytes() {
        None => Err(PublishError::Unencodable),
        Some(bytes) if limit != 0 && bytes > limit => {
            Err(PublishError::HeadersTooLarge { bytes, limit })
        }
        Some(_) => Ok(()),
    }
}

async fn unless_silent<T>(
    connection: &Connection,
    work: impl Future<Output = Result<T, lapin::Error>>,
) -> Result<T, PublishError> {
    let mut work = pin!(work);
    let mut was_blocked = false;
    loop {
        if let Ok(result) = tokio::time::timeout(SILENCE_LIMIT, &mut work).await {
            return result.map_err(|error| PublishError::Unconfirmed(Some(error)));
        }
        // An alarm that has only just ended leaves the broker a full period to answer.
        if !std::mem::replace(&mut was_blocked, connection.is_blocked()) && !was_blocked {
            connection.abort();
            return Err(PublishError::TimedOut);
        }
    }
}

async fn confirm_all(
    channel: &Channel,
    sent: &[&Outgoing],
) -> Result<Vec<Confirmation>, lapin::Error> {
    let options = BasicPublishOptions {
        mandatory: true,
        ..Default::default()
    };
    let publishes = sent.iter().map(|message| {
        channel.basic_publish(
            ShortString::truncated(&message.exchange),
            ShortString::truncated(&message.routing_key),
            options,
            &message.body,
            message.properties.clone(),
        )
    });
    // The first poll of each future queues its frames, so polling them in turn keeps the order.
    let mut started = Vec::with_capacity(sent.len());
    for publish in publishes {
        let mut publish = Box::pin(futures::future::maybe_done(publish));
        let _ = futures::poll!(publish.as_mut());
        started.push(publish);
    }
    let mut confirms = Vec::with_capacity(sent.len());
    for mut publish in started {
        publish.as_mut().await;
        confirms.extend(publish.as_mut().take_output().transpose()?);
    }
    try_join_all(confirms).await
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

/// A channel that a limit kept from opening has sent nothing, so no message is in doubt.
fn name_limit(broker: &Broker, error: PublishError) -> PublishError {
    let PublishError::Unconfirmed(Some(cause)) = &error else {
        return error;
    };
    let address = broker.to_string();
    Refusal::of(cause)
        .filter(Refusal::is_limit)
        .map_or(error, |source| {
            ConnectError::LimitReached { address, source }.into()
        })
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
