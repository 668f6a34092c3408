use std::time::Duration;

pub(super) type Result<T, E = ManagementError> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a call of the management API failed. No variant holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ManagementError {
    /// No address was given, and none can be guessed.
    #[error(
        "the management API's address is not known: AMQP port {port} is not the standard one, so \
         name it with --management-url or REHOP_MANAGEMENT_URL"
    )]
    #[non_exhaustive]
    NoAddress {
        /// The AMQP port.
        port: u16,
    },
    /// The address is not an HTTP URL.
    #[error("the management URL is not valid: {reason}; write it like http://localhost:15672")]
    #[non_exhaustive]
    InvalidAddress {
        /// What is wrong with it.
        reason: String,
    },
    /// The certificates or the key cannot be used.
    #[error("cannot set up TLS for the management API")]
    Tls(#[source] Cause),
    /// The token file cannot be read, or holds no token.
    #[error("cannot read a token from {}", path.display())]
    #[non_exhaustive]
    TokenFile {
        /// The file.
        path: std::path::PathBuf,
        /// The cause.
        source: std::io::Error,
    },
    /// Two of the addresses lead to different clusters.
    #[error(
        "the management APIs at {first} and {second} belong to different clusters; give the nodes of one"
    )]
    #[non_exhaustive]
    MixedClusters {
        /// The address that answered first, without credentials.
        first: String,
        /// The other one.
        second: String,
    },
    /// Nothing answered at the address.
    #[error("cannot {action}: no management API answers at {address}")]
    #[non_exhaustive]
    Unreachable {
        /// What was tried.
        action: String,
        /// The address, without credentials.
        address: String,
        /// What the network said.
        source: Cause,
    },
    /// The answer did not come in time.
    #[error("cannot {action}: the management API at {address} did not answer within {limit:?}")]
    #[non_exhaustive]
    TimedOut {
        /// What was tried.
        action: String,
        /// The address, without credentials.
        address: String,
        /// The time limit.
        limit: Duration,
    },
    /// The user is unknown, the password is wrong, or the user has no tag.
    #[error(
        "the management API at {address} refused the login of user {user:?} ({reason}): {advice}"
    )]
    #[non_exhaustive]
    LoginRefused {
        /// The address, without credentials.
        address: String,
        /// The user.
        user: String,
        /// What the broker said.
        reason: String,
        #[doc(hidden)]
        advice: String,
    },
    /// The user is logged in, and lacks a tag or a permission.
    #[error("cannot {action}: user {user:?} needs {needs}")]
    #[non_exhaustive]
    Forbidden {
        /// What was tried.
        action: String,
        /// The user.
        user: String,
        /// The missing tag or permission.
        needs: String,
    },
    /// The vhost does not exist.
    #[error("cannot {action}: vhost {vhost:?} does not exist at {address}")]
    #[non_exhaustive]
    NoVhost {
        /// What was tried.
        action: String,
        /// The address, without credentials.
        address: String,
        /// The vhost.
        vhost: String,
    },
    /// The broker understood the request, and refused it.
    #[error("cannot {action}: the broker answered {status}: {reason}")]
    #[non_exhaustive]
    Refused {
        /// What was tried.
        action: String,
        /// The HTTP status.
        status: u16,
        /// What the broker said.
        reason: String,
    },
    /// Something answered, but not as the management API does.
    #[error(
        "cannot {action}: {address} does not answer like RabbitMQ's management API ({reason}); \
         check its scheme, port and path"
    )]
    #[non_exhaustive]
    NotTheApi {
        /// What was tried.
        action: String,
        /// The address, without credentials.
        address: String,
        /// What was odd.
        reason: String,
    },
    /// A name cannot be part of a URL.
    #[error("cannot {action}: the name {name:?} cannot be put in a URL")]
    #[non_exhaustive]
    UnaddressableName {
        /// What was tried.
        action: String,
        /// The name.
        name: String,
    },
}

impl ManagementError {
    /// Whether this user has no API to talk to, as opposed to one request having failed.
    pub fn is_unavailable(&self) -> bool {
        matches!(
            self,
            Self::NoAddress { .. }
                | Self::Unreachable { .. }
                | Self::TimedOut { .. }
                | Self::LoginRefused { .. }
                | Self::NotTheApi { .. }
        )
    }
}
