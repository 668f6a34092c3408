//! A TCP proxy on loopback that can freeze and cut connections.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use url::Url;

/// Forwards to the host and port of a URL until it is dropped.
pub struct Proxy {
    url: String,
    state: Arc<Mutex<State>>,
    listener: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    admission: Admission,
    links: Vec<Link>,
    accepted: usize,
    http_requests: Arc<AtomicUsize>,
}

/// What happens to a new connection.
#[derive(Clone, Copy, Default, PartialEq)]
enum Admission {
    #[default]
    Forwarded,
    Frozen,
    Refused,
}

/// Dropping a link closes its connection.
struct Link {
    frozen: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl Proxy {
    /// Listens in front of `url`, which must name its port.
    pub async fn to(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let port = url.port_or_known_default().unwrap_or(5672);
        let target = format!("{}:{port}", url.host_str().unwrap());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        let port = listener.local_addr().unwrap().port();
        url.set_port(Some(port)).unwrap();
        let state = Arc::<Mutex<State>>::default();
        Self {
            url: url.into(),
            listener: tokio::spawn(accept(listener, target, Arc::clone(&state))),
            state,
        }
    }

    /// The URL that it was given, through the proxy.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Stops moving bytes, on open and on new connections, and closes nothing.
    pub fn freeze(&self) {
        self.admit(Admission::Frozen, true);
    }

    /// Stops moving bytes on the open connections. New ones work.
    pub fn freeze_open(&self) {
        self.admit(Admission::Forwarded, true);
    }

    /// Closes the open connections, dropping what they held. A freeze of new ones stays in force.
    pub fn cut(&self) {
        self.state.lock().unwrap().links.clear();
    }

    /// Closes the open connections, and every new one at once.
    pub fn refuse(&self) {
        self.admit(Admission::Refused, true);
        self.cut();
    }

    /// Ends a freeze or a refusal.
    pub fn resume(&self) {
        self.admit(Admission::Forwarded, false);
    }

    /// How many connections have come so far, refused ones included.
    pub fn accepted(&self) -> usize {
        self.state.lock().unwrap().accepted
    }

    /// How many HTTP requests it has passed on.
    pub fn http_requests(&self) -> usize {
        (self.state.lock().unwrap().http_requests).load(Ordering::Relaxed)
    }

    fn admit(&self, admission: Admission, freeze_open: bool) {
        let mut state = self.state.lock().unwrap();
        state.admission = admission;
        for link in &state.links {
            link.frozen.send_replace(freeze_open);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
        self.refuse();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, target: String, state: Arc<Mutex<State>>) {
    while let Ok((client, _)) = listener.accept().await {
        let mut state = state.lock().unwrap();
        state.accepted += 1;
        state.links.retain(|link| !link.task.is_finished());
        if state.admission != Admission::Refused {
            let (frozen, gate) = watch::channel(state.admission == Admission::Frozen);
            let task = tokio::spawn(forward(
                client,
                target.clone(),
                gate,
                state.http_requests.clone(),
            ));
            state.links.push(Link { frozen, task });
        }
    }
}

async fn forward(
    mut client: TcpStream,
    target: String,
    frozen: watch::Receiver<bool>,
    http_requests: Arc<AtomicUsize>,
) {
    let Ok(mut server) = TcpStream::connect(target).await else {
        return;
    };
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    // A client sends a request only after the last one's answer, so each starts a read.
    let count = |bytes: &[u8]| {
        let starts = |method: &&str| bytes.starts_with(method.as_bytes());
        let is_request = ["GET /", "PUT /", "POST /", "DELETE /"].iter().any(starts);
        http_requests.fetch_add(is_request.into(), Ordering::Relaxed);
    };
    tokio::join!(
        pump(from_client, to_server, frozen.clone(), count),
        pump(from_server, to_client, frozen, |_| ()),
    );
}

/// Copies one direction. A freeze holds back the end of the stream as well.
async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut frozen: watch::Receiver<bool>,
    inspect: impl Fn(&[u8]),
) {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        inspect(&buffer[..length]);
        let cut = frozen.wait_for(|frozen| !frozen).await.is_err();
        if cut || length == 0 || to.write_all(&buffer[..length]).await.is_err() {
            let _ = to.shutdown().await;
            return;
        }
    }
}
