use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use lapin::{
    Channel, ConnectionProperties,
    types::ShortString,
    uri::{AMQPScheme, AMQPUri},
};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Body, Broker, Chain, ConnectError, Refusal, RefusalKind,
    broker::address,
    token::{Token, TokenFile},
    wire::{self, Peer, Purpose, ReadLimit, ServerInfo, SocketControl},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// lapin takes a moment to count a closed channel as free.
const CHANNEL_CLOSE_TIME: Duration = Duration::from_millis(500);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// An open connection. It never recovers by itself: whoever loses it opens another.
#[derive(Debug)]
pub struct Connection {
    inner: Arc<lapin::Connection>,
    socket: Arc<SocketControl>,
    broker: Broker,
    name: String,
}

impl Broker {
    /// Connects to the first node that answers, starting with the last one that did.
    /// `name` shows in the broker's list of connections.
    pub async fn connect(&self, name: &str) -> Result<Connection, ConnectError> {
        self.connect_for(Purpose::Any, name).await
    }

    /// As [`connect`](Self::connect), for a connection that takes messages and publishes none.
    ///
    /// It can also read a message whose headers have outgrown a frame, as `x-death` can make them.
    /// In return, publishing a body larger than a frame on it would close it.
    #[doc(hidden)]
    pub async fn connect_to_consume(&self, name: &str) -> Result<Connection, ConnectError> {
        self.connect_for(Purpose::Consuming, name).await
    }

    /// Makes the next connection start with another node, after one that answers but does not serve.
    #[doc(hidden)]
    pub fn pass_over_node(&self) {
        let next = (self.last_good.load(Ordering::Relaxed) + 1) % self.nodes.len();
        self.last_good.store(next, Ordering::Relaxed);
    }

    async fn connect_for(&self, purpose: Purpose, name: &str) -> Result<Connection, ConnectError> {
        let mut index = self.last_good.load(Ordering::Relaxed);
        let mut others = self.nodes.len() - 1;
        loop {
            match Connection::open(self, &self.nodes[index], name, purpose).await {
                Ok(connection) => {
                    self.last_good.store(index, Ordering::Relaxed);
                    return Ok(connection);
                }
                Err(error) if others == 0 || !error.is_about_one_node() => return Err(error),
                Err(error) => {
                    tracing::debug!(error = %Chain(&error), "trying the next node")
                }
            }
            index = (index + 1) % self.nodes.len();
            others -= 1;
        }
    }
}

impl Connection {
    async fn open(
        broker: &Broker,
        node: &AMQPUri,
        name: &str,
        purpose: Purpose,
    ) -> Result<Self, ConnectError> {
        let token = broker.token_file.as_ref().map(read_token).transpose()?;
        let mut login = node.clone();
        if let Some((_, token)) = &token {
            login.authority.userinfo.username.clear();
            token
                .secret()
                .clone_into(&mut login.authority.userinfo.password);
            login.query.auth_mechanism = None;
        }
        let socket = Arc::new(SocketControl::new(purpose));
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let limit = node.query.connection_timeout().unwrap_or(CONNECT_TIMEOUT);
        let opening = wire::connect(login, broker.tls.for_amqp(), properties, socket.clone());
        let error = match timeout(limit, opening).await {
            Ok(Ok(inner)) => {
                let inner = Arc::new(inner);
                if let Some((file, token)) = token {
                    tokio::spawn(file.clone().refresh(Arc::downgrade(&inner), token));
                }
                return Ok(Self {
                    inner,
                    socket,
                    broker: broker.clone(),
                    name: name.to_owned(),
                });
            }
            Ok(Err(error)) => Some(error),
            Err(_) => None,
        };
        socket.cut();
        let wrong = wrong_peer(node, socket.peer.get().copied(), error.as_ref());
        let explained = wrong.or_else(|| Some(explain(broker, node, token, error?)));
        Err(explained.unwrap_or_else(|| ConnectError::TimedOut {
            address: address(node),
        }))
    }

    /// Opens a channel.
    pub async fn channel(&self) -> Result<Channel, lapin::Error> {
        let (started, mut passed) = (Instant::now(), 0);
        loop {
            let error = match self.inner.create_channel().await {
                Err(error) if self.is_open() => error,
                opened => return opened,
            };
            let is_out_of_numbers = matches!(error.kind(), lapin::ErrorKind::ChannelsLimitReached);
            let is_used_up = Refusal::of(&error).is_some()
                || matches!(error.kind(), lapin::ErrorKind::InvalidChannelState(..));
            if is_used_up && passed < self.channel_max() {
                // lapin never reuses the number of a channel that a refusal has closed, and
                // answers for that number with that channel's last error.
                passed += 1;
            } else if is_out_of_numbers && started.elapsed() < CHANNEL_CLOSE_TIME {
                sleep(CHANNEL_CLOSE_TIME / 50).await;
            } else {
                return Err(error);
            }
        }
    }

    /// Makes a request on this channel whose refusal is an answer, and no error to log.
    pub(crate) async fn ask<T>(
        &self,
        channel: &Channel,
        request: impl AsyncFnOnce(Channel) -> lapin::Result<T>,
    ) -> lapin::Result<T> {
        (self.socket.refusals)
            .expect(channel.id(), request(channel.clone()))
            .await
    }

    pub(crate) async fn confirming_channel(&self) -> Result<Channel, lapin::Error> {
        let channel = self.channel().await?;
        channel.confirm_select(Default::default()).await?;
        Ok(channel)
    }

    fn channel_max(&self) -> u16 {
        self.inner.configuration().channel_max()
    }

