//! One HTTP/1.1 connection, which its call drives: no task runs for it.

use std::{
    error::Error,
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Waker},
    time::Duration,
};

use http_body_util::{BodyExt, Full};
use hyper::{Request, body::Bytes, client::conn::http1, http::response::Parts};
use hyper_util::rt::TokioIo;
use rehop_broker::{Chain, Tls};
use tokio::{
    net::TcpStream,
    time::{Instant, timeout},
};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, RootCertStore, crypto,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    },
};

use super::{
    address::Endpoint,
    socket::{Socket, Stream},
};
use crate::classify::chain;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// Common servers close a connection that is idle for 5 s, which a request could race.
const IDLE_LIMIT: Duration = Duration::from_secs(3);
/// The most of an answer's head, and of its body, that is read.
const ANSWER_BYTES: usize = 64 << 10;
/// The status has decided by then. The body only gives a text, and frees the connection.
const BODY_LIMIT: Duration = Duration::from_secs(1);

type Driver = http1::Connection<TokioIo<Socket>, Full<Bytes>>;
type Cause = Box<dyn Error + Send + Sync>;

pub(super) struct Connector {
    endpoint: Endpoint,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

pub(super) struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    driver: Box<Driver>,
    has_ended: bool,
    last_used: Instant,
}

/// A request that got no answer.
pub(super) struct Broken {
    pub(super) cause: String,
    pub(super) how: Break,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Break {
    /// Nothing was written.
    Unsent,
    /// The other side closed with bytes unread.
    Reset,
    /// It closed, or what it sent is not HTTP.
    Other,
}

impl Connector {
    pub(super) fn new(endpoint: &Endpoint, tls: &Tls) -> Result<Self, String> {
        let tls = match endpoint {
            Endpoint::Tls(host, _) => {
                Some(connector(host, tls).map_err(|error| format!("cannot use TLS: {error}"))?)
            }
            _ => None,
        };
        Ok(Self {
            endpoint: endpoint.clone(),
            tls,
        })
    }

    pub(super) async fn connect(&self) -> io::Result<Connection> {
        let stream = timeout(CONNECT_LIMIT, self.open()).await??;
        let handshake = http1::Builder::new()
            .max_buf_size(ANSWER_BYTES)
            .title_case_headers(true)
            .handshake(TokioIo::new(Socket::new(stream)));
        let (sender, driver) = handshake.await.map_err(io::Error::other)?;
        Ok(Connection {
            sender,
            driver: Box::new(driver),
            has_ended: false,
            last_used: Instant::now(),
        })
    }

    async fn open(&self) -> io::Result<Box<dyn Stream>> {
        let tcp = match &self.endpoint {
            Endpoint::Tcp(host, port) | Endpoint::Tls(host, port) => {
                TcpStream::connect((host.as_str(), *port)).await?
            }
            #[cfg(unix)]
            Endpoint::Unix(path) => {
                return Ok(Box::new(tokio::net::UnixStream::connect(path).await?));
            }
            #[cfg(not(unix))]
            Endpoint::Unix(_) => return Err(io::ErrorKind::Unsupported.into()),
        };
        tcp.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), tcp).await?),
            None => Box::new(tcp),
        })
    }
}

impl Connection {
    /// Whether it is open, has no answer left over, and has not been idle for long.
    pub(super) fn is_usable(&mut self) -> bool {
        let mut context = Context::from_waker(Waker::noop());
        self.has_ended =
            self.has_ended || Pin::new(&mut *self.driver).poll(&mut context).is_ready();
        !self.has_ended && self.sender.is_ready() && self.last_used.elapsed() < IDLE_LIMIT
    }

    /// The head of the answer, and the start of its body. `limit` is that of the whole call.
    pub(super) async fn exchange(
        &mut self,
        request: Request<Full<Bytes>>,
        limit: Duration,
    ) -> Result<(Parts, Vec<u8>), Broken> {
        let (started, sending) = (Instant::now(), self.sender.try_send_request(request));
        let response = match self.drive(sending).await {
            Some(Ok(response)) => response,
            Some(Err(mut error)) => {
                return Err(Broken::by(
                    error.take_message().is_none(),
                    &error.into_error(),
                ));
            }
            None => {
                return Err(Broken {
                    cause: "the connection has ended".to_owned(),
                    how: Break::Unsent,
                });
            }
        };
        let ((head, mut body), mut start) = (response.into_parts(), Vec::new());
        let reading = async {
            while start.len() < ANSWER_BYTES {
                let Some(frame) = body.frame().await else {
                    return Some(());
                };
                start.extend_from_slice(frame.ok()?.data_ref().map_or(&[], |data| data));
            }
            None
        };
        let patience = BODY_LIMIT.min(limit.saturating_sub(started.elapsed()) / 2);
        self.has_ended |= timeout(patience, self.drive(reading)).await != Ok(Some(Some(())));
        self.last_used = Instant::now();
        Ok((head, start))
    }

    /// Whether the request reached a socket that had been closed. That shows only a round trip later.
    pub(super) fn was_reset(self) -> bool {
        self.driver.into_parts().io.inner().was_reset()
    }

    /// `None` if the connection ends, and leaves the work undone.
    async fn drive<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            self.has_ended = self.has_ended || Pin::new(&mut *self.driver).poll(context).is_ready();
            match work.as_mut().poll(context) {
                std::task::Poll::Pending if self.has_ended => std::task::Poll::Ready(None),
                polled => polled.map(Some),
            }
        })
        .await
    }
}

impl Broken {
    fn by(was_sent: bool, error: &hyper::Error) -> Self {
        let is_reset = |error: &io::Error| {
            matches!(
                error.kind(),
                io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe
            )
        };
        let how = match chain(error)
            .filter_map(|it| it.downcast_ref())
            .any(is_reset)
        {
            _ if !was_sent => Break::Unsent,
            true => Break::Reset,
            false => Break::Other,
        };
        Self {
            cause: Chain(error).to_string(),
            how,
        }
    }
}

fn connector(host: &str, tls: &Tls) -> Result<(TlsConnector, ServerName<'static>), Cause> {
    let (authorities, identity) = tls.pem();
    let certificates =
        |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    for certificate in certificates(authorities.unwrap_or_default())? {
        roots.add(certificate)?;
    }
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange; AMQP uses it too"
    )]
    let builder = ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()));
    let builder = builder
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let config = match identity {
        Some((chain, key)) => builder.with_client_auth_cert(
            certificates(chain)?,
            PrivateKeyDer::from_pem_slice(key.as_bytes())?,
        )?,
        None => builder.with_no_client_auth(),
    };
    Ok((Arc::new(config).into(), host.to_owned().try_into()?))
}
