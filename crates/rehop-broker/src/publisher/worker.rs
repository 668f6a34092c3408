//! The task that owns the publisher's connection, and sends what is in line.

use std::{collections::VecDeque, future::poll_fn, pin::pin, sync::Arc, time::Duration};

use lapin::Channel;
use rehop_core::MAX_NAME_BYTES;
use tokio::sync::{mpsc, oneshot};

use super::{
    PublishError,
    in_flight::{InFlight, Publish},
    proven::Proven,
};
use crate::{Broker, ConnectError, Connection, Outgoing, Refusal};

const MAX_LINE: usize = 512;
/// A broker that is silent this long, and has announced no alarm, is given up.
const SILENCE_LIMIT: Duration = Duration::from_secs(25);

#[derive(Debug)]
pub(super) enum Request {
    Publish(Publish),
    Close(oneshot::Sender<()>),
}

pub(super) struct Worker {
    broker: Broker,
    name: Arc<str>,
    connection: Option<Connection>,
    channel: Option<Arc<Channel>>,
    proven: Proven,
    line: Line,
}

/// The requests that wait, of which the first can be looked at before it is taken.
struct Line {
    first: VecDeque<Request>,
    rest: mpsc::Receiver<Request>,
}

impl Worker {
    pub(super) fn spawn(broker: Broker, name: Arc<str>) -> mpsc::Sender<Request> {
        let (requests, rest) = mpsc::channel(MAX_LINE);
        let first = VecDeque::new();
        let worker = Self {
            broker,
            name,
            connection: None,
            channel: None,
            proven: Proven::default(),
            line: Line { first, rest },
        };
        tokio::spawn(worker.run());
        requests
    }

    async fn run(mut self) {
        while !self.line.first.is_empty() || self.line.refill().await {
            let is_close = |next: &mut Request| matches!(next, Request::Close(_));
            if let Some(Request::Close(done)) = self.line.first.pop_front_if(is_close) {
                self.close().await;
                let _ = done.send(());
                continue;
            }
            match self.open().await {
                Ok(channel) => self.publish(&channel).await,
                Err(error) => {
                    while let Some(publish) = self.line.pop_message_if(|_| true) {
                        let _ = publish.answer.send(Err(error.clone()));
                    }
                }
            }
        }
        self.close().await;
    }

    async fn close(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.close().await;
        }
        // Only now: lapin closes a dropped channel in the background, and logs an error if the
        // connection's close overtakes that.
        self.channel = None;
    }

    async fn open(&mut self) -> Result<Arc<Channel>, PublishError> {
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
                Arc::new(opened.map_err(|error| name_limit(&self.broker, error))?)
            }
        };
        Ok(self.channel.insert(channel).clone())
    }

    /// Sends from the line, and answers as the confirms come, until nothing is in flight.
    ///
    /// The broker returns a message before it confirms it. So while none has come back, a confirm
    /// settles its message. After one has, no more is sent until all confirms are in.
    async fn publish(&mut self, channel: &Arc<Channel>) {
        let (Some(connection), line) = (&self.connection, &mut self.line) else {
            return;
        };
        let (frame_max, returns) = (connection.frame_max(), connection.returns());
        let has_returns = || connection.returns() != returns;
        let mut in_flight = InFlight::default();
        loop {
            let sending = async {
                loop {
                    let is_smooth =
                        !has_returns() && !connection.is_blocked() && channel.status().connected();
                    while (is_smooth || in_flight.is_empty())
                        && let Some(next) =
                            line.pop_message_if(|next| in_flight.has_room_for(next, &self.proven))
                    {
                        match check(&next.message, frame_max) {
                            Ok(()) if next.answer.is_closed() => {}
                            Ok(()) => in_flight.send(channel, next, &self.proven),
                            Err(error) => drop(next.answer.send(Err(error))),
                        }
                    }
                    tokio::select! {
                        biased;
                        confirms = poll_fn(|cx| in_flight.poll_confirms(cx)) => return confirms,
                        true = line.refill(), if line.first.is_empty() => {}
                    }
                }
            };
            let outcome = unless_silent(connection, sending).await;
            if !has_returns() || in_flight.has_all_confirms() {
                in_flight.settle(&mut self.proven);
            }
            if let Err(error) = outcome {
                // Returns may be left in the channel, where a later confirm would find them.
                self.channel = None;
                return in_flight.fail(error);
            }
            if in_flight.is_empty() {
                return;
            }
        }
    }
}

impl Line {
    /// Waits for a request, and takes all that have come. False once there can be no more.
    async fn refill(&mut self) -> bool {
        let mut requests = Vec::new();
        self.rest.recv_many(&mut requests, MAX_LINE).await;
        self.first.extend(requests);
        !self.first.is_empty()
    }

    fn pop_message_if(&mut self, wanted: impl FnOnce(&Outgoing) -> bool) -> Option<Publish> {
        let is_wanted =
            |next: &mut Request| matches!(next, Request::Publish(it) if wanted(&it.message));
        match self.first.pop_front_if(is_wanted)? {
            Request::Publish(publish) => Some(publish),
            Request::Close(_) => None,
        }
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