    /// The most channels that it can still have at once, since each refusal uses up a number.
    #[doc(hidden)]
    pub fn channel_numbers_left(&self) -> u16 {
        let refused = self.socket.refused_channels.load(Ordering::Acquire);
        self.channel_max().saturating_sub(refused)
    }

    /// The broker that it leads to.
    #[doc(hidden)]
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// Another handle on the same connection.
    pub(crate) fn share(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            socket: self.socket.clone(),
            broker: self.broker.clone(),
            name: self.name.clone(),
        }
    }

    /// A new connection like this one.
    pub(crate) async fn open_another(&self) -> Result<Self, ConnectError> {
        self.broker
            .connect_for(self.socket.purpose, &self.name)
            .await
    }

    /// The broker's version and cluster name.
    pub fn server(&self) -> &ServerInfo {
        self.socket.server.get_or_init(ServerInfo::default)
    }

    /// Whether it is still open, as far as is known.
    pub fn is_open(&self) -> bool {
        self.inner.status().connected()
    }

    /// Whether the broker has stopped reading it, because of a memory or disk alarm.
    pub(crate) fn is_blocked(&self) -> bool {
        self.inner.status().blocked()
    }

    /// How many messages have come back as unroutable, on all its channels.
    pub(crate) fn returns(&self) -> u64 {
        self.socket.returns.load(Ordering::Acquire)
    }

    /// The largest frame, in bytes. All properties of a message must fit in one.
    pub(crate) fn frame_max(&self) -> usize {
        self.inner.configuration().frame_max() as usize
    }

    /// Closes it, and cuts it if the broker does not agree within five seconds, as in an alarm.
    pub async fn close(&self) {
        let closing = self.inner.close(200, ShortString::from("done"));
        if !matches!(timeout(CLOSE_TIMEOUT, closing).await, Ok(Ok(()))) {
            self.abort();
        }
    }

    /// Bounds the bytes of this channel's messages that wait in lapin. A connection has one limit
    /// at a time; set it before the channel's first delivery.
    #[doc(hidden)]
    pub fn limit_reading(&self, channel: &Channel, bytes: u64) -> ReadLimit {
        ReadLimit::new(self.socket.clone(), channel.id(), bytes)
    }

    /// Whether it has had to change a message so that lapin could read it.
    #[doc(hidden)]
    pub fn has_changed_a_message(&self) -> bool {
        self.socket.has_sanitized.load(Ordering::Acquire)
    }

    /// Keeps at most this many bytes of large bodies in memory until they are loaded, and the rest
    /// in a temporary file. Every delivery must then be given to [`take_body`](Self::take_body).
    #[doc(hidden)]
    pub fn spool_past(&self, bytes: usize) {
        self.socket.bodies.enable(bytes);
    }

    /// The body of a delivery that holds only a placeholder for it.
    #[doc(hidden)]
    pub fn take_body(&self, channel: &Channel, delivery_tag: u64) -> Option<Body> {
        self.socket.bodies.take(channel.id(), delivery_tag)
    }

    /// Cuts it at once. The broker requeues every unacked message.
    #[doc(hidden)]
    pub fn abort(&self) {
        self.socket.cut();
    }
}

fn read_token(file: &TokenFile) -> Result<(&TokenFile, Token), ConnectError> {
    let token = file.read().map_err(|error| ConnectError::TokenFile {
        path: file.path().to_owned(),
        source: Arc::new(error),
    })?;
    Ok((file, token))
}

/// Says so where something other than RabbitMQ's AMQP, under the URL's scheme, is at the port.
fn wrong_peer(
    node: &AMQPUri,
    peer: Option<Peer>,
    error: Option<&lapin::Error>,
) -> Option<ConnectError> {
    let address = address(node);
    // rustls's word for an answer that is no TLS record.
    let is_not_tls = |error| Chain(error).to_string().contains("InvalidContentType");
    let advice = match (&node.scheme, peer) {
        (_, Some(Peer::LavinMq)) => return Some(ConnectError::LavinMq { address }),
        (_, Some(Peer::Http)) => {
            "it speaks HTTP; give the broker's AMQP port, usually 5672, or 5671 for amqps://"
        }
        (AMQPScheme::AMQP, Some(Peer::Tls)) => "it speaks TLS; write amqps:// in place of amqp://",
        (AMQPScheme::AMQPS, None) if error.is_some_and(|error| is_not_tls(error)) => {
            "it does not speak TLS; give the broker's TLS port, usually 5671, or write amqp://"
        }
        _ => return None,
    };
    Some(ConnectError::WrongProtocol { address, advice })
}

fn explain(
    broker: &Broker,
    node: &AMQPUri,
    token: Option<(&TokenFile, Token)>,
    error: lapin::Error,
) -> ConnectError {
    let address = address(node);
    match Refusal::of(&error) {
        Some(refusal) if refusal.kind == RefusalKind::AccessRefused => {
            let (user, advice) = match token {
                Some((file, token)) => (broker.username(), file.advice(&token)),
                None if broker.logs_in_by_certificate() => (
                    broker.username(),
                    "check that the broker has a user of the certificate's name".to_owned(),
                ),
                None => (
                    node.authority.userinfo.username.as_str(),
                    "check the user and password in the URL".to_owned(),
                ),
            };
            ConnectError::LoginRefused {
                address,
                user: user.to_owned(),
                advice,
            }
        }
        Some(source) if source.is_limit() => ConnectError::LimitReached { address, source },
        Some(refusal) if refusal.kind == RefusalKind::NotAllowed => ConnectError::VhostRefused {
            address,
            vhost: node.vhost.clone(),
            source: refusal,
        },
        _ => ConnectError::Unreachable {
            address,
            source: error,
        },
    }
}
