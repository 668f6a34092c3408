use std::{error::Error, fmt, io, path::PathBuf, sync::Arc};

use rehop_core::text::escape;

/// Why no connection was made.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The broker did not accept the credentials.
    #[error("{address} refused the login of user \"{}\"; {advice}", escape(user))]
    #[non_exhaustive]
    LoginRefused {
        /// The node.
        address: String,
        /// The user.
        user: String,
        #[doc(hidden)]
        advice: String,
    },
    /// The token file cannot be read, or holds no token.
    #[error("cannot read a token from {}", path.display())]
    #[non_exhaustive]
    TokenFile {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: Arc<io::Error>,
    },
    /// The port speaks another protocol than the URL says, such as TLS behind `amqp://`.
    #[error("cannot connect to {address}: {advice}")]
    #[non_exhaustive]
    WrongProtocol {
        /// The node.
        address: String,
        #[doc(hidden)]
        advice: &'static str,
    },
    /// The broker is LavinMQ, on which a ladder cannot work.
    #[error(
        "{address} is LavinMQ, and rehop needs RabbitMQ: a ladder routes dead letters by `x-match: all-with-x` and the `x-last-death-*` headers, which LavinMQ lacks"
    )]
    #[non_exhaustive]
    LavinMq {
        /// The node.
        address: String,
    },
    /// The user, the vhost or the node has all the connections or channels that it may have.
    #[error("{address} allows no more connections or channels; close some, or raise the limit")]
    #[non_exhaustive]
    LimitReached {
        /// The node.
        address: String,
        /// What the broker said.
        source: Refusal,
    },
    /// The vhost does not exist, or is closed to the user.
    #[error(
        "{address} refused vhost \"{vhost}\"; check that it exists, and that the user has permissions in it"
    )]
    #[non_exhaustive]
    VhostRefused {
        /// The node.
        address: String,
        /// The vhost.
        vhost: String,
        /// What the broker said.
        source: Refusal,
    },
    /// The node did not finish the handshake in time.
    #[error("{address} did not answer in time")]
    #[non_exhaustive]
    TimedOut {
        /// The node.
        address: String,
    },
    /// The network, TLS or the handshake failed.
    #[error("cannot connect to {address}")]
    #[non_exhaustive]
    Unreachable {
        /// The node.
        address: String,
        /// The cause.
        source: lapin::Error,
    },
}

// Released, and an `io::Error` would take them away. The error never changes once it is made.
impl std::panic::UnwindSafe for ConnectError {}
impl std::panic::RefUnwindSafe for ConnectError {}

/// The broker's reason for closing a channel or a connection.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", escape(text))]
#[non_exhaustive]
pub struct Refusal {
    /// The kind of reason.
    pub kind: RefusalKind,
    /// The broker's own words.
    pub text: String,
}

/// The kinds of [`Refusal`] that call for different answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefusalKind {
    /// The user lacks a permission, or a queue is in exclusive use (403).
    AccessRefused,
    /// The queue or exchange does not exist (404).
    NotFound,
    /// Another connection holds the exclusive queue (405).
    Locked,
    /// A declaration or a message contradicts the broker's state or limits (406).
    PreconditionFailed,
    /// The vhost is missing or closed to the user (530).
    NotAllowed,
    /// Any other reply code.
    Other(u16),
}

/// Shows an error and its causes on one line.
#[derive(Debug, Clone, Copy)]
pub struct Chain<'a>(pub &'a (dyn Error + 'static));

impl ConnectError {
    /// Whether the broker answered and said no, so that trying again will not help by itself.
    #[doc(hidden)]
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::LoginRefused { .. }
                | Self::VhostRefused { .. }
                | Self::WrongProtocol { .. }
                | Self::LavinMq { .. }
        )
    }

    pub(crate) fn is_about_one_node(&self) -> bool {
        matches!(
            self,
            Self::TimedOut { .. }
                | Self::Unreachable { .. }
                | Self::WrongProtocol { .. }
                | Self::LimitReached { .. }
        )
    }
}

impl Refusal {
    /// Whether a limit on connections, channels or consumers caused it.
    #[doc(hidden)]
    pub fn is_limit(&self) -> bool {
        self.kind == RefusalKind::NotAllowed
            && [" is reached", " has reached ", "reached maximum "]
                .iter()
                .any(|words| self.text.contains(words))
    }

    /// The refusal behind an error, if the broker caused it.
    #[doc(hidden)]
    pub fn of(error: &lapin::Error) -> Option<Self> {
        let lapin::ErrorKind::ProtocolError(error) = error.kind() else {
            return None;
        };
        let kind = match error.get_id() {
            403 => RefusalKind::AccessRefused,
            404 => RefusalKind::NotFound,
            405 => RefusalKind::Locked,
            406 => RefusalKind::PreconditionFailed,
            530 => RefusalKind::NotAllowed,
            code => RefusalKind::Other(code),
        };
        Some(Self {
            kind,
            text: error.get_message().to_string(),
        })
    }
}

impl fmt::Display for Chain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut said = self.0.to_string();
        f.write_str(&said)?;
        // The bound is for an error that names itself as its source.
        for cause in std::iter::successors(self.0.source(), |&cause| cause.source()).take(32) {
            let text = cause.to_string();
            if !said.contains(&text) {
                write!(f, ": {text}")?;
                said = text;
            }
        }
        Ok(())
    }
}
