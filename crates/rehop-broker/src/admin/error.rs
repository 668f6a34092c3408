use std::io;

use lapin::types::ShortString;

use crate::{ConnectError, Refusal, RefusalKind};

pub(super) type Result<T> = std::result::Result<T, AdminError>;

/// What is being done, for the error if it fails.
#[derive(Debug, Clone, Copy)]
pub struct Action<'a> {
    verb: &'static str,
    object: &'a str,
    needs: &'static str,
}

/// Why a request was not carried out.
#[derive(Debug)]
pub enum AdminError {
    /// No new connection was made for it.
    Connect(Box<ConnectError>),
    /// This name or key does not fit the protocol.
    TooLong(String),
    /// It was sent, and failed.
    Failed {
        action: String,
        user: String,
        /// The permissions that it takes.
        needs: &'static str,
        /// A refusal, or what ended the channel. `None` where the broker did not answer in time.
        source: Option<Box<lapin::Error>>,
    },
}

impl<'a> Action<'a> {
    /// One that takes the `configure` permission on its object.
    pub fn new(verb: &'static str, object: &'a str) -> Self {
        Self {
            verb,
            object,
            needs: "the `configure` permission on it",
        }
    }

    /// One that takes these permissions.
    #[must_use]
    pub fn needs(self, needs: &'static str) -> Self {
        Self { needs, ..self }
    }

    pub(super) fn failed(self, user: &str, source: Option<lapin::Error>) -> AdminError {
        AdminError::Failed {
            action: format!("{} {:?}", self.verb, self.object),
            user: user.to_owned(),
            needs: self.needs,
            source: source.map(Box::new),
        }
    }
}

impl AdminError {
    /// The broker's reason, if it said no.
    pub fn refusal(&self) -> Option<Refusal> {
        match self {
            Self::Failed { source, .. } => Refusal::of(source.as_deref()?),
            _ => None,
        }
    }

    /// Whether the broker said no for this kind of reason.
    pub fn is(&self, kind: RefusalKind) -> bool {
        self.refusal().is_some_and(|refusal| refusal.kind == kind)
    }
}

impl From<ConnectError> for AdminError {
    fn from(error: ConnectError) -> Self {
        Self::Connect(Box::new(error))
    }
}

/// For a caller that names the action itself.
impl From<AdminError> for lapin::Error {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Connect(error) => io::Error::other(error).into(),
            AdminError::TooLong(_) => io::Error::from(io::ErrorKind::InvalidInput).into(),
            AdminError::Failed { source, .. } => {
                source.map_or_else(|| io::Error::from(io::ErrorKind::TimedOut).into(), |it| *it)
            }
        }
    }
}

/// A name or a key as AMQP carries it.
pub fn short(text: &str) -> Result<ShortString> {
    ShortString::try_new(text).map_err(|_| AdminError::TooLong(text.to_owned()))
}
