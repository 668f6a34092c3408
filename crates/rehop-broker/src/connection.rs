use std::{sync::Arc, time::Duration};

use lapin::{Channel, ConnectionProperties, types::ShortString, uri::AMQPUri};
use rehop_core::BrokerVersion;
use tokio::time::timeout;

use crate::{
    ConnectError, Refusal, RefusalKind, Tls,
    broker::address,
    wire::{self, Purpose, ReadLimit, Tap},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// An open connection. It never recovers by itself: whoever loses it opens another.
#[derive(Debug)]
pub struct Connection {
    inner: lapin::Connection,
    tap: Arc<Tap>,
    server: ServerInfo,
}

/// What a broker says of itself when a connection opens.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerInfo {
    /// Its version, unless it hides it.
    pub version: Option<BrokerVersion>,
    /// The name of its cluster, unless it hides it.
    pub cluster_name: Option<String>,
}

impl Connection {
    pub(crate) async fn open(
        node: &AMQPUri,
        tls: &Tls,
        name: &str,
        purpose: Purpose,
    ) -> Result<Self, ConnectError> {
        let tap = Arc::new(Tap::new(purpose));
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let limit = node.query.connection_timeout().unwrap_or(CONNECT_TIMEOUT);
        let opening = wire::connect(node.clone(), tls.for_amqp(), properties, tap.clone());
        match timeout(limit, opening).await {
            Ok(Ok(inner)) => Ok(Self {
                server: tap.server(),
                inner,
                tap,
            }),
            Ok(Err(error)) => Err(explain(node, error)),
            Err(_) => {
                tap.cut();
                Err(ConnectError::TimedOut {
                    address: address(node),
                })
            }
        }
    }

    /// Opens a channel.
    pub async fn channel(&self) -> Result<Channel, lapin::Error> {
        self.inner.create_channel().await
    }

    /// The most channels that it can have.
    #[doc(hidden)]
    pub fn channel_max(&self) -> u16 {
        self.inner.configuration().channel_max()
    }

    /// The broker's version and cluster name.
    pub fn server(&self) -> &ServerInfo {
        &self.server
    }

    /// Whether it is still open, as far as is known.
    pub fn is_open(&self) -> bool {
        self.inner.status().connected()
    }

    /// Whether the broker has stopped reading it, because of a memory or disk alarm.
    pub(crate) fn is_blocked(&self) -> bool {
        self.inner.status().blocked()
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
        ReadLimit::new(self.tap.clone(), channel.id(), bytes)
    }

    /// Whether it has had to change a message so that lapin could read it.
    #[doc(hidden)]
    pub fn has_changed_a_message(&self) -> bool {
        self.tap
            .has_mended
            .load(std::sync::atomic::Ordering::Acquire)
    }

    /// Cuts it at once. The broker requeues every unacked message.
    #[doc(hidden)]
    pub fn abort(&self) {
        self.tap.cut();
    }
}

fn explain(node: &AMQPUri, error: lapin::Error) -> ConnectError {
    let address = address(node);
    match Refusal::of(&error) {
        Some(refusal) if refusal.kind == RefusalKind::AccessRefused => ConnectError::LoginRefused {
            address,
            user: node.authority.userinfo.username.clone(),
        },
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
