//! The HTTP server: metrics, the JSON API and the console.

mod announce;
mod api;
mod assets;
mod audit;
mod caller;
mod edits;
mod grant;
mod guard;
mod listener;
mod messages;
mod previews;
mod problem;
mod proxy;
mod runs;
mod scans;
mod target;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::serve::ListenerExt;
use rehop_broker::http::Webhook;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub(crate) use self::grant::Role;
pub use self::{grant::Grant, listener::BoundedListener};
use self::{
    guard::{Credentials, Guard, Token},
    previews::Previews,
    proxy::TrustedProxy,
    runs::Runs,
    scans::Scans,
};
use crate::{Error, Monitor, watch::Watcher};

/// How long open requests get at the end.
const FAREWELL: Duration = Duration::from_secs(5);

/// Serves a [`Monitor`] over HTTP. It is read-only unless told otherwise.
#[must_use]
pub struct Server {
    monitor: Monitor,
    credentials: Credentials,
    hosts: Vec<String>,
    archives: Option<PathBuf>,
    webhook: Option<String>,
}

/// A server that has its address, and answers once it runs.
pub struct Listening {
    listener: TcpListener,
    address: SocketAddr,
    monitor: Monitor,
    guard: Guard,
    archives: Option<PathBuf>,
    webhook: Option<Webhook>,
}

/// What every request can reach.
struct App {
    watcher: Arc<Watcher>,
    guard: Guard,
    scans: Scans,
    previews: Previews,
    runs: Runs,
}

impl Server {
    /// A server for this monitor.
    pub fn new(monitor: Monitor) -> Self {
        Self {
            monitor,
            credentials: Credentials::default(),
            hosts: Vec::new(),
            archives: None,
            webhook: None,
        }
    }

    /// Asks for this bearer token, for reading too. Any address but loopback needs one.
    pub fn with_token(mut self, token: impl Into<String>) -> Self {
        self.credentials.token = Some(token.into());
        self
    }

    /// Accepts this bearer token for counts, alerts and metrics, and for nothing else. Reading is
    /// then no longer open on loopback.
    pub fn with_counts_token(mut self, token: impl Into<String>) -> Self {
        self.credentials.counts_token = Some(token.into());
        self
    }

    /// Believes `X-Forwarded-User` and `X-Forwarded-Groups` in requests that have this secret, as
    /// their basic-auth password or in `Rehop-Proxy-Secret`. That person gets what the grants give
    /// them. Reading is then no longer open on loopback.
    ///
    /// The proxy must replace both headers, whatever the browser has sent.
    pub fn trust_proxy(
        mut self,
        secret: impl Into<String>,
        grants: impl IntoIterator<Item = Grant>,
    ) -> Self {
        self.credentials.proxy = Some(TrustedProxy {
            secret: secret.into(),
            grants: grants.into_iter().collect(),
        });
        self
    }

    /// Also answers to this host name, besides `localhost` and IP addresses.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.hosts.push(name.into());
        self
    }

    /// Allows replays, edits and discards, and archives what is discarded in this folder. The
    /// originals of edited messages go to `edited/`, beside the audit log.
    ///
    /// The monitor needs an audit log. Writes take a token or a role: with neither, see
    /// [`Listening::made_token`].
    pub fn allow_writes(mut self, archives: impl Into<PathBuf>) -> Self {
        self.archives = Some(archives.into());
        self
    }

    /// Posts JSON to this URL whenever alerts start or end.
    pub fn with_webhook(mut self, url: impl Into<String>) -> Self {
        self.webhook = Some(url.into());
        self
    }

    /// Checks the settings, and then takes the address.
    pub async fn bind(self, address: SocketAddr) -> Result<Listening, Error> {
        if self.archives.is_some() && self.monitor.audit.is_none() {
            return Err(Error::NoAuditLog);
        }
        let guard = Guard::new(
            address,
            self.credentials,
            self.hosts,
            self.archives.is_some(),
        )?;
        let webhook = self.webhook.as_deref().map(Webhook::new).transpose();
        let webhook = webhook.map_err(|error| Error::Webhook(error.to_string()))?;
        let refused = |source| Error::Listen { address, source };
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        Ok(Listening {
            listener,
            address,
            monitor: self.monitor,
            guard,
            archives: self.archives,
            webhook,
        })
    }
}

impl Listening {
    /// The address, with the port that the system chose if it was 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The token that writes take, if the server had to make one up.
    pub fn made_token(&self) -> Option<&str> {
        match &self.guard.token {
            Token::ForWrites(token) => Some(token),
            Token::None | Token::ForAll(_) => None,
        }
    }

    /// Serves until `stop` is cancelled. Replays and discards then stop in good order, and scans
    /// finish.
    pub async fn run(self, stop: CancellationToken) {
        self.run_and_count_stopped(stop).await;
    }

    /// [`run`](Self::run), which also gives the replays and discards that the end has stopped.
    #[doc(hidden)]
    pub async fn run_and_count_stopped(self, stop: CancellationToken) -> usize {
        let watch = self.monitor.watch();
        let watcher = Arc::clone(&watch.watcher);
        let announcing = announce::run(watcher.subscribe(), self.webhook);
        let runs = Runs::new(
            watcher.monitor.audit.clone().zip(self.archives),
            stop.clone(),
        );
        let app = Arc::new(App {
            watcher,
            guard: self.guard,
            scans: Scans::default(),
            previews: Previews::default(),
            runs,
        });
        let routes =
            api::routes(Arc::clone(&app)).into_make_service_with_connect_info::<SocketAddr>();
        // axum tells the peer's address only for its own listeners, and for a tapped one.
        let listener = BoundedListener::new(self.listener).tap_io(|_| ());
        let serving =
            axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
        let overdue = async {
            stop.cancelled().await;
            tokio::time::sleep(FAREWELL).await;
        };
        tokio::select! {
            _ = serving.into_future() => {}
            () = announcing => {}
            () = overdue => {}
        }
        let stopped = app.runs.finish().await;
        watch.stop().await;
        stopped
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Listening {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Listening")
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
