use std::{io, net::SocketAddr};

use rehop_broker::AddressError;

/// Why a monitor or its server cannot start. An unreachable broker is a status, not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A topology's vhost cannot be addressed.
    #[error(transparent)]
    Vhost(#[from] AddressError),
    /// Two topologies are for one vhost.
    #[error("two topologies are for vhost {0:?}; name the vhost in each of their files")]
    RepeatedVhost(String),
    /// The address is not loopback, and there is no token.
    #[error("{0} is not a loopback address, so it needs a token")]
    TokenNeeded(SocketAddr),
    /// The token is easy to guess, or does not fit in an HTTP header.
    #[error("a token or a secret must be 16 to 512 printable ASCII characters, without spaces")]
    UnfitToken,
    /// Two of the tokens and the proxy's secret are the same, so one would give the other's access.
    #[error("the token, the token for counts and the proxy's secret must differ")]
    RepeatedSecret,
    /// The text is not that of a [`Grant`](crate::Grant).
    #[error("{0}; write a grant like role=act,group=on-call,queue=orders")]
    Grant(String),
    /// An allowed host is not a bare name.
    #[error("{0:?} is not a host name; write it like rehop.example.com, with no scheme or port")]
    UnfitHost(String),
    /// Writes are allowed, and could not be recorded.
    #[error("writes need an audit log and a folder for archives")]
    NoAuditLog,
    /// The webhook cannot be used. Its URL is left out, since it often holds a secret.
    #[error("the webhook cannot be used: {0}")]
    Webhook(String),
    /// The system gave no random bytes for a token.
    #[error("the system has no source of randomness for a token")]
    NoRandomness,
    /// The address cannot be listened on.
    #[error("cannot listen on {address}")]
    #[non_exhaustive]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The cause.
        source: io::Error,
    },
}
